//go:build libdrmaa

// Command libdrmaa is the C face of package drmaa. It is built only by: make libdrmaa.so
package main

// #include "types.h"
import "C"

import (
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"
	"unsafe"

	"gridfield/internal/drmaa"
)

func main() {}

// buffer is the caller's room for a string. It may be NULL, or of no size.
type buffer struct {
	start *C.char
	size  C.size_t
}

var errNull = drmaa.Errorf(drmaa.InvalidArgument, "an argument that is needed is NULL, or has no room")

func (b buffer) missing() bool { return b.start == nil || b.size == 0 }

// put cuts text to fit, between characters, since clients decode it.
func (b buffer) put(text string) error {
	if b.missing() {
		return errNull
	}
	if C.size_t(len(text)) >= b.size {
		end := int(b.size) - 1
		for end > 0 && !utf8.RuneStart(text[end]) {
			end--
		}
		text = text[:end]
	}
	room := unsafe.Slice((*byte)(unsafe.Pointer(b.start)), len(text)+1)
	room[copy(room, text)] = 0
	return nil
}

// putID never cuts, since part of an ID names some other job.
func (b buffer) putID(id string) error {
	if C.size_t(len(id)) < b.size {
		return b.put(id)
	}
	_ = b.put("")
	return drmaa.Errorf(drmaa.InvalidArgument, "the call took effect, but the ID %s does not fit in %d bytes", id, b.size)
}

// call turns work's error, or its panic, into a code and a diagnosis.
func call(why *C.char, whySize C.size_t, work func() error) (code C.int) {
	var err error
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
		diagnosis := ""
		if err != nil {
			diagnosis = strings.ToValidUTF8(err.Error(), "?")
		}
		_ = buffer{why, whySize}.put(diagnosis)
		code = C.int(drmaa.CodeOf(err))
	}()
	err = work()
	return 0
}

func store[T any](out *T, value T) error {
	if out == nil {
		return errNull
	}
	*out = value
	return nil
}

func goString(text *C.const_char) string { return C.GoString(text) }

// goStrings reads a vector up to its NULL.
func goStrings(vector **C.const_char) (list []string) {
	for ; vector != nil && *vector != nil; vector = (**C.const_char)(unsafe.Add(unsafe.Pointer(vector), unsafe.Sizeof(*vector))) {
		list = append(list, goString(*vector))
	}
	return list
}

var meanings = sync.OnceValue(func() (texts [drmaa.NoMoreElements + 2]*C.char) {
	for code := range texts {
		texts[code] = C.CString(drmaa.Code(code).String())
	}
	return texts
})

//export drmaa_strerror
func drmaa_strerror(code C.int) *C.const_char {
	texts := meanings()
	return texts[min(uint(code), uint(len(texts)-1))]
}
