package names

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"gridfield/internal/wire"
)

func TestSplit(t *testing.T) {
	longest := strings.Repeat("x", MaxName)
	for p, want := range map[string][]string{"/": nil, "/a/b c": {"a", "b c"}, "/.../\xff\n": {"...", "\xff\n"}, "/" + longest: {longest}} {
		if got, err := Split(p); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", p, got, err)
		}
	}
	for want, paths := range map[wire.Fault_Kind][]string{
		wire.Fault_INVALID: {"", "a", "/a/", "//a", "/.", "/..", "/a/../b", "/a\x00"},
		wire.Fault_LIMIT:   {"/x" + longest, strings.Repeat("/a", MaxPath/2+1)},
	} {
		for _, p := range paths {
			if _, err := Split(p); !wire.IsKind(err, want) {
				t.Errorf("%.20q: got %v, want %v", p, err, want)
			}
		}
	}
}

func TestWording(t *testing.T) {
	for _, c := range [][2]string{
		{Quote("a é"), "a é"}, {Quote("a "), `"a "`}, {Word("a b"), `"a b"`},
		{Task(1, "", 0), "task 1"}, {Task(1, "/a\n", 2), `task 1 (fragment 2 of "/a\n")`},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func FuzzQuote(f *testing.F) {
	for _, seed := range []string{"", "a", `"a"`, `a\n`, "a\nb", "\x1b[2J", "\xff", "a\u202eb"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		shown := Quote(name)
		back := shown
		if shown[0] == '"' {
			back, _ = strconv.Unquote(shown)
		}
		if back != name || !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Errorf("%q is shown as %q", name, shown)
		}
	})
}
