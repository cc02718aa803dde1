package rules

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
)

// arity is the least and the most arguments of each function. The last argument takes any further commas.
var arity = map[string][2]int{
	"subst": {3, 3}, "patsubst": {3, 3}, "strip": {1, 1}, "findstring": {2, 2}, "filter": {2, 2}, "filter-out": {2, 2},
	"sort": {1, 1}, "word": {2, 2}, "wordlist": {3, 3}, "words": {1, 1}, "firstword": {1, 1}, "lastword": {1, 1},
	"dir": {1, 1}, "notdir": {1, 1}, "suffix": {1, 1}, "basename": {1, 1}, "addprefix": {2, 2}, "addsuffix": {2, 2}, "join": {2, 2},
	"foreach": {3, 3}, "if": {2, 3}, "or": {1, maxNesting}, "and": {1, maxNesting}, "call": {1, maxNesting},
	"wildcard": {1, 1}, "each": {1, 1}, "error": {1, 1},
}

var refusedFunctions = []string{"shell", "eval", "file", "value", "origin", "flavor", "abspath", "realpath", "info", "warning", "let", "intcmp", "guile"}

func splitArguments(text string, most int) (arguments []string) {
	depth, start := 0, 0
	for i := 0; i < len(text) && len(arguments) < most-1; i++ {
		switch c := text[i]; {
		case c == '(' || c == '{':
			depth++
		case c == ')' || c == '}':
			depth = max(depth-1, 0)
		case c == ',' && depth == 0:
			arguments, start = append(arguments, text[start:i]), i+1
		}
	}
	return append(arguments, text[start:])
}

func (e *expander) call(name, text string) (value string, known bool) {
	if slices.Contains(refusedFunctions, name) {
		e.unsupported("$(" + name + ")")
	}
	count, known := arity[name]
	if !known {
		return "", false
	}
	args := splitArguments(text, count[1])
	if len(args) < count[0] {
		e.fail("$(%s) takes %d arguments", name, count[0])
		return "", true
	}
	switch name {
	case "foreach":
		return e.foreach(trim(e.expand(args[0])), e.words(e.expand(args[1])), args[2]), true
	case "if", "or", "and":
		return e.choose(name, args), true
	}
	for i := range args {
		args[i] = e.expand(args[i])
	}
	return e.apply(name, args), true
}

func (e *expander) apply(name string, args []string) string {
	last := args[len(args)-1]
	switch name {
	case "call":
		return e.callVariable(args)
	case "error":
		e.fail("%s", show(last))
		return ""
	case "each":
		return " " + beginEach + " " + last + " " + endEach + " "
	case "wildcard":
		if e.inInputs && e.depth == 1 {
			return " " + beginOptional + " " + last + " " + endOptional + " "
		}
		return e.mapWords(splitNames(last), func(word string) string { return strings.Join(e.wildcard(word), " ") })
	case "subst":
		return e.subst(args[0], args[1], last)
	case "patsubst":
		return e.patsubst(trim(args[0]), trim(args[1]), last)
	case "findstring":
		if strings.Contains(unescape(last), unescape(args[0])) {
			return args[0]
		}
		return ""
	case "filter", "filter-out":
		return e.filter(e.words(args[0]), e.words(last), name == "filter")
	case "addprefix":
		return e.mapWords(e.words(last), func(word string) string { return args[0] + word })
	case "addsuffix":
		return e.mapWords(e.words(last), func(word string) string { return word + args[0] })
	case "dir", "notdir", "suffix", "basename":
		return e.mapWords(e.words(last), func(word string) string { return partOfName(name, word) })
	default:
		return strings.Join(e.rearrange(name, args, e.words(last)), " ")
	}
}

func (e *expander) rearrange(name string, args, words []string) []string {
	between := func(first, last int) []string {
		last = max(min(last, len(words)), 0)
		return words[min(max(first-1, 0), last):last]
	}
	switch name {
	case "sort":
		slices.SortFunc(words, func(a, b string) int { return strings.Compare(unescape(a), unescape(b)) })
		return slices.Compact(words)
	case "words":
		return []string{strconv.Itoa(len(words))}
	case "firstword":
		return between(1, 1)
	case "lastword":
		return between(len(words), len(words))
	case "word":
		return between(e.number(args[0], 1), e.number(args[0], 1))
	case "wordlist":
		return between(e.number(args[0], 1), e.number(args[1], 0))
	case "join":
		joined := e.words(args[0])
		joined = append(joined, make([]string, max(len(words)-len(joined), 0))...)
		for i, word := range words {
			joined[i] += word
		}
		return joined
	default:
		return words
	}
}

func (e *expander) number(text string, least int) int {
	n, err := strconv.Atoi(trim(text))
	if err != nil || n < least {
		e.fail("want a whole number from %d, not %s", least, show(text))
	}
	return n
}

func partOfName(part, word string) string {
	switch dir, base := path.Split(word); {
	case part == "notdir":
		return base
	case part == "suffix":
		return path.Ext(word)
	case part == "basename":
		return strings.TrimSuffix(word, path.Ext(word))
	case dir == "":
		return "./"
	default:
		return dir
	}
}

func (e *expander) words(text string) []string {
	if !e.spend((strings.Count(text, " ") + strings.Count(text, "\t")) * workPerItem) {
		return nil
	}
	return fields(text)
}

// mapWords joins what each word becomes, if anything.
func (e *expander) mapWords(words []string, each func(word string) string) string {
	var out strings.Builder
	for _, word := range words {
		word = each(word)
		if !e.spend(len(word)+1) || !e.fits(out.Len()+len(word)) {
			return ""
		}
		if word != "" && out.Len() > 0 {
			out.WriteByte(' ')
		}
		out.WriteString(word)
	}
	return out.String()
}

func (e *expander) subst(from, to, text string) string {
	if from == "" {
		return text + to
	}
	escaped := escape(from)
	if !e.fits(len(text) + (strings.Count(text, from)+strings.Count(text, escaped))*len(to)) {
		return ""
	}
	// A space is what parts the names of a list, so one within a name is not replaced.
	if escaped == from || trim(from) == "" {
		return strings.ReplaceAll(text, from, to)
	}
	return strings.NewReplacer(from, to, escaped, to).Replace(text)
}

func (e *expander) patsubst(from, to, text string) string {
	p, replacement := newPattern(from), newPattern(to)
	return e.mapWords(e.words(text), func(word string) string {
		stem, ok := p.matchWord(word)
		switch {
		case !ok:
			return word
		case p.exact || replacement.exact:
			return to
		default:
			return replacement.with(stem)
		}
	})
}

func (e *expander) filter(patterns, words []string, keep bool) string {
	exact := map[string]bool{}
	var others []pattern
	for _, text := range patterns {
		if p := newPattern(text); p.exact {
			exact[unescape(text)] = true
		} else {
			others = append(others, p)
		}
	}
	return e.mapWords(words, func(word string) string {
		matches := e.spend(len(others)*workPerItem) && exact[unescape(word)] || slices.ContainsFunc(others, func(p pattern) bool {
			_, ok := p.matchWord(word)
			return ok
		})
		if matches != keep {
			return ""
		}
		return word
	})
}

// bind starts a scope of variables, and returns what ends it.
func (e *expander) bind() (unbind func()) {
	outer := e.bound
	e.spend((len(outer) + 4) * workPerItem)
	e.bound = map[string]string{}
	maps.Copy(e.bound, outer)
	return func() { e.bound = outer }
}

func (e *expander) foreach(name string, words []string, body string) string {
	defer e.bind()()
	return e.mapWords(words, func(word string) string {
		e.bound[name] = word
		return e.expand(body)
	})
}

func (e *expander) callVariable(args []string) string {
	defer e.bind()()
	for i := range max(len(args), 10) {
		if e.bound[strconv.Itoa(i)] = ""; i < len(args) {
			e.bound[strconv.Itoa(i)] = args[i]
		}
	}
	// A function may call itself.
	outer := e.active
	e.active = nil
	value, found := e.lookup(trim(args[0]))
	if e.active = outer; !found {
		e.undefined("$("+trim(args[0])+")", "")
	}
	return value
}

func (e *expander) choose(name string, args []string) (value string) {
	test := func(text string) string {
		defer func(outer bool) { e.testing = outer }(e.testing)
		e.testing = true
		return trim(e.expand(text))
	}
	if name == "if" {
		if test(args[0]) != "" {
			return e.expand(args[1])
		}
		return e.expand(strings.Join(args[2:], ""))
	}
	for _, text := range args {
		if value = test(text); (value != "") == (name == "or") {
			break
		}
	}
	return value
}
