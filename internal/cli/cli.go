// Package cli holds the manners that the commands share: errors, signals, and the forms of values.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// UsageError is a command line that makes no sense, whatever the cluster holds.
type UsageError struct{ error }

// Usagef returns a UsageError.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// ExitCode ends a command with nothing more to say.
type ExitCode int

func (e ExitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Complain prints an error as one line on stderr.
func Complain(command string, err error) { fmt.Fprintf(os.Stderr, "%s: %s\n", command, Explain(err)) }

// Explain words an error as one line.
func Explain(err error) string {
	message := err.Error()
	// The system call's name means nothing to a user, and the path may hold anything.
	if local, ok := errors.AsType[*fs.PathError](err); ok {
		message = strings.Replace(message, local.Error(), names.Quote(local.Path)+": "+local.Err.Error(), 1)
	}
	return strings.ReplaceAll(message, "\n", "; ")
}

// Interrupt is the cause of a context that a signal ended.
type Interrupt syscall.Signal

func (i Interrupt) Error() string { return "interrupted by " + unix.SignalName(syscall.Signal(i)) }

// Exit returns what a shell shows for a command that the signal killed. After a real Ctrl-C it does not return.
func (i Interrupt) Exit() int {
	if syscall.Signal(i) == syscall.SIGINT {
		dieOfCtrlC()
	}
	return wire.ExitSignal + int(i)
}

// Signals returns the signals that ask a command to stop, but for those that its caller set to be ignored.
// It also makes a write to a closed pipe an error, so that the command can clean up.
func Signals() <-chan os.Signal {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 2)
	// A shell ignores SIGINT for a job in the background, but whoever sends it there means it.
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	return signals
}

// Interruptible returns a context that the first signal ends. The second ends the process at once.
func Interruptible() context.Context {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := Signals()
	go func() {
		cancel(Interrupt((<-signals).(syscall.Signal)))
		os.Exit(Interrupt((<-signals).(syscall.Signal)).Exit())
	}()
	return ctx
}

// Interruption returns the signal that an error comes down to, if any. Such an error needs no message.
func Interruption(ctx context.Context, err error) (Interrupt, bool) {
	if errors.Is(err, syscall.EPIPE) && ctx.Err() == nil {
		return Interrupt(syscall.SIGPIPE), true
	}
	interrupt, ok := errors.AsType[Interrupt](errors.Join(err, context.Cause(ctx)))
	return interrupt, ok && err != nil
}
