package gf

import (
	"strings"
	"testing"

	urfave "github.com/urfave/cli/v2"
)

func TestFlagsFirst(t *testing.T) {
	for line, want := range map[string]string{
		"put":                      "--",
		"put a -r b":               "-r -- a b",
		"put a --copies 3 b":       "--copies 3 -- a b",
		"put a --copies=3 b":       "--copies=3 -- a b",
		"put - b -n4":              "-n 4 -- - b",
		"put -n -r a":              "-n -r -- a",
		"put a -- -r --":           "-- a -r --",
		"put a -r -n":              "-r -n",
		"up --copies 3 make -r -n": "--copies 3 -- make -r -n",
		"up -r -- make -n 2":       "-r -- make -n 2",
	} {
		words := strings.Fields(line)
		command := &urfave.Command{Name: words[0], Flags: []urfave.Flag{switchFlag("recursive", "", "r"), textFlag("n", ""), textFlag("copies", "")}}
		if got := strings.Join(flagsFirst(command, words[1:]), " "); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
