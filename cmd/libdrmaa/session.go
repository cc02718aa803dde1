//go:build libdrmaa

package main

// #include "types.h"
import "C"

import (
	"cmp"

	"gridfield/internal/drmaa"
)

var library drmaa.Library

// inSession is call for work that needs a session.
func inSession(why *C.char, whySize C.size_t, work func(*drmaa.Session) error) C.int {
	return call(why, whySize, func() error {
		session, err := library.Session()
		if err != nil {
			return err
		}
		return work(session)
	})
}

//export drmaa_init
func drmaa_init(contact *C.const_char, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error {
		adoptEnvironment()
		return library.Init(goString(contact))
	})
}

//export drmaa_exit
func drmaa_exit(why *C.char, whySize C.size_t) C.int { return call(why, whySize, library.Exit) }

//export drmaa_get_contact
func drmaa_get_contact(out *C.char, size C.size_t, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error {
		adoptEnvironment()
		return buffer{out, size}.put(library.Contact())
	})
}

//export drmaa_get_DRM_system
func drmaa_get_DRM_system(out *C.char, size C.size_t, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error { return buffer{out, size}.put("Gridfield") })
}

//export drmaa_get_DRMAA_implementation
func drmaa_get_DRMAA_implementation(out *C.char, size C.size_t, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error { return buffer{out, size}.put("Gridfield DRMAA 1.0") })
}

//export drmaa_version
func drmaa_version(major, minor *C.uint, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error { return cmp.Or(store(major, 1), store(minor, 0)) })
}
