// Package names checks cluster paths, and prints any name on one unambiguous line.
package names

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gridfield/internal/wire"
)

// The limits of Linux, so that every cluster path can be a local one.
const (
	MaxName = 255
	MaxPath = 4095
	// MaxLinks is how many symbolic links one path may go through.
	MaxLinks = 40
)

// Split returns the names in a clean, absolute path, and refuses any other path.
func Split(p string) ([]string, error) {
	switch {
	case len(p) > MaxPath:
		return nil, wire.Faultf(wire.Fault_LIMIT, "%s...: path is longer than %d bytes", Quote(p[:40]), MaxPath)
	case p == "/":
		return nil, nil
	case !path.IsAbs(p) || path.Clean(p) != p || strings.Contains(p, "\x00"):
		return nil, wire.Faultf(wire.Fault_INVALID, "%s: not a clean, absolute path", Quote(p))
	}
	parts := strings.Split(p[1:], "/")
	for _, name := range parts {
		if len(name) > MaxName {
			return nil, wire.Faultf(wire.Fault_LIMIT, "%s...: name is longer than %d bytes", Quote(name[:40]), MaxName)
		}
	}
	return parts, nil
}

// Quote returns a plain name as it is, and any other in double quotes with escapes.
func Quote[T ~string | ~[]byte](name T) string {
	s := string(name)
	if anchor, rest, ok := CutAnchor(s); ok {
		s = fmt.Sprintf("<inode %d>%s", anchor.Number+FirstInode, strings.TrimSuffix(rest, "/"))
	}
	plain := s != "" && s[0] != '"' && utf8.ValidString(s) && s == strings.TrimSpace(s) &&
		!strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
	if plain {
		return s
	}
	return strconv.Quote(s)
}

// Fragment names one fragment of a file in a message.
func Fragment[T ~string | ~[]byte](file T, index int) string {
	return "fragment " + strconv.Itoa(index) + " of " + Quote(file)
}

// Task names a task, and its input if it has one, in a message.
func Task(rank int, source string, fragment int) string {
	if source == "" {
		return "task " + strconv.Itoa(rank)
	}
	return "task " + strconv.Itoa(rank) + " (" + Fragment(source, fragment) + ")"
}

// Step names a task of a workflow by its rule's place, and by its first output and its fragment if it has those.
func Step[N int | int64 | uint32](place, output string, fragment *N) string {
	switch {
	case output == "" && fragment == nil:
		return Quote(place) + ": the task"
	case output == "":
		return Quote(place) + ": the task for fragment " + strconv.Itoa(int(*fragment))
	case fragment == nil:
		return Quote(place) + ": the task for " + Quote(output)
	default:
		return Quote(place) + ": the task for " + Fragment(output, int(*fragment))
	}
}

// Word is Quote for a name that stands among others, with spaces between.
func Word(name string) string {
	if strings.Contains(name, " ") {
		return strconv.Quote(name)
	}
	return Quote(name)
}

// CompareNodes orders nodes' names so that n2 comes before n10.
func CompareNodes(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) }

// Copies words a count of copies.
func Copies(count int) string {
	if count == 1 {
		return "1 copy"
	}
	return strconv.Itoa(count) + " copies"
}

// Count puts a number before a noun whose plural ends in s.
func Count[N int | int64 | uint32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
