package cli

import (
	"context"
	"errors"
	"io/fs"
	"iter"
	"slices"

	"gridfield/client"
	"gridfield/internal/ahead"
	"gridfield/internal/names"
)

// Match is one thing that an operand matches, or else why there is none or no more.
type Match struct {
	client.Entry
	Err error
	// Operand is its place among the operands.
	Operand int
	// Described is set if the entry has all that Lstat says.
	Described bool
}

// Matches yields all that the patterns match, in their order.
func Matches(ctx context.Context, cluster *client.Client, patterns []string) iter.Seq[Match] {
	operands := make([]int, len(patterns))
	for i := range operands {
		operands[i] = i
	}
	lookUp := func(i int) Match {
		m := Match{Operand: i, Described: !names.IsGlob(patterns[i]) && !client.NamesDir(patterns[i])}
		if m.Described {
			m.Entry, m.Err = cluster.Lstat(ctx, patterns[i])
		}
		return m
	}
	return func(yield func(Match) bool) {
		for m := range ahead.Map(slices.Values(operands), lookUp) {
			// What was done to an earlier operand may have opened the way, as chmod does.
			if m.Described && !errors.Is(m.Err, fs.ErrPermission) {
				if !yield(m) {
					return
				}
				continue
			}
			for entry, err := range cluster.Glob(ctx, patterns[m.Operand]) {
				if !yield(Match{Entry: entry, Err: err, Operand: m.Operand}) {
					return
				}
			}
		}
	}
}

// EachMatch visits all that the patterns match.
func (e *Errands) EachMatch(patterns []string, visit func(Match) error) error {
	return e.Visit(Matches(e.Ctx, e.Cluster, patterns), visit)
}

// Visit is Each for matches.
func (e *Errands) Visit(matches iter.Seq[Match], visit func(Match) error) error {
	for m := range matches {
		if m.Err == nil {
			m.Err = visit(m)
		}
		if err := e.Tolerate(m.Err); err != nil {
			return err
		}
	}
	return nil
}
