package gfarm

import (
	"bufio"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"gridfield/internal/cli"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// call is one run of a command.
type call struct {
	command
	options
	cli.Errands
	// out keeps its first error, which ends the command.
	out    *bufio.Writer
	failed bool
	// hush, if set, picks the errors that a flag says are not to be reported.
	hush func(error) bool
}

// errNoObject is Gfarm's word for a missing replica or attribute.
var errNoObject = errors.New("no such object")

func about(name string, err error) error { return fmt.Errorf("%s: %w", names.Quote(name), err) }

// asTyped blames a missing path on the operand, as Gfarm does. The server names the first directory that it lacks.
func asTyped(operand string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return about(operand, wire.Faultf(wire.Fault_NOT_FOUND, "%s", wire.Reasons[wire.Fault_NOT_FOUND]))
	}
	return err
}

func (c *call) printf(format string, args ...any) { fmt.Fprintf(c.out, format, args...) }

// report prints an error, and makes the command fail in the end.
func (c *call) report(err error) {
	if c.hush != nil && c.hush(err) {
		return
	}
	c.failed = true
	_ = c.out.Flush()
	if !c.bare {
		cli.Complain(c.name, err)
	} else if local, ok := errors.AsType[*fs.PathError](err); ok {
		// Gfarm words a local failure as the C library does.
		reason := local.Err.Error()
		fmt.Fprintf(os.Stderr, "%s: %s%s\n", names.Quote(local.Path), strings.ToUpper(reason[:1]), reason[1:])
	} else {
		fmt.Fprintln(os.Stderr, strings.ReplaceAll(err.Error(), "\n", "; "))
	}
}

// local opens a file of this machine, for which "-" is stdin.
func local(name string) (*os.File, error) {
	if name == "-" {
		return os.Stdin, nil
	}
	return os.Open(name)
}
