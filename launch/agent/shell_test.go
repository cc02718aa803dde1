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

func TestCommandsThatCompressInPlace(t *testing.T) {
	for command, want := range map[string]bool{
		"gzip big": true, "cd d && /bin/xz -9 big.c": true, "gzip -c a >b; gunzip -k c.gz": true,
		"gzip -dc big": false, "sort big | gzip -9 >out": false, "xz <big >out": false, "cat big.xz other": false, "gzip big --stdout": false,
	} {
		if compressesInPlace([]byte(command)) != want {
			t.Errorf("%q: want %v", command, want)
		}
	}
}
