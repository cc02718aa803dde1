package rules

import (
	"cmp"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
)

const maxKind = 200

// builder turns tasks into a graph.
type builder struct {
	*loader
	graph dag.Graph
	// lines has, for each of the graph's files, the line that brought it in.
	lines []int
	// users has, for each of them, the last step that listed it, from 1.
	users []int
}

func (l *loader) build(targets []string) *dag.Graph {
	if l.err != nil {
		return nil
	}
	tasks := l.order(l.goals(targets))
	b := &builder{loader: l, graph: dag.Graph{Steps: make([]dag.Step, 0, len(tasks))}}
	for _, t := range tasks {
		l.line = t.line()
		if l.flatten(t); t.rule != nil && l.err == nil {
			b.addStep(t)
		}
	}
	if l.line = 0; len(b.graph.Steps) == 0 {
		l.fail("there is nothing to do: no rule with a command is needed")
	}
	b.checkNames()
	return &b.graph
}

// flatten replaces each alias among a task's needs with its own, which have been flattened.
func (l *loader) flatten(t *task) {
	isAlias := func(n need) bool { return n.awaited() != nil && n.awaited().rule == nil }
	if !slices.ContainsFunc(t.needs, isAlias) {
		return
	}
	var flat []need
	seen := map[*file]bool{}
	for _, n := range t.needs {
		if !isAlias(n) {
			flat = append(flat, n)
			continue
		}
		if !n.phony && !l.noCluster && l.exists(n.file) && !n.source.Dir {
			flat = append(flat, need{file: n.file, in: n.in, loose: true})
		} else if len(n.added) == 0 && t.rule != nil && !t.outputs[0].phony {
			l.unsupported("forcing a rule to run with "+show(n.name), "a task runs when its command or its inputs have changed")
		}
		for _, inner := range n.alias.needs {
			if l.spend(workPerItem) && !seen[cmp.Or(inner.link, inner.file)] {
				if n.in.split {
					inner.in = n.in
				}
				seen[cmp.Or(inner.link, inner.file)], flat = true, append(flat, inner)
			}
		}
	}
	t.needs = flat
}

// use lists a file for the step in hand, unless that has it already.
func (b *builder) use(list *[]int, f *file) {
	if f.number == 0 {
		b.addFile(f)
	}
	if step := len(b.graph.Steps) + 1; b.users[f.number-1] != step {
		b.users[f.number-1], *list = step, append(*list, f.number-1)
	}
}

func (b *builder) addFile(f *file) {
	added := dag.File{Name: f.taskName(), Path: b.pathOf(f.name)}
	if (f.maker == nil || f.phony) && f.source != nil {
		if added.Size = f.source.Size; f.side == Local {
			added.Path, added.Local = "", cmp.Or(f.local, f.name)
		}
	}
	if len(added.Path) > names.MaxName {
		_, err := names.Split(added.Path)
		b.blame(err)
	}
	if f.name == "." || f.name == "/" {
		b.fail("%s is a directory, and an output must be a file", show(added.Path))
	}
	b.graph.Files, b.lines, b.users = append(b.graph.Files, added), append(b.lines, b.line), append(b.users, 0)
	if f.number = len(b.graph.Files); f.number > wire.MaxFlowFiles {
		b.overLimit("a workflow can have at most %d files", wire.MaxFlowFiles)
	}
}

func (b *builder) addStep(t *task) {
	t.step = len(b.graph.Steps)
	step := dag.Step{Place: b.place(t.rule.line)}
	for _, n := range t.needs {
		if n.in.split && n.role != directory && !n.isChore() {
			b.use(&step.SplitInputs, n.file)
		}
	}
	for _, n := range t.needs {
		if n.isChore() {
			step.After = append(step.After, n.maker.step)
		} else if n.role != directory {
			b.use(&step.Inputs, n.file)
		}
	}
	slices.Sort(step.After)
	step.After = slices.Compact(step.After)
	for _, out := range t.outputs {
		if !out.phony {
			b.use(&step.Outputs, out.file)
		}
	}
	if len(step.Outputs) > wire.MaxStepOutputs {
		b.overLimit("a rule can have at most %d outputs", wire.MaxStepOutputs)
	}
	e := b.expanderOf(t.rule)
	if step.Kind = e.category(); step.Kind != t.rule.category {
		own := *t.rule
		own.category, e.rule = step.Kind, &own
	}
	e.setResources(&step)
	program := e.writeCommand(t, &step)
	if step.Kind == "" && t.stem != "" {
		for _, command := range t.rule.commands {
			step.Kind += shorten(command.text, maxKind) + "; "
		}
	}
	step.Kind = strings.ToValidUTF8(shorten(cmp.Or(strings.TrimSuffix(step.Kind, "; "), program), maxKind), "?")
	b.graph.Steps = append(b.graph.Steps, step)
}

// isChore reports whether it is a phony rule's name, and so no file.
func (n need) isChore() bool { return n.phony && n.awaited() != nil }

func (e *expander) setResources(step *dag.Step) {
	read := func(name, want string, parse func(text string) (ok bool)) {
		if text := e.setting(name); text != "" && !parse(text) {
			if all := e.assignments(name); len(all) > 0 {
				e.line = all[len(all)-1].line
			}
			e.fail("%s is %s; want %s", name, show(text), want)
		}
	}
	read(cores, "a whole number from 1 to 65536", func(text string) bool {
		n, err := strconv.Atoi(text)
		step.CPUs = n
		return err == nil && n >= 1 && n <= wire.MaxCPUs
	})
	read(memory, "megabytes, or a size such as 4G", func(text string) bool {
		if isDigit(text[len(text)-1]) {
			text += "M"
		}
		size, err := units.RAMInBytes(text)
		step.Memory = size
		return err == nil && size > 0 && size <= 1<<60
	})
	read(wallTime, "seconds, or a duration such as 90m", func(text string) bool {
		if isDigit(text[len(text)-1]) && !strings.ContainsAny(text, "hms") {
			text += "s"
		}
		limit, err := time.ParseDuration(text)
		step.TimeLimit = limit
		return err == nil && limit > 0 && limit < math.MaxInt64/2
	})
	read(outHeader, "a number of lines up to 65536", func(text string) bool {
		n, err := strconv.Atoi(text)
		step.OutHeader = &n
		return err == nil && n >= 0 && n <= wire.MaxHeaderLines
	})
}

// checkNames refuses files that could not be in one directory tree together.
func (b *builder) checkNames() {
	cleared := map[string]bool{".": true, "/": true}
	for i, f := range b.graph.Files {
		b.line = b.lines[i]
		if inner, found := strings.CutPrefix(f.Name, outside+"/"); found && b.isListed(f.Name) && b.isListed("/"+inner) {
			b.fail("%s is the name that tasks know %s by", show(f.Name), show("/"+inner))
		}
		for dir := path.Dir(cmp.Or(f.Path, b.pathOf(f.Name))); !cleared[dir] && b.spend(len(dir)); dir = path.Dir(dir) {
			if cleared[dir] = true; b.isListed(b.nameOf(dir)) {
				other := b.files[b.nameOf(dir)]
				b.fail("%s is a file (%s), so it cannot be the directory of %s", show(other.name), b.place(b.lines[other.number-1]), show(f.Name))
			}
		}
	}
}

func (b *builder) isListed(name string) bool { return b.files[name] != nil && b.files[name].number > 0 }
