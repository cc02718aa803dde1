package gridfield_test

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"gridfield/client"
)

// flow runs a workflow, and checks what gf says of its tasks.
func (c *cluster) flow(summary string, args ...string) string {
	c.Helper()
	p := c.start(append([]string{"gf", "flow", "run"}, args...)...)
	out := p.finish(0)
	p.said(summary)
	return out
}

// gatedFlow starts a workflow that copies /a.log through two steps of 8 tasks each. The first step's
// tasks from fragment 2 on wait for openGate. Every task adds its rank to the file "ran".
func (c *cluster) gatedFlow() (run *process, log string) {
	log = c.putLog(100_000, 8)
	c.write("Makeflow", strings.ReplaceAll(`
second: $(each first)
	cp first second; cd $$WORK; echo $$GF_RANK >>ran; echo done $$GF_FRAGMENT
first: $(each a.log)
	cp a.log first; cd $$WORK; echo $$GF_RANK >>ran; [ $$GF_FRAGMENT -lt 2 ] || { GATE}
`, "GATE", strings.ReplaceAll(atGate, "$", "$$")))
	return c.start("gf", "flow", "run", "--dir", "/", "--env", "WORK="+c.work), log
}

func (c *cluster) eachFragmentDone(printed string) {
	c.Helper()
	c.same(strings.Join(slices.Sorted(strings.Lines(printed)), ""), c.run("seq", "-f", "done %g", "0", "7"))
}

func TestFlowOutlivesItsClient(t *testing.T) {
	t.Parallel()
	for signal, code := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGTERM: 143} {
		t.Run(signal.String(), func(t *testing.T) {
			c := newCluster(t, 2)
			run, log := c.gatedFlow()
			c.awaitPIDs(4)
			run.signal(signal)
			run.finish(code)
			c.openGate()
			c.eachFragmentDone(c.run("gf", "logs", "-f", "last"))
			c.same(c.run("gf", "cat", "/second"), log)
			c.ranOnce(16)
		})
	}
}

func TestFlowOutlivesTheLeader(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	run, log := c.gatedFlow()
	c.awaitPIDs(4)
	c.kill(c.leadingMeta().Name)
	c.openGate()
	c.eachFragmentDone(run.finish(0))
	c.same(c.run("gf", "cat", "/second"), log)
	c.ranOnce(16)
	c.flow("0 tasks ran, 16 up to date", "--dir", "/")
}

func TestFlowIsFollowedThroughARestart(t *testing.T) {
	c := newCluster(t, 2)
	run, log := c.gatedFlow()
	c.awaitPIDs(4)
	c.kill("m1")
	c.openGate()
	c.restart()
	c.eachFragmentDone(run.finish(0))
	c.same(c.run("gf", "cat", "/second"), log)
	c.ranOnce(16)
}

func TestFlowOutlivesANode(t *testing.T) {
	c := newCluster(t, 3)
	run, log := c.gatedFlow()
	c.awaitPIDs(6)
	c.kill("n2")
	c.openGate()
	c.eachFragmentDone(run.finish(0))
	c.same(c.run("gf", "cat", "/second"), log)
	if job := c.lastJob(); !slices.ContainsFunc(job.Tasks, func(t client.Task) bool { return t.Attempts > 1 }) {
		t.Fatalf("no task ran again: %+v", job.Tasks)
	}
}

func TestFlowIsCancelledAndResumed(t *testing.T) {
	t.Parallel()
	for name, cancel := range map[string]func(*cluster, *process){
		"by Ctrl-C":    func(_ *cluster, run *process) { run.signal(syscall.SIGINT) },
		"by gf cancel": func(c *cluster, _ *process) { c.run("gf", "cancel", "last") },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2, "--slots", "4")
			run, log := c.gatedFlow()
			pids := c.awaitPIDs(6)
			c.await("two fragments through", func() bool { return c.lastJob().TasksFinished == 4 })
			cancel(c, run)
			run.finish(130)
			c.same(string(c.lastJob().State), "cancelled")
			c.awaitGone(pids)
			c.fails(1, []string{"no such file"}, "gf", "stat", "/first")

			c.openGate()
			c.flow("12 tasks ran, 4 up to date", "--dir", "/", "--env", "WORK="+c.work)
			c.same(c.run("gf", "cat", "/second"), log)
		})
	}
}

func TestFlowPrintsWhileATaskRunsAndSaysWhyItWaits(t *testing.T) {
	c := newCluster(t, 1)
	c.write("Makeflow", "out:\n\ttouch out; echo early; cd "+c.work+"; until [ -e gate ]; do sleep 0.05; done; echo late\n")
	run := c.start("sh", "-c", "gf flow run --hold 2>said")
	c.await("the wait explained", func() bool {
		said, _ := os.ReadFile(c.path("said"))
		return strings.Contains(string(said), "gf release 1")
	})
	c.run("gf", "release", "1")
	c.same(run.read(6), "early\n")
	c.openGate()
	c.same(run.finish(0), "late\n")
}

func TestFlowShipsLocalFiles(t *testing.T) {
	c := newCluster(t, 3)
	// More than one batch, an empty file, and one that is too large for a batch.
	texts := []string{"", makeLog(3 << 20)}
	for i := range 600 {
		texts = append(texts, fmt.Sprintln("part", i))
	}
	var parts []string
	c.check(os.Mkdir(c.path("parts"), 0o700))
	for i, text := range texts {
		parts = append(parts, fmt.Sprint("parts/", i))
		c.write(parts[i], text)
	}
	c.check(os.WriteFile(c.path("join.sh"), []byte("#!/bin/sh\nexec cat \"$@\"\n"), 0o700))
	c.write("Makeflow", "out/all: join.sh "+strings.Join(parts, " ")+"\n\t./$^ >$@\n")
	c.flow("1 task ran")
	c.same(c.run("gf", "cat", "out/all"), strings.Join(texts, ""))
	c.flow("0 tasks ran")

	texts[300] = "changed\n"
	c.write(parts[300], texts[300])
	if why := c.run("gf", "flow", "run", "-n"); !strings.Contains(why, "parts/300 has changed") {
		t.Fatalf("the dry run said %q", why)
	}
	c.flow("1 task ran")
	c.same(c.run("gf", "cat", "out/all"), strings.Join(texts, ""))
}

func TestFlowRunsAProgramThatItMade(t *testing.T) {
	c := newCluster(t, 3)
	log := c.putLog(10_000, 6)
	build := "cp /bin/cat copy"
	if _, err := exec.LookPath("cc"); err == nil {
		build = "cc -o copy copy.c"
	}
	c.write("copy.c", "#include <stdio.h>\nint main(void) { for (int c; (c = getchar()) != EOF;) putchar(c); }\n")
	c.write("Makeflow", "out: copy $(each a.log)\n\t./copy <a.log >out\ncopy: copy.c\n\t"+build+"\n")
	c.flow("7 tasks ran", "--dir", "/")
	c.same(c.run("gf", "cat", "/out"), log)
	// It is still a program when it comes from an earlier run.
	c.run("gf", "rm", "/out")
	c.flow("6 tasks ran, 1 up to date", "--dir", "/")
}

func TestFlowTakesFileNamesAsData(t *testing.T) {
	c := newCluster(t, 2)
	planted := c.path("planted")
	stems := []string{"a b", "it's", `"q"`, "$(touch $PLANTED)", "`touch $PLANTED`", "x;touch $PLANTED;", "-n", "*", "a\nb", "\xff", "#", `back\`, "100%", "k=v", "a:b"}
	for _, stem := range stems {
		c.write("content", stem)
		c.run("gf", "put", "content", "/in/"+stem+".txt")
	}
	c.write("Makeflow", "all: $(patsubst in/%.txt,out/%.copy,$(wildcard in/*.txt))\nout/%.copy: in/%.txt\n\tcat $< >$@\n")
	c.flow(fmt.Sprint(len(stems), " tasks ran"), "--dir", "/", "--env", "PLANTED="+planted)
	for _, stem := range stems {
		c.same(c.run("gf", "cat", "/out/"+stem+".copy"), stem)
	}
	if _, err := os.Stat(planted); err == nil {
		t.Fatal("a file's name was run")
	}
	if table := c.run("gf", "job", "last"); !strings.Contains(table, `"out/a\nb.copy"`) {
		t.Fatalf("a name with a newline is not quoted in:\n%s", table)
	}
}

func TestFlowTaskCannotHarmALargeInput(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(9<<20, 3)
	c.run("gf", "put", "--split", "none", "a.log", "/whole")
	c.write("Makeflow", `
all: scribbled sums
scribbled: whole a.log
	for f in whole a.log; do chmod u+w $$f; echo junk | dd of=$$f conv=notrunc; done 2>/dev/null; touch scribbled
sums: whole a.log scribbled
	cksum <whole >sums; cksum <a.log >>sums
`)
	c.flow("2 tasks ran", "--dir", "/")
	c.same(c.run("gf", "cat", "/sums"), strings.Repeat(c.run("sh", "-c", "cksum <a.log"), 2))
	c.run("gf", "check", "--deep")
	c.same(c.run("gf", "cat", "/whole"), log)
}

// Tasks that end in any order, among many that have no record, are each printed once.
func TestFlowPrintsEachTaskOnce(t *testing.T) {
	c := newCluster(t, 2)
	const tasks = 300
	for round, every := range []int{1, 3} {
		var rules, targets strings.Builder
		var want []string
		for i := range tasks {
			version := 0
			if i%every == 0 {
				version, want = round, append(want, fmt.Sprintln(i))
			}
			fmt.Fprintf(&rules, "f%d:\n\techo %d; echo %d >$@\n", i, i, version)
			fmt.Fprint(&targets, " f", i)
		}
		c.write("Makeflow", "all:"+targets.String()+"\n"+rules.String())
		printed := c.flow(fmt.Sprintf("%d tasks ran, %d up to date", len(want), tasks-len(want)))
		slices.Sort(want)
		c.same(strings.Join(slices.Sorted(strings.Lines(printed)), ""), strings.Join(want, ""))
	}
}
