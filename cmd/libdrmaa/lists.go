//go:build libdrmaa

package main

// #include "types.h"
import "C"

import (
	"sync"

	"gridfield/internal/drmaa"
)

// list is each of the standard's three kinds.
type list struct {
	mu    sync.Mutex
	items []string
	read  int
}

func newList[Handle any](out **Handle, items []string) error {
	return newHandle(out, &list{items: items})
}

// next ends a list that does not exist too, since clients loop until they see the end.
func next[Handle any](handle *Handle, put func(string) error) C.int {
	return call(nil, 0, func() error {
		result := drmaa.Errorf(drmaa.NoMoreElements, "the list is at its end")
		_ = with(handle, func(l *list) error {
			l.mu.Lock()
			defer l.mu.Unlock()
			if l.read < len(l.items) {
				result = put(l.items[l.read])
				l.read++
			}
			return nil
		})
		return result
	})
}

func length[Handle any](handle *Handle, count *C.int) C.int {
	return call(nil, 0, func() error {
		return with(handle, func(l *list) error { return store(count, C.int(len(l.items))) })
	})
}

//export drmaa_get_next_attr_name
func drmaa_get_next_attr_name(handle *C.drmaa_attr_names_t, out *C.char, size C.size_t) C.int {
	return next(handle, buffer{out, size}.put)
}

//export drmaa_get_num_attr_names
func drmaa_get_num_attr_names(handle *C.drmaa_attr_names_t, count *C.int) C.int {
	return length(handle, count)
}

//export drmaa_release_attr_names
func drmaa_release_attr_names(handle *C.drmaa_attr_names_t) { _ = release(handle) }

//export drmaa_get_next_attr_value
func drmaa_get_next_attr_value(handle *C.drmaa_attr_values_t, out *C.char, size C.size_t) C.int {
	return next(handle, buffer{out, size}.put)
}

//export drmaa_get_num_attr_values
func drmaa_get_num_attr_values(handle *C.drmaa_attr_values_t, count *C.int) C.int {
	return length(handle, count)
}

//export drmaa_release_attr_values
func drmaa_release_attr_values(handle *C.drmaa_attr_values_t) { _ = release(handle) }

//export drmaa_get_next_job_id
func drmaa_get_next_job_id(handle *C.drmaa_job_ids_t, out *C.char, size C.size_t) C.int {
	return next(handle, buffer{out, size}.putID)
}

//export drmaa_get_num_job_ids
func drmaa_get_num_job_ids(handle *C.drmaa_job_ids_t, count *C.int) C.int {
	return length(handle, count)
}

//export drmaa_release_job_ids
func drmaa_release_job_ids(handle *C.drmaa_job_ids_t) { _ = release(handle) }
