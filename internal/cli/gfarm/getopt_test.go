package gfarm

import (
	"errors"
	"reflect"
	"strings"
	"testing"

	"gridfield/internal/cli"
)

func TestGetopt(t *testing.T) {
	got, err := getopt("ab:c", strings.Fields("-ab1 x -cb -a - -- -c"))
	want := options{[]flag{{'a', ""}, {'b', "1"}, {'c', ""}, {'b', "-a"}}, []string{"x", "-", "-c"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	for _, bad := range []string{"-z", "-a:", "-ab", "--all", "-é", "-\xff"} {
		_, err := getopt("ab:c", []string{bad})
		if _, refused := errors.AsType[cli.UsageError](err); !refused {
			t.Errorf("%q gave %v", bad, err)
		}
	}
}

func TestRemote(t *testing.T) {
	for given, want := range map[string]string{
		"": "", "a/b": "/a/b", "/a": "/a", "gfarm:a": "gfarm:a", "gfarm:///a": "gfarm:///a",
		"gfarm:~": "gf:.", "gfarm:~/a": "gf:./a", "gfarm:~bob/a": "/home/bob/a",
	} {
		if got := remote(given); got != want {
			t.Errorf("remote(%q) = %q, want %q", given, got, want)
		}
	}
}
