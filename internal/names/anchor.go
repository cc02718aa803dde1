package names

import (
	"strconv"
	"strings"
)

// FirstInode is what is added to an inode's number to show it, so that the root has 2, as on Unix.
const FirstInode = 2

// anchorMark is in no name, so no ordinary path can be mistaken for one with an anchor.
const anchorMark = "\x00"

// Anchor returns a path that stands for an inode, wherever it is. Names may follow it, each after a slash.
func Anchor(inode uint64) string { return anchorMark + strconv.FormatUint(inode, 10) }

// CutAnchor returns the inode at which a path starts, and the rest as an absolute path. Without an anchor, that is the root.
func CutAnchor(p string) (inode uint64, rest string, anchored bool) {
	after, marked := strings.CutPrefix(p, anchorMark)
	if !marked {
		return 0, p, false
	}
	number, rest, _ := strings.Cut(after, "/")
	inode, err := strconv.ParseUint(number, 10, 64)
	if err != nil {
		return 0, p, false
	}
	return inode, "/" + rest, true
}
