package rules_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"gridfield/launch/workflow/dag"
)

// Any of these that ran as code would make a file called hit in the task's directory.
var hostile = []string{
	"plain", "two  words", "a;touch hit;", "$(touch hit)", "`touch hit`", "x';touch hit;'", `x";touch hit;"`, "new\ntouch hit\n",
	`";system("touch hit");"`, "touch hit|", "-n", "--help", "-x y", "@x", "k=v", "*", `back\`, "#c%", "~", "a->b", "é—\xff", "\U0010FE3B", "gf:x", " {a,b}&",
}

// runStep runs a step as a node does, with each input holding its own name, and returns its first output.
func runStep(t *testing.T, g *dag.Graph, step dag.Step) string {
	t.Helper()
	dir := t.TempDir()
	for _, i := range step.Inputs {
		if err := os.WriteFile(filepath.Join(dir, g.Files[i].Name), []byte(g.Files[i].Name+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	cmd := exec.CommandContext(t.Context(), "/bin/sh", "-c", step.Command)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), step.Env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s with %q: %v: %s", step.Command, step.Env, err, out)
	}
	if _, err := os.Stat(filepath.Join(dir, "hit")); err == nil {
		t.Errorf("%s with %q: a name ran as code", step.Command, step.Env)
	}
	written, _ := os.ReadFile(filepath.Join(dir, g.Files[step.Outputs[0]].Name))
	return string(written)
}

func hostileWorld() *world {
	w := newWorld()
	for _, name := range hostile {
		w.add(name + ".in")
	}
	return w
}

const eachHostile = "IN := $(wildcard *.in)\nall: $(IN:.in=.out)\n%.out: %.in\n\t"

func TestNamesAreData(t *testing.T) {
	for _, command := range []string{
		`cat $< > $@`, `cat "$<" > "$@"`, `cat '$^' > '$@'`, `cp $*.in "$(@D)"/$(@F)`, `cat "$*".in >$(basename $<).out`,
		`printf '%s\n' "$$(cat "$<")" > $@`, "x=`cat $<`; printf '%s\\n' \"$$x\" > $@", `for f in $^; do cat "$$f"; done > $@`,
		`sh -c 'cat $< > $@'`, `sh -ec "cat '$<'" > $@`, `eval cat $< \> $@`, `echo cat $< | sh > $@`, "echo cat $< > s\n\tsh s > $@",
		`awk 1 $< > $@`, `awk '{ print > "$@" }' $<`, `awk 'BEGIN { while (getline < "'$<'") print }' > $@`, `awk "BEGIN { system(\"cat $<\") }" > $@`,
		": > $@\n\tsh -c 'test -f $@'\n\tcat $< >> $@",
	} {
		g := hostileWorld().loadTwice(t, eachHostile+command)
		if len(g.Steps) != len(hostile) {
			t.Errorf("%s: %d steps", command, len(g.Steps))
		}
		for _, step := range g.Steps {
			if got, want := runStep(t, g, step), g.Files[step.Inputs[0]].Name+"\n"; got != want {
				t.Errorf("%s with %q wrote %q, want %q", step.Command, step.Env, got, want)
			}
		}
	}
}

func TestNamesArePrintedAsTheyAre(t *testing.T) {
	g := hostileWorld().loadTwice(t, eachHostile+`printf %s "from $<" ' stem $*' > $@`)
	for _, step := range g.Steps {
		name := g.Files[step.Inputs[0]].Name
		if got, want := runStep(t, g, step), "from "+name+" stem "+strings.TrimSuffix(name, ".in"); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestListsOfNamesAreData(t *testing.T) {
	for _, command := range []string{"cat $(IN) > $@", "cat $^ > $@", `sh -c "cat $(IN)" > $@`, "($(foreach f,$(sort $(IN)),cat '$f';)) > $@", "SHELL=/bin/sh\n.SHELLFLAGS=-ec\n\tcat $^ > $@"} {
		if !strings.Contains(command, "\t") {
			command = "\t" + command
		}
		g := hostileWorld().loadTwice(t, "IN = $(wildcard *.in)\nout: $(IN)\n"+command)
		want := ""
		for _, i := range g.Steps[0].Inputs {
			want += g.Files[i].Name + "\n"
		}
		if got := runStep(t, g, g.Steps[0]); got != want || len(g.Steps[0].Inputs) != len(hostile) {
			t.Errorf("%s wrote %q, want %q", command, got, want)
		}
	}
}

func TestStemsAreNotGivenToInterpreters(t *testing.T) {
	for _, command := range []string{`sh -c 'echo $*'`, `awk 'BEGIN { print "$*" }'`, `sed "s/x/$*/"`, `echo $$(($* + 1))`, `python3 -c "print('$*')"`} {
		if _, err := hostileWorld().load(eachHostile + command); err == nil || !strings.Contains(err.Error(), "F:4: ") || !strings.Contains(err.Error(), "read as code") {
			t.Errorf("%s: %v", command, err)
		}
	}
}

func TestLinesStopAtTheFirstFailure(t *testing.T) {
	g := newWorld("in").loadTwice(t, "out->o: in->i\n\t-false\n\tcd / # elsewhere\n\tcat i > o")
	if got := runStep(t, g, g.Steps[0]); got != "in\n" {
		t.Errorf("got %q", got)
	}
	g = newWorld().loadTwice(t, "out:\n\ttrue; false\n\ttrue; echo late")
	if out, err := exec.CommandContext(t.Context(), "/bin/sh", "-c", g.Steps[0].Command).Output(); err == nil || len(out) > 0 {
		t.Errorf("got %q, %v", out, err)
	}
}
