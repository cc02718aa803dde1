package rules

import (
	"slices"
	"sort"
	"strings"
)

// The variables that say how a task runs.
const (
	category  = "CATEGORY"
	cores     = "CORES"
	memory    = "MEMORY"
	wallTime  = "WALL_TIME"
	outHeader = "OUT_HEADER"
)

// ofCategory reports whether a variable has a value for each category.
func ofCategory(name string) bool {
	return name == cores || name == memory || name == wallTime || name == outHeader || name == "DISK"
}

var builtIn = map[string]string{"CC": "cc", "CXX": "c++", "AR": "ar", "RM": "rm -f"}

type assignment struct {
	name string
	// operator is what comes before the =.
	operator string
	text     string
	// expanded is set if the text needs no more expansion.
	expanded bool
	line     int
}

type scopedName struct{ category, name string }

type variables struct {
	// history has each variable's assignments, in the order written.
	history                  map[scopedName][]assignment
	commandLine, environment map[string]string
	exported                 []string
	isExported               map[string]bool
	// category is the one in force at the line being parsed.
	category string
}

func newVariables(r *report, options Options) *variables {
	v := &variables{history: map[scopedName][]assignment{}, commandLine: map[string]string{}, environment: map[string]string{}, isExported: map[string]bool{}}
	for _, text := range options.Environment {
		name, value, _ := strings.Cut(text, "=")
		v.environment[name] = value
	}
	for _, text := range options.Variables {
		a, ok := parseAssignment(text)
		if !ok || strings.Trim(a.operator, ":") != "" {
			r.line = 0
			r.fail("want NAME=VALUE, not %s", show(text))
		}
		_, v.commandLine[a.name], _ = strings.Cut(text, "=")
	}
	return v
}

func (v *variables) export(name string) {
	if !v.isExported[name] {
		v.isExported[name], v.exported = true, append(v.exported, name)
	}
}

// at returns the assignments that a rule sees: those above it or, if there are none, those below.
// A task's resources are never set from below, unless its category is named.
func (v *variables) at(r *rule, name string) []assignment {
	above := func(all []assignment) []assignment {
		return all[:sort.Search(len(all), func(i int) bool { return all[i].line > r.line })]
	}
	all := v.history[scopedName{"", name}]
	seen := above(all)
	if r.category != "" && ofCategory(name) {
		if all = v.history[scopedName{r.category, name}]; len(all) > 0 {
			seen = above(all)
		}
	} else if ofCategory(name) || name == category {
		return seen
	}
	if len(seen) == 0 {
		return all
	}
	return seen
}

func (l *loader) checkAssignment(a assignment) {
	switch {
	case !slices.Contains([]string{"", ":", "::", "+", "?"}, a.operator):
		l.unsupported(show(a.operator + "="))
	case a.name == "VPATH" || a.name == ".RECIPEPREFIX" || a.name == ".EXTRA_PREREQS":
		l.unsupported(a.name)
	}
}

func (l *loader) assign(a assignment) {
	l.checkAssignment(a)
	v, key := l.vars, scopedName{name: a.name}
	if ofCategory(a.name) {
		key.category = v.category
	}
	history := v.history[key]
	_, inherited := v.environment[a.name]
	if a.operator == "?" && (inherited || history != nil) {
		return
	}
	if strings.HasPrefix(a.operator, ":") || a.operator == "+" && history != nil && history[len(history)-1].expanded {
		a.text, a.expanded = l.expandHere(a.text), true
	}
	a.line = l.line
	v.history[key] = append(history, a)
	if inherited && a.name != "SHELL" {
		v.export(a.name)
	}
	if a.name == category {
		v.category = l.here().category()
	}
}

// lookup returns a variable's value. Within that value, its own name stands for what it was before.
func (e *expander) lookup(name string) (value string, found bool) {
	if value, found = e.bound[name]; found {
		return value, true
	}
	earlier, active := e.active[name]
	if !active {
		earlier = e.assignments(name)
	}
	first := len(earlier) - 1
	for first >= 0 && earlier[first].operator == "+" {
		first--
	}
	var parts []string
	if first < 0 {
		if value, found = e.inherited(name); len(earlier) == 0 {
			return value, found
		} else if value != "" {
			parts = append(parts, value)
		}
	}
	size := 0
	for i := max(first, 0); i < len(earlier) && e.fits(size) && e.spend(workPerItem); i++ {
		if part := e.valueOf(earlier[i], earlier[:i]); part != "" {
			parts, size = append(parts, part), size+len(part)
		}
	}
	return strings.Join(parts, " "), true
}

func (e *expander) valueOf(a assignment, earlier []assignment) string {
	if a.expanded || !strings.Contains(a.text, "$") {
		return a.text
	}
	if e.active == nil {
		e.active = map[string][]assignment{}
	}
	outer, nested := e.active[a.name]
	e.active[a.name] = earlier
	value := e.expand(a.text)
	if e.active[a.name] = outer; !nested {
		delete(e.active, a.name)
	}
	return value
}

func (e *expander) assignments(name string) []assignment {
	if text, given := e.vars.commandLine[name]; given {
		return []assignment{{name: name, text: text}}
	}
	all := e.vars.at(e.rule, name)
	e.spend(len(e.rule.locals))
	for _, a := range e.rule.locals {
		if a.name == name && (a.operator != "?" || len(all) == 0) && e.spend(len(all)*workPerItem) {
			all = append(slices.Clip(all), a)
		}
	}
	return all
}

func (e *expander) inherited(name string) (value string, found bool) {
	if name == "SHELL" {
		return defaultShell, true
	}
	if value, found = e.vars.environment[name]; !found {
		value, found = builtIn[name]
	}
	return value, found
}

// setting returns a variable's value without the quotes that Makeflow allows around it.
func (e *expander) setting(name string) string {
	value, _ := e.lookup(name)
	if value = trim(value); value != "" && quotedLength(value) == len(value) {
		value = value[1 : len(value)-1]
	}
	return unescape(value)
}

// category returns the rule's, or nothing for the default one.
func (e *expander) category() string {
	if len(e.assignments(category)) == 0 {
		return ""
	}
	if name := e.setting(category); name != "default" {
		return name
	}
	return ""
}
