package gridengine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/google/shlex"

	"gridfield/internal/names"
)

// OptionError is an option that is unknown or has a bad value.
type OptionError struct{ error }

func (e OptionError) Unwrap() error { return e.error }

func badOption(format string, args ...any) error { return OptionError{fmt.Errorf(format, args...)} }

// setting is an option with its values.
type setting []string

// maxIncludes bounds the -@ files of one source, so that a file which names itself is refused.
const maxIncludes = 32

type scanner struct {
	settings []setting
	includes int
}

// words takes options up to the first operand.
func (s *scanner) words(words []string) (operands []string, err error) {
	for len(words) > 0 && strings.HasPrefix(words[0], "-") && words[0] != "-" {
		name := words[0]
		o, known := options[name]
		switch {
		case name == "--":
			return words[1:], nil
		case name == "-@":
			o.values = 1
		case name == "-binding" && len(words) > 1 && slices.Contains([]string{"env", "pe", "set"}, words[1]):
			o.values = 2
		case !known:
			return nil, badOption("invalid option argument %q", name)
		}
		if len(words) <= o.values {
			return nil, badOption("%s lacks a value", name)
		}
		if name != "-@" {
			s.settings = append(s.settings, words[:1+o.values])
		} else if err := s.include(words[1]); err != nil {
			return nil, err
		}
		words = words[1+o.values:]
	}
	return words, nil
}

// text takes options that are quoted as for a shell, with # before a comment.
func (s *scanner) text(text string) error {
	words, err := shlex.Split(text)
	if err != nil {
		return badOption("a quote is not closed, or a backslash comes last")
	}
	operands, err := s.words(words)
	if len(operands) > 0 {
		return badOption("invalid option argument %q", operands[0])
	}
	return err
}

func (s *scanner) include(file string) error {
	if s.includes++; s.includes > maxIncludes {
		return badOption("-@ %s: over %d files of options are read; does one name itself?", names.Quote(file), maxIncludes)
	}
	text, err := readFile(file)
	if err != nil {
		return badOption("-@: %w", err)
	}
	return s.text(string(text))
}

// applyDirectives takes the script's lines that start with the prefix, wherever they are.
func (r *Request) applyDirectives(prefix string) error {
	var s scanner
	number := 0
	for line := range bytes.Lines(r.Script) {
		number++
		rest, found := bytes.CutPrefix(line, []byte(prefix))
		// "#$command" is code that was commented out.
		if !found || prefix == "" || bytes.IndexAny(rest, " \t-") != 0 {
			continue
		}
		s.settings = nil
		err := s.text(string(rest))
		if err == nil {
			err = r.apply(s.settings)
		}
		if err != nil {
			return fmt.Errorf("line %d of the script: %w", number, err)
		}
	}
	return nil
}

func (r *Request) apply(settings []setting) error {
	for _, s := range settings {
		if err := options[s[0]].apply(r, s[1:]); err != nil {
			return badOption("%s %s: %w", s[0], names.Quote(strings.Join(s[1:], " ")), err)
		}
	}
	return nil
}

// Parse applies options that come as one text, such as DRMAA's native specification. Its errors are OptionErrors.
func (r *Request) Parse(text string) error {
	var s scanner
	if err := s.text(text); err != nil {
		return err
	}
	r.soft = false
	return r.apply(s.settings)
}

// Load reads the script that Command names, and applies its directives.
func (r *Request) Load() error {
	return r.load(readFile(r.Command))
}

func (r *Request) load(text []byte, err error) error {
	if err == nil {
		r.Script, err = plainScript(text)
	}
	if err != nil {
		return ScriptError{err}
	}
	prefix := "#$"
	if r.prefix != nil {
		prefix = *r.prefix
	}
	r.soft = false
	err = r.applyDirectives(prefix)
	// The script's -soft ends with it. One that says "-b y" of itself has been read all the same.
	r.soft, r.Binary = false, false
	return err
}

// ParseCommand reads qsub's command line and the script that it names, which is stdin if it names none.
// The command line overrides the script's directives.
func ParseCommand(args []string, stdin io.Reader) (*Request, error) {
	var line scanner
	operands, err := line.words(args)
	if err != nil {
		return nil, err
	}
	// The command line alone says whether there is a script, and how its directives are marked.
	alone := &Request{Command: "-"}
	if len(operands) > 0 {
		alone.Command, alone.Args = operands[0], operands[1:]
	}
	switch err := alone.apply(line.settings); {
	case err != nil || alone.Help:
		return alone, err
	case alone.Binary && len(operands) == 0:
		return nil, OptionError{errors.New("-b y needs a command")}
	case alone.Binary:
		return alone, nil
	}
	r := &Request{Command: alone.Command, Args: alone.Args, prefix: alone.prefix}
	if r.Command == "-" {
		r.Command = StdinName
		err = r.load(readAll(stdin))
	} else {
		err = r.Load()
	}
	if err != nil {
		return nil, err
	}
	return r, r.apply(line.settings)
}

func readFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file)
}
