package jobflags

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
	"gridfield/launch/rsl"
)

// parser keeps a flag's own error, which the flag package would reword.
type parser struct {
	*flag.FlagSet
	failure error
	request *rsl.Request
}

func (p *parser) value(name string, set func(string) error) {
	p.Func(name, "", func(text string) error {
		err := set(text)
		if err != nil {
			p.failure = fmt.Errorf("%s %s: %w", cli.Dashed(name), names.Quote(text), err)
		}
		return err
	})
}

// single defines a flag whose last value counts.
func single[T any](p *parser, name string, into *T, parse func(string) (T, error)) {
	p.value(name, func(text string) (err error) {
		*into, err = parse(text)
		return err
	})
}

func (p *parser) count(name string, into *int, least int) {
	single(p, name, into, func(text string) (int, error) { return cli.ParseCount(text, least) })
}

// list defines a flag whose values add up.
func list[T any](p *parser, name string, into *[]T, parse func(string) ([]T, error)) {
	p.value(name, func(text string) error {
		more, err := parse(text)
		*into = append(*into, more...)
		return err
	})
}

func (p *parser) path(name string, into *string) {
	p.value(name, func(text string) error {
		if *into != "" || text == "" {
			return errors.New("want one cluster path")
		}
		*into = text
		return nil
	})
}

func (p *parser) label(name string, job *client.Job, label client.Label) {
	p.BoolFunc(name, "", func(text string) error {
		wanted, err := strconv.ParseBool(text)
		if wanted {
			job.Label = max(job.Label, label)
		}
		return err
	})
}

// detachCounts reads -N4 as -N=4, as srun does. It stops at the program.
func (p *parser) detachCounts(args []string) []string {
	args = append([]string(nil), args...)
	for i := 0; i < len(args) && strings.HasPrefix(args[i], "-") && args[i] != "-" && args[i] != "--"; i++ {
		known := p.Lookup(strings.TrimLeft(args[i], "-"))
		if len(args[i]) > 2 && strings.ContainsAny(args[i][1:2], "NnI") && unicode.IsDigit(rune(args[i][2])) {
			args[i] = args[i][:2] + "=" + args[i][2:]
		} else if known != nil && !cli.IsSwitch(known) {
			i++
		}
	}
	return args
}
