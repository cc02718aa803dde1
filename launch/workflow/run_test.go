package workflow

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

const sources = 2

func drawGraph(t *rapid.T) *wire.FlowPage {
	files := []string{"f0", "f1"}
	var steps []*wire.Step
	for range rapid.IntRange(1, 5).Draw(t, "steps") {
		inputs := rapid.SliceOfNDistinct(rapid.Uint32Range(0, uint32(len(files)-1)), 1, 2, rapid.ID).Draw(t, "inputs")
		step := &wire.Step{Command: []byte("command"), Inputs: inputs}
		if rapid.Bool().Draw(t, "split") {
			step.SplitInputs, step.Inputs, step.OutHeader = inputs[:1], inputs[1:], new(rapid.Uint32Range(0, 1).Draw(t, "header"))
		}
		for range rapid.IntRange(1, 2).Draw(t, "outputs") {
			step.Outputs, files = append(step.Outputs, uint32(len(files))), append(files, fmt.Sprint("f", len(files)))
		}
		steps = append(steps, step)
	}
	return graph(files, steps...)
}

// evaluate works every file out from scratch, and says what each task was given.
func evaluate(page *wire.FlowPage, given [sources][]string) (texts []string, tasks map[string]string) {
	parts, tasks := slices.Concat(given[:], make([][]string, len(page.Files)-sources)), map[string]string{}
	whole := func(file uint32) string {
		before, after, headed := strings.Cut(strings.Join(parts[file], ""), header)
		if !headed {
			return before
		}
		return before + header + strings.ReplaceAll(after, header, "")
	}
	for _, step := range page.Steps {
		count := 1
		if step.SplitInputs != nil {
			count = len(parts[step.SplitInputs[0]])
		}
		for i := range count {
			var inputs []string
			seen := string(step.Command)
			for _, input := range step.SplitInputs {
				inputs = append(inputs, parts[input][i])
				seen += fmt.Sprintf("%q", parts[input][i])
			}
			for _, input := range step.Inputs {
				inputs = append(inputs, whole(input))
				seen += fmt.Sprintf("%q", parts[input])
			}
			tasks[fmt.Sprintf("f%d[%d]", step.Outputs[0], i)] = seen
			for _, output := range step.Outputs {
				parts[output] = append(parts[output], compute(step, fmt.Sprint("f", output), inputs))
			}
		}
	}
	for file := range parts {
		texts = append(texts, whole(uint32(file)))
	}
	return texts, tasks
}

// Whatever changes between runs, and whichever tasks fail, the outputs are those of a run from scratch,
// only the tasks whose command or inputs differ run, and none runs twice.
func TestOnlyWhatChangedRuns(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, page := newRig(t), drawGraph(t)
		var given [sources][]string
		var before map[string]string
		change := func(source int) {
			given[source] = rapid.SliceOfN(rapid.SampledFrom([]string{"a\n", "b\n"}), 1, 3).Draw(t, "fragments")
			r.put(fmt.Sprint("f", source), given[source]...)
		}
		change(0)
		change(1)
		for round := range 4 {
			step := rapid.SampledFrom(page.Steps).Draw(t, "step")
			switch rapid.IntRange(0, 3).Draw(t, "change") {
			case 0:
				step.Command = fmt.Append(nil, "command", round)
			case 1:
				r.remove(fmt.Sprint("f", rapid.SampledFrom(step.Outputs).Draw(t, "output")))
				for i := range 3 {
					delete(before, fmt.Sprintf("f%d[%d]", step.Outputs[0], i))
				}
			case 2:
				change(rapid.IntRange(0, sources-1).Draw(t, "source"))
			}
			texts, tasks := evaluate(page, given)
			checkRan(t, runUntilDone(t, r, page), before, tasks)
			for file, want := range texts {
				if got, exists := r.read(fmt.Sprint("f", file)); !exists || got != want {
					t.Fatalf("f%d is %q, want %q", file, got, want)
				}
			}
			before = tasks
			r.commit(&wire.Op{Op: &wire.Op_Expire{Expire: &wire.Expire{RetriesBeforeNanos: math.MaxInt64}}})
		}
		for _, file := range page.Files {
			r.remove(string(file.Name))
		}
		if r.collect(); len(r.bytes) > 0 {
			t.Fatalf("%d fragments outlive every file", len(r.bytes))
		}
	})
}

func runUntilDone(t *rapid.T, r *rig, page *wire.FlowPage) (all []string) {
	for failures := 0; ; {
		ran, err := r.run(page, func(waiting int) (int, bool) {
			fails := failures < 3 && rapid.IntRange(0, 4).Draw(t, "fails") == 4
			if fails {
				failures++
			}
			return rapid.IntRange(0, waiting-1).Draw(t, "next"), fails
		})
		if all = append(all, ran...); err == nil {
			return all
		}
	}
}

func checkRan(t *rapid.T, ran []string, before, now map[string]string) {
	var want []string
	for task, seen := range now {
		if before[task] != seen {
			want = append(want, task)
		}
	}
	slices.Sort(ran)
	if slices.Sort(want); !slices.Equal(ran, want) {
		t.Fatalf("ran %v, want %v", ran, want)
	}
}

func TestPreviewSaysWhy(t *testing.T) {
	r := newRig(t)
	first, second := &wire.Step{SplitInputs: []uint32{0}, Inputs: []uint32{1}, Outputs: []uint32{2}, Place: "rules:1"}, &wire.Step{Inputs: []uint32{2}, Outputs: []uint32{3}, Place: "rules:2"}
	page := graph([]string{"log", "words", "hits", "sum"}, first, second)
	expect := func(want string) {
		t.Helper()
		lease := r.open()
		defer r.release(lease)
		run, err := r.bind(page, lease)
		r.must(err)
		var got []string
		r.view(func(a *state.Access) {
			for _, step := range run.Preview(a) {
				if step.Why != nil {
					got = append(got, fmt.Sprintf("%d/%d %v %s", step.Stale, step.Tasks, step.Why.Reason, page.Files[step.Why.GetFile()].Name))
				}
			}
		})
		if strings.Join(got, ", ") != want {
			t.Fatalf("got %q, want %q", got, want)
		}
		_, err = r.run(page, inOrder)
		r.must(err)
	}
	r.put("log", "a", "b", "c")
	r.put("words", "x")
	expect("3/3 MISSING hits, 1/1 MISSING sum")
	expect("")
	r.put("log", "a", "B", "c")
	expect("1/3 INPUT_CHANGED log, 1/1 INPUT_PENDING hits")
	r.put("words", "y")
	expect("3/3 INPUT_CHANGED words, 1/1 INPUT_PENDING hits")
	second.Env = [][]byte{[]byte("A=1")}
	expect("1/1 COMMAND_CHANGED sum")
	r.put("sum", "by hand")
	expect("1/1 FOREIGN sum")
	r.lose("hits", 1)
	expect("1/3 MISSING hits, 1/1 INPUT_PENDING hits")
	expect("")
}

func TestMalformedGraphsAreRefused(t *testing.T) {
	r := newRig(t)
	r.put("two", "a", "b")
	r.put("three", "a", "b", "c")
	for want, page := range map[string]*wire.FlowPage{
		"nothing to do":         graph(nil),
		"cannot be the name":    graph([]string{"../a"}, &wire.Step{}),
		"listed twice":          graph([]string{"a", "a"}, &wire.Step{}),
		"not listed":            graph([]string{"a"}, &wire.Step{Inputs: []uint32{1}}),
		"names a file twice":    graph([]string{"a"}, &wire.Step{Inputs: []uint32{0}, Outputs: []uint32{0}}),
		"made twice":            graph([]string{"a"}, &wire.Step{Outputs: []uint32{0}}, &wire.Step{Outputs: []uint32{0}}),
		"comes before":          graph([]string{"a"}, &wire.Step{Inputs: []uint32{0}}, &wire.Step{Outputs: []uint32{0}}),
		"no such file":          graph([]string{"a"}, &wire.Step{Inputs: []uint32{0}}),
		"has 2 fragments and":   graph([]string{"two", "three"}, &wire.Step{SplitInputs: []uint32{0, 1}}),
		"set OUT_HEADER":        graph([]string{"two", "a.csv"}, &wire.Step{SplitInputs: []uint32{0}, Outputs: []uint32{1}}),
		"variable is malformed": graph(nil, &wire.Step{Env: [][]byte{[]byte("=1")}}),
	} {
		if _, err := r.bind(page, r.open()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
