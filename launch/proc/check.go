package proc

import (
	"bytes"

	"golang.org/x/sys/unix"

	"gridfield/internal/wire"
)

// Check returns the error with which the command would fail to start, as far as that can be told without starting it.
func (c Command) Check() error {
	path, found := c.find()
	if !found {
		return &StartError{wire.ExitNotFound, c.Program, "command not found"}
	}
	var info unix.Stat_t
	err := unix.Access(c.within(path), unix.X_OK)
	if err == nil && unix.Stat(c.within(path), &info) == nil && info.Mode&unix.S_IFMT != unix.S_IFREG {
		err = unix.EACCES
	}
	if err != nil {
		// Reading it could wait for ever, as with a named pipe.
		return c.explain(path, err)
	}
	if line, isScript := bytes.CutPrefix(firstLine(c.within(path)), []byte("#!")); isScript {
		if words := bytes.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' }); len(words) > 0 {
			err = unix.Access(c.within(string(words[0])), unix.X_OK)
		}
	}
	if err != nil {
		return c.explain(path, err)
	}
	return nil
}
