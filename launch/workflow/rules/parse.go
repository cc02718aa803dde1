package rules

import (
	"slices"
	"strings"

	"gridfield/internal/lazy"
)

// rule is a line of outputs and inputs, with its commands as they were written.
type rule struct {
	line     int
	category string
	locals   []assignment
	commands []line
	// These are set for a pattern rule.
	targets []target
	inputs  []input
}

// input is one word after the colon.
type input struct {
	// word may hold a wildcard, and in a pattern rule a %.
	word string
	// as is the name that the command knows it by, after Makeflow's ->.
	as              string
	split, optional bool
	line            int
}

// target is one output of a pattern rule.
type target struct {
	pattern
	as string
	// anyDir is set if it was written without a slash, and so is matched against the last part of a name.
	anyDir bool
}

var (
	directives = []string{
		"include", "-include", "sinclude", "ifeq", "ifneq", "ifdef", "ifndef", "else", "endif", "define", "endef",
		"undefine", "override", "private", "unexport", "vpath", "load", ".SIZE", ".UMBRELLA", ".RESOURCE",
	}
	// These ask for what is always so.
	idleTargets    = []string{".DELETE_ON_ERROR", ".SECONDARY", ".PRECIOUS", ".INTERMEDIATE", ".NOTINTERMEDIATE", ".SILENT", ".SUFFIXES"}
	refusedTargets = []string{
		".DEFAULT", ".SECONDEXPANSION", ".IGNORE", ".LOW_RESOLUTION_TIME", ".EXPORT_ALL_VARIABLES", ".NOTPARALLEL", ".ONESHELL", ".POSIX", ".WAIT",
	}
	suffixRule = lazy.Regexp(`^\.\w{1,4}\.\w{1,4}$`)
	// As one of make's silent commands, such a line would do nothing.
	indentedLocal = lazy.Regexp(`^@\w+(\+?=("[^"]*"|[^\s;]*)\s*$|\s+\+?=\s)`)
)

func (l *loader) parse(lines []line) {
	for len(lines) > 0 && l.err == nil {
		text := lines[0].text
		l.line, lines = lines[0].number, lines[1:]
		first, rest := cutWord(text)
		if a, ok := l.setting(text); ok {
			l.assign(a)
		} else if first == "export" && !strings.HasPrefix(rest, ":") {
			l.export(rest)
		} else if slices.Contains(directives, first) && !strings.HasPrefix(rest, ":") {
			l.unsupported(first)
		} else if colon := find(text, ":#;"); strings.HasPrefix(text[colon:], ":") {
			lines = l.parseRule(text[:colon], text[colon+1:], lines)
		} else if trim(l.expandHere(text[:find(text, "#")])) != "" {
			l.fail("want OUTPUTS: INPUTS, NAME=VALUE, or an indented command after a rule, not %s", show(text))
		}
	}
	l.markChores()
	l.parsed = true
}

// setting reads an assignment or a .MAKEFLOW line.
func (l *loader) setting(text string) (assignment, bool) {
	first, rest := cutWord(text)
	if first != ".MAKEFLOW" {
		return parseAssignment(text)
	}
	name, value := cutWord(rest)
	if !slices.Contains([]string{category, cores, memory, wallTime, outHeader, "DISK", "MODE"}, name) {
		l.unsupported(show(".MAKEFLOW " + name))
	}
	if name == "MODE" {
		name = ".MODE"
	}
	return parseAssignment(name + "=" + value)
}

func parseAssignment(text string) (a assignment, ok bool) {
	name, value, found := strings.Cut(text, "=")
	a.name = strings.TrimRight(name, ":+?!")
	a.operator, a.name = name[len(a.name):], trim(a.name)
	if !found || a.name == "" || strings.ContainsAny(a.name, " \t:#;$@/\\\"'") {
		return a, false
	}
	a.text = trim(strings.ReplaceAll(value[:find(value, "#")], `\#`, "#"))
	return a, true
}

func (l *loader) export(text string) {
	if a, ok := parseAssignment(text); ok {
		l.assign(a)
		text = a.name
	}
	exported := fields(l.expandHere(text[:find(text, "#")]))
	if len(exported) == 0 {
		l.unsupported("export without a name")
	}
	for _, name := range exported {
		if identifier(name) != name {
			l.fail("%s cannot be exported", show(name))
		}
		l.vars.export(name)
	}
}

// parseBody takes a rule's own variables and its commands, and returns the lines that are left.
func (l *loader) parseBody(r *rule, lines []line) []line {
	var locals []assignment
	next := 0
	for ; next < len(lines) && r.commands == nil; next++ {
		text := lines[next].text
		if lines[next].indented && !strings.HasPrefix(text, ".MAKEFLOW") &&
			(text[0] != '@' || !indentedLocal().MatchString(text) || next+1 == len(lines) || !lines[next+1].indented) {
			break
		}
		l.line = lines[next].number
		a, ok := l.setting(strings.TrimPrefix(text, "@"))
		if !ok {
			break
		}
		l.checkAssignment(a)
		a.line = l.line
		locals = append(locals, a)
	}
	l.line = r.line
	end := next
	for end < len(lines) && lines[end].indented {
		end++
	}
	if end == next {
		return lines
	}
	r.locals, r.commands = locals, append(r.commands, lines[next:end]...)
	return lines[end:]
}

func (l *loader) parseRule(left, right string, lines []line) []line {
	r := &rule{line: l.line, category: l.vars.category}
	end := find(right, ";#")
	if command, found := strings.CutPrefix(right[end:], ";"); found && trim(command) != "" {
		r.commands = []line{{text: trim(command), number: r.line}}
	}
	right = right[:end]
	lines = l.parseBody(r, lines)
	if strings.HasPrefix(right, ":") {
		l.unsupported("a double-colon rule")
	}
	if a, ok := parseAssignment(strings.TrimPrefix(trim(right), "export ")); ok && (r.commands == nil || a.operator != "" || strings.Contains(right, " =")) {
		l.unsupported("a target-specific variable", "put @"+show(a.name)+"=VALUE between the rule and its command")
	}
	left = strings.TrimSuffix(left, "&")
	if trim(left) == "" {
		l.fail("the rule has no outputs")
	}
	e := l.expanderOf(r)
	outputs := splitNames(e.expand(left))
	var static []string
	if colon := find(right, ":"); colon < len(right) && strings.Contains(e.expand(right[:colon]), "%") {
		static, right = splitNames(e.expand(right[:colon])), right[colon+1:]
	}
	e.inInputs = true
	inputs := l.parseInputs(e.expand(right))
	switch {
	case l.err != nil || len(outputs) == 0 || l.special(outputs[0], inputs):
	case static != nil:
		l.addStatic(r, outputs, static, inputs)
	case slices.ContainsFunc(outputs, hasPercent):
		l.addPattern(r, outputs, inputs)
	default:
		l.addRule(r, outputs, inputs, "")
	}
	return lines
}

func hasPercent(word string) bool { return strings.Contains(word, "%") }

func (l *loader) parseInputs(text string) []input {
	words := splitNames(text)
	if !l.spend(len(words) * workPerItem) {
		return nil
	}
	inputs := make([]input, 0, len(words))
	in := input{line: l.line}
	for _, word := range words {
		switch word {
		case beginEach, endEach:
			in.split = word == beginEach
		case beginOptional, endOptional:
			in.optional = word == beginOptional
		case ".WAIT":
			l.unsupported(word)
		default:
			if word[0] == '|' {
				l.unsupported("an order-only prerequisite", "the directories of outputs are made for you")
			}
			in.word, in.as = l.cutRename(word)
			inputs = append(inputs, in)
		}
	}
	return inputs
}

func (l *loader) cutRename(word string) (name, as string) {
	name, as, found := strings.Cut(word, "->")
	if found && (name == "" || as == "" || hasWildcard(name)) {
		l.fail("want FILE->NAME, with no spaces or wildcards, not %s", show(word))
	}
	return name, as
}

// special deals with a target that is an instruction to make.
func (l *loader) special(name string, inputs []input) bool {
	switch {
	case name[0] != '.':
		return false
	case name == ".PHONY":
		for _, in := range inputs {
			l.fileOf(in.word).phony = true
		}
	case slices.Contains(refusedTargets, name):
		l.unsupported(name)
	case len(inputs) == 0 && suffixRule().MatchString(name):
		l.unsupported("a suffix rule", "write a pattern rule, such as %.o: %.c")
	default:
		return slices.Contains(idleTargets, name)
	}
	return true
}

func (l *loader) addPattern(r *rule, outputs []string, inputs []input) {
	if r.commands == nil {
		l.unsupported("a pattern rule without a command")
	}
	for _, word := range outputs {
		name, as := l.cutRename(word)
		if !hasPercent(name) {
			l.fail("either all of a rule's outputs have a %%, or none")
			return
		}
		r.targets = append(r.targets, target{l.namePattern(name), as, !strings.Contains(name, "/")})
	}
	r.inputs, l.patterns = inputs, append(l.patterns, r)
}

func (l *loader) addStatic(r *rule, outputs, patterns []string, inputs []input) {
	if len(patterns) != 1 {
		l.fail("want OUTPUTS: PATTERN: INPUTS, with one pattern")
		return
	}
	p := l.namePattern(patterns[0])
	for _, word := range outputs {
		stem, ok := p.match(l.fileOf(word).name)
		if !ok {
			l.fail("%s does not match %s", show(word), show(patterns[0]))
		}
		l.addRule(r, []string{word}, l.withStem(inputs, "", stem), stem)
	}
}

func (l *loader) addRule(r *rule, words []string, inputs []input, stem string) {
	t := &task{rule: r, inputs: inputs, stem: stem}
	for _, word := range words {
		name, as := l.cutRename(word)
		if strings.ContainsAny(name, "*?") || strings.Contains(name, beginEach) {
			l.fail("an output cannot have a wildcard, or be in $(each)")
		}
		if strings.Contains(name, "$GF_") || strings.Contains(name, "${GF_") {
			l.fail("%s has a variable that is set only when a task runs", show(name))
		}
		f := l.fileOf(name)
		if f.line == 0 {
			f.line, l.named = r.line, append(l.named, f)
		}
		if r.commands != nil {
			l.claim(t, f, as)
		} else if l.spend(len(inputs) * workPerItem) {
			f.added = append(f.added, inputs...)
		}
	}
}

// claim makes a file an output of a task.
func (l *loader) claim(t *task, f *file, as string) {
	if other := f.maker; other == nil {
		f.maker, t.outputs = t, append(t.outputs, output{f, as})
	} else if other.rule != t.rule && l.twice == nil {
		l.twice = func() {
			l.line = t.rule.line
			l.fail("two rules make %s: this one, and the one at %s", show(f.name), l.place(other.rule.line))
		}
	}
}
