package agent

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"gridfield/internal/wire"
)

func TestTemplates(t *testing.T) {
	env := environment{"A=${B}$$", "AB=long", "B=b"}
	for template, want := range map[string]string{
		"": "", "${B}.${AB}": "b.long", "${A}": "${B}$$", "$${B}": "${B}", "$$$${B}": "$${B}", "$$${B}": "$b",
		"$B} $": "$B} $", "${B": "${B", "<${NONE}>": "<>",
	} {
		if got, err := env.expand([]byte(template)); err != nil || got != want {
			t.Errorf("%q gave %q, want %q", template, got, want)
		}
	}
}

func TestScriptAndDerivedVariables(t *testing.T) {
	j := newTestJob(t, `echo "$ID"; cat "$HOSTS"; stat -c ' %a' "$0"; env | grep -c ^ID=`)
	j.Spec.Env = [][]byte{[]byte("ID=old")}
	j.Spec.Derived = []*wire.Derived{
		{Name: "ID", Template: []byte("${GF_RANK}$${GF_NODE}")},
		{Name: "HOSTS", Template: []byte("${GF_NODE} ${ID}"), File: true},
	}
	j.same(j.stdout(j.result(j.start(7))), "7${GF_NODE}\nn1 7${GF_NODE} 500\n1\n")
}

func TestStreamsGoToFilesOnTheNode(t *testing.T) {
	j := newTestJob(t, "cat; echo err >&2")
	j.Spec.StdinFile, j.Spec.StdoutFile, j.Spec.JoinStreams, j.Spec.Umask = []byte("in"), []byte("out.${GF_NODE}"), true, 0o004
	must(t, os.WriteFile(j.path("in"), []byte("in\n"), 0o600))
	for index := range 2 {
		if report := j.result(j.start(index)); report.Outcome.ExitCode != 0 || report.StdoutLog != nil || report.StderrLog != nil {
			t.Error(report)
		}
	}
	text, err := os.ReadFile(j.path("out.n1"))
	must(t, err)
	j.same(string(text), "in\nerr\nin\nerr\n")
	if info, _ := os.Stat(j.path("out.n1")); info.Mode() != 0o662 {
		t.Errorf("its mode is %v", info.Mode())
	}
}

func TestFileThatCannotBeOpenedFailsTheTask(t *testing.T) {
	for _, c := range []struct{ dir, stdin, stderr, want string }{
		{stdin: "none", want: "/none: cannot be opened as stdin: no such file"},
		{stdin: ".", want: "is a directory"},
		{stdin: "fifo", want: "/fifo: cannot be opened as stdin: it is a named pipe"},
		{stderr: "fifo", want: "/fifo: cannot be opened as stderr: nothing reads it"},
		{stderr: "none/e", want: "/none/e: cannot be opened as stderr: no such file"},
		{stderr: "/dev/stdout", want: "not a file on the node"},
		{dir: "/none", stderr: "e", want: "/none: the job's directory cannot be entered"},
	} {
		j := newTestJob(t, "true")
		must(t, syscall.Mkfifo(j.path("fifo"), 0o600))
		j.Spec.Dir, j.Spec.StdinFile, j.Spec.StderrFile = []byte(j.dir+c.dir), []byte(c.stdin), []byte(c.stderr)
		if outcome := j.run().Outcome; outcome.ExitCode != 1 || outcome.Setback != nil || !strings.Contains(outcome.Reason, c.want) {
			t.Errorf("%+v: %v", c, outcome)
		}
	}
}
