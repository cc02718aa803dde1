package agent

import (
	"slices"
	"testing"
)

func TestOnlyPlainCommandsSkipTheShell(t *testing.T) {
	if got, want := commandLine("sort  -k2,2 --output=a/b.txt c "), []string{"sort", "-k2,2", "--output=a/b.txt", "c"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, command := range []string{"", "A=1 env", "cd x", "exit 3", "./script", "ls *", "ls ~", "a >b", "a 'b c'", "a $B", "a\nb", "a\n", "a #b", `a\ b`, "a; b", "a {b,c}"} {
		if got := commandLine(command); !slices.Equal(got, []string{shell, "-c", command}) {
			t.Errorf("%q became %q", command, got)
		}
	}
}
