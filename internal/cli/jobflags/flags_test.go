package jobflags

import (
	"os"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"gridfield/client"
	"gridfield/internal/cli"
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
		"--array 1-9:2":           {Array: []client.Range{{First: 1, Last: 9}}, ArrayStep: 2},
		"--priority -3 --mem 1k":  {Priority: -3, Memory: 1024},
		"--res a=1 --res b=2":     {Resources: []client.Resource{{Name: "a", Count: 1}, {Name: "b", Count: 2}}},
		"--warn 1m --time 1d":     {TimeLimit: 24 * time.Hour, Warnings: []client.Warning{{Signal: syscall.SIGUSR1, Lead: time.Minute}}},
	} {
		// The program's own flags must reach it as they are.
		want.Args, want.Env = []string{"head", "-n1", "--label", "--", ""}, append(os.Environ(), want.Env...)
		want.Dir, _ = os.Getwd()
		want.Umask = cli.Umask()
		if got, err := ParseRun(append(strings.Fields(flags), want.Args...)); err != nil {
			t.Errorf("%s: %v", flags, err)
		} else if !reflect.DeepEqual(got.Job, want) {
			got.Job.Env = got.Job.Env[len(os.Environ()):]
			t.Errorf("%s: got %+v", flags, got.Job)
		}
	}
}

func TestParseNamesTheMistake(t *testing.T) {
	t.Chdir(t.TempDir())
	for line, want := range map[string]string{
		"": "name a program", "-N": "-N needs a value", "--bogus p": "there is no flag --bogus", "-N0 p": "-N 0: want a whole number",
		"-o /a -o /b p": "-o /b: want one", "--time 5 p": "--time 5: want a duration", "--env =x p": "want NAME=VALUE",
		"--ok-exit 0-256 p": "at most 255", "--array 2-1 p": "want a list", "-H missing p": "-H missing: no such file",
		"--array 1-9:0 p": "a range and a step", "--array 1,3-9:2 p": "is one range", "--array 1-9:2 --array 20 p": "is one range",
		"--warn 1m p": "needs a --time", "--warn 1m --time 1m p": "that is longer", "--res a p": "want NAME=COUNT",
		"--name -x --retry=2 p": "no flag --retry (did you mean --retries?)", "--cpus-per-task 2 p": "did you mean --cpus?",
		"--mem 4000 p": "as in 4000M", "--array 1-9%2 p": "--max-running",
		"--after 0 p": "--after 0: want a job's number", "--after 1-999999 p": "at most 100000", "--begin 25:00 p": "want a time",
	} {
		if _, err := ParseSubmit(strings.Fields(line)); err == nil || !strings.Contains(err.Error(), want) {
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

// Whatever flags come first, the words from the program on are the job's, as they are.
func FuzzParseSubmit(f *testing.F) {
	f.Add("-N4 --array 1-9:2 --res a=1 --after 1-3,last --begin 18:00 --warn 1s --time 1d head -n1")
	f.Add("- -n0")
	f.Fuzz(func(t *testing.T, line string) {
		// Those flags read a file.
		if strings.Contains(line, "-H") || strings.Contains(line, "-rsl") {
			return
		}
		words := strings.Split(line, " ")
		if got, err := ParseSubmit(words); err == nil && !slices.Equal(got.Job.Args, words[len(words)-len(got.Job.Args):]) {
			t.Errorf("got %q", got.Job.Args)
		}
	})
}
