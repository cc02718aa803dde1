// Package wfformat reads recorded workflows in WfCommons' WfFormat 1.5.
package wfformat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gridfield/internal/lazy"
	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
	"gridfield/launch/workflow/plan"
)

const (
	// MaxSize bounds a file. Its objects and its other values have bounds too, since each takes far more once decoded.
	MaxSize     = 1 << 30
	maxObjects  = 1 << 23
	maxValues   = 1 << 26
	maxFileSize = 1 << 53
	// shownOfCycle is how many of a cycle's tasks an error names.
	shownOfCycle = 12
)

type document struct {
	SchemaVersion json.RawMessage `json:"schemaVersion"`
	Workflow      struct {
		Specification struct {
			Tasks []task `json:"tasks"`
			Files []file `json:"files"`
		} `json:"specification"`
		Execution struct {
			Tasks []run `json:"tasks"`
		} `json:"execution"`
	} `json:"workflow"`
}

type task struct {
	ID       string   `json:"id"`
	Name     string   `json:"name"`
	Parents  []string `json:"parents"`
	Children []string `json:"children"`
	Inputs   []string `json:"inputFiles"`
	Outputs  []string `json:"outputFiles"`
}

type file struct {
	ID string `json:"id"`
	// Size is not an integer type, so that 1e6 and 12.0 are read too.
	Size float64 `json:"sizeInBytes"`
}

type run struct {
	ID      string   `json:"id"`
	Seconds *float64 `json:"runtimeInSeconds"`
}

// Read returns a workflow's graph, with no commands or paths. A step's Place is its task's id, and a file's Name is its id.
func Read(data []byte) (*dag.Graph, error) {
	doc, err := decode(data)
	if err != nil {
		return nil, err
	}
	r := reader{files: map[string]int{}, steps: map[string]int{}}
	spec := doc.Workflow.Specification
	if err := r.addFiles(spec.Files); err != nil {
		return nil, err
	}
	for _, stage := range []func([]task) error{r.addSteps, r.addInputs, r.addParents} {
		if err := stage(spec.Tasks); err != nil {
			return nil, err
		}
	}
	if err := r.addRuns(doc.Workflow.Execution.Tasks); err != nil {
		return nil, err
	}
	if err := r.sort(); err != nil {
		return nil, err
	}
	return &r.graph, nil
}

// readable matches 1.5 and the later versions of the same layout.
var readable = lazy.Regexp(`^1\.([5-9]|[1-9]\d)(\.\d+)?$`)

func decode(data []byte) (*document, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("a WfFormat file may be at most %d GiB", MaxSize>>30)
	} else if bytes.Count(data, []byte("{")) > maxObjects || bytes.Count(data, []byte(",")) > maxValues {
		return nil, fmt.Errorf("a WfFormat file may have at most %d opening braces and %d commas", maxObjects, maxValues)
	}
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	doc := new(document)
	err := json.Unmarshal(data, doc)
	// Another version explains a field of the wrong type, so it is named first.
	switch version := strings.Trim(string(doc.SchemaVersion), `"`); {
	case version != "" && !readable().MatchString(version):
		return nil, fmt.Errorf("it is WfFormat %.20q, and 1.5 is needed", version)
	case err != nil:
		return nil, plan.ExplainJSON(data, err)
	case version == "":
		return nil, errors.New("it has no schemaVersion, so it is not WfFormat 1.5")
	case len(doc.Workflow.Specification.Tasks) == 0:
		return nil, errors.New("it has no tasks in workflow.specification.tasks")
	case len(doc.Workflow.Specification.Tasks) > wire.MaxFragments || len(doc.Workflow.Specification.Files) > wire.MaxFlowFiles:
		return nil, fmt.Errorf("a workflow can have at most %d tasks and %d files", wire.MaxFragments, wire.MaxFlowFiles)
	}
	return doc, nil
}

type reader struct {
	graph dag.Graph
	// files and steps have places in the graph by id.
	files, steps map[string]int
	// writers has each file's step, or -1.
	writers []int
}

func (r *reader) addFiles(files []file) error {
	for i, f := range files {
		place, repeated := r.files[f.ID]
		switch {
		case f.ID == "":
			return fmt.Errorf("file %d has no id", i+1)
		case f.Size < 0 || f.Size > maxFileSize || f.Size != math.Trunc(f.Size):
			return fmt.Errorf("file %q has a sizeInBytes of %g, not a whole number from 0 to 2^53", f.ID, f.Size)
		case !repeated:
			r.files[f.ID] = len(r.graph.Files)
			r.graph.Files, r.writers = append(r.graph.Files, dag.File{Name: f.ID, Size: int64(f.Size)}), append(r.writers, -1)
		case r.graph.Files[place].Size != int64(f.Size):
			return fmt.Errorf("file %q is listed with two sizes", f.ID)
		}
	}
	return nil
}

// instance matches the number that ends names such as mProject_ID0000001 and align_12, but not that of bowtie2.
var instance = lazy.Regexp(`[_ .-](?i:id)?\d+$`)

func (r *reader) addSteps(tasks []task) error {
	r.graph.Steps = make([]dag.Step, len(tasks))
	for i, t := range tasks {
		if t.ID == "" {
			return fmt.Errorf("task %d has no id", i+1)
		}
		if _, repeated := r.steps[t.ID]; repeated {
			return fmt.Errorf("two tasks have the id %q", t.ID)
		}
		outputs, err := lookUp(r.files, t.Outputs, t.ID, "output")
		if err != nil {
			return err
		}
		for _, output := range outputs {
			if other := r.writers[output]; other >= 0 {
				return fmt.Errorf("tasks %q and %q both write %q", tasks[other].ID, t.ID, r.graph.Files[output].Name)
			}
			r.writers[output] = i
		}
		name := cmp.Or(t.Name, t.ID)
		r.steps[t.ID], r.graph.Steps[i] = i, dag.Step{Place: t.ID, Kind: cmp.Or(instance().ReplaceAllString(name, ""), name), Outputs: outputs}
	}
	return nil
}

func (r *reader) addInputs(tasks []task) error {
	for i, t := range tasks {
		inputs, err := lookUp(r.files, t.Inputs, t.ID, "input")
		if err != nil {
			return err
		}
		// A trace may show a task reading back what it wrote, which is no dependency.
		r.graph.Steps[i].Inputs = slices.DeleteFunc(inputs, func(input int) bool { return r.writers[input] == i })
	}
	return nil
}

// addParents takes an edge that either of its ends lists, and keeps those that no file stands for.
func (r *reader) addParents(tasks []task) error {
	steps := r.graph.Steps
	for i, t := range tasks {
		parents, parentErr := lookUp(r.steps, t.Parents, t.ID, "parent")
		children, childErr := lookUp(r.steps, t.Children, t.ID, "child")
		if err := cmp.Or(parentErr, childErr); err != nil {
			return err
		}
		steps[i].After = append(steps[i].After, parents...)
		for _, child := range children {
			steps[child].After = append(steps[child].After, i)
		}
	}
	// A parent is tied to the step at hand if it has that step's place, from 1, here.
	tiedTo := make([]int, len(steps))
	for i := range steps {
		for _, input := range steps[i].Inputs {
			if writer := r.writers[input]; writer >= 0 {
				tiedTo[writer] = i + 1
			}
		}
		var after []int
		for _, parent := range steps[i].After {
			if tiedTo[parent] != i+1 {
				tiedTo[parent], after = i+1, append(after, parent)
			}
		}
		steps[i].After = after
	}
	return nil
}

// lookUp returns the places of ids, in order and once each.
func lookUp(places map[string]int, ids []string, task, role string) ([]int, error) {
	var found []int
	for _, id := range ids {
		place, known := places[id]
		if !known {
			return nil, fmt.Errorf("task %q has the %s %q, which is not listed", task, role, id)
		}
		found = append(found, place)
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

func (r *reader) addRuns(runs []run) error {
	for _, run := range runs {
		place, known := r.steps[run.ID]
		switch {
		case !known:
			return fmt.Errorf("workflow.execution has the task %q, which is not listed", run.ID)
		case run.Seconds == nil:
		case *run.Seconds < 0 || *run.Seconds > plan.MaxSeconds:
			return fmt.Errorf("task %q has a runtimeInSeconds of %g, not 0 to %g", run.ID, *run.Seconds, plan.MaxSeconds)
		case r.graph.Steps[place].Seconds != nil && *r.graph.Steps[place].Seconds != *run.Seconds:
			return fmt.Errorf("task %q is listed with two runtimes", run.ID)
		default:
			r.graph.Steps[place].Seconds = run.Seconds
		}
	}
	return nil
}

func (r *reader) sort() error {
	order, err := r.graph.Model().Order()
	if cycle, ok := errors.AsType[*plan.CycleError](err); ok {
		return r.showCycle(cycle.Tasks)
	} else if err != nil {
		return err
	}
	sorted, places := make([]dag.Step, len(order)), make([]int, len(order))
	for place, old := range order {
		sorted[place], places[old] = r.graph.Steps[old], place
		for i, parent := range sorted[place].After {
			sorted[place].After[i] = places[parent]
		}
	}
	r.graph.Steps = sorted
	return nil
}

func (r *reader) showCycle(cycle []int32) error {
	var names []string
	for _, step := range cycle[:min(len(cycle), shownOfCycle)] {
		names = append(names, strconv.Quote(r.graph.Steps[step].Place))
	}
	if more := len(cycle) - len(names); more > 0 {
		names = append(names, fmt.Sprintf("%d more", more))
	}
	return fmt.Errorf("tasks wait for each other in a cycle: %s -> %s", strings.Join(names, " -> "), names[0])
}
