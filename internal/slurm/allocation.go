// Package slurm reads the allocation that this process is in, and calls Slurm's commands.
package slurm

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"

	"gridfield/internal/hostlist"
	"gridfield/internal/lazy"
	"gridfield/internal/names"
)

// Allocation is what Slurm has granted a job.
type Allocation struct {
	Job    string
	Grants []Grant
}

// Grant is the job's share of one node.
type Grant struct {
	Node string
	CPUs int
	// Memory is in bytes, and 0 if Slurm sets no bound.
	Memory int64
}

// ErrOutside means that this process is in no allocation.
var ErrOutside = errors.New("this is not a Slurm allocation; run it under sbatch or salloc, or add nodes to a running cluster with: gf grow --slurm")

var cpuCount = lazy.Regexp(`^([1-9][0-9]{0,4})(?:\(x([0-9]{1,4})\))?$`)

// Current reads the variables that sbatch and salloc set.
func Current(getenv func(string) string) (*Allocation, error) {
	a := &Allocation{Job: getenv("SLURM_JOB_ID")}
	bad := func(variable string, cause error) error {
		return fmt.Errorf("%s=%s: %w", variable, names.Quote(getenv(variable)), cause)
	}
	if a.Job == "" {
		return nil, ErrOutside
	} else if getenv("SLURM_HET_SIZE") != "" {
		return nil, errors.New("a heterogeneous Slurm job cannot hold a cluster; ask for its nodes in one part")
	}
	nodes, err := hostlist.Expand(getenv("SLURM_JOB_NODELIST"))
	if err != nil {
		return nil, bad("SLURM_JOB_NODELIST", err)
	}
	var cpus []int
	for item := range strings.SplitSeq(getenv("SLURM_JOB_CPUS_PER_NODE"), ",") {
		match := cpuCount().FindStringSubmatch(item)
		if match == nil || len(cpus) > len(nodes) {
			return nil, bad("SLURM_JOB_CPUS_PER_NODE", errors.New("want a count for each node, such as 4(x2),2"))
		}
		count, _ := strconv.Atoi(match[1])
		times, _ := strconv.Atoi(match[2])
		cpus = append(cpus, slices.Repeat([]int{count}, max(1, times))...)
	}
	if len(cpus) != len(nodes) {
		return nil, bad("SLURM_JOB_CPUS_PER_NODE", fmt.Errorf("want a count for each of the job's %d nodes", len(nodes)))
	}
	megabytes := map[string]int64{}
	for _, variable := range []string{"SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU"} {
		amount, err := strconv.ParseUint(getenv(variable), 10, 26)
		if megabytes[variable] = int64(amount); err != nil && getenv(variable) != "" {
			return nil, bad(variable, errors.New("want a number of megabytes"))
		}
	}
	for i, node := range nodes {
		memory := megabytes["SLURM_MEM_PER_NODE"]
		if memory == 0 {
			memory = megabytes["SLURM_MEM_PER_CPU"] * int64(cpus[i])
		}
		a.Grants = append(a.Grants, Grant{Node: node, CPUs: cpus[i], Memory: memory << 20})
	}
	return a, nil
}

// Step prepares a program to run on one node, with all that the job has there. Other steps may share that.
func (a *Allocation) Step(node string, args ...string) *exec.Cmd {
	step := exec.Command("srun", append([]string{
		"--jobid=" + a.Job, "--job-name=gridfield", "--nodelist=" + node, "--nodes=1", "--ntasks=1", "--overlap", "--whole", "--mem=0",
		"--cpu-bind=none", "--mpi=none", "--export=ALL", "--chdir=/", "--quiet",
	}, args...)...)
	// srun takes most of Slurm's variables for options, which were meant for the job's own steps.
	step.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		return (strings.HasPrefix(name, "SLURM_") || strings.HasPrefix(name, "SRUN_")) &&
			!slices.Contains([]string{"SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_TMPDIR"}, name)
	})
	return step
}
