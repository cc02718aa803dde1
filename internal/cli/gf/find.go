package gf

import (
	"bufio"
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"gridfield/client"
	"gridfield/internal/cli"
	"gridfield/internal/names"
)

// found is an entry, and how far it is beneath where the search began.
type found struct {
	client.Entry
	depth int
}

type test func(found) bool

// findTest is a flag of find, and how its value becomes a test.
type findTest struct {
	flag, usage string
	parse       func(c *call, value string) (test, error)
}

func findTests() []findTest {
	base := func(f found) string { return path.Base(f.Path) }
	age := func(unit time.Duration) func(*call, string) (test, error) {
		return func(_ *call, value string) (test, error) {
			return compare(value, func(f found) int64 { return int64(time.Since(f.Modified) / unit) })
		}
	}
	return []findTest{
		{"name", "its name matches `GLOB`", func(_ *call, glob string) (test, error) { return matching(glob, base) }},
		{"iname", "its name matches `GLOB`, in any letter case", func(_ *call, glob string) (test, error) {
			return matching(strings.ToLower(glob), func(f found) string { return strings.ToLower(base(f)) })
		}},
		{"path", "its path matches `GLOB`, in which * also matches /", func(_ *call, glob string) (test, error) {
			flat := strings.NewReplacer("/", "\x00")
			return matching(flat.Replace(glob), func(f found) string { return flat.Replace(f.Path) })
		}},
		{"type", "it is of `TYPE` f, d, l, p, s, b or c", ofType},
		{"size", "its size is `[+-]N` with c, k, M or G after it, rounded up; + is more and - less", ofSize},
		{"user", "`USER` owns it", func(_ *call, user string) (test, error) { return func(f found) bool { return f.Owner == user }, nil }},
		{"group", "it is in `GROUP`", func(_ *call, group string) (test, error) { return func(f found) bool { return f.Group == group }, nil }},
		{"mtime", "it was modified `[+-]N` days ago", age(24 * time.Hour)},
		{"mmin", "it was modified `[+-]N` minutes ago", age(time.Minute)},
		{"newer", "it was modified after `PATH` was", func(c *call, other string) (test, error) {
			entry, err := c.Cluster.Stat(c.Ctx, other)
			return func(f found) bool { return f.Modified.After(entry.Modified) }, err
		}},
		{"mindepth", "it is at least `N` levels down", func(_ *call, value string) (test, error) {
			least, err := cli.ParseCount(value, 0)
			return func(f found) bool { return f.depth >= least }, err
		}},
		{"maxdepth", "it is at most `N` levels down", func(_ *call, value string) (test, error) {
			most, err := cli.ParseCount(value, 0)
			return func(f found) bool { return f.depth <= most }, err
		}},
	}
}

func findFlags() (all []urfave.Flag) {
	for _, t := range findTests() {
		all = append(all, &urfave.StringSliceFlag{Name: t.flag, Usage: t.usage, KeepSpace: true})
	}
	return all
}

func matching(glob string, subject func(found) string) (test, error) {
	match, err := names.Matcher(glob)
	return func(f found) bool { return match(subject(f)) }, err
}

func ofType(_ *call, letter string) (test, error) {
	if len(letter) != 1 || !strings.ContainsAny(letter, "fdlpsbc") {
		return nil, errors.New("want f, d or l, or for a special file p, s, b or c")
	}
	wanted := strings.Replace(letter, "f", "-", 1)[0]
	return func(f found) bool { return cli.TypeOf(f.Mode).Letter == wanted }, nil
}

func ofSize(_ *call, value string) (test, error) {
	number := strings.TrimRight(value, "ckKMG")
	unit, known := map[string]int64{"": 512, "c": 1, "k": 1 << 10, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}[value[len(number):]]
	if !known {
		number = value
	}
	return compare(number, func(f found) int64 { return (f.Size + unit - 1) / unit })
}

// compare reads N, +N or -N.
func compare(value string, measure func(found) int64) (test, error) {
	digits := strings.TrimPrefix(strings.TrimPrefix(value, "+"), "-")
	n, err := cli.ParseCount(digits, 0)
	return func(f found) bool {
		m := measure(f)
		return map[string]bool{"": m == int64(n), "+": m > int64(n), "-": m < int64(n)}[value[:len(value)-len(digits)]]
	}, err
}

func (c *call) tests() (tests []test, err error) {
	for _, operand := range c.Args().Slice() {
		if operand == "!" || operand == "(" || operand == ")" {
			return nil, cli.Usagef("find has no %s; every test must pass", operand)
		}
	}
	for _, t := range findTests() {
		for _, value := range c.StringSlice(t.flag) {
			one, err := t.parse(c, value)
			if err != nil {
				return nil, cli.Usagef("-%s %s: %v", t.flag, names.Quote(value), err)
			}
			tests = append(tests, one)
		}
	}
	return tests, nil
}

func depthBeneath(top, p string) int {
	if p == top {
		return 0
	}
	return strings.Count(p[len(strings.TrimSuffix(top, "/")):], "/")
}

func find(c *call) error {
	tests, err := c.tests()
	if err != nil {
		return err
	}
	list := newListing(c, nil, func(r entryRow) []string { return []string{names.Quote(r.shown)} })
	raw, out := c.Bool("print0"), bufio.NewWriter(os.Stdout)
	err = c.eachBeneath(c.operandsOrHome(), func(top, e client.Entry) error {
		switch f := (found{e, depthBeneath(top.Path, e.Path)}); {
		case slices.ContainsFunc(tests, func(t test) bool { return !t(f) }):
			return nil
		case raw:
			_, err := out.WriteString(e.Path + "\x00")
			return err
		default:
			return list.Add(rowOf(e, e.Path))
		}
	})
	return list.Close(cmp.Or(err, out.Flush()))
}
