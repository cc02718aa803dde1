package names

import (
	"path"
	"strings"
)

// GlobCharacters make a path a pattern.
const GlobCharacters = `*?[\`

// IsGlob reports whether a path may match others than itself.
func IsGlob(p string) bool { return strings.ContainsAny(p, GlobCharacters) }

// Matcher returns the test of whether a name matches a shell's pattern. A malformed pattern matches nothing.
func Matcher(glob string) (func(name string) bool, error) {
	// The library negates a class with ^, and a shell with ! as well.
	if strings.Contains(glob, "[:") {
		glob = strings.NewReplacer("[:alpha:]", "a-zA-Z", "[:digit:]", "0-9", "[:alnum:]", "a-zA-Z0-9",
			"[:upper:]", "A-Z", "[:lower:]", "a-z", "[:xdigit:]", "0-9a-fA-F", "[:space:]", " \t-\r").Replace(glob)
	}
	pattern, inClass := []byte(glob), false
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; {
		case c == '\\':
			i++
		case c == '[' && !inClass:
			if inClass = true; i+1 < len(pattern) && pattern[i+1] == '!' {
				pattern[i+1] = '^'
			}
		case c == ']':
			inClass = false
		}
	}
	glob = string(pattern)
	_, err := path.Match(glob, "")
	return func(name string) bool {
		matches, _ := path.Match(glob, name)
		return matches
	}, err
}
