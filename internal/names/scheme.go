package names

import (
	"path"
	"strings"
)

// CutScheme returns a cluster path without its gf: or gfarm:, and whether it had one.
func CutScheme(name string) (rest string, found bool) {
	if rest, found = strings.CutPrefix(name, "gf:"); found {
		return rest, true
	}
	return strings.CutPrefix(name, "gfarm:")
}

// HasScheme reports whether a name starts with gf: or gfarm:.
func HasScheme(name string) bool {
	_, found := CutScheme(name)
	return found
}

// EndsInDot reports whether a path is such as DIR/., which stands for what DIR holds and not for its name.
func EndsInDot(name string) bool {
	rest, _ := CutScheme(name)
	last := path.Base(rest)
	return last == "." || last == ".."
}
