package state

import (
	"path"
	"regexp"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const globCharacters = `*?[\`

// shellSyntax finds escapes and classes, so that only a "!" which opens a class is taken to negate it.
var shellSyntax = regexp.MustCompile(`(?s)\\.|\[(\\.|[^]])*]`)

// Visitor takes entries one by one. Its error ends the visit.
type Visitor func(*wire.Entry) error

// Glob visits the entry at pattern if there is one, and otherwise the entries that match it, in name order.
// Matching nothing is an error.
func (tx *Tx) Glob(pattern string, visit Visitor) error {
	entry, missing := tx.Stat(pattern)
	if missing == nil {
		return visit(entry)
	}
	parts, err := names.Split(pattern)
	if err != nil || !strings.ContainsAny(pattern, globCharacters) {
		return missing
	}
	err = tx.match("/", parts, func(entry *wire.Entry) error {
		missing = nil
		return visit(entry)
	})
	if err != nil {
		return err
	}
	return missing
}

func (tx *Tx) match(dir string, parts []string, visit Visitor) error {
	found := visit
	if len(parts) > 1 {
		found = func(entry *wire.Entry) error {
			if !entry.Inode.Dir {
				return nil
			}
			return tx.match(string(entry.Path), parts[1:], visit)
		}
	}
	part := parts[0]
	if entry, err := tx.Stat(path.Join(dir, part)); err == nil {
		return found(entry)
	}
	literal := strings.IndexAny(part, globCharacters)
	if literal < 0 {
		return nil
	}
	entries, err := tx.List(dir, part[:literal])
	if err != nil {
		return err
	}
	pattern := shellSyntax.ReplaceAllStringFunc(part, func(token string) string {
		if rest, negated := strings.CutPrefix(token, "[!"); negated {
			return "[^" + rest
		}
		return token
	})
	for entry := range entries {
		name := path.Base(string(entry.Path))
		// As in a shell, a wildcard does not match a leading dot, and a malformed one matches nothing.
		if ok, _ := path.Match(pattern, name); ok && (name[0] != '.' || part[0] == '.') {
			if err := found(entry); err != nil {
				return err
			}
		}
	}
	return nil
}

// Tree visits an entry and then, if it is a directory, all beneath it, in name order.
func (tx *Tx) Tree(entry *wire.Entry, visit Visitor) error {
	if err := visit(entry); err != nil || !entry.Inode.Dir {
		return err
	}
	children, err := tx.List(string(entry.Path), "")
	if err != nil {
		return err
	}
	for child := range children {
		if err := tx.Tree(child, visit); err != nil {
			return err
		}
	}
	return nil
}
