package cli

import (
	"errors"
	"flag"
	"strings"

	"github.com/xrash/smetrics"

	"gridfield/internal/names"
)

// Dashed writes a flag's name as the help does.
func Dashed(name string) string { return "--"[:min(2, len(name))] + name }

// NoSuchCommand is the error for a word that is none of the known commands.
func NoSuchCommand(given string, known []string) error {
	return Usagef("there is no command %s%s", names.Quote(given), offer(likeliest(given, known)))
}

// NoSuchFlag is the error for a word, with its dashes and any value, that names none of the known flags.
func NoSuchFlag(word string, known []string) error {
	given, _, _ := strings.Cut(word, "=")
	return Usagef("there is no flag %s%s", names.Quote(given), offer(Dashed(likeliest(strings.TrimLeft(given, "-"), known))))
}

func offer(meant string) string {
	if meant == "" {
		return ""
	}
	return " (did you mean " + meant + "?)"
}

// likeliest returns the known word that a slip of the fingers may have turned into given, if there is one.
func likeliest(given string, known []string) (best string) {
	// Any short word is a slip or two from any other, and a long one is no slip.
	if len(given) < 3 || len(given) > 64 {
		return ""
	}
	given = strings.ToLower(given)
	least := 3
	for _, word := range known {
		distance := smetrics.WagnerFischer(given, word, 1, 1, 2)
		if strings.HasPrefix(word, given[:min(4, len(given))]) {
			distance = min(distance, 2)
		}
		if len(word) > 2 && distance < least {
			best, least = word, distance
		}
	}
	return best
}

// ParseFlags is flags.Parse, with the commonest mistakes worded as the commands' other errors are.
func ParseFlags(flags *flag.FlagSet, args []string) error {
	err := flags.Parse(args)
	read := args[:len(args)-flags.NArg()]
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return err
	}
	for i := 0; i < len(read); i++ {
		name, _, hasValue := strings.Cut(strings.TrimLeft(read[i], "-"), "=")
		switch known := flags.Lookup(name); {
		case known == nil:
			return NoSuchFlag(read[i], FlagNames(flags))
		case hasValue || IsSwitch(known):
		case i+1 == len(read):
			return Usagef("%s needs a value", read[i])
		default:
			i++
		}
	}
	return Usagef("%w", err)
}

// FlagNames returns those of a set, in order.
func FlagNames(flags *flag.FlagSet) (all []string) {
	flags.VisitAll(func(f *flag.Flag) { all = append(all, f.Name) })
	return all
}

// IsSwitch reports whether a flag takes no value.
func IsSwitch(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}
