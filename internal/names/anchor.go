package names

import (
	"strconv"
	"strings"
)

// FirstInode is what is added to an inode's number to show it, so that the root has 2, as on Unix.
const FirstInode = 2

// anchorMark is in no name, so no ordinary path can be mistaken for one with an anchor.
const anchorMark = "\x00"

// Anchor stands for an inode, wherever it is. The zero one is the root.
type Anchor struct{ Number, Key uint64 }

// Path returns a path to the inode. Names may follow it, each after a slash.
func (a Anchor) Path() string {
	return anchorMark + strconv.FormatUint(a.Number, 16) + "." + strconv.FormatUint(a.Key, 16)
}

// Check returns why a path, with or without an anchor, is not one that Split takes.
func Check(p string) error {
	_, rest, _ := CutAnchor(p)
	_, err := Split(rest)
	return err
}

// CutAnchor returns the inode at which a path starts, and the rest as an absolute path.
func CutAnchor(p string) (_ Anchor, rest string, anchored bool) {
	after, marked := strings.CutPrefix(p, anchorMark)
	if !marked {
		return Anchor{}, p, false
	}
	first, rest, _ := strings.Cut(after, "/")
	numberText, keyText, _ := strings.Cut(first, ".")
	number, badNumber := strconv.ParseUint(numberText, 16, 64)
	key, badKey := strconv.ParseUint(keyText, 16, 64)
	if badNumber != nil || badKey != nil {
		return Anchor{}, p, false
	}
	return Anchor{number, key}, "/" + rest, true
}
