package cli

import (
	"io"
	"os"
)

// Input returns stdin, or nil if it is not worth reading.
func Input(status *StatusLine) io.Reader {
	stdin, err := os.Stdin.Stat()
	switch {
	case err != nil || stdin.IsDir():
		return nil
	case InForeground(os.Stdin):
		return Keyboard{Status: status}
	case IsTerminal(os.Stdin):
		return nil
	}
	if null, err := os.Stat(os.DevNull); err == nil && os.SameFile(stdin, null) {
		return nil
	}
	return os.Stdin
}
