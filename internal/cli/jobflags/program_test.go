package jobflags

import (
	"errors"
	"testing"
)

func TestCheckScript(t *testing.T) {
	for script, want := range map[string]error{
		"": nil, "#!/bin/sh\necho\n": nil, "echo": nil, "\x7fELF\r\n\x00": nil,
		"#!/usr/bin/env python3\nprint()\r\nprint()\r\n": nil,
		"#!/bin/sh\nnc host 80 <<E\nGET /\r\nE\n":        nil,
		"#!/usr/bin/env python3\r\nprint()\n\n\n":        errCRLF,
		"#!/usr/bin/env bash\necho\r\necho\r\n":          errCRLF,
		"echo\r\n":                                       errCRLF,
		"\xef\xbb\xbf#!/bin/sh\n":                        errBOM,
		"\xff\xfe#\x00!\x00":                             errBOM,
	} {
		if got := checkScript([]byte(script), false); !errors.Is(got, want) {
			t.Errorf("%q: got %v, want %v", script, got, want)
		}
	}
}
