package rules

import (
	"path"
	"slices"
	"strings"
)

// pattern is what stands on either side of a %. An exact one has no %.
type pattern struct {
	prefix, suffix string
	exact          bool
}

func newPattern(text string) pattern {
	prefix, suffix, found := strings.Cut(text, "%")
	return pattern{prefix, suffix, !found}
}

// namePattern returns the pattern that matches files' names, however it is spelled.
func (l *loader) namePattern(word string) pattern {
	// No name has a NUL, so that can stand for the stem.
	prefix, suffix, found := strings.Cut(l.nameOf(unescape(strings.Replace(word, "%", "\x00", 1))), "\x00")
	return pattern{prefix, suffix, !found}
}

func (p pattern) with(stem string) string { return p.prefix + stem + p.suffix }

func (p pattern) match(name string) (stem string, ok bool) {
	rest, starts := strings.CutPrefix(name, p.prefix)
	stem, ends := strings.CutSuffix(rest, p.suffix)
	return stem, starts && ends && (!p.exact || stem == "")
}

// matchWord is match for expanded text, where either side may be escaped.
func (p pattern) matchWord(word string) (stem string, ok bool) {
	if stem, ok = p.match(word); ok || !mayHaveEscapes(word) && !mayHaveEscapes(p.with("")) {
		return stem, ok
	}
	stem, ok = pattern{unescape(p.prefix), unescape(p.suffix), p.exact}.match(unescape(word))
	return escape(stem), ok
}

// withStem fills in the % of each input that has one, and puts it in a directory.
func (l *loader) withStem(inputs []input, dir, stem string) []input {
	if !l.spend(len(inputs) * (workPerItem + len(dir) + len(stem))) {
		return nil
	}
	filled := slices.Clone(inputs)
	dir, stem = escape(dir), escape(stem)
	for i, in := range filled {
		if p := newPattern(in.word); !p.exact && isRooted(in.word) {
			filled[i].word = p.with(dir + stem)
		} else if !p.exact {
			filled[i].word = dir + p.with(stem)
		}
		filled[i].as = strings.Replace(in.as, "%", stem, 1)
	}
	return filled
}

// attempt is a pattern rule as it would make a file.
type attempt struct {
	rule      *rule
	dir, stem string
	// length is that of the file's name. A catch-all is a rule for a bare %.
	length   int
	catchAll bool
}

// attempts lists the pattern rules that match a name, those with the shortest stem first.
func (l *loader) attempts(name string) (found []attempt) {
	dir, base := path.Split(name)
	for _, r := range l.patterns {
		l.spend(len(r.targets) * 4)
		for _, t := range r.targets {
			a, subject := attempt{rule: r, length: len(name), catchAll: t.pattern == pattern{}}, name
			if t.anyDir {
				a.dir, subject = dir, base
			}
			if stem, ok := t.match(subject); ok && stem != "" {
				a.stem = stem
				found = append(found, a)
				break
			}
		}
	}
	slices.SortStableFunc(found, func(a, b attempt) int { return len(a.dir) + len(a.stem) - len(b.dir) - len(b.stem) })
	return found
}

// search gives a file the first pattern rule whose inputs exist or can be made, and reports whether it has a maker.
func (l *loader) search(f *file) bool {
	if f.maker != nil || f.searched || f.phony || len(l.patterns) == 0 {
		return f.maker != nil
	}
	f.searching = true
	for _, a := range l.attempts(f.name) {
		// A rule is used again only for a shorter name, so that every chain ends.
		if slices.ContainsFunc(l.chain, func(b attempt) bool { return a.rule == b.rule && a.length >= b.length || a.catchAll && b.catchAll }) {
			continue
		}
		if l.chain = append(l.chain, a); len(l.chain) > maxDepth {
			l.line = a.rule.line
			l.overLimit("more than %d pattern rules are chained", maxDepth)
		}
		inputs := l.withStem(a.rule.inputs, a.dir, a.stem)
		applies := !slices.ContainsFunc(inputs, func(in input) bool { return !l.isObtainable(in) })
		if l.chain = l.chain[:len(l.chain)-1]; applies && f.maker == nil {
			l.instantiate(a, inputs)
		}
		if f.maker != nil {
			break
		}
	}
	// What failed within one chain may yet succeed in another.
	f.searching, f.searched = false, len(l.chain) == 0 || f.maker == nil && l.exists(f)
	return f.maker != nil
}

func (l *loader) instantiate(a attempt, inputs []input) {
	t := &task{rule: a.rule, inputs: inputs, stem: a.dir + a.stem}
	for _, target := range a.rule.targets {
		name := target.with(t.stem)
		if target.anyDir {
			name = a.dir + target.with(a.stem)
		}
		l.claim(t, l.fileOf(escape(name)), strings.Replace(target.as, "%", escape(a.stem), 1))
	}
}

func (l *loader) isObtainable(in input) bool {
	if !l.spend(8 * workPerItem) {
		return false
	}
	if l.isWildcard(in) {
		return in.optional || l.noCluster || len(l.glob(in.word, Cluster)) > 0 || len(l.glob(in.word, Local)) > 0 || l.matchesNamed(in.word)
	}
	f := l.fileOf(in.word)
	return !f.searching && (l.search(f) || f.phony || f.added != nil || l.exists(f) || l.isLinked(f) && l.outputBehind(f) != nil)
}

// prefetch lists, together, the directories in which the rules' inputs will be looked for.
func (l *loader) prefetch() {
	if l.noCluster {
		return
	}
	var wanted []*file
	want := func(inputs []input) {
		for _, in := range inputs {
			if hasWildcard(in.word) {
				continue
			}
			if f := l.fileOf(in.word); f.maker == nil && !f.phony && !f.prefetched {
				f.prefetched, wanted = true, append(wanted, f)
			}
		}
	}
	for _, f := range l.named {
		if want(f.added); f.maker != nil && f.maker.outputs[0].file == f {
			want(f.maker.inputs)
		}
	}
	var dirs []string
	named := len(wanted)
	for i := 0; i < len(wanted) && l.err == nil; i++ {
		attempts := l.attempts(wanted[i].name)
		if len(attempts) == 0 || i >= named {
			dirs = append(dirs, path.Dir(l.pathOf(wanted[i].name)))
			continue
		}
		for _, a := range attempts {
			want(l.withStem(a.rule.inputs, a.dir, a.stem))
		}
	}
	l.line = 0
	l.fetch(Cluster, dirs)
}
