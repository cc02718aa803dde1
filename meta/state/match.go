package state

import (
	"path"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Visitor takes entries one by one. Its error ends the visit.
type Visitor func(*wire.Entry) error

// Glob visits the entry at pattern if there is one, and otherwise the entries that match it, in name order.
// A symbolic link stands for itself. Matching nothing is an error.
func (a *Access) Glob(pattern string, visit Visitor) error {
	entry, missing := a.Stat(pattern, false)
	if missing == nil {
		return visit(entry)
	}
	parts, err := names.Split(pattern)
	if err != nil || !names.IsGlob(pattern) {
		return missing
	}
	top := path.Dir(pattern[:strings.IndexAny(pattern, names.GlobCharacters)+1])
	err = (&globber{a, top, maxGlobbed}).match("/", parts, func(entry *wire.Entry) error {
		missing = nil
		return visit(entry)
	})
	if err != nil {
		return err
	}
	return missing
}

// maxGlobbed bounds the entries that one pattern looks at, each weighed by its depth. Links can make them endless.
const maxGlobbed = 50_000_000

type globber struct {
	*Access
	// top is the directory that the pattern names outright.
	top    string
	budget int
}

func (a *globber) match(dir string, parts []string, visit Visitor) error {
	found := visit
	if len(parts) > 1 {
		found = func(entry *wire.Entry) error {
			if entry.Inode.IsFile() {
				return nil
			}
			return a.match(string(entry.Path), parts[1:], visit)
		}
	}
	part := parts[0]
	if entry, err := a.Stat(path.Join(dir, part), false); err == nil {
		return found(entry)
	}
	literal := strings.IndexAny(part, names.GlobCharacters)
	if literal < 0 {
		return nil
	}
	entries, err := a.List(dir, part[:literal])
	if wire.IsKind(err, wire.Fault_DENIED) && dir == a.top {
		return err
	} else if err != nil {
		// As in a shell, what a wildcard matched is passed over if it cannot be listed.
		return nil
	}
	matches, _ := names.Matcher(part)
	for entry := range entries {
		if a.budget -= strings.Count(dir, "/"); a.budget < 0 {
			return wire.Faultf(wire.Fault_LIMIT, "a pattern under %s has too many entries to look at", names.Quote(a.top))
		}
		name := path.Base(string(entry.Path))
		// As in a shell, a wildcard does not match a leading dot, and a malformed one matches nothing.
		if matches(name) && (name[0] != '.' || part[0] == '.') {
			if err := found(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// Tree visits an entry and then, if it is a directory, all beneath it, in name order.
// What a directory holds is replaced by one entry with a fault, if it cannot be listed.
func (a *Access) Tree(entry *wire.Entry, visit Visitor) error {
	if err := visit(entry); err != nil || !entry.Inode.Dir {
		return err
	}
	dir := string(entry.Path)
	refusal := names.Check(dir)
	if refusal == nil && !a.may(entry.Inode, mayRead|maySearch) {
		refusal = pathFault(wire.Fault_DENIED, dir)
	}
	if refusal != nil {
		return visit(&wire.Entry{Path: entry.Path, Fault: wire.AsFault(refusal)})
	}
	for child := range a.children(entry.Number, dir, "", "") {
		if err := a.Tree(child, visit); err != nil {
			return err
		}
	}
	return nil
}
