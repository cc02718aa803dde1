package rules

import (
	"regexp"
	"slices"
	"strings"

	"gridfield/internal/lazy"
	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
)

// task is a rule as it makes certain files. One with no rule is an alias, which stands for its inputs.
type task struct {
	rule    *rule
	stem    string
	outputs []output
	inputs  []input

	// number is its place among the tasks that are needed, from 1.
	number int
	needs  []need
	// step is its place in the graph.
	step int
}

type output struct {
	*file
	as string
}

// need is a file that an input stands for.
type need struct {
	*file
	in *input
	// link is what the input names, if that only leads to the file.
	link *file
	// loose is set if it only matched a wildcard or was in a directory, and so is dropped if it would close a cycle.
	loose bool
	role  role
}

// as returns the other name by which the command knows the file, if it has one.
func (n need) as() string {
	if n.in.as == "" && n.link != nil {
		return escape(n.link.taskName())
	}
	return n.in.as
}

type role uint8

const (
	// given is both placed for the command and listed in $^. A directory is only listed, and what it holds only placed.
	given role = iota
	directory
	content
)

func (t *task) allInputs() []input {
	all := slices.Clip(t.inputs)
	for _, out := range t.outputs {
		all = append(all, out.added...)
	}
	return all
}

func (t *task) line() int {
	if t.rule == nil {
		return t.outputs[0].line
	}
	return t.rule.line
}

func (l *loader) makerOf(f *file) *task {
	if !l.search(f) && f.alias == nil && (f.phony || len(f.added) > 0) {
		f.alias = &task{outputs: []output{{file: f}}}
	}
	return f.task()
}

func (f *file) task() *task {
	if f.maker != nil {
		return f.maker
	}
	return f.alias
}

var (
	tidying = lazy.Regexp(`^(\w*clean|clean[-_]\w+|clobber|uninstall)$`)
	chores  = []string{"all", "clean", "distclean", "realclean", "clobber", "install", "uninstall", "help", "test", "check"}
)

// markChores takes such targets as clean to be phony unless their commands seem to write them, since few files declare it.
func (l *loader) markChores() {
	for _, name := range chores {
		f := l.files[name]
		if f == nil || f.maker == nil || len(f.maker.outputs) > 1 {
			continue
		}
		writes := regexp.MustCompile(`\$[({]?@|(>|-o|touch|tee)\s*` + name + `($|[\s;&|)])|(cp|mv|ln)\s.*\s` + name + `\s*$`)
		f.phony = f.phony || !slices.ContainsFunc(f.maker.rule.commands, func(c line) bool { return writes.MatchString(c.text) })
	}
}

// goals returns the tasks of the targets or, with none, of each rule for a file and of the first rule.
func (l *loader) goals(targets []string) (goals []*task) {
	if len(targets) == 0 {
		l.line = 0
		targets = splitNames(l.here().setting(".DEFAULT_GOAL"))
		if len(targets) == 0 {
			return l.defaultGoals()
		}
	}
	for _, name := range targets {
		f := l.fileOf(escape(unescape(name)))
		if t := l.makerOf(f); t != nil {
			goals = append(goals, t)
		} else {
			l.line = 0
			l.blame(&TargetError{name, wire.Faultf(wire.Fault_INVALID, "no rule makes %s%s", show(name), l.whyNot(f))})
		}
	}
	return goals
}

func (l *loader) defaultGoals() (goals []*task) {
	first := slices.IndexFunc(l.named, func(f *file) bool { return !tidying().MatchString(f.name) })
	for i, f := range l.named {
		// A rule that gives a pattern's output more inputs names a file to make, like any other.
		if i >= first && first >= 0 && f.line == l.named[first].line || !f.phony && l.search(f) {
			if t := l.makerOf(f); t != nil {
				goals = append(goals, t)
			}
		}
	}
	return goals
}

// whyNot names an input that keeps a pattern rule from making a file.
func (l *loader) whyNot(f *file) string {
	for _, a := range l.attempts(f.name) {
		for _, in := range l.withStem(a.rule.inputs, a.dir, a.stem) {
			if !a.catchAll && !l.isObtainable(in) {
				return "; the rule at " + l.place(a.rule.line) + " would, if there were " + show(in.word)
			}
		}
	}
	return ""
}

// enlist numbers a task, which is then linked in its turn.
func (l *loader) enlist(t *task) {
	if t != nil && t.number == 0 {
		l.tasks = append(l.tasks, t)
		if t.number = len(l.tasks); t.number > wire.MaxFragments {
			l.overLimit("a workflow can have at most %d tasks", wire.MaxFragments)
		}
	}
}

// link finds the files that a task's inputs stand for.
func (l *loader) link(t *task) {
	inputs := t.allInputs()
	t.needs = make([]need, 0, len(inputs))
	for i := 0; i < len(inputs) && l.err == nil; i++ {
		in := &inputs[i]
		if l.line = in.line; !l.isWildcard(*in) {
			l.needNamed(t, in)
			continue
		}
		matches := l.gather(func(side Side) []match { return l.glob(in.word, side) })
		for _, m := range matches {
			if m.entry.Dir {
				l.needDirectory(t, in, m.word)
			} else {
				l.needMatch(t, in, m, given)
			}
		}
		if l.checkSeen(in.word, matches); len(matches) == 0 && !in.optional {
			l.needNamed(t, in)
		}
	}
}

func (l *loader) needNamed(t *task, in *input) {
	f := l.fileOf(in.word)
	maker := l.makerOf(f)
	isFile := maker == nil && l.exists(f) && !f.source.Dir
	n := l.throughLinks(need{file: f, in: in})
	switch {
	case n.task() != nil || isFile && !l.noCluster:
	case l.plannedDirs()[l.pathOf(f.name)] != nil || f.source != nil && f.source.Dir:
		l.needDirectory(t, in, in.word)
		return
	case isFile:
	case hasWildcard(in.word):
		l.missing("%s matches no file in the cluster or here, and none that a rule makes", show(in.word))
	default:
		l.missing("%s is not in the cluster or here, and no rule makes it%s", show(in.word), l.whyNot(f))
	}
	l.enlist(maker)
	t.needs = append(t.needs, n)
}

func (l *loader) missing(format string, args ...any) {
	l.blame(wire.Faultf(wire.Fault_NOT_FOUND, format, args...))
}

func (l *loader) needMatch(t *task, in *input, m match, role role) {
	f := l.fileOf(m.word)
	if m.side == planned {
		l.enlist(f.maker)
	} else if f.source == nil {
		f.source, f.side = m.entry, m.side
	}
	l.spend(workPerItem)
	t.needs = append(t.needs, l.throughLinks(need{file: f, in: in, loose: true, role: role}))
}

func (l *loader) needDirectory(t *task, in *input, word string) {
	if in.as != "" {
		l.unsupported("renaming a directory")
	}
	t.needs = append(t.needs, need{file: l.fileOf(word), in: in, role: directory})
	for _, m := range l.gather(func(side Side) []match {
		if side == Local && l.fileOf(word).local == "" {
			return nil
		}
		return l.beneath(word, side)
	}) {
		l.needMatch(t, in, m, content)
	}
}

// awaited returns the task that must come first, if one must.
func (n need) awaited() *task {
	switch {
	case n.role == directory || n.loose && n.phony:
		return nil
	case n.loose:
		return n.maker
	default:
		return n.task()
	}
}

// order returns the tasks that the goals need, each after those that it needs.
func (l *loader) order(goals []*task) (ordered []*task) {
	var roots []int
	for _, t := range goals {
		l.enlist(t)
		roots = append(roots, t.number-1)
	}
	for i := 0; i < len(l.tasks) && l.err == nil; i++ {
		l.link(l.tasks[i])
	}
	if l.twice != nil {
		l.twice()
	}
	if l.err != nil {
		return nil
	}
	if l.planned != nil {
		l.dropLoops()
	}
	order, cycle := dag.Order(len(l.tasks), roots, l.awaitedBy)
	if cycle != nil {
		l.showCycle(cycle)
	}
	for _, i := range order {
		ordered = append(ordered, l.tasks[i])
	}
	return ordered
}

func (l *loader) awaitedBy(index int) (others []int) {
	for _, n := range l.tasks[index].needs {
		if other := n.awaited(); other != nil && other.number > 0 {
			others = append(others, other.number-1)
		}
	}
	return others
}

// dropLoops keeps a rule's wildcards from matching its own outputs, and what is made from those.
func (l *loader) dropLoops() {
	knots := dag.Knots(len(l.tasks), l.awaitedBy)
	for i, t := range l.tasks {
		var kept []need
		for j, n := range t.needs {
			other := n.awaited()
			if !n.loose || other == nil || other.number == 0 || knots[other.number-1] != knots[i] {
				kept = append(kept, n)
			} else if isLast := j+1 == len(t.needs) || t.needs[j+1].in != n.in; isLast && !n.in.optional && (kept == nil || kept[len(kept)-1].in != n.in) {
				l.line = n.in.line
				l.missing("%s matches only what is made by this rule, or from its outputs", show(n.in.word))
			}
		}
		t.needs = kept
	}
}

func (l *loader) showCycle(cycle []int) {
	const mostShown = 20
	var shown []string
	for i, index := range cycle {
		next, before := l.tasks[index], l.tasks[cycle[(i+len(cycle)-1)%len(cycle)]]
		if i < mostShown || i == len(cycle)-1 {
			shown = append(shown, show(before.needs[slices.IndexFunc(before.needs, func(n need) bool { return n.awaited() == next })].name))
		} else if i == mostShown {
			shown = append(shown, "...")
		}
	}
	l.line = l.tasks[cycle[0]].line()
	l.fail("the rules form a cycle: %s -> %s", strings.Join(shown, " -> "), shown[0])
}
