//go:build libdrmaa

package main

// #include "types.h"
import "C"

import "gridfield/internal/drmaa"

func answer(out *C.int, yes bool, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error {
		if yes {
			return store(out, 1)
		}
		return store(out, 0)
	})
}

//export drmaa_wifexited
func drmaa_wifexited(out *C.int, status C.int, why *C.char, whySize C.size_t) C.int {
	return answer(out, drmaa.Status(status).Exited(), why, whySize)
}

//export drmaa_wifsignaled
func drmaa_wifsignaled(out *C.int, status C.int, why *C.char, whySize C.size_t) C.int {
	return answer(out, drmaa.Status(status).Signaled(), why, whySize)
}

//export drmaa_wifaborted
func drmaa_wifaborted(out *C.int, status C.int, why *C.char, whySize C.size_t) C.int {
	return answer(out, drmaa.Status(status).Aborted(), why, whySize)
}

// The cluster does not record core dumps.
//
//export drmaa_wcoredump
func drmaa_wcoredump(out *C.int, _ C.int, why *C.char, whySize C.size_t) C.int {
	return answer(out, false, why, whySize)
}

//export drmaa_wexitstatus
func drmaa_wexitstatus(out *C.int, status C.int, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error { return store(out, C.int(drmaa.Status(status).ExitCode())) })
}

//export drmaa_wtermsig
func drmaa_wtermsig(out *C.char, size C.size_t, status C.int, why *C.char, whySize C.size_t) C.int {
	return call(why, whySize, func() error { return buffer{out, size}.put(drmaa.Status(status).Signal()) })
}
