//go:build libdrmaa

package main

// #include "types.h"
import "C"

import "gridfield/internal/drmaa"

func onTemplate(jt *C.drmaa_job_template_t, why *C.char, whySize C.size_t, work func(*drmaa.Template) error) C.int {
	return call(why, whySize, func() error { return with(jt, work) })
}

//export drmaa_allocate_job_template
func drmaa_allocate_job_template(out **C.drmaa_job_template_t, why *C.char, whySize C.size_t) C.int {
	return inSession(why, whySize, func(*drmaa.Session) error { return newHandle(out, new(drmaa.Template)) })
}

//export drmaa_delete_job_template
func drmaa_delete_job_template(jt *C.drmaa_job_template_t, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error { return release(jt) })
}

//export drmaa_set_attribute
func drmaa_set_attribute(jt *C.drmaa_job_template_t, name, value *C.const_char, why *C.char, whySize C.size_t) C.int {
	return onTemplate(jt, why, whySize, func(t *drmaa.Template) error {
		if value == nil {
			return errNull
		}
		return t.Set(goString(name), goString(value))
	})
}

//export drmaa_get_attribute
func drmaa_get_attribute(jt *C.drmaa_job_template_t, name *C.const_char, out *C.char, size C.size_t, why *C.char, whySize C.size_t) C.int {
	return onTemplate(jt, why, whySize, func(t *drmaa.Template) error {
		value, err := t.Get(goString(name))
		if err != nil {
			return err
		}
		return buffer{out, size}.put(value)
	})
}

//export drmaa_set_vector_attribute
func drmaa_set_vector_attribute(jt *C.drmaa_job_template_t, name *C.const_char, values **C.const_char, why *C.char, whySize C.size_t) C.int {
	return onTemplate(jt, why, whySize, func(t *drmaa.Template) error { return t.SetVector(goString(name), goStrings(values)) })
}

//export drmaa_get_vector_attribute
func drmaa_get_vector_attribute(jt *C.drmaa_job_template_t, name *C.const_char, out **C.drmaa_attr_values_t, why *C.char, whySize C.size_t) C.int {
	return onTemplate(jt, why, whySize, func(t *drmaa.Template) error {
		values, err := t.Vector(goString(name))
		if err != nil {
			return err
		}
		return newList(out, values)
	})
}

//export drmaa_get_attribute_names
func drmaa_get_attribute_names(out **C.drmaa_attr_names_t, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error { return newList(out, drmaa.AttributeNames()) })
}

//export drmaa_get_vector_attribute_names
func drmaa_get_vector_attribute_names(out **C.drmaa_attr_names_t, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error { return newList(out, drmaa.VectorNames()) })
}
