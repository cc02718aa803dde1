package agent

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"gridfield/launch/proc"
)

// openMPIGuard stops Open MPI, which does not speak PMI-1 and would run each rank as a job of its own. It names
// a component that does not exist, so MPI_Init fails and prints the name, even under a script or an interpreter.
// A comma would end that name.
var openMPIGuard = []string{
	`OMPI_MCA_pml=gfrun cannot start Open MPI ranks; use: mpirun --mca plm_rsh_agent "gf rsh" -H NODES PROGRAM (one node per host)`,
	// Otherwise version 4 starts a daemon to print that, which often loses it.
	"OMPI_MCA_ess_singleton_isolated=1",
}

// worldVariables is the most that describeWorld adds.
const worldVariables = 5

// describeWorld tells a rank how to reach PMI. Other tasks lose what a rank that called gfrun has passed on.
func (r *run) describeWorld(env *environment) {
	for _, v := range []struct {
		name  string
		value uint32
	}{{"PMI_FD", uint32(len(proc.Command{}.Files))}, {"PMI_RANK", r.Rank}, {"PMI_SIZE", r.launch.Size}} {
		if r.member == nil {
			env.unset(v.name)
		} else {
			env.set(v.name, strconv.Itoa(int(v.value)))
		}
	}
	inherited := slices.Contains(*env, openMPIGuard[0])
	for _, variable := range openMPIGuard {
		if name, value, _ := strings.Cut(variable, "="); r.member != nil && r.launch.Size > 1 {
			env.set(name, value)
		} else if inherited {
			env.unset(name)
		}
	}
}

func (r *run) connectPMI(command *proc.Command) error {
	if r.member == nil {
		return nil
	}
	theirs, err := r.agent.board.connect(r.member)
	if err != nil {
		return err
	}
	command.Extra, r.handed = []int{theirs}, append(r.handed, theirs)
	// Linux shares out CPUs by session. Ranks spin as they wait, so in the daemon's they would hold up its replies to them.
	command.Session = r.launch.Size > 1
	r.later(func() { r.agent.board.hangUp(r.member) })
	return nil
}

// leaveWorld takes the error with which a process ended. A rank that aborted has failed by itself, although it was stopped.
func (r *run) leaveWorld(err error) error {
	if r.member == nil {
		return err
	}
	passage, failure := r.agent.board.leave(r.member, err == nil && r.outcome.ExitCode == 0)
	r.outcome.Passage = passage
	if failure == nil || err != nil && !errors.Is(err, errStopped) {
		return err
	}
	r.outcome.ExitCode, r.outcome.Reason, r.outcome.Signal = failure.ExitCode, failure.Reason, 0
	return nil
}
