package drmaa

import (
	"errors"
	"fmt"
	"io/fs"

	"gridfield/client"
)

// Code is one of the standard's error numbers.
type Code int

// The codes, in the standard's order.
const (
	Success Code = iota
	InternalError
	CommunicationFailure
	AuthFailure
	InvalidArgument
	NoActiveSession
	NoMemory
	InvalidContact
	DefaultContactError
	NoDefaultContact
	InitFailed
	AlreadyActiveSession
	ExitError
	InvalidAttributeFormat
	InvalidAttributeValue
	ConflictingAttributes
	TryLater
	Denied
	InvalidJob
	CannotResume
	CannotSuspend
	CannotHold
	CannotRelease
	TimedOut
	NoUsage
	NoMoreElements
)

var meanings = [...]string{
	Success:                "success",
	InternalError:          "internal error",
	CommunicationFailure:   "the cluster cannot be reached",
	AuthFailure:            "permission denied",
	InvalidArgument:        "invalid argument",
	NoActiveSession:        "no session is open",
	NoMemory:               "out of memory",
	InvalidContact:         "the contact is not a usable profile",
	DefaultContactError:    "the default profile is not usable",
	NoDefaultContact:       "there is no default profile",
	InitFailed:             "the session could not be opened",
	AlreadyActiveSession:   "a session is open already",
	ExitError:              "the session could not be closed",
	InvalidAttributeFormat: "an attribute is malformed",
	InvalidAttributeValue:  "an attribute's value is not allowed",
	ConflictingAttributes:  "attributes contradict each other",
	TryLater:               "the cluster is busy",
	Denied:                 "the cluster refuses the job",
	InvalidJob:             "no such job",
	CannotResume:           "the job cannot be resumed",
	CannotSuspend:          "the job cannot be suspended",
	CannotHold:             "the job cannot be held",
	CannotRelease:          "the job cannot be released",
	TimedOut:               "the wait timed out",
	NoUsage:                "the job has no record of usage",
	NoMoreElements:         "the list is at its end",
}

func (c Code) String() string {
	if c < 0 || int(c) >= len(meanings) {
		return "unknown error code"
	}
	return meanings[c]
}

// Error makes a Code the error that needs no more words, and the target for errors.Is.
func (c Code) Error() string { return c.String() }

type codedError struct {
	code Code
	text string
}

func (e codedError) Error() string { return e.text }
func (e codedError) Unwrap() error { return e.code }

// Errorf returns an error that has a code.
func Errorf(code Code, format string, args ...any) error {
	return codedError{code, fmt.Sprintf(format, args...)}
}

// CodeOf returns the code for any error, the client library's too.
func CodeOf(err error) Code {
	if code, ok := errors.AsType[Code](err); ok {
		return code
	}
	switch {
	case err == nil:
		return Success
	case errors.Is(err, client.ErrUnavailable):
		return CommunicationFailure
	case errors.Is(err, fs.ErrPermission):
		return AuthFailure
	case errors.Is(err, fs.ErrNotExist):
		return InvalidJob
	}
	return InternalError
}

// refusal gives a code to an error, unless it is that the cluster did not answer.
func refusal(code Code, err error) error {
	if err == nil || errors.Is(err, client.ErrUnavailable) {
		return err
	}
	return Errorf(code, "%v", err)
}
