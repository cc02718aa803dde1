package wfformat

import (
	"reflect"
	"strings"
	"testing"

	"gridfield/launch/workflow/dag"
	"gridfield/launch/workflow/plan"
)

// sample lists its tasks against their order, and one edge only at the parent.
const sample = `{"schemaVersion": "1.5", "workflow": {"specification": {"tasks": [
{"id": "c", "name": "bowtie2", "parents": []},
{"id": "b", "name": "NF.ALIGN_12", "parents": ["a"], "children": ["c"], "inputFiles": ["/x/mid", "/x/mid", "out"], "outputFiles": ["out"]},
{"id": "a", "name": "mProject_ID0000001", "children": ["b"], "inputFiles": ["in"], "outputFiles": ["/x/mid"]}],
"files": [{"id": "in", "sizeInBytes": 0}, {"id": "/x/mid", "sizeInBytes": 5000000000}, {"id": "out", "sizeInBytes": 1e3}]},
"execution": {"tasks": [{"id": "a", "runtimeInSeconds": 1.5}, {"id": "b", "runtimeInSeconds": 0}]}}}`

func TestRead(t *testing.T) {
	want := &dag.Graph{
		Files: []dag.File{{Name: "in"}, {Name: "/x/mid", Size: 5e9}, {Name: "out", Size: 1000}},
		Steps: []dag.Step{
			{Place: "a", Kind: "mProject", Seconds: new(1.5), Inputs: []int{0}, Outputs: []int{1}},
			{Place: "b", Kind: "NF.ALIGN", Seconds: new(0.0), Inputs: []int{1}, Outputs: []int{2}},
			{Place: "c", Kind: "bowtie2", After: []int{1}},
		},
	}
	got, err := Read([]byte("\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n")))
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"1.5"`, `"1.4"`, `WfFormat "1.4"`},
		{sample, `{"workflow": [], "schemaVersion": "1.0"}`, `WfFormat "1.0"`},
		{`"schemaVersion"`, `"version"`, `no schemaVersion`},
		{`{"id": "c"`, strings.Repeat("{},", maxObjects) + `{"id": "c"`, `at most 8388608 opening braces`},
		{`"specification"`, `"jobs"`, `no tasks`},
		{`"parents": []`, `"children": ["a"]`, `cycle: "c" -> "b" -> "a" -> "c"`},
		{`"parents": []`, `"parents": ["c"]`, `cycle: "c" -> "c"`},
		{`"parents": []`, `"parents": ["z"]`, `task "c" has the parent "z"`},
		{`"parents": []`, `"children": ["z"]`, `task "c" has the child "z"`},
		{`"parents": []`, `"inputFiles": ["z"]`, `task "c" has the input "z"`},
		{`"parents": []`, `"outputFiles": ["out"]`, `tasks "c" and "b" both write "out"`},
		{`"parents": []`, `"parents": 3`, `line 2: workflow.specification.tasks.parents`},
		{`"id": "c"`, `"id": "a"`, `two tasks have the id "a"`},
		{`"id": "c"`, `"id": ""`, `task 1 has no id`},
		{`"id": "in"`, `"id": "out"`, `"out" is listed with two sizes`},
		{`1e3`, `-1`, `file "out" has a sizeInBytes of -1`},
		{`: 1.5}`, `: -2}`, `task "a" has a runtimeInSeconds of -2`},
		{`"b", "runtime`, `"z", "runtime`, `execution has the task "z"`},
		{`"b", "runtime`, `"a", "runtime`, `two runtimes`},
		{`]}}}`, ``, `line 6: not JSON`},
		{sample, strings.Repeat("[", 100_000), `max depth`},
	} {
		if _, err := Read([]byte(strings.Replace(sample, c.from, c.to, 1))); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(sample))
	platform := &plan.Platform{Sites: []plan.Site{{Nodes: 2, Slots: 1, Speed: 1}}, LAN: 1}
	f.Fuzz(func(t *testing.T, data []byte) {
		g, err := Read(data)
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Fatalf("the error is not one line: %q", err)
			}
			return
		}
		w := g.Model()
		order, err := w.Order()
		for place, task := range order {
			if int(task) != place {
				t.Fatalf("the steps are not in order: %v", order)
			}
		}
		if _, planErr := (plan.Adaptive{}).Plan(w, platform); err != nil || planErr != nil {
			t.Fatal(err, planErr)
		}
	})
}
