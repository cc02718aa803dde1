package agent

import (
	"cmp"
	"sync"

	"gridfield/internal/wire"
)

// keepLogs makes the logs and the small outputs of an attempt that counts durable, and puts the logs in its result.
func (r *run) keepLogs(result *wire.TaskReport) {
	if r.logs == nil {
		return
	}
	arrived := sync.OnceFunc(r.job.smalls.arrive)
	defer arrived()
	if r.showable.Load() {
		err := r.storeLogs(result, arrived)
		if err == nil {
			return
		}
		if r.outcome.Stopped {
			r.outcome.Reason = "its log could not be stored: " + wire.AsFault(err).Message
		} else {
			r.outcome.Setback, result.Outputs = wire.Blame(r.agent.Name, err), nil
		}
	}
	r.closeLogs()
}

func (r *run) storeLogs(result *wire.TaskReport, queued func()) error {
	var fragments [2]*wire.Fragment
	waiting := r.smallOutputs
	for i, log := range r.logs {
		fragment, whole, err := log.seal()
		if fragments[i] = fragment; whole != nil {
			waiting = append(waiting, newSmall(fragment, whole, route{}))
		} else if fragment != nil && err == nil {
			err = r.storeLarge(log, fragment)
		}
		if err != nil {
			return err
		}
	}
	r.job.smalls.add(r, waiting)
	queued()
	var err error
	for _, s := range waiting {
		err = cmp.Or(err, <-s.stored)
	}
	if err == nil {
		result.StdoutLog, result.StderrLog = fragments[0], fragments[1]
	}
	return err
}

// logPlacement is that of the latest launch, which knows best which nodes are up.
func (j *job) logPlacement() *wire.Placement { return j.launch.Load().LogPlacement }

func (r *run) storeLarge(log *taskLog, fragment *wire.Fragment) error {
	if err := log.writer.Commit(); err != nil {
		return err
	}
	settle(r.replicateStored(r.agent.alive, r.job.logPlacement(), fragment))
	return nil
}
