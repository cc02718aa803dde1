//go:build libdrmaa

package main

// #include "types.h"
import "C"

import (
	"os"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

var adopting sync.Mutex

// adoptEnvironment updates Go's copy of the environment, which dates from when the library was loaded.
// Go writes each change back to C, so it is given only what C has already.
func adoptEnvironment() {
	adopting.Lock()
	defer adopting.Unlock()
	present := variables(goStrings((**C.const_char)(unsafe.Pointer(C.environ))))
	copied := variables(os.Environ())
	for name := range copied {
		if _, set := present[name]; !set {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range present {
		if old, set := copied[name]; !set || old != value {
			_ = os.Setenv(name, value)
		}
	}
}

// variables keeps the first of two values for one name, as getenv does.
func variables(env []string) map[string]string {
	values := make(map[string]string, len(env))
	for _, variable := range slices.Backward(env) {
		name, value, _ := strings.Cut(variable, "=")
		values[name] = value
	}
	return values
}
