package proc

import (
	"bytes"

	"golang.org/x/sys/unix"
)

// Check returns the error with which the command would fail to start, as far as that can be told without starting it.
func (c Command) Check() error {
	path, err := c.find()
	if err != nil {
		return err
	}
	line, isScript := bytes.CutPrefix(c.firstLine(path), []byte("#!"))
	interpreter := bytes.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	err = c.Account.Do(func() error {
		var info unix.Stat_t
		switch err := MayExecute(c.within(path)); {
		case err != nil:
			return err
		case unix.Stat(c.within(path), &info) == nil && info.Mode&unix.S_IFMT != unix.S_IFREG:
			return unix.EACCES
		case isScript && len(interpreter) > 0:
			return MayExecute(c.within(string(interpreter[0])))
		}
		return nil
	})
	if err != nil {
		return c.explain(path, err)
	}
	return nil
}
