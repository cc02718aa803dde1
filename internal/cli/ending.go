package cli

import (
	"context"
	"errors"
	"fmt"
)

// Ending says how a command reports what stopped it.
type Ending struct {
	// Name starts each error. Help is the command whose --help explains a UsageError.
	Name, Help string
	// Failure and Misuse are the exit codes of an error, and of a UsageError.
	Failure, Misuse int
}

// Exit says what has to be said of a command's error, if it has one, and returns the exit code.
func (e Ending) Exit(ctx context.Context, err error) int {
	if interrupt, ok := Interruption(ctx, err); ok {
		return interrupt.Exit()
	}
	if code, ok := errors.AsType[ExitCode](err); ok || err == nil {
		return int(code)
	}
	if _, ok := errors.AsType[UsageError](err); ok {
		Complain(e.Name, fmt.Errorf("%w; see: %s --help", err, e.Help))
		return e.Misuse
	}
	Complain(e.Name, err)
	return e.Failure
}
