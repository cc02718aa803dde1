package workflow

import (
	"bytes"
	"encoding/binary"
	"hash"
	"slices"

	"github.com/minio/sha256-simd"

	"gridfield/internal/wire"
)

const recipeSize = 16

// summer hashes fields so that no two lists of them run together.
type summer struct{ hash.Hash }

func newSummer() summer { return summer{sha256.New()} }

func (s summer) number(n int64) summer {
	s.Write(binary.BigEndian.AppendUint64(nil, uint64(n)))
	return s
}

func (s summer) add(fields ...[]byte) summer {
	for _, field := range fields {
		s.number(int64(len(field))).Write(field)
	}
	return s
}

func short(digest []byte) uint64 { return binary.BigEndian.Uint64(digest) }

// digest stands for the bytes of an input that has been made. The same bytes cut elsewhere count as a change.
func (r *Run) digest(c Catalogue, input uint32) []byte {
	f := &r.files[input]
	if f.digest == nil {
		sum := newSummer()
		for _, fragment := range r.whole(c, input) {
			sum.add(fragment.Sha256).number(fragment.Skip)
		}
		f.digest = sum.Sum(nil)
	}
	return f.digest
}

// command stands for what a step does, whatever it is given. Its limits do not change what it writes.
func (s *step) command() []byte {
	return newSummer().number(int64(len(s.Env))).add(s.Env...).add(s.Command).number(int64(s.GetOutHeader())).Sum(nil)
}

// Recipe stands for all that decides what a task writes.
type Recipe struct {
	command uint64
	digest  []byte
}

// Recipe returns that of a task which waits for nothing.
func (r *Run) Recipe(c Catalogue, task int) Recipe {
	s, fragment := r.stepOf(task)
	if s.recipe == nil {
		command := s.command()
		sum := newSummer().add(command).number(int64(len(s.Inputs)))
		for _, input := range s.Inputs {
			sum.add(r.files[input].Name, r.digest(c, input))
		}
		s.recipe = sum.Sum(command[:8:8])
	}
	sum := newSummer().add(s.recipe).number(int64(fragment))
	for _, input := range s.SplitInputs {
		sum.add(r.files[input].Name, r.part(c, input, fragment).Sha256)
	}
	return Recipe{short(s.recipe), sum.Sum(nil)}
}

func (r Recipe) of(output []byte) []byte {
	return newSummer().add(r.digest, output).Sum(nil)[:recipeSize]
}

// Stamp notes in a fragment how it was made, as the output of that name.
func (r Recipe) Stamp(fragment *wire.Fragment, output []byte, runNanos int64) {
	fragment.Making = &wire.Making{Command: r.command, Recipe: r.of(output), RunNanos: runNanos, Executable: fragment.Making.GetExecutable()}
}

// piece returns a source's fragment of an output, or nil.
func (r *Run) piece(c Catalogue, output uint32, from source, fragment int) *wire.Fragment {
	content := r.content(&r.files[output], from)
	if content == nil {
		return nil
	}
	return c.Piece(content, uint32(fragment))
}

// isLost reports whether no copy is left. One on a node that is only down still counts.
func isLost(fragment *wire.Fragment) bool { return fragment != nil && len(fragment.Nodes) == 0 }

// HasMade reports whether the catalogue has what a task of this run wrote.
func (r *Run) HasMade(c Catalogue, task int) bool {
	s, fragment := r.stepOf(task)
	return !slices.ContainsFunc(s.Outputs, func(output uint32) bool { return r.piece(c, output, fromThisRun, fragment) == nil })
}

// judge returns a source that has all that a task would write. They must be of one run, since a command may not repeat itself.
func (r *Run) judge(c Catalogue, task int) source {
	s, fragment := r.stepOf(task)
	if r.Spec.Flow.Force || s.Outputs == nil {
		return nowhere
	}
	var recipe Recipe
sources:
	for from := fromStored; from < fromEarlier+source(len(r.earlier)); from++ {
		for _, output := range s.Outputs {
			piece := r.piece(c, output, from, fragment)
			if piece.GetMaking() == nil || isLost(piece) {
				continue sources
			} else if recipe.digest == nil {
				recipe = r.Recipe(c, task)
			}
			if !bytes.Equal(piece.Making.Recipe, recipe.of(r.files[output].Name)) {
				continue sources
			}
		}
		return from
	}
	return nowhere
}
