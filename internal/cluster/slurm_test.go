package cluster_test

import (
	"os"
	"testing"

	"gridfield/torture/rig"
)

// slurmScene has the commands on c1, where a batch script runs, and not on c2.
func slurmScene(t *testing.T) *scene {
	s := newScene(t, rig.LANOptions{Hosts: []string{"c1"}, Bare: []string{"c2"}}, rig.SlurmPrograms)
	s.check(s.StartSlurm(4, 2))
	return s
}

func TestAClusterInAnAllocation(t *testing.T) {
	s := slurmScene(t)
	s.refuses(`gf up --slurm -- true`, 1, "not a Slurm allocation")
	s.refuses(`gf up --slurm`, 2, "needs a COMMAND")
	const shape = `gf nodes --json | tr , '\n' | awk -F: '/"(name|slots|memory)"/ { print $2 }';`
	s.expect(`salloc -Q -N 2 -n 6 --mem-per-cpu 256 gf up --slurm -- sh -ec "$1 srun -n 6 true; exit 7" || echo $?`,
		`"c1" 4 1073741824 "c2" 2 536870912 7`, mainJob+shape)
	s.check(s.traces(s.Hosts...))
	s.refuses(`salloc -Q -N 2 gf up --slurm --host-dir /usr/gf -- true`, 1, "Permission denied")
	s.check(s.traces(s.Hosts...))

	// The script's shell dies at once, and Slurm then kills what it has started.
	s.on(s.head, `sbatch -N 2 --mem 300 --wrap 'gf up --slurm --slots 9 -- sh -c "gfrun -N 2 uname -n | sort >/mnt/ran; gfrun -N 2 sleep 600"; true'`)
	s.eventually(`cat /mnt/ran || true`, "c1 c2")
	s.on(s.head, `scancel --me`)
	s.eventually(`squeue -h`, "")
	s.check(s.traces(s.Hosts...))
}

func TestLentNodesLeaveNothingBehind(t *testing.T) {
	s := slurmScene(t)
	const (
		sites = `gf nodes | awk 'NR > 1 { print $2, $3 }' | sort;`
		// Only the lent nodes get this file.
		put    = `seq 100000 >numbers; gf put -n 4 --on "$(gf nodes | awk '/far/ { print $1 }' | paste -sd,)" numbers /;`
		intact = `gf cat /numbers | cmp - numbers; gf check; gf rm /numbers`
	)
	s.on(s.head, `gf up`)
	s.refuses(`gf grow --slurm --time 1h`, 1, "listens on loopback")
	s.on(s.head, `gf down; gf up --listen head`)
	s.refuses(`gf grow --slurm`, 2, "needs --slurm and --time")
	s.refuses(`gf grow --slurm --time 1h --drain 1h`, 2, "shorter than --time")
	s.refuses(`gf grow --slurm --time 1h -- --partition nowhere`, 1, "nvalid partition")

	// The job waits in the queue, where Bob can see it, but not its token.
	job := s.on(s.head, `gf grow --slurm --nodes 2 --time 1h --site far -- --hold`)
	s.expect(`scontrol write batch_script "$1" - | grep -c gfjoin`, "1", job)
	const spy = `{ scontrol show job; scontrol write batch_script "$1" -; cat /proc/*/cmdline /proc/*/environ; grep -rsa -m1 'gf[j]oin._' /home /tmp /var/lib/slurm; } 2>&1 | grep -ac 'gf[j]oin._' || true`
	look := func() {
		for _, h := range s.Hosts {
			if seen, err := h.Shell(rig.Bob, spy, job); seen != "0\n" {
				t.Errorf("on %s, Bob sees %q tokens: %v", h.Name, seen, err)
			}
		}
	}
	look()
	s.on(s.head, `scontrol release "$1"`, job)
	s.eventually(sites, "far up far up local up local up")
	look()
	s.expect(put+mainJob+`gfrun --site far -N 2 uname -n | sort`, "c1 c2")

	// Cancelling leaves them no more than Slurm's grace.
	s.on(s.head, `scancel "$1"`, job)
	s.eventually(`squeue -h`, "")
	s.expect(sites+intact, "local up local up")
	s.check(s.traces(s.Hosts[1:]...))

	// When they have time, they let their tasks finish.
	s.on(s.head, `gf grow --slurm --nodes 2 --time 1h --site far --wait >job;`+put+
		`gf submit --site far -N 2 sh -c 'touch /mnt/$GF_RANK; until [ -e /mnt/go ]; do sleep 0.05; done; echo $GF_ATTEMPT'`)
	s.eventually(`ls /mnt`, "0 1")
	s.on(s.head, `scancel --batch --signal TERM "$(cat job)"`)
	s.eventually(sites, "far draining far draining local up local up")
	s.expect(`touch /mnt/go; gf wait last; gf logs last`, "1 1")
	s.eventually(`squeue -h`, "")
	s.expect(sites+intact, "local up local up")

	// With this much for draining, their time is up at once.
	s.on(s.head, `gf grow --slurm --time 10m --drain 599s -- --nodelist c1 --output /mnt/said`)
	s.eventually(`squeue -h`, "")
	s.expect(`grep -c 'have joined\|are leaving' /mnt/said;`+sites, "2 local up local up")
	s.check(s.traces(s.Hosts[1:]...))

	s.refuses(`gf grow --slurm --time 1h --wait -- --nodelist c2`, 1, "has ended without its nodes joining")
	if said, _ := os.ReadFile(s.Host("c2").Path("/home/alice/gridfield-4.out")); len(said) == 0 {
		t.Error("the job's output does not say that c2 lacks gfd")
	}
}
