package state

import (
	"bytes"

	"gridfield/internal/wire"
)

func outlineKey(job uint64) []byte { return key(tableOutlines, u64(job)) }
func freshKey(job uint64) []byte   { return key(tableFresh, u64(job)) }

// markFresh records which of a workflow's tasks were up to date, since those have no records of their own.
func (c *change) markFresh(job *wire.Job, tasks []*wire.Range) {
	if tasks == nil {
		return
	}
	bits := c.freshBits(job)
	for _, r := range tasks {
		for task := r.First; task <= r.Last && task < job.Tasks; task++ {
			bits[task/8] |= 1 << (task % 8)
		}
	}
	c.putRaw(freshKey(job.Id), bits)
}

func (tx *Tx) freshBits(job *wire.Job) []byte {
	if bits, saved := tx.raw(freshKey(job.Id)); saved {
		return bytes.Clone(bits)
	}
	return make([]byte, job.Tasks/8+1)
}

// Outline returns a workflow's steps, with their tasks counted by state.
func (tx *Tx) Outline(job *wire.Job) (*wire.Outline, error) {
	outline := find[wire.Outline](tx, outlineKey(job.Id))
	if !job.Needs.GetFlow() {
		return nil, wire.Faultf(wire.Fault_INVALID, "job %d is not a workflow", job.Id)
	} else if outline == nil {
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "the graph of job %d was not kept; only one of up to %d MiB is", job.Id, wire.MaxOutlineSize>>20)
	}
	fresh, task := tx.freshBits(job), 0
	for _, step := range outline.Steps {
		for range step.Tasks {
			step.Fresh += uint32(fresh[task/8] >> (task % 8) & 1)
			task++
		}
	}
	for task := range tx.Tasks(job, 0) {
		switch step, outcome := outline.Steps[task.Step], task.Outcome; {
		case outcome.Failed():
			step.Failed++
		case outcome.GetStopped(), task.Running && job.Lease == nil:
			step.Stopped++
		case outcome != nil:
			step.Succeeded++
		case task.Running:
			step.Running++
		}
	}
	return outline, nil
}
