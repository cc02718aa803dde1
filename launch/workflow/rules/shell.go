package rules

import (
	"path"
	"strings"
	"unicode/utf8"

	"gridfield/internal/lazy"
	"gridfield/internal/names"
)

const (
	shells    = `(?:ba|da|a|z|k|c|tc|fi)?sh`
	maxOption = 64
)

var (
	mentionsShell = lazy.Regexp(`\b(?:` + shells + `|eval|source)\b|(?:^|[;&|]\s*)\.\s`)
	// reparses finds what reads its arguments or its input as shell code.
	reparses = lazy.Regexp(`(?:^|[\s;&|(/'"` + "`" + `])(?:(?:eval|ssh|su|trap|watch|parallel|xargs)\s|` +
		shells + `\s+(?:-\S+\s+(?:\w+\s+)?)*-\w*c\b)|\|\s*(?:\S*/)?` + shells + `\b`)
	// misreads finds programs that take an operand such as a=b or "cmd|" for something other than a file.
	misreads = lazy.Regexp(`\b(?:[gmn]?awk|perl)\b`)
	// takesCode finds what comes just before a program's text.
	takesCode   = lazy.Regexp(`\b(?:[gmn]?awk|sed|perl|python[\d.]*|ruby|node|Rscript)\s+(?:-[a-eg-zA-Z]+\s+)*$|\bsed\s.*\s-e\s+$`)
	interpreter = lazy.Regexp(`(?:^|[\s;&|(/])(?:` + shells +
		`|eval|source|\.|[gmn]?awk|sed|perl|python[\d.]*|ruby|node|R|Rscript|julia|php|lua|tclsh|gnuplot|octave|matlab|root|jq|sqlite3|duckdb|psql|mysql)(?:\s|$)`)
)

// nesting is a command, which may be within another's $( ) or backquotes.
type nesting struct {
	closer byte
	quote  byte
	// start is where its present simple command starts, word its present word, and opened its open quotation.
	start, word, opened int
	arithmetic          bool
}

// renderer follows a line as the shell will, to put each name in as that place requires.
// If it misjudges the quoting, a name may be split, but is still never code.
type renderer struct {
	*script
	text string
	out  strings.Builder
	nesting
	outer             []nesting
	reparsed, misread bool
}

// render turns an expanded line into shell code.
func (s *script) render(text string) string {
	escapes := mayHaveEscapes(text)
	if !escapes && !strings.Contains(text, "/") {
		return text
	}
	r := &renderer{script: s, text: text, reparsed: escapes && reparses().MatchString(text), misread: escapes && misreads().MatchString(text)}
	for i := 0; i < len(text) && s.err == nil; {
		if length := nameLength(text[i:]); length > 0 {
			r.writeName(i, i+length)
			i += length
		} else {
			i += r.syntax(i)
		}
	}
	return r.out.String()
}

// nameLength measures what could be a file's name at the start of a text.
func nameLength(text string) int {
	rest, _ := names.CutScheme(text)
	if end := strings.IndexFunc(rest, func(r rune) bool { return !isPlain(r) && !isEscape(r) }); end >= 0 {
		return len(text) - len(rest) + end
	}
	return len(text)
}

// syntax copies what is not a name, and returns its length.
func (r *renderer) syntax(i int) (length int) {
	c, rest := r.text[i], r.text[i+1:]
	next, _ := utf8.DecodeRuneInString(rest)
	length = 1
	switch {
	case (c == '\\' || c == '$') && r.quote != '\'' && isEscape(next):
		// It must not join with what stands for the name.
		r.out.WriteByte('\\')
	case c == r.quote:
		r.quote = 0
	case r.quote == '\'':
	case c == '\\' && rest != "":
		length = 2
	case c == '`' && r.closer == c, c == ')' && r.closer == c && r.quote == 0:
		r.nesting, r.outer = r.outer[len(r.outer)-1], r.outer[:len(r.outer)-1]
	case c == '`':
		r.enter(c, i+1)
	case c == '$' && next == '(':
		length = 2
		r.enter(')', i+2)
	case c == '$':
		length += len(identifier(rest))
	case r.quote == 0:
		r.unquoted(c, i)
	}
	r.out.WriteString(r.text[i : i+length])
	return length
}

func (r *renderer) unquoted(c byte, i int) {
	switch c {
	case '"', '\'':
		r.quote, r.opened = c, i
	case '(':
		r.enter(')', i+1)
	case ';', '&', '|':
		r.start, r.word = i+1, i+1
	case ' ', '\t', '<', '>':
		r.word = i + 1
	}
}

func (r *renderer) enter(closer byte, start int) {
	r.outer, r.nesting = append(r.outer, r.nesting), nesting{closer: closer, start: start, word: start}
	r.arithmetic = strings.HasSuffix(r.text[:start], "((")
}

func (r *renderer) writeName(start, end int) {
	word := r.relocate(r.text[start:end], hasWildcard(r.text[end:min(end+1, len(r.text))]))
	if !mayHaveEscapes(word) {
		r.out.WriteString(word)
		return
	}
	name := unescape(word)
	if word[0] == privateLead && startsOption(name[0]) && r.startsArgument(start) {
		name = "./" + name
	}
	if !strings.ContainsFunc(name, isSpecial) {
		r.out.WriteString(name)
		return
	}
	text := r.standIns[path.Clean(name)]
	certain := r.reparsed || r.arithmetic
	isCode := certain || r.mayBeCode(start, end)
	if text == "" && (isCode || r.misread && (strings.ContainsAny(name, "=|<>") || name != strings.TrimSpace(name))) {
		text = r.standIn(name)
	}
	if text == "" && (certain || isCode && r.interprets) {
		r.fail("%s is not one of the rule's files, and would be read as code here; pass it as an argument of its own", show(name))
	} else if text == "" {
		text = r.refer(name, r.quote)
	}
	r.out.WriteString(text)
}

// startsArgument reports whether a program could take a name there for an option.
func (r *renderer) startsArgument(start int) bool {
	before := r.text[r.word:start]
	return len(before) <= 1 && strings.Trim(before, `"'`) == "" || r.quote != 0 && (!r.echoes() || r.runsShell) && strings.IndexByte(" \t\"'", r.text[start-1]) >= 0
}

// echoes reports whether the present command only prints its arguments.
func (r *renderer) echoes() bool {
	rest := r.text[r.start:min(r.start+64, len(r.text))]
	for {
		var program string
		switch program, rest = cutWord(trim(rest)); program {
		case "do", "then", "else", "{":
		default:
			return program == "echo" || program == "printf"
		}
	}
}

// mayBeCode reports whether the name may be part of a program's text.
func (r *renderer) mayBeCode(start, end int) bool {
	switch {
	case r.echoes() && !r.runsShell:
		return false
	case r.echoes(), takesCode().MatchString(r.text[max(r.start, r.word-40):r.word]):
		return true
	case r.quote == 0:
		// Such as 'BEGIN { print "'$<'" }'.
		return strings.ContainsAny(r.text[max(r.word, start-1):start], `"'`)
	default:
		// A quotation that holds more than names, such as "open('$<')", is taken for a program.
		return !r.onlyNames(start, end)
	}
}

// onlyNames reports whether a name is all of its quotation, or all but a --option= before it.
func (r *renderer) onlyNames(start, end int) bool {
	before := r.text[r.opened+1 : start]
	if len(before) > maxOption {
		return false
	}
	option, isOption := strings.CutSuffix(before, "=")
	return end < len(r.text) && r.text[end] == r.quote && !strings.ContainsAny(r.text[max(r.word, r.opened-1):r.opened], `"'`) &&
		(before == "" || isOption && nameLength(option) == len(option))
}

// relocate turns a cluster path that the command spells out into the name that the task has for it.
func (r *renderer) relocate(word string, beforeWildcard bool) string {
	if word == "/" || !isRooted(word) && !strings.Contains(word, "../") {
		return word
	}
	head, tail := word, ""
	if beforeWildcard {
		head, tail = path.Split(word)
	}
	name := (&file{name: r.nameOf(unescape(head))}).taskName()
	known := r.places()
	_, found := known.files[name]
	found = found || known.parents[name] && (name != "." || beforeWildcard) && (isRooted(word) || strings.HasPrefix(name, outside))
	for dir := name; !found && dir != "." && r.spend(len(dir)); dir = path.Dir(dir) {
		found = known.trees[dir]
	}
	switch {
	case !found:
		return word
	case strings.HasSuffix(head, "/"):
		return escape(name) + "/" + tail
	case !strings.Contains(name, "/"):
		// It may be a program.
		return "./" + escape(name)
	default:
		return escape(name)
	}
}
