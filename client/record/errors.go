package record

import (
	"errors"
	"fmt"
)

// FormatError means that data does not fit its format. Its message is made to follow "PATH: ".
type FormatError struct {
	// Line is that of the fault, from 1, or 0 if the message gives an offset instead.
	Line    int64
	Message string
	// Unfinished means that the data fits as far as it goes, but ends within a record.
	Unfinished bool
}

func (e *FormatError) Error() string { return e.Message }

func unfinished(err error) error {
	if fault, ok := errors.AsType[*FormatError](err); ok {
		fault.Unfinished = true
	}
	return err
}

// faultAt returns an error about a line, whose number is the format's first operand.
func faultAt(line int64, format string, more ...any) error {
	return &FormatError{Line: line, Message: fmt.Sprintf(format, append([]any{line}, more...)...)}
}

func faultf(format string, args ...any) error {
	return &FormatError{Message: fmt.Sprintf(format, args...)}
}

func bareCRFault(line int64) error {
	return faultAt(line, `line %d has a CR with no LF after it, as in old Mac files; convert it, for example with tr '\r' '\n'`)
}

// HeaderError means that the first record of a csv cannot be its header.
type HeaderError struct {
	// Cause is what the record is instead, such as "a title".
	Cause string
	// Likely is the row that seems to name the columns, from 1, or 0 if none does.
	Likely int
}

func (e *HeaderError) Error() string {
	hint := "0 if it has none"
	if e.Likely > 0 {
		hint = fmt.Sprintf("row %d seems to name the columns", e.Likely)
	}
	return fmt.Sprintf("its first row is %s, so it cannot be the header; say how many rows the header has with --header N (%s)", e.Cause, hint)
}

// ModeError means that the text of a --split mode is not valid.
type ModeError struct {
	Mode, Want string
}

func (e *ModeError) Error() string {
	return fmt.Sprintf("%q is not a split mode; use %s", e.Mode, e.Want)
}
