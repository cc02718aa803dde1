package gfarm

import (
	"errors"
	"strconv"
	"strings"

	"gridfield/internal/cli"
	"gridfield/internal/names"
)

var errHelp = errors.New("help was asked for")

type flag struct {
	letter rune
	value  string
}

// options is a parsed command line.
type options struct {
	given    []flag
	operands []string
}

// getopt parses as GNU's does: letters may be bundled, a value may be attached, and flags may follow operands.
func getopt(spec string, args []string) (o options, err error) {
	for len(args) > 0 && err == nil {
		arg := args[0]
		switch args = args[1:]; {
		case arg == "--":
			o.operands, args = append(o.operands, args...), nil
		case arg == "--help" || arg == "-?":
			err = errHelp
		case strings.HasPrefix(arg, "--"):
			err = unsupported(arg)
		case len(arg) < 2 || arg[0] != '-':
			o.operands = append(o.operands, arg)
		default:
			args, err = o.bundle(spec, arg[1:], args)
		}
	}
	return o, err
}

// bundle takes the letters of one argument, and returns the arguments that are left.
func (o *options) bundle(spec, letters string, rest []string) ([]string, error) {
	for i, letter := range letters {
		at := strings.IndexRune(spec, letter)
		switch {
		case at < 0 || letter == ':':
			return nil, unsupported("-" + string(letter))
		case !strings.HasPrefix(spec[at+1:], ":"):
			o.given = append(o.given, flag{letter: letter})
		case i+1 < len(letters):
			o.given = append(o.given, flag{letter, letters[i+1:]})
			return rest, nil
		case len(rest) == 0:
			return nil, cli.Usagef("-%c needs a value", letter)
		default:
			o.given = append(o.given, flag{letter, rest[0]})
			return rest[1:], nil
		}
	}
	return rest, nil
}

func unsupported(flag string) error { return cli.Usagef("%s is not supported", names.Quote(flag)) }

func oneTooMany(operand string) error {
	return cli.Usagef("%s is an operand too many", names.Quote(operand))
}

// values returns the value of each use of a flag.
func (o options) values(letter string) (all []string) {
	for _, f := range o.given {
		if string(f.letter) == letter {
			all = append(all, f.value)
		}
	}
	return all
}

// last returns whichever of the flags came last, or the zero flag.
func (o options) last(letters string) (found flag) {
	for _, f := range o.given {
		if strings.ContainsRune(letters, f.letter) {
			found = f
		}
	}
	return found
}

// has reports whether any of the flags was given.
func (o options) has(letters string) bool { return o.last(letters).letter != 0 }

// apart refuses any flag of one set together with any of another.
func (o options) apart(some, others string) error {
	if o.has(some) && o.has(others) {
		return cli.Usagef("-%c does not go with -%c", o.last(some).letter, o.last(others).letter)
	}
	return nil
}

func (f flag) refuse(why error) error {
	return cli.Usagef("-%c %s: %v", f.letter, names.Quote(f.value), why)
}

// count returns the value of a flag that is a number from least on, or otherwise if it was not given.
func (o options) count(letters string, least, otherwise int) (int, error) {
	f := o.last(letters)
	if f.letter == 0 {
		return otherwise, nil
	}
	n, err := cli.ParseCount(f.value, least)
	if err != nil {
		return 0, f.refuse(err)
	}
	return n, nil
}

// size is count for a number of bytes.
func (o options) size(letter string, otherwise int64) (int64, error) {
	f := o.last(letter)
	if f.letter == 0 {
		return otherwise, nil
	}
	n, err := strconv.ParseUint(f.value, 10, 63)
	if err != nil {
		return 0, f.refuse(errors.New("want a number of bytes"))
	}
	return int64(n), nil
}
