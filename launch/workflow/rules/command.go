package rules

import (
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gridfield/internal/wire"
	"gridfield/launch/workflow/dag"
)

const defaultShell = "/bin/sh"

// script is a task's command while it is being written.
type script struct {
	*expander
	task *task
	// env carries names that are not plain, and carriers says which variable has each.
	env      []string
	carriers map[string]string
	// before and after are commands that give files other names for as long as the task runs.
	before, after []string
	standIns      map[string]string
	// known is made when first needed.
	known *places
	// runsShell is set if some line may hand text to a shell, and interprets if one names an interpreter.
	runsShell, interprets bool
}

// places is what a task has in its directory, by name.
type places struct {
	// files is true for an output.
	files map[string]bool
	// trees are directories that are inputs, and parents those that hold cluster files.
	trees, parents map[string]bool
}

// recipeLine is a command after expansion.
type recipeLine struct {
	line
	mayFail bool
}

// writeCommand fills in a step's command and variables, and returns its first word.
func (e *expander) writeCommand(t *task, step *dag.Step) (program string) {
	s := &script{expander: e, task: t}
	e.automatic = s.automaticWords
	s.rename()
	lines := s.expandLines()
	parts := s.renderLines(lines)
	if s.standIns != nil {
		// A file that has a stand-in anywhere has it throughout.
		parts = s.renderLines(lines)
	}
	if len(lines) == 0 {
		parts = []string{":"}
	} else {
		program, _ = cutWord(lines[0].text)
	}
	e.line, e.command = t.rule.line, ""
	step.Command = strings.Join(slices.Concat(s.before, parts, s.after), " && ")
	step.Env = append(s.exports(step.Command), s.env...)
	size := len(step.Command)
	for _, variable := range step.Env {
		size += len(variable)
	}
	if e.spend(size); size > wire.MaxStepCommand {
		e.overLimit("a command with its variables can have at most %d MiB", wire.MaxStepCommand>>20)
	}
	return unescape(program)
}

func (s *script) renderLines(lines []recipeLine) (parts []string) {
	for _, line := range lines {
		s.line = line.number
		text := s.inShell(s.render(line.text))
		if len(lines) > 1 || line.mayFail || s.before != nil || s.after != nil {
			text = subshell(text)
		}
		if line.mayFail {
			text = "{ " + text + " || true; }"
		}
		parts = append(parts, text)
	}
	return parts
}

// subshell gives a line a shell of its own, as make does.
func subshell(text string) string {
	if strings.Contains(text, "#") {
		return "( :; " + text + "\n)"
	}
	return "( " + text + " )"
}

func (s *script) expandLines() (lines []recipeLine) {
	for _, written := range s.task.rule.commands {
		s.line, s.command = written.number, written.text
		text := s.expand(written.text)
		written.text = strings.TrimLeft(text, "@-+ \t")
		mayFail := strings.Contains(text[:len(text)-len(written.text)], "-")
		switch first, rest := cutWord(written.text); {
		case first == "LOCAL":
			written.text = rest
		case first == "MAKEFLOW":
			s.unsupported("a nested MAKEFLOW")
		case strings.Contains(text, beginEach):
			s.fail("$(each) belongs among a rule's inputs")
		}
		if len(text) > 4*wire.MaxStepCommand {
			s.overLimit("a command with its variables can have at most %d MiB", wire.MaxStepCommand>>20)
		}
		if written.text != "" && s.err == nil {
			lines = append(lines, recipeLine{written, mayFail})
		}
	}
	if slices.ContainsFunc(lines, func(l recipeLine) bool { return mayHaveEscapes(l.text) }) {
		s.runsShell = slices.ContainsFunc(lines, func(l recipeLine) bool { return mentionsShell().MatchString(l.text) })
		s.interprets = slices.ContainsFunc(lines, func(l recipeLine) bool { return interpreter().MatchString(l.text) })
	}
	return lines
}

// inShell hands a line to the shell that the rules ask for.
func (s *script) inShell(text string) string {
	shell, flags := s.setting("SHELL"), s.setting(".SHELLFLAGS")
	if flags == "" {
		if flags = "-c"; shell == defaultShell || shell == "" {
			return text
		}
	}
	return shell + " " + flags + " '" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// exports returns the exported variables, and those from the command line that the command asks the shell for.
func (s *script) exports(command string) (env []string) {
	exported := slices.Clip(s.vars.exported)
	for _, name := range slices.Sorted(maps.Keys(s.vars.commandLine)) {
		_, inherited := s.vars.environment[name]
		if !s.vars.isExported[name] && (inherited || strings.Contains(command, "$"+name) || strings.Contains(command, "${"+name)) {
			exported = append(exported, name)
		}
	}
	for _, name := range exported {
		if value, found := s.lookup(name); s.spend(workPerItem+len(value)) && found {
			env = append(env, name+"="+unescape(value))
		}
	}
	return env
}

func wordOf(f *file, as string) string {
	if as != "" {
		return escape(unescape(as))
	}
	return escape(f.taskName())
}

func (s *script) automaticWords(name byte) (words []string) {
	t := s.task
	switch name {
	case '@':
		return []string{wordOf(t.outputs[0].file, t.outputs[0].as)}
	case '*':
		if t.stem == "" {
			return []string{partOfName("basename", wordOf(t.outputs[0].file, ""))}
		}
		return []string{escape(t.stem)}
	}
	seen := map[string]bool{}
	for _, n := range t.needs {
		if n.role == content || n.isChore() {
			continue
		}
		word := wordOf(n.file, n.as())
		if name == '<' {
			return []string{word}
		}
		if s.spend(workPerItem) && (name == '+' || !seen[word]) {
			seen[word], words = true, append(words, word)
		}
	}
	if name == '<' && len(t.allInputs()) == 0 && !s.testing {
		s.fail("$< is the first input, and the rule has none")
	}
	return words
}

func (s *script) places() *places {
	if s.known != nil {
		return s.known
	}
	s.known = &places{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	add := func(f *file, isOutput bool) {
		if s.known.files[f.taskName()] = isOutput; f.maker != nil || f.side == Cluster {
			s.known.parents[path.Dir(f.taskName())] = true
		}
	}
	for _, n := range s.task.needs {
		if n.role == directory {
			s.known.trees[n.taskName()] = true
		} else if !n.isChore() {
			add(n.file, false)
		}
	}
	for _, out := range s.task.outputs {
		if !out.phony {
			add(out.file, true)
		}
	}
	return s.known
}

// rename carries out Makeflow's FILE->NAME.
func (s *script) rename() {
	done := map[[2]string]bool{}
	link := func(f *file, as string, isOutput bool) {
		if as == "" {
			return
		}
		name := path.Clean(unescape(as))
		if pair := [2]string{f.name, name}; name != f.taskName() && !done[pair] {
			if _, taken := s.places().files[name]; taken || !filepath.IsLocal(name) || name == "." {
				s.fail("%s cannot be renamed %s, which is another file's name or outside the task's directory", show(f.name), show(as))
			}
			done[pair], s.known.files[name] = true, isOutput
			s.link(f.taskName(), name, isOutput)
		}
	}
	for _, n := range s.task.needs {
		link(n.file, n.as(), false)
	}
	for _, out := range s.task.outputs {
		link(out.file, out.as, true)
	}
}

// link lets the command read or write a file under another name.
func (s *script) link(name, other string, isOutput bool) {
	if dir := path.Dir(other); dir != "." {
		s.before = append(s.before, "mkdir -p "+s.argument(dir))
	}
	switch {
	case isOutput:
		s.after = slices.Insert(s.after, 0, "mv "+s.argument(other)+" "+s.argument(name))
	case s.places().trees[name]:
		s.before = append(s.before, "ln -s "+s.argument(name)+" "+s.argument(other))
	default:
		s.before = append(s.before, "ln "+s.argument(name)+" "+s.argument(other))
	}
}

func (s *script) argument(name string) string {
	if startsOption(name[0]) {
		name = "./" + name
	}
	return s.refer(name, 0)
}

// refer returns what stands for a name where that quote is open.
func (s *script) refer(name string, quote byte) string {
	if !strings.ContainsFunc(name, isSpecial) {
		return name
	}
	variable := s.carriers[name]
	if variable == "" {
		if s.carriers == nil {
			s.carriers = map[string]string{}
		}
		variable = "GF_NAME_" + strconv.Itoa(len(s.carriers)+1)
		s.carriers[name], s.env = variable, append(s.env, variable+"="+name)
	}
	switch quote {
	case '"':
		return "${" + variable + "}"
	case '\'':
		return `'"${` + variable + `}"'`
	default:
		return `"${` + variable + `}"`
	}
}

// standIn gives one of the task's files a harmless second name. It returns nothing for any other name.
func (s *script) standIn(name string) string {
	name = path.Clean(name)
	isOutput, isFile := s.places().files[name]
	if other := s.standIns[name]; other != "" || !isFile && !s.known.trees[name] {
		return other
	}
	if s.standIns == nil {
		s.standIns = map[string]string{}
	}
	// The end of the name is kept, since programs go by it.
	base := path.Base(name)
	other := outside + strconv.Itoa(len(s.standIns)+1) + "_" + strings.Map(func(r rune) rune {
		if isPlain(r) {
			return r
		}
		return '_'
	}, base[max(len(base)-100, 0):])
	s.standIns[name] = other
	s.link(name, other, isOutput)
	return other
}
