package rules

import (
	"path"
	"slices"
	"strings"

	"gridfield/internal/names"
)

// match is something that a wildcard or a directory stands for.
type match struct {
	// word is spelled as the wildcard was.
	word  string
	entry *Entry
	side  Side
}

func hasWildcard(word string) bool { return strings.ContainsAny(word, "*?[") }

// isWildcard lets a name such as a[1] stand for itself if there is such a file.
func (l *loader) isWildcard(in input) bool {
	if in.optional || strings.ContainsAny(in.word, "*?") {
		return true
	}
	if !hasWildcard(in.word) {
		return false
	}
	f := l.fileOf(in.word)
	return f.line == 0 && !l.exists(f)
}

func (l *loader) locate(word string, side Side) location {
	if side == Local {
		return location{side, path.Clean(unescape(word))}
	}
	return location{side, l.pathOf(l.nameOf(unescape(word)))}
}

// glob returns what matches on one side, in name order.
func (l *loader) glob(word string, side Side) []match {
	if side == Local && names.HasScheme(word) {
		return nil
	}
	wantDirs := strings.HasSuffix(word, "/")
	word = strings.TrimRight(word, "/")
	first := strings.IndexAny(word, "*?[")
	if first < 0 {
		first = len(word)
	}
	top, _ := path.Split(word[:first])
	if rest, found := names.CutScheme(word); found && top == "" {
		top = word[:len(word)-len(rest)]
	}
	matches, parts := []match{{word: top, side: side}}, strings.Split(word[len(top):], "/")
	for i, part := range parts {
		matches = l.descend(matches, part)
		if i < len(parts)-1 || wantDirs {
			matches = slices.DeleteFunc(matches, func(m match) bool { return !m.entry.Dir })
			for j := range matches {
				matches[j].word += "/"
			}
		}
	}
	return matches
}

func (l *loader) fetchAll(dirs []match) {
	if len(dirs) < 2 || dirs[0].side == planned {
		return
	}
	paths := make([]string, len(dirs))
	for i, dir := range dirs {
		paths[i] = l.locate(dir.word, dir.side).path
	}
	l.fetch(dirs[0].side, paths)
}

// descend returns what matches one part of a wildcard in each of the directories.
func (l *loader) descend(dirs []match, part string) (matches []match) {
	l.fetchAll(dirs)
	test, _ := names.Matcher(globOf(part))
	for _, dir := range dirs {
		if !l.spend(len(dir.word) + 4*workPerItem) {
			return nil
		}
		if !hasWildcard(part) {
			if entry := l.stat(l.locate(dir.word+part, dir.side)); entry != nil {
				matches = append(matches, match{dir.word + part, entry, dir.side})
			}
			continue
		}
		prefix := unescape(part[:strings.IndexAny(part, "*?[")])
		entries := l.entries(dir).from(prefix)
		for i := 0; i < len(entries) && strings.HasPrefix(entries[i].Name, prefix) && l.spend(workPerItem+len(part)); i++ {
			if name := entries[i].Name; (name[0] != '.' || prefix != "") && test(name) {
				matches = append(matches, match{dir.word + escape(name), &entries[i], dir.side})
			}
		}
	}
	return matches
}

// globOf returns a word as a shell's pattern.
func globOf(word string) string {
	var glob strings.Builder
	for _, r := range word {
		if c := byte(r - firstEscape); isEscape(r) && c < 0x80 {
			glob.WriteByte('\\')
		}
		glob.WriteString(unescape(string(r)))
	}
	return glob.String()
}

func (l *loader) entries(dir match) *listing {
	at := l.locate(dir.word, dir.side)
	found := l.list(at)
	if found.Denied {
		l.fail("%s cannot be listed: permission denied", show(at.path))
	}
	return found
}

// beneath returns the files under a directory, level by level.
func (l *loader) beneath(word string, side Side) (files []match) {
	dirs := []match{{word: word, side: side}}
	for depth := 0; len(dirs) > 0 && l.err == nil; depth++ {
		l.fetchAll(dirs)
		var next []match
		for _, dir := range dirs {
			entries := l.entries(dir).Entries
			for i := 0; i < len(entries) && l.spend(len(dir.word)+workPerItem); i++ {
				m := match{strings.TrimSuffix(dir.word, "/") + "/" + escape(entries[i].Name), &entries[i], side}
				if m.entry.Dir {
					next = append(next, m)
				} else {
					files = append(files, m)
				}
			}
		}
		if dirs = next; depth == maxDepth || len(files)+len(dirs) > maxBeneath {
			l.overLimit("%s is more than %d directories deep, or holds more than %d files", show(word), maxDepth, maxBeneath)
		}
	}
	return files
}

// isMade reports whether the rules can make a file, or all that is in a directory.
func (l *loader) isMade(m match) bool {
	if !m.entry.Dir {
		f := l.fileOf(m.word)
		defer func(was bool) { l.sifting = was }(l.sifting)
		l.sifting = true
		return l.search(f) && !f.phony
	}
	dir := strings.TrimSuffix(m.word, "/") + "/"
	entries := l.list(l.locate(dir, m.side)).Entries
	for i := range entries {
		if strings.Count(dir, "/") > maxDepth || !l.spend(len(dir)+workPerItem) || !l.isMade(match{dir + escape(entries[i].Name), &entries[i], m.side}) {
			return false
		}
	}
	return len(entries) > 0
}

// sources returns what is found and is not left out. The cluster's files hide the local ones, unless workflows made them all:
// an output whose rule is gone must not take the place of the files that it was made from.
func (l *loader) sources(find func(Side) []match, leaveOut func(match) bool) []match {
	found := slices.DeleteFunc(find(Cluster), leaveOut)
	if len(found) > 0 && isRooted(found[0].word) {
		return found
	}
	local := slices.DeleteFunc(find(Local), leaveOut)
	if len(found) == 0 {
		return local
	} else if len(local) == 0 || slices.ContainsFunc(found, l.isOriginal) {
		return found
	}
	return inNameOrder(append(found, local...))
}

// isOriginal reports whether a match in the cluster is anything but a workflow's output.
func (l *loader) isOriginal(m match) bool {
	entry, err := l.disks.files.Stat(Cluster, l.locate(m.word, Cluster).path)
	l.blame(err)
	return entry == nil || !entry.Made
}

// inNameOrder keeps the first of those with one name.
func inNameOrder(all []match) []match {
	slices.SortStableFunc(all, func(a, b match) int { return strings.Compare(unescape(a.word), unescape(b.word)) })
	return slices.CompactFunc(all, func(a, b match) bool { return a.word == b.word })
}

// wildcard is the function of that name. It finds only what no rule makes, which is the same before and after a run.
func (l *loader) wildcard(word string) (words []string) {
	found := l.sources(func(side Side) []match { return l.glob(word, side) }, func(m match) bool {
		return l.hidden[m.word] || l.parsed && l.isMade(m)
	})
	l.checkSeen(word, found)
	for _, m := range found {
		words = append(words, m.word)
	}
	if !l.parsed {
		l.found = append(l.found, found...)
	}
	return words
}

// checkSeen refuses a wildcard whose files can only be in a cluster that is not there to ask.
func (l *loader) checkSeen(word string, matches []match) {
	if l.noCluster && len(matches) == 0 && hasWildcard(word) && len(l.glob(word, Local)) == 0 {
		l.missing("%s matches no local file, and without a cluster no others can be listed", show(word))
	}
}

// hideOutputs reports whether $(wildcard) found something that the rules turn out to make.
func (l *loader) hideOutputs() bool {
	before := len(l.hidden)
	for _, m := range l.found {
		if l.isMade(m) {
			l.hidden[m.word] = true
		}
	}
	return len(l.hidden) > before
}

// gather returns the sources that are found, with what the workflow will have made there, in name order.
func (l *loader) gather(find func(Side) []match) []match {
	return inNameOrder(append(l.sources(find, l.isMade), find(planned)...))
}

// matchesNamed reports whether a wildcard matches a target that the rules name outright.
func (l *loader) matchesNamed(word string) bool {
	test, _ := names.Matcher(l.nameOf(globOf(word)))
	if l.byName == nil {
		l.byName = &listing{}
		for _, f := range l.named {
			l.byName.Entries = append(l.byName.Entries, Entry{Name: f.name})
		}
		l.byName.sort()
	}
	name := l.nameOf(unescape(word))
	prefix := name[:max(strings.IndexAny(name, "*?["), 0)]
	for _, entry := range l.byName.from(prefix) {
		if !strings.HasPrefix(entry.Name, prefix) || !l.spend(workPerItem) {
			break
		} else if test(entry.Name) {
			return true
		}
	}
	return false
}

// plannedDirs lists what is made for any rule, whatever the targets are.
func (l *loader) plannedDirs() map[string]*listing {
	if l.planned != nil {
		return l.planned
	}
	l.planned = map[string]*listing{}
	seen := map[*task]bool{nil: true}
	for queue := slices.Clone(l.named); len(queue) > 0 && l.err == nil; queue = queue[1:] {
		t := l.makerOf(queue[0])
		if seen[t] {
			continue
		}
		seen[t] = true
		for _, out := range t.outputs {
			if t.rule != nil && !out.phony {
				l.plan(l.pathOf(out.name), false)
			}
		}
		for _, in := range t.allInputs() {
			if !l.isWildcard(in) {
				queue = append(queue, l.fileOf(in.word))
			}
		}
	}
	for _, dir := range l.planned {
		dir.sort()
	}
	return l.planned
}

func (l *loader) plan(p string, isDir bool) {
	dir := path.Dir(p)
	if l.planned[dir] == nil {
		if l.planned[dir] = (&listing{}); dir != "/" && l.spend(len(dir)) {
			l.plan(dir, true)
		}
	}
	l.planned[dir].Entries = append(l.planned[dir].Entries, Entry{Name: path.Base(p), Dir: isDir})
}
