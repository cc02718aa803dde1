package console

import (
	"os/exec"
	"strings"
	"testing"
)

func TestACommandIsSplitAsByAShell(t *testing.T) {
	for _, command := range []string{
		`grep "a\.c" 'a\.c' a\.c`, `printf "%s\n" "" "\$ \" \\ \é"`, "a \\\n b\\\nc \"d\\\ne\" 'f\\\ng'", `"it's\t" 'say "\t"' \"\t\" \'`, `a#b # it's "\t"`,
	} {
		want, err := exec.Command("sh", "-c", `printf '%s\0' `+command).Output()
		if err != nil {
			t.Fatal(err)
		}
		words, err := shellWords(strings.ReplaceAll(command, "\n", "\r\n"))
		if got := strings.Join(words, "\x00") + "\x00"; err != nil || got != string(want) {
			t.Errorf("%q: got %q and %v, want %q", command, got, err, want)
		}
	}
}
