package gridengine

import (
	"bytes"
	"errors"
	"io"
)

const maxScript = 1 << 20

// ScriptError is a script that cannot be read, or could never run.
type ScriptError struct{ error }

func (e ScriptError) Unwrap() error { return e.error }

func readAll(from io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(from, maxScript+1))
	if len(text) > maxScript {
		return nil, errors.New("it is over 1 MiB; to run it where it is, use -b y")
	}
	return text, err
}

// plainScript undoes what an editor on Windows adds. Only the first line decides, since a script may end in binary data.
func plainScript(text []byte) ([]byte, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	first, _, _ := bytes.Cut(text, []byte("\n"))
	switch {
	case len(text) == 0:
		return nil, errors.New("it is empty")
	case bytes.HasPrefix(text, []byte("\xff\xfe")) || bytes.HasPrefix(text, []byte("\xfe\xff")):
		return nil, errors.New("it is in UTF-16; save it as UTF-8")
	case bytes.IndexByte(first, 0) >= 0:
		return nil, errors.New("it is not text; to run a program, use -b y")
	case bytes.HasSuffix(first, []byte("\r")):
		return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), nil
	}
	return text, nil
}
