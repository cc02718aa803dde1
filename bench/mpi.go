package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// hostList names the ssh peer's nodes.
func hostList(nodes int) string {
	var hosts []string
	for i := range nodes {
		hosts = append(hosts, "n"+strconv.Itoa(i+1))
	}
	return strings.Join(hosts, ",")
}

func hydra(nodes, perNode int) []string {
	return []string{
		"mpiexec.hydra", "-launcher", "ssh", "-localhost", "127.0.0.1", "-hosts", hostList(nodes),
		"-ppn", strconv.Itoa(perNode), "-n", strconv.Itoa(nodes * perNode),
	}
}

// startUnprivileged keeps the ranks from running as root, which the ssh peer's do not either.
// Root may read more of each PCI device, and that makes MPI_Init slower under any launcher.
func (b *bench) startUnprivileged(nodes int, flags ...string) error {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return b.startGridfield(nodes, flags...)
	}
	dir, id := filepath.Join(b.dir, "gridfield"), strconv.Itoa(nobody)
	if err := errors.Join(os.Mkdir(dir, 0o700), os.Chown(dir, nobody, nobody)); err != nil {
		return err
	}
	gf := []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "env", "HOME=" + dir, "gf"}
	return b.start(dir, slices.Concat(gf, []string{"up", "--dir", dir, "--nodes", strconv.Itoa(nodes)}, flags), slices.Concat(gf, []string{"down", "--dir", dir}))
}

func allreduce(b *bench) (string, error) {
	const nodes, perNode, ranks = 4, 4, 16
	if !installed(false, "mpicc.mpich") {
		return "| | | | not run: it needs mpicc.mpich", nil
	}
	source, program := filepath.Join(b.scripts, "..", "..", "examples", "mpi", "allreduce.c"), filepath.Join(b.dir, "allreduce")
	if _, err := b.output("mpicc.mpich", "-O2", "-o", program, source); err != nil {
		return "", err
	}
	if err := b.startUnprivileged(nodes, "--slots", strconv.Itoa(perNode)); err != nil {
		return "", err
	}
	check := func(a answer) error {
		if want := fmt.Sprintf("%d ranks on %d nodes: sum %d\n", ranks, nodes, ranks*(ranks-1)/2); string(a.start) != want {
			return fmt.Errorf("it printed %q, not %q", a.start, want)
		}
		return nil
	}
	r := race{target: fasterThanPeer(1)}
	r.ours = b.contender("gfrun", check, "gfrun", "-N", strconv.Itoa(ranks), "--ppn", strconv.Itoa(perNode), program)
	if installed(true, "/usr/sbin/sshd", "ssh", "mpiexec.hydra") {
		if err := b.startPeer("ssh", nodes); err != nil {
			return "", err
		}
		r.peers = append(r.peers, b.contender("Hydra", check, append(hydra(nodes, perNode), program)...))
	}
	return r.run(b.runs)
}
