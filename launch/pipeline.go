package launch

import "bytes"

// lendResting keeps a pipeline of jobs from waiting on itself for slots. A job lends its slots while its output is
// not being read, and while its input is another job's output. It looks at j, and at the jobs that j feeds.
func (c *Coordinator) lendResting(j *job) {
	if j.plan == nil {
		return
	}
	c.sched.SetResting(j.queue, j.blocked || c.isFed(j))
	if j.plan.Spec.StdoutPipe == nil {
		return
	}
	for reader := range c.loaded {
		if j.feeds(reader) {
			c.sched.SetResting(reader.queue, reader.blocked || c.isFed(reader))
		}
	}
}

func (j *job) feeds(reader *job) bool {
	pipe := j.plan.Spec.StdoutPipe
	return pipe != nil && j != reader && j.record.User == reader.record.User && bytes.Equal(pipe, reader.plan.Spec.StdinPipe) && reader.layout.Stdin()
}

func (c *Coordinator) isFed(j *job) bool {
	if j.plan.Spec.StdinPipe == nil {
		return false
	}
	for writer := range c.loaded {
		if !writer.over && writer.feeds(j) {
			return true
		}
	}
	return false
}
