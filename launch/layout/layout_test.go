package layout

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
)

func entry(path string, fragments uint32) *wire.Entry {
	return &wire.Entry{Path: []byte(path), Inode: &wire.Inode{Dir: fragments == 0, Fragments: fragments}}
}

var matches = map[string]struct {
	shape   wire.Source_Shape
	entries []*wire.Entry
}{
	"/big":    {wire.Source_EXACT, []*wire.Entry{entry("/big", 3)}},
	"/mate":   {wire.Source_EXACT, []*wire.Entry{entry("/mate", 3)}},
	"/one":    {wire.Source_EXACT, []*wire.Entry{entry("/one", 1)}},
	"/huge":   {wire.Source_EXACT, []*wire.Entry{entry("/huge", MaxWholeFragments+1)}},
	"/empty":  {wire.Source_EXACT, []*wire.Entry{entry("/empty", 0)}},
	"/d":      {wire.Source_EXACT, []*wire.Entry{entry("/d", 0), entry("/d/x", 2), entry("/d/y", 2)}},
	"/g/*/x":  {wire.Source_GLOB, []*wire.Entry{entry("/g/a/x", 1), entry("/g/b/x", 1)}},
	"/db/ref": {wire.Source_INDEX, []*wire.Entry{entry("/db/ref.1", 1), entry("/db/ref.2", 1)}},
}

// lay checks and lays out a command, whose words may be gf:, gfparts: or gfout: paths.
func lay(command string, spec *wire.JobSpec) (*Layout, error) {
	kinds := map[string]wire.Arg_Kind{"gf": wire.Arg_FILE, "gfparts": wire.Arg_PARTS, "gfout": wire.Arg_OUT}
	for word := range strings.FieldsSeq(command) {
		arg := &wire.Arg{Text: []byte(word)}
		if kind, path, ok := strings.Cut(word, ":"); ok {
			arg = &wire.Arg{Kind: kinds[kind], Path: []byte(path)}
		}
		spec.Args = append(spec.Args, arg)
	}
	if err := Check(spec); err != nil {
		return nil, err
	}
	plan := &wire.JobPlan{Spec: spec}
	var pins []*wire.Entry
	for _, path := range Sources(spec) {
		m := matches[path]
		plan.Sources = append(plan.Sources, &wire.Source{Path: []byte(path), Shape: m.shape, FirstPin: uint32(len(pins)), Pins: uint32(len(m.entries))})
		pins = append(pins, m.entries...)
	}
	return New(plan, func(i uint32) *wire.Entry { return pins[i] })
}

func describe(l *Layout) string {
	text := fmt.Sprintf("%d/%d", l.Tasks(), l.Size)
	for _, w := range l.Words {
		text += " " + string(w.Text) + string(w.GetStaged())
		switch path := w.Path.(type) {
		case *wire.Word_Input:
			text += fmt.Sprint("IN", path.Input)
		case *wire.Word_Output:
			text += fmt.Sprint("OUT", path.Output)
		}
	}
	if l.InputOnStdin != nil {
		text += fmt.Sprint(" <IN", *l.InputOnStdin)
	}
	return text + map[bool]string{true: " together"}[l.Together]
}

func inputs(paths string) [][]byte { return bytes.Fields([]byte(paths)) }

func span(first, last uint32) []*wire.Range { return []*wire.Range{{First: first, Last: last}} }

func TestLayout(t *testing.T) {
	for _, c := range []struct {
		command string
		spec    *wire.JobSpec
		want    string
	}{
		{"p", &wire.JobSpec{}, "1/1 p"},
		{"p gf:/big gf:/big", &wire.JobSpec{}, "3/3 p IN0 IN0"},
		{"p gf:/d", &wire.JobSpec{}, "4/4 p IN0"},
		{"p gf:/big", &wire.JobSpec{Only: span(1, 2)}, "2/3 p IN0"},
		{"gf:/one gf:/big", &wire.JobSpec{}, "3/3 0/one IN0"},
		{"p gf:/one gf:/one", &wire.JobSpec{Inputs: inputs("/big")}, "3/3 p 0/one 0/one <IN0"},
		{"p gf:/d gf:/g/*/x", &wire.JobSpec{Ranks: 2}, "2/2 p 0/d 1/a/x 1/b/x together"},
		{"p gf:/mate gf:/big", &wire.JobSpec{Inputs: inputs("/big /mate /big")}, "3/3 p IN1 IN0"},
		{"p gf:/big", &wire.JobSpec{Inputs: inputs("/big /mate")}, "3/3 p IN0 <IN1"},
		{"p gfout:/o.csv gf:/big", &wire.JobSpec{OutHeader: new(uint32(0))}, "3/3 p OUT0 IN0"},
		{"p gf:/db/ref", &wire.JobSpec{}, "1/1 p 0/ref"},
		{"p gfparts:/big", &wire.JobSpec{}, "1/1 p 0/0/big 0/1/big 0/2/big"},
		{"p gfout:/o gfout:/o2 gfout:/o", &wire.JobSpec{Hosts: []string{"a", "a"}}, "2/2 p OUT0 OUT1 OUT0 together"},
	} {
		if l, err := lay(c.command, c.spec); err != nil {
			t.Errorf("%s: %v", c.command, err)
		} else if got := describe(l); got != c.want {
			t.Errorf("%s: got %q, want %q", c.command, got, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		command string
		spec    *wire.JobSpec
		want    string
	}{
		{"", &wire.JobSpec{}, "no program"},
		{"p", &wire.JobSpec{Ranks: 1, Array: span(0, 1)}, "only one of"},
		{"p", &wire.JobSpec{RanksPerNode: 1}, "needs -N"},
		{"p", &wire.JobSpec{Ranks: MaxRanks + 1}, "ranks together"},
		{"p", &wire.JobSpec{Array: span(0, 1<<32-1)}, "4294967296 tasks"},
		{"p", &wire.JobSpec{Array: span(2, 1)}, "backwards"},
		{"p", &wire.JobSpec{Only: span(0, 0)}, "no input"},
		{"p", &wire.JobSpec{Inputs: inputs("/db/ref")}, "no such file"},
		{"p gf:/big", &wire.JobSpec{Only: span(0, 3)}, "no fragment 3"},
		{"p gf:/big gf:/one", &wire.JobSpec{}, "does not guess"},
		{"p gf:/big gf:/d", &wire.JobSpec{Inputs: inputs("/big /d")}, "/big has 3 fragments and /d has 4"},
		{"p", &wire.JobSpec{Inputs: inputs(strings.Repeat("/big ", MaxInputs+1))}, "pair at most"},
		{"p gfout:/o.csv gf:/big", &wire.JobSpec{}, "--out-header"},
		{"p gf:/empty", &wire.JobSpec{}, "holds no files"},
		{"p gf:/huge", &wire.JobSpec{Ranks: 1}, "reads whole"},
		{"p gfout:/o", &wire.JobSpec{StdoutPath: []byte("/o")}, "two outputs"},
		{"p gfout:/o/x gfout:/o", &wire.JobSpec{}, "its directory"},
	} {
		if _, err := lay(c.command, c.spec); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%v: got %v, want %q", c.spec, err, c.want)
		}
	}
}

func TestArrayRunsEachRankOnceInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := &wire.JobSpec{}
		var got, want []int
		for _, first := range rapid.SliceOfN(rapid.IntRange(0, 30), 1, 6).Draw(t, "firsts") {
			last := first + rapid.IntRange(0, 8).Draw(t, "more")
			spec.Array = append(spec.Array, span(uint32(first), uint32(last))...)
			for rank := first; rank <= last; rank++ {
				want = append(want, rank)
			}
		}
		l, err := lay("p", spec)
		if err != nil {
			t.Fatal(err)
		}
		for i := range l.Tasks() {
			got = append(got, l.Rank(i))
		}
		if slices.Sort(want); !slices.Equal(got, slices.Compact(want)) {
			t.Fatalf("%v has the ranks %v", spec.Array, got)
		}
	})
}
