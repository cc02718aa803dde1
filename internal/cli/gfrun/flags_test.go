package gfrun

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"gridfield/client"
)

func TestParse(t *testing.T) {
	for flags, want := range map[string]client.Job{
		"--":                      {},
		"-N4 --ppn=2":             {Ranks: 4, RanksPerNode: 2},
		"--stream -n010":          {Ranks: 10, Stream: true},
		"-o -N4 -e /e -G /in":     {StdoutPath: "-N4", StderrPath: "/e", Inputs: []string{"/in"}},
		"-I0,2-3 -I 5":            {Only: []client.Range{{}, {First: 2, Last: 3}, {First: 5, Last: 5}}},
		"--ok-exit 1-2,255":       {OKExits: []int{1, 2, 255}},
		"--label-source --label":  {Label: client.LabelSource},
		"--ship a,b --ship c":     {Ship: []string{"a,b", "c"}},
		"--env A=b=c --time 90s":  {Env: []string{"A=b=c"}, TimeLimit: 90 * time.Second},
		"--retries 2 --fail-fast": {Retries: 2, FailFast: true},
	} {
		// The program's own flags must reach it as they are.
		want.Args, want.Env = []string{"head", "-n1", "--label", "--", ""}, append(os.Environ(), want.Env...)
		if got, err := parse(append(strings.Fields(flags), want.Args...)); err != nil {
			t.Errorf("%s: %v", flags, err)
		} else if !reflect.DeepEqual(got.job, want) {
			got.job.Env = got.job.Env[len(os.Environ()):]
			t.Errorf("%s: got %+v", flags, got.job)
		}
	}
}

func TestParseNamesTheMistake(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, want := range map[string]string{
		"": "name a program", "-N": "needs an argument", "--bogus p": "bogus", "-N0 p": "-N 0: want a whole number",
		"-o /a -o /b p": "-o /b: want one", "--time 5 p": "--time 5: want a duration", "--env =x p": "want NAME=VALUE",
		"--ok-exit 0-256 p": "at most 255", "--array 2-1 p": "want a list", "-H missing p": "-H missing: no such file",
	} {
		if _, err := parse(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

var hostFiles = map[string]string{
	"a\nb\na\n": "a b a", "A\r\nb\r\n": "a b", "a\rb": "a b", "# nodes\n\n a # first\n\tb": "a b", "a": "a",
	"\xef\xbb\xbfa\nb": "a b", "\xff\xfea\x00\r\x00\n\x00b\x00": "a b", "\xfe\xff\x00a\x00\n\x00b": "a b",
	"": "the file names no node", "\xef\xbb\xbf# none": "the file names no node",
	"a\r\nb slots=2": "line 2 has more than a node's name",
}

func TestParseHosts(t *testing.T) {
	for file, want := range hostFiles {
		hosts, err := parseHosts(strings.NewReader(file))
		got := strings.Join(hosts, " ")
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ";")
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", file, got, want)
		}
	}
}

func FuzzParseHosts(f *testing.F) {
	for file := range hostFiles {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file string) {
		hosts, err := parseHosts(strings.NewReader(file))
		if err != nil {
			return
		}
		again, err := parseHosts(strings.NewReader("\r\n" + strings.Join(hosts, " # note\r\n")))
		if err != nil || !slices.Equal(again, hosts) {
			t.Errorf("got %q, and from those %q, %v", hosts, again, err)
		}
	})
}
