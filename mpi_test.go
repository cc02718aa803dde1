package gridfield_test

import (
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"gridfield/client"
)

// newMPICluster builds C programs into the cluster's directory, under their own names.
func newMPICluster(t *testing.T, sources []string, nodes int, flags ...string) *cluster {
	if _, err := exec.LookPath("mpicc.mpich"); err != nil {
		t.Skip("mpicc.mpich is not installed")
	}
	c := newCluster(t, nodes, flags...)
	for _, source := range sources {
		source, err := filepath.Abs(source)
		c.check(err)
		c.run("mpicc.mpich", "-o", strings.TrimSuffix(filepath.Base(source), ".c"), source)
	}
	return c
}

var mishap = []string{"testdata/mpi/mishap.c"}

func (c *cluster) closeGate() { c.run("sh", "-c", "rm -f gate pid.*") }

func (p *process) mentioned(phrase string) {
	p.c.Helper()
	if !strings.Contains(p.stderr.String(), phrase) {
		p.c.Fatalf("%q said %q, want %q in it", p.Args, &p.stderr, phrase)
	}
}

func TestMPIAllreduce(t *testing.T) {
	c := newMPICluster(t, []string{"examples/mpi/allreduce.c"}, 4, "--set", "tree.fanout=2")
	c.same(c.run("gfrun", "-N", "6", "./allreduce"), "6 ranks on 4 nodes: sum 15\n")
	c.same(c.run("gfrun", "-N", "2", "--ppn", "2", "./allreduce"), "2 ranks on 1 nodes: sum 1\n")
	c.write("hosts", "n3\nn1\nn1\n")
	id := strings.TrimSpace(c.run("gf", "submit", "-H", "hosts", "./allreduce"))
	c.run("gf", "wait", id)
	c.same(c.run("gf", "logs", id), "3 ranks on 2 nodes: sum 3\n")
}

func TestMPIRanksRunBesideTheirFragments(t *testing.T) {
	c := newMPICluster(t, []string{"examples/mpi/sum.c"}, 3)
	c.run("sh", "-c", "seq 10000 >numbers && gf put -n 6 numbers /numbers && gf put -n 7 numbers /more")
	c.run("sh", "-c", "mkdir links && gf links links")
	for _, command := range [][]string{{"gfrun", "--mpi", "./sum", "gf:/numbers"}, {"links/gfmpirun", "./sum", "gfarm:/numbers"}} {
		c.awaitFreeSlots()
		c.same(c.run(command...), "50005000\n")
		if tasks := c.lastJob().Tasks; len(tasks) != 6 || slices.ContainsFunc(tasks, func(t client.Task) bool { return !t.Local }) {
			t.Fatalf("want 6 local ranks, got %+v", tasks)
		}
	}
	c.fails(125, []string{"7 ranks can never start together"}, "gfrun", "--mpi", "./sum", "gf:/more")
	late := strings.TrimSpace(c.run("sh", "-c", "gf submit --after $(gf submit true) --mpi ./sum gf:/more"))
	c.fails(125, []string{"7 ranks can never start together"}, "gf", "wait", late)
	c.fails(125, []string{"--mpi", "-I"}, "gfrun", "--mpi", "-I", "1", "./sum", "gf:/numbers")
}

func TestOneMPIFailureEndsEveryRank(t *testing.T) {
	c := newMPICluster(t, mishap, 3)
	for _, test := range []struct {
		mishap, cause string
		code          int
	}{{"abort", "MPI_Abort with code 7", 7}, {"crash", "killed by SIGKILL", 137}, {"return", "without calling MPI_Finalize", 1}} {
		run := c.start("gfrun", "-N", "3", "--retries", "1", "./mishap", test.mishap)
		pids := c.awaitPIDs(3)
		c.openGate()
		run.finish(test.code)
		run.mentioned(test.cause)
		c.awaitGone(pids)
		c.closeGate()
	}
	c.fails(3, []string{"exit code 3"}, "gfrun", "-N", "2", "sh", "-c", `[ $PMI_RANK = 0 ] || exit 3; exec ./mishap none`)
	c.fails(125, []string{"rank 1 exited while the others wait"}, "gfrun", "-N", "2", "sh", "-c", `[ $PMI_RANK = 0 ] || exit 0; exec ./mishap none`)

	run := c.start("gfrun", "-N", "3", "--retries", "1", "./mishap", "none")
	pids := c.awaitPIDs(3)
	c.kill("n2")
	run.finish(125)
	run.mentioned("n2")
	c.awaitGone(pids)
}

func TestRetryRunsAllMPIRanksAgain(t *testing.T) {
	c := newMPICluster(t, mishap, 2)
	c.openGate()
	c.write("mishap.txt", "abort")
	id := strings.TrimSpace(c.run("gf", "submit", "-N", "2", "sh", "-c", "exec ./mishap $(cat mishap.txt)"))
	c.start("gf", "wait", id).finish(7)
	c.write("mishap.txt", "none")
	c.run("gf", "retry", id)
	c.run("gf", "wait", id)
	c.same(c.run("gf", "logs", id), "1\n")
}

func TestMPIOutlivesItsLeader(t *testing.T) {
	c := newMPICluster(t, mishap, 3, "--metas", "3", "--set", "tree.fanout=2")
	run := c.start("gfrun", "-N", "4", "./mishap", "none")
	c.awaitPIDs(4)
	c.kill(c.leadingMeta().Name)
	c.openGate()
	c.same(run.finish(0), "6\n")
}

// speakPMI starts a shell script that asks and hears for itself.
const speakPMI = `ask() { echo "cmd=$*" >&3; read reply <&3; }; ask init pmi_version=1; `

func TestBarrierOutlivesTheLeaderAndAFinishedNode(t *testing.T) {
	t.Parallel()
	const lateRank = `echo cmd=barrier_in >&3; echo $$ >pid.late; read reply <&3; ask get key=k; echo "${reply##*=}"; ask finalize`
	for name, test := range map[string]struct {
		earlyRank string
		// ends has what gf wait and gf logs may say, by exit code. A slow test lets the late rank rejoin before the leader is lost.
		ends map[int]string
	}{
		"nothing is put": {`ask barrier_in; ask finalize`, map[int]string{0: "unknown\n"}},
		"puts are lost":  {`ask put key=k value=v; ask barrier_in; ask finalize`, map[int]string{0: "v\n", 125: "what it put into PMI"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, "--set", "tree.fanout=2")
			nodes := query[[]client.Node](c, "nodes")
			late := nodes[slices.IndexFunc(nodes, func(n client.Node) bool { return n.Parent != "" })]
			early := nodes[slices.IndexFunc(nodes, func(n client.Node) bool { return n.Parent == "" && n.Name != late.Parent })]
			c.write("hosts", early.Name+"\n"+late.Name+"\n")
			script := speakPMI + `if [ $PMI_RANK = 0 ]; then ` + atGate + test.earlyRank + `; else ` + lateRank + `; fi`
			id := strings.TrimSpace(c.run("gf", "submit", "-H", "hosts", "sh", "-c", script))
			c.awaitPIDs(2)
			// The late rank's share goes up ahead of this result. Its release then stays in the relay.
			c.run("gf", "rsh", "-n", late.Name, "true")
			c.signal(late.Parent, syscall.SIGSTOP)
			c.openGate()
			c.await("the early rank done", func() bool { return query[job](c, "job", id).Tasks[0].ExitCode != nil })
			c.kill("m1", early.Name, late.Parent)
			c.restart()
			wait := c.start("gf", "wait", id)
			code := exitCode(wait.Wait())
			if want, known := test.ends[code]; !known || !strings.Contains(wait.stderr.String()+c.run("gf", "logs", id), want) {
				t.Fatalf("exit code %d: %s", code, &wait.stderr)
			}
		})
	}
}

func TestNewLeaderKnowsOfARankThatNeverJoined(t *testing.T) {
	c := newCluster(t, 2)
	c.write("hosts", "n1\nn2\n")
	id := strings.TrimSpace(c.run("gf", "submit", "-H", "hosts", "sh", "-c", `[ $PMI_RANK = 0 ] && exit; `+atGate+speakPMI+`ask barrier_in`))
	c.awaitPIDs(1)
	c.await("rank 0 done", func() bool { return query[job](c, "job", id).Tasks[0].ExitCode != nil })
	c.kill("m1", "n1")
	c.restart()
	c.openGate()
	c.fails(125, []string{"rank 0 exited while the others wait"}, "gf", "wait", id)
}

func TestMPIKeepsToItsSite(t *testing.T) {
	c := newMPICluster(t, []string{"examples/mpi/sum.c"}, 4, "--sites", "a=2,b=2")
	c.run("sh", "-c", "seq 10000 >numbers && gf put -n 3 --on n1,n2,n4 numbers /numbers && gf put -n 5 numbers /more")
	c.same(c.run("gfrun", "--mpi", "--site", "b", "./sum", "gf:/numbers"), "50005000\n")
	holders := c.where("/numbers")
	for i, task := range c.lastJob().Tasks {
		if task.Node != "n3" && task.Node != "n4" || task.Local != slices.Contains(holders[i].Nodes, "n4") {
			t.Errorf("rank %d ran as %+v, with its fragment on %v", i, task, holders[i].Nodes)
		}
	}
	c.fails(125, []string{"5 ranks can never start together"}, "gfrun", "--mpi", "--site", "b", "./sum", "gf:/more")
}

func TestOpenMPIIsRefusedWithACommandThatWorks(t *testing.T) {
	skipWithout(t, "mpicc.openmpi")
	c := newCluster(t, 2)
	source, err := filepath.Abs("examples/mpi/allreduce.c")
	c.check(err)
	c.run("mpicc.openmpi", "-o", "allreduce", source)
	refused := c.start("gfrun", "-N", "2", "./allreduce")
	if out, _ := io.ReadAll(refused.stdout); refused.Wait() == nil || len(out) > 0 {
		t.Fatalf("it ran, and printed %q", out)
	}
	refused.mentioned(`mpirun --mca plm_rsh_agent "gf rsh" -H`)
	if !strings.Contains(c.run("mpirun.openmpi", "--version"), ") 4.") {
		t.Skip("only version 4's daemons can be kept to loopback")
	}
	out := c.run("env", "OMPI_MCA_oob_tcp_if_include=lo",
		"mpirun.openmpi", "--allow-run-as-root", "--bind-to", "none", "--mca", "plm_rsh_agent", "gf rsh", "-H", "n2:2", c.path("allreduce"))
	c.same(out, "2 ranks on 1 nodes: sum 1\n")
}

func TestRanksShareCPUsInShortTurns(t *testing.T) {
	if attr, err := unix.SchedGetAttr(0, 0); err != nil || attr.Runtime == 0 || attr.Policy != unix.SCHED_NORMAL {
		t.Skip("this kernel has no time slice for each process")
	}
	c := newCluster(t, 1)
	c.write("rank", speakPMI+atGate+"ask finalize")
	run := c.start("gfrun", "-N", "2", "sh", "-c", "sh rank; exit")
	for _, pid := range c.awaitPIDs(2) {
		attr, err := unix.SchedGetAttr(pid, 0)
		c.check(err)
		if session, _ := unix.Getsid(pid); attr.Runtime != 100_000 || session == c.pid("n1") {
			t.Errorf("a rank has turns of %d ns, in session %d", attr.Runtime, session)
		}
	}
	c.openGate()
	run.finish(0)
}

func TestOnlyRanksAreOfferedPMI(t *testing.T) {
	c := newCluster(t, 2)
	const show = `echo "$PMI_FD/$PMI_RANK/$PMI_SIZE/${OMPI_MCA_pml:+guarded}"`
	c.write("show", show)
	c.same(c.run("sh", "-c", "gfrun -N 2 sh show | sort"), "3/0/2/guarded\n3/1/2/guarded\n")
	c.same(c.run("gfrun", "-N", "1", "sh", "show"), "3/0/1/\n")
	c.same(c.run("gfrun", "-N", "2", "gfrun", "sh", "show"), "///\n///\n")
}
