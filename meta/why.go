package meta

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gridfield/internal/names"
	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// Why implements wire.MetaServer.
func (s *Server) Why(ctx context.Context, request *wire.JobID) (*wire.Explanation, error) {
	var placements []string
	job, err := aboutJob(ctx, s, request.Id, func(tx *state.Tx, job *wire.Job) (*wire.Job, error) {
		placements = explainPlacements(tx, job)
		return job, nil
	})
	if err != nil {
		return nil, err
	}
	obstacles, err := callerOf(ctx).jobs.Why(job.Id)
	return &wire.Explanation{Lines: slices.Concat([]string{explainState(job)}, obstacles, placements)}, err
}

func explainState(job *wire.Job) string {
	state := map[wire.Job_State]string{
		wire.Job_QUEUED: "has not started", wire.Job_DONE: "is done", wire.Job_FAILED: "has failed", wire.Job_CANCELLED: "was cancelled",
		wire.Job_RUNNING: fmt.Sprintf("has started; of its %s, %d running and %d finished", names.Count(job.Tasks, "task"), job.TasksRunning, job.TasksFinished),
	}[job.State]
	if job.TasksFresh > 0 {
		state += fmt.Sprintf(" (%s up to date)", names.Count(job.TasksFresh, "task"))
	}
	if outcome := job.Failure.GetOutcome(); job.Fault != nil {
		state += ": " + job.Fault.Message
	} else if outcome != nil {
		state += fmt.Sprintf(": %s failed, the first with exit code %d", names.Count(job.TasksFailed, "task"), outcome.ExitCode)
		if outcome.Reason != "" {
			state += " (" + outcome.Reason + ")"
		}
	}
	return fmt.Sprintf("Job %d %s.", job.Id, state)
}

// explainPlacements counts the tasks by why they went where they did, and names the first few of each kind.
func explainPlacements(tx *state.Tx, job *wire.Job) (lines []string) {
	const named = 4
	counts, examples := map[wire.Task_Placed]int{}, map[wire.Task_Placed][]string{}
	for task := range tx.Tasks(job, 0) {
		if task.Attempts == 0 {
			continue
		} else if counts[task.Placed]++; counts[task.Placed] <= named {
			examples[task.Placed] = append(examples[task.Placed], fmt.Sprintf("%d on %s", task.Rank, task.NodeName))
		} else if counts[task.Placed] == named+1 {
			examples[task.Placed] = append(examples[task.Placed], "...")
		}
	}
	reasons := map[wire.Task_Placed]string{
		wire.Task_ANYWHERE: "With no data to be near, to the emptiest node", wire.Task_NEAR: "To a node that holds the data",
		wire.Task_FAR:   "Away from the data, since no node that holds it had a slot within locality.wait",
		wire.Task_NAMED: "To the node that was named",
	}
	if site := job.Needs.GetSite(); job.Needs.GetFlow() {
		reasons[wire.Task_NEAR] = "To the node that was planned, or that held most of the inputs"
		reasons[wire.Task_FAR] = "To another node, since moving the data was quicker than waiting for a slot"
	} else if site != "" {
		reasons[wire.Task_ANYWHERE] += " in site " + site
		reasons[wire.Task_FAR] = "Away from the data, since no node in site " + site + " both held it and had a slot within locality.wait"
	}
	for _, placed := range slices.Sorted(maps.Keys(counts)) {
		lines = append(lines, fmt.Sprintf("%s: %s (%s).", reasons[placed], names.Count(counts[placed], "task"), strings.Join(examples[placed], ", ")))
	}
	return lines
}
