package rules

import (
	"path"
	"slices"
	"strings"

	"gridfield/internal/lazy"
)

// expander replaces references as one rule sees them.
type expander struct {
	*loader
	rule *rule
	// automatic gives $@ and its like. It is set in a command, and command is then that line as written.
	automatic func(name byte) []string
	command   string
	inInputs  bool

	// bound has the variables of foreach and call.
	bound map[string]string
	// active has, for each variable being expanded, the assignments before the one in hand.
	active map[string][]assignment
	depth  int
	// testing is set within a condition, where what is not set is empty.
	testing bool
}

func (l *loader) expanderOf(r *rule) *expander { return &expander{loader: l, rule: r} }

func (l *loader) here() *expander {
	return l.expanderOf(&rule{line: l.line, category: l.vars.category})
}

func (l *loader) expandHere(text string) string { return l.here().expand(text) }

func (e *expander) expand(text string) string {
	if !e.spend(len(text)+workPerItem) || !strings.Contains(text, "$") {
		return text
	}
	if e.depth++; e.depth > maxNesting {
		e.overLimit("references are nested more than %d deep", maxNesting)
	}
	defer func() { e.depth-- }()
	var out strings.Builder
	var quote byte
	for i := 0; i < len(text) && e.err == nil; {
		piece, length := text[i:i+1], 1
		switch c := text[i]; {
		case c == '$':
			piece, length = e.reference(text[i:], quote == '\'')
			if !e.spend(len(piece)+workPerItem) || !e.fits(out.Len()+len(piece)) {
				return ""
			}
		case c == '\\':
			piece, length = backslash(text[i:], quote)
		case c == quote:
			quote = 0
		case quote == 0 && quotedLength(text[i:]) > 0:
			quote = c
		}
		out.WriteString(piece)
		i += length
	}
	return out.String()
}

// backslash reads what starts with one. In Makeflow, \$ hands a $ to the shell.
func backslash(text string, quote byte) (piece string, length int) {
	switch {
	case len(text) > 2 && text[1] == '$' && (isLetter(text[2]) || startsReference(text[1:]) || isDigit(text[2]) && quote != '"'):
		return "$", 2
	case len(text) > 2 && text[1] == '$' && isDigit(text[2]), len(text) > 1 && (text[1] == '\\' || text[1] != '$' && quote != '\''):
		return text[:2], 2
	default:
		return text[:1], 1
	}
}

// reference expands what starts with a $, and says how long that was.
// In single quotes, what means nothing here is left for awk, sed and their like, as Makeflow leaves it.
func (e *expander) reference(text string, quoted bool) (value string, length int) {
	switch {
	case len(text) == 1 || strings.HasPrefix(text, "$(("):
		return "$", 1
	case text[1] == '$':
		return "$", 2
	case startsReference(text):
		return e.bracketed(text, quoted)
	case isAutomatic(text[1:2]):
		return e.automaticValue(text[1:2]), 2
	}
	name := identifier(text[1:])
	if isDigit(text[1]) {
		name = text[1:2]
	}
	if value, found := e.bound[name]; found {
		return value, 1 + len(name)
	}
	switch {
	case quoted:
	case name != "":
		return e.unbracketed(name)
	case strings.IndexByte("?|%", text[1]) >= 0:
		e.unsupported(text[:2], "write $^ for the inputs, or $"+text[:2]+" for the shell")
	}
	return "$", 1
}

// unbracketed reads $NAME as Makeflow does or, failing that, as make does: $N and then AME.
func (e *expander) unbracketed(name string) (value string, length int) {
	if e.isForShell(name) {
		return "$", 1
	}
	if value, found := e.lookup(name); found {
		return value, 1 + len(name)
	}
	if _, bound := e.bound[name[:1]]; bound || len(e.assignments(name[:1])) > 0 {
		if value, found := e.lookup(name[:1]); found {
			return value, 2
		}
	}
	e.undefined("$"+name, name)
	return "", 1 + len(name)
}

// runTimePrefix starts the names of the variables that a node gives a task.
const runTimePrefix = "GF_"

var shellAssignment = lazy.Regexp(`(?:^|[\s;&|({@])(?:(\w+)=|for\s+(\w+)|read\s+([-\w \t]+))`)

// isForShell reports whether a variable has its value only when the task runs.
func (e *expander) isForShell(name string) bool {
	if _, bound := e.bound[name]; bound || name == "" || len(e.assignments(name)) > 0 {
		return false
	}
	if strings.HasPrefix(name, runTimePrefix) {
		return true
	}
	if !e.spend(len(e.command)) || !strings.Contains(e.command, name) {
		return false
	}
	e.spend(len(e.command) * workPerItem)
	for _, groups := range shellAssignment().FindAllStringSubmatch(e.command, -1) {
		for _, set := range fields(strings.Join(groups[1:], " ")) {
			if set == name {
				return true
			}
		}
	}
	return false
}

// toolFlags are those that Makefiles mention without setting, for their users to fill in.
var toolFlags = []string{"CFLAGS", "CXXFLAGS", "CPPFLAGS", "FFLAGS", "LDFLAGS", "LDLIBS"}

func (e *expander) undefined(reference, name string) {
	switch _, active := e.active[name]; {
	case e.testing:
	case active:
		e.fail("%s refers to itself", show(name))
	case slices.Contains(toolFlags, name):
	case name == "MAKE" || name == "CURDIR" || name == "MAKECMDGOALS" || name == "MAKEFILE_LIST":
		e.unsupported(reference)
	case e.automatic != nil:
		e.fail("%s is not set; set it, or write %s if it is for the shell", show(reference), show("$"+reference))
	default:
		e.fail("%s is not set above this line", show(reference))
	}
}

func (e *expander) bracketed(text string, quoted bool) (value string, length int) {
	end := closing(text[1:])
	if end < 0 {
		if e.spend(len(text)); !quoted {
			e.fail("%s is never closed", show(text))
		}
		return "$", 1
	}
	whole, inner := text[:end+2], text[2:end+1]
	e.spend(len(whole))
	if name, arguments := cutWord(inner); name != inner {
		if value, known := e.call(name, arguments); known {
			return value, len(whole)
		}
	}
	if name := identifier(inner); text[1] == '{' && e.isForShell(name) {
		return "$", 1
	} else if name == inner && strings.HasPrefix(name, runTimePrefix) {
		return "${" + name + "}", len(whole)
	}
	name, substitution := inner, ""
	if colon := find(inner, ":"); strings.Contains(inner[colon:], "=") {
		name, substitution = inner[:colon], inner[colon+1:]
	}
	if !strings.ContainsAny(name, " \t") || startsReference(name) {
		name = e.expand(name)
	}
	value, found := e.variable(name)
	switch {
	case found && substitution != "":
		from, to, _ := strings.Cut(substitution, "=")
		if from, to = e.expand(from), e.expand(to); !hasPercent(from) {
			from, to = "%"+from, "%"+to
		}
		value = e.patsubst(from, to, value)
	case found:
	case quoted:
		return "$", 1
	default:
		e.undefined(whole, name)
	}
	return value, len(whole)
}

func (e *expander) variable(name string) (value string, found bool) {
	if isAutomatic(name) {
		return e.automaticValue(name), true
	}
	return e.lookup(name)
}

func isAutomatic(name string) bool {
	return name != "" && strings.IndexByte("@<^+*", name[0]) >= 0 && (name[1:] == "" || name[1:] == "D" || name[1:] == "F")
}

func (e *expander) automaticValue(name string) string {
	if e.automatic == nil {
		e.fail("$%s has a value only in a command", name[:1])
		return ""
	}
	return e.mapWords(e.automatic(name[0]), func(word string) string {
		switch dir, base := path.Split(word); {
		case name[1:] == "F":
			return base
		case name[1:] == "D" && dir == "":
			return "."
		case name[1:] == "D":
			return dir[:max(len(dir)-1, 1)]
		default:
			return word
		}
	})
}
