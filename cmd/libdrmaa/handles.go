//go:build libdrmaa

package main

// #include "types.h"
import "C"

import (
	"sync"
	"unsafe"

	"gridfield/internal/drmaa"
)

// handles maps the addresses that C holds to Go values. C may not keep a Go pointer, and
// a look-up turns a NULL, released or mistaken handle into an error.
var handles sync.Map

var errHandle = drmaa.Errorf(drmaa.InvalidArgument, "the template or list is NULL, or has been released")

func newHandle[Handle any](out **Handle, value any) error {
	if out == nil {
		return errNull
	}
	address := C.malloc(1)
	handles.Store(address, value)
	*out = (*Handle)(address)
	return nil
}

func with[Value, Handle any](handle *Handle, use func(Value) error) error {
	stored, _ := handles.Load(unsafe.Pointer(handle))
	value, ok := stored.(Value)
	if !ok {
		return errHandle
	}
	return use(value)
}

func release[Handle any](handle *Handle) error {
	if _, known := handles.LoadAndDelete(unsafe.Pointer(handle)); !known {
		return errHandle
	}
	C.free(unsafe.Pointer(handle))
	return nil
}
