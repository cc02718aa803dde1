package names_test

import (
	"strings"
	"testing"

	"gridfield/internal/names"
)

func FuzzCutAnchor(f *testing.F) {
	for _, p := range []string{"/a", "\x00", "\x001.2", "\x001./a", "\x00ffffffffffffffff.0/a/b", "\x0010000000000000000.0"} {
		f.Add(p)
	}
	f.Fuzz(func(t *testing.T, p string) {
		anchor, rest, anchored := names.CutAnchor(p)
		if !anchored {
			if _, err := names.Split(p); rest != p || err == nil && strings.Contains(p, "\x00") {
				t.Fatalf("%q has no anchor, and was taken as %q", p, rest)
			}
		} else if again, same, _ := names.CutAnchor(anchor.Path() + rest); again != anchor || same != rest {
			t.Fatalf("%q is %v and %q, and then %v and %q", p, anchor, rest, again, same)
		}
	})
}
