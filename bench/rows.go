package main

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"gridfield/client"
	"gridfield/launch/workflow/plan"
)

// row is one line of the table. measure returns its cells from the third on.
type row struct {
	name, work string
	measure    func(*bench) (string, error)
}

func rows() []row {
	return []row{
		{"L1", "`/bin/true` on 1 node", launch(1, 1, 1)},
		{"L2", "on 15 nodes", launch(15, 1, 3)},
		{"L3", "on 63 nodes", launch(63, 1, 5)},
		{"L4", "on 255 nodes", launch(255, 1, 5)},
		{"L5", "1,008 ranks on 63 nodes", launch(63, 16, 2)},
		{"L6", "MPI Init and Allreduce, 16 ranks on 4 nodes", allreduce},
		{"G1", "two barrier-heavy MPI jobs on the same CPUs, in turns of 100 ms", gangs(100*time.Millisecond, 5)},
		{"G2", "in turns of 20 ms", gangs(20*time.Millisecond, 10)},
		{"J1", "`grep -c status=500` over 1 GiB in 16 fragments", scan("status=500")},
		{"J1F", "`grep -c ERROR`, whose rare letters let grep skip at memory speed", scan("ERROR")},
		{"N1", "J1 on 8 hosts with links of 1 Gbit/s", scanOverLAN},
		{"J2", "1,000 trivial tasks on 16 slots, through `gfrun --array`", queue(viaGfrun, silentChore, gnuParallel, slurm, gridEngine)},
		{"J2B", "through `gf submit` and `gf wait`", queue(viaSubmit, silentChore)},
		{"J2Q", "through `qsub -t -sync y`", queue(viaQsub, silentChore)},
		{"J2P", "each prints a line, through `gfrun --array`", queue(viaGfrun, printingChore, gnuParallel)},
		{"J2L", "the same through `gf submit`, `gf wait` and `gf logs`", queue(viaSubmit, printingChore)},
		{"J2S", "queued tasks, with process starts taken out", scheduling},
		{"JM", "a million queued tasks, in one array", backlog(1)},
		{"JMA", "in 1,000 arrays", backlog(1000)},
		{"J3", "1 GiB of output from 8 ranks to a pipe", flood("-N", "8", "sh", "-c", twoParts)},
		{"J3O", "the same from 16 fragments, checked and in order", flood("cat", "gf:/web.log")},
		{"J4", "a workflow of 1,000 `touch` rules", touchFlow(false)},
		{"J4R", "the same again, with nothing changed", touchFlow(true)},
		{"W1", "Montage replayed on 8 nodes: 2,122 tasks", montage("montage-chameleon-dss-15d-001.json", 0.002, 0.01)},
		{"W2", "a Montage of 58 tasks", montage("montage-chameleon-2mass-005d-001.json", 0.1, 1)},
		{"P1", "plan 10,000 tasks on 1,000 nodes of 1 slot, `adaptive`", planningSpeed(plan.Adaptive{}, thousandNodes(false, 1), 1000)},
		{"P1S", "of 8 slots", planningSpeed(plan.Adaptive{}, thousandNodes(false, 8), 1000)},
		{"P2", "of 1 slot in 4 unequal sites, `hierarchical`", planningSpeed(plan.Hierarchical{}, thousandNodes(true, 1), 200)},
		{"PM", "plan a million tasks, as in P1 and as in P2", planMillion},
		{"PQ", "makespans of recorded workflows on 9 platforms", planRecorded},
		{"F1", "put 1 GiB, 2 copies, on disk", putLarge},
		{"F1R", "the same as CSV, against `--split none`", putRecords},
		{"F2", "1 GiB to a pipe", catLarge},
		{"F3", "put 5,000 files of 4 KiB, 2 copies, on disk", putSmall},
		{"F4", "get them back", getSmall},
		{"F5", "8,000 creates from 16 clients", creates},
		{"F6", "one `stat` command", stat},
		{"FF", "put and `cat` 40 MiB in 10,000 fragments", manyFragments},
		{"FC", "`gf cat` of a glob of 5,000 files of 4 KiB", catMany},
		{"FM", "a million files of 1 byte, against 100,000", million},
		{"M1", "`grep -c status=500` over 1 GiB through the mount, on a holder", grepMounted("status=500", false)},
		{"M1W", "the same again, from the mount's page cache", grepMounted("status=500", true)},
		{"M1F", "as M1, but `grep -c ERROR`", grepMounted("ERROR", false)},
		{"M2", "untar 5,000 files of 4 KiB in the mount", untarMounted},
		{"M3", "`cp` 1 GiB into the mount, 2 copies, on disk", writeMounted},
		{"R1", "2 copies again of 1 GiB in 16 fragments, from when 1 node of 4 is seen to be dead", repairLarge},
		{"R2", "the same for 5,000 files of 4 KiB", repairSmall},
		{"S1", "simulated: `/bin/true` on 10,000 nodes", simulatedLaunch(10_000, 1, 250*time.Millisecond)},
		{"S1R", "160,000 ranks on those", simulatedLaunch(10_000, 16, 0)},
		{"S2", "on 50,000 nodes", simulatedLaunch(50_000, 1, 0)},
		{"S3", "joins, churn, a new leader and a lost site, on 10,000 simulated nodes", simulatedTrouble(10_000)},
		{"S4", "on 50,000", simulatedTrouble(50_000)},
		{"S5", "the model against 255 real daemons", checkModel},
		{"UP", "`gf up --nodes 4`", start},
		{"MEM", "resident memory", memory},
	}
}

// slurmLimit is the most nodes that Slurm is started with. Past it, its start is too slow to wait for.
const slurmLimit = 63

func launch(nodes, perNode int, speedUp float64) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		ranks := strconv.Itoa(nodes * perNode)
		launchers := map[string][]string{}
		err := b.startGridfield(nodes, "--slots", "16")
		if installed(true, "/usr/sbin/sshd", "ssh") {
			err = errors.Join(err, b.startPeer("ssh", nodes))
			if installed(false, "mpiexec.hydra") {
				launchers["Hydra"] = hydra(nodes, perNode)
			}
			if perNode == 1 && installed(false, "pdsh") {
				launchers["pdsh"] = []string{"pdsh", "-S", "-f", ranks, "-w", hostList(nodes)}
			}
		}
		if nodes <= slurmLimit && installed(true, "slurmd", "slurmctld", "munged", "srun") {
			err = errors.Join(err, b.startPeer("slurm", nodes))
			launchers["srun"] = []string{"srun", "-N", strconv.Itoa(nodes), "-n", ranks}
		}
		if err != nil {
			return "", err
		}
		r := race{floor: spawnFloor(nodes * perNode), target: fasterThanPeer(speedUp)}
		r.ours = b.contender("gfrun", func(answer) error { return b.checkJob(nodes*perNode, nodes) }, "gfrun", "-N", ranks, "/bin/true")
		for name, launcher := range launchers {
			// /bin/true leaves no trace, so a peer shows once that it starts every rank, and then by its exit code.
			if out, err := b.output(append(slices.Clone(launcher), "/bin/echo", "here")...); err != nil || strings.Count(out, "here") != nodes*perNode {
				return "", errors.Join(fmt.Errorf("%s did not start every rank", name), err)
			}
			r.peers = append(r.peers, b.contender(name, func(answer) error { return nil }, append(launcher, "/bin/true")...))
		}
		return r.run(b.runs)
	}
}

// checkJob fails unless the last job ran that many tasks on that many nodes, all with success, and all locally.
func (b *bench) checkJob(tasks, nodes int) error {
	var job struct{ Tasks []client.Task }
	if err := b.decode(&job, "gf", "job", "last", "--json"); err != nil {
		return errors.Join(errors.New("cannot read the job"), err)
	}
	used := map[string]bool{}
	for _, task := range job.Tasks {
		if used[task.Node] = true; task.ExitCode == nil || *task.ExitCode != 0 || !task.Local {
			return fmt.Errorf("task %d failed, or was not local", task.Rank)
		}
	}
	if len(job.Tasks) != tasks || len(used) != nodes {
		return fmt.Errorf("%d tasks ran on %d nodes, not %d on %d", len(job.Tasks), len(used), tasks, nodes)
	}
	return nil
}

func scan(pattern string) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		if err := b.putLog(); err != nil {
			return "", err
		}
		cpus, check := strconv.Itoa(runtime.NumCPU()), b.log.checkCounts
		r := race{
			ours:   b.contender("gfrun", check, "gfrun", "grep", "-c", pattern, "gf:/web.log"),
			floor:  b.contender("xargs -P"+cpus, check, "sh", "-c", `echo part.* | xargs -n1 -P"$0" grep -c "$1"`, cpus, pattern),
			target: nearFloor(1.25),
		}
		if installed(false, "parallel") {
			r.peers = append(r.peers, b.contender("parallel", check, "parallel", "--pipepart", "-a", "web.log", "--block", "64M", "grep", "-c", pattern))
		}
		return r.run(b.runs)
	}
}

func (l *logFile) checkCounts(a answer) error {
	sum := 0
	for count := range bytes.FieldsSeq(a.start) {
		n, _ := strconv.Atoi(string(count))
		sum += n
	}
	if sum != l.errors {
		return fmt.Errorf("it counted %d lines, not %d", sum, l.errors)
	}
	return nil
}

func (l *logFile) checkSize(a answer) error {
	if a.size != l.size {
		return fmt.Errorf("it printed %d bytes, not %d", a.size, l.size)
	}
	return nil
}

// twoParts prints the two parts of the log that go with a rank, whichever launcher started it.
const twoParts = `r=$GF_RANK$PMI_RANK; exec cat part.$r part.$((r + 8))`

func flood(gfrun ...string) func(*bench) (string, error) {
	return func(b *bench) (string, error) {
		if err := b.putLog(); err != nil {
			return "", err
		}
		r := race{
			ours:   b.contender("gfrun", b.log.checkSize, append([]string{"gfrun"}, gfrun...)...),
			floor:  b.contender("cat", b.log.checkSize, append([]string{"cat"}, b.log.parts...)...),
			target: fasterThanPeer(1),
		}
		if installed(false, "mpiexec.hydra") {
			r.peers = append(r.peers, b.contender("Hydra, local forks", b.log.checkSize,
				"mpiexec.hydra", "-launcher", "fork", "-localhost", "127.0.0.1", "-n", "8", "sh", "-c", twoParts))
		}
		return r.run(b.runs)
	}
}

func start(b *bench) (string, error) {
	dir := filepath.Join(b.dir, "fresh")
	fresh := &contender{name: "gf up", run: func() (time.Duration, error) {
		took, _, err := b.timed("gf", "up", "--dir", dir, "--nodes", "4")
		_, runErr := b.output("sh", "-c", `. "$0"/env && gfrun -N 4 --ppn 1 true`, dir)
		_, downErr := b.output("gf", "down", "--dir", dir)
		return took, errors.Join(err, runErr, downErr, os.RemoveAll(dir))
	}}
	return race{ours: fresh, target: under(time.Second)}.run(b.runs)
}

const (
	nodeMemoryLimit   = 40 << 20
	clientMemoryLimit = 256 << 20
)

func memory(b *bench) (string, error) {
	if err := b.putLog(); err != nil {
		return "", err
	}
	var figures []string
	var clientPeak int64
	for _, use := range []struct{ name, script string }{
		{"`gf put` of a file", "exec gf put web.log /copy.log"},
		{"of a stream", "cat web.log | gf put - /copy.log"},
		{"`gf get`", "exec gf get /web.log copy.log"},
		{"`gfrun cat`", "exec gfrun --stream cat gf:/web.log"},
	} {
		_, a, err := b.timed("sh", "-c", use.script)
		if err != nil {
			return "", err
		}
		clientPeak, figures = max(clientPeak, a.peak), append(figures, fmt.Sprintf("%s %d MiB", use.name, a.peak>>20))
	}
	time.Sleep(5 * time.Second)
	idle, err := b.output("sh", "-c", `for n in gridfield/n*; do ps -o rss= -p "$(cat "$n"/pid)"; done | sort -n | tail -n 1`)
	kib, _ := strconv.ParseInt(strings.TrimSpace(idle), 10, 64)
	figures = append(figures, fmt.Sprintf("the largest node, 5 s after all that, %d MiB", kib>>10))
	return fmt.Sprintf("%s | | | a client under %d MiB, an idle node under %d | %s", strings.Join(figures, "; "), clientMemoryLimit>>20, nodeMemoryLimit>>20,
		verdict(kib > 0 && kib<<10 < nodeMemoryLimit && clientPeak < clientMemoryLimit, fmt.Sprintf("%d and %d MiB", clientPeak>>20, kib>>10))), err
}
