package sge

import (
	"errors"
	"slices"
	"strings"

	"gridfield/internal/cli"
	"gridfield/internal/gridengine"
)

// arity says what follows a flag.
type arity int

const (
	noValue arity = iota
	oneValue
	maybeValue
	// trailing has tasks of the operand before it: "4 -t 2" is "4.2".
	trailing
)

// arguments is a command line. Flags and operands come in any order.
type arguments struct {
	// values has the items of each flag's lists, however many times it was given.
	values map[string][]string
	words  []string
}

var errHelp = errors.New("help was asked for")

func invalidArgument(word string) error { return cli.Usagef("invalid option argument %q", word) }

func parseArguments(flags map[string]arity, args []string) (arguments, error) {
	a := arguments{values: map[string][]string{}}
	for ; len(args) > 0; args = args[1:] {
		word := args[0]
		takes, known := flags[word]
		switch followed := len(args) > 1 && !strings.HasPrefix(args[1], "-"); {
		case word == "-help" || word == "--help":
			return a, errHelp
		case !strings.HasPrefix(word, "-"):
			a.words = append(a.words, gridengine.List(word)...)
		case !known:
			return a, invalidArgument(word)
		case takes == noValue || takes == maybeValue && !followed:
			a.values[word] = nil
		// An empty value is most likely a variable that was not set, and must not come to mean "all".
		case !followed || len(gridengine.List(args[1])) == 0:
			return a, cli.Usagef("%s lacks a value", word)
		case takes != trailing:
			a.values[word], args = append(a.values[word], gridengine.List(args[1])...), args[1:]
		case len(a.words) == 0:
			return a, cli.Usagef("%s must follow a job", word)
		default:
			a.words[len(a.words)-1] += "." + args[1]
			args = args[1:]
		}
	}
	return a, nil
}

func (a arguments) has(flag string) bool {
	_, given := a.values[flag]
	return given
}

// value joins what was given with a flag.
func (a arguments) value(flag string) string { return strings.Join(a.values[flag], "") }

// picks reports whether a name fits one of a flag's patterns, or it has none.
func (a arguments) picks(flag, name string) bool {
	patterns := a.values[flag]
	return patterns == nil || slices.ContainsFunc(patterns, func(p string) bool { return gridengine.Matches(p, name) })
}
