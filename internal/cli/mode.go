package cli

import (
	"errors"
	"io/fs"
	"strconv"
	"strings"
	"syscall"

	"gridfield/client"
)

// FileType is a kind of entry, by its letter in ls -l, its word in JSON, and its name in a sentence.
type FileType struct {
	Letter     byte
	Word, Name string
}

// TypeOf returns the type that a mode has.
func TypeOf(mode fs.FileMode) FileType {
	switch mode.Type() {
	case 0:
		return FileType{'-', "file", "regular file"}
	case fs.ModeDir:
		return FileType{'d', "dir", "directory"}
	case fs.ModeSymlink:
		return FileType{'l', "symlink", "symbolic link"}
	case fs.ModeNamedPipe:
		return FileType{'p', "fifo", "fifo"}
	case fs.ModeSocket:
		return FileType{'s', "socket", "socket"}
	case fs.ModeDevice:
		return FileType{'b', "block-device", "block special file"}
	case fs.ModeDevice | fs.ModeCharDevice:
		return FileType{'c', "character-device", "character special file"}
	default:
		return FileType{'?', "unknown", "unknown"}
	}
}

// FormatMode shows a mode as ls -l does.
func FormatMode(mode fs.FileMode) string {
	text := []byte(mode.Perm().String())
	text[0] = TypeOf(mode).Letter
	if mode&fs.ModeSetuid != 0 {
		text[3] = "Ss"[mode>>6&1]
	}
	if mode&fs.ModeSetgid != 0 {
		text[6] = "Ss"[mode>>3&1]
	}
	if mode&fs.ModeSticky != 0 {
		text[9] = "Tt"[mode&1]
	}
	return string(text)
}

// Umask returns the bits that the user keeps from new files. Call it before anything else makes one.
func Umask() fs.FileMode {
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return fs.FileMode(mask)
}

var errBadMode = errors.New("want a mode such as 640 or u+x,go-w, without setuid")

// ParseMode reads chmod's MODE, and returns what it does to a file's.
func ParseMode(text string) (func(fs.FileMode) fs.FileMode, error) {
	octal, notOctal := strconv.ParseUint(text, 8, 32)
	change := func(old fs.FileMode) (bits uint32, ok bool) {
		if notOctal == nil {
			return uint32(octal), octal <= 0o3777
		}
		// Only a mount sets the setuid bit, and any chmod clears it.
		bits, ok = client.UnixMode(old&^fs.ModeSetuid), true
		for clause := range strings.SplitSeq(text, ",") {
			if ok {
				bits, ok = applyClause(clause, bits, old.IsDir())
			}
		}
		return bits, ok
	}
	if _, ok := change(0); !ok {
		return nil, errBadMode
	}
	return func(old fs.FileMode) fs.FileMode {
		bits, _ := change(old)
		// As with GNU chmod, a shared directory loses its setgid bit only to g-s, or to five digits.
		if old.IsDir() && !strings.Contains(text, "s") && (notOctal != nil || len(text) < 5) {
			bits |= client.UnixMode(old & fs.ModeSetgid)
		}
		return old.Type() | client.FileMode(bits)
	}, nil
}

// applyClause applies such as ug+r-w. With nobody named it is as if the umask were 022.
func applyClause(clause string, bits uint32, isDir bool) (uint32, bool) {
	actions := strings.TrimLeft(clause, "ugoa")
	var who uint32
	for _, class := range clause[:len(clause)-len(actions)] {
		who |= map[rune]uint32{'u': 0o700, 'g': 0o2070, 'o': 0o1007, 'a': 0o3777}[class]
	}
	settable := who
	if who == 0 {
		who, settable = 0o3777, 0o3755
	}
	for ok := actions != ""; ok; {
		op, letters := actions[0], actions[1:]
		if end := strings.IndexAny(letters, "+-="); end >= 0 {
			letters = letters[:end]
		}
		var rights uint32
		rights, ok = rightsOf(letters, bits, isDir)
		switch rights &= settable; {
		case strings.Contains(letters, "s") && who&0o2000 == 0:
			ok = false
		case op == '+':
			bits |= rights
		case op == '-':
			bits &^= rights
		case op == '=':
			bits = bits&^who | rights
		default:
			ok = false
		}
		if actions = actions[1+len(letters):]; actions == "" {
			return bits, ok
		}
	}
	return 0, false
}

func rightsOf(letters string, bits uint32, isDir bool) (rights uint32, ok bool) {
	meanings := map[rune]uint32{
		'r': 0o444, 'w': 0o222, 'x': 0o111, 'X': 0, 's': 0o2000, 't': 0o1000,
		'u': bits >> 6 & 7 * 0o111, 'g': bits >> 3 & 7 * 0o111, 'o': bits & 7 * 0o111,
	}
	if isDir || bits&0o111 != 0 {
		meanings['X'] = 0o111
	}
	for _, letter := range letters {
		meaning, known := meanings[letter]
		if !known {
			return 0, false
		}
		rights |= meaning
	}
	return rights, true
}
