package state

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const (
	maxQueueSize  = 64 << 10
	minutesPerDay = 24 * 60
)

// Queues returns every queue, in name order.
func (tx *Tx) Queues() []*wire.Queue {
	queues := slices.Collect(records[wire.Queue](tx, key(tableQueues)))
	if i, set := slices.BinarySearchFunc(queues, wire.DefaultQueue, func(q *wire.Queue, name string) int { return cmp.Compare(q.Name, name) }); !set {
		queues = slices.Insert(queues, i, &wire.Queue{Name: wire.DefaultQueue})
	}
	return queues
}

// Resources returns the counted resources, in name order.
func (tx *Tx) Resources() []*wire.Resource {
	return slices.Collect(records[wire.Resource](tx, key(tableResources)))
}

func (tx *Tx) queue(name string) (*wire.Queue, error) {
	if plainName.MatchString(name) {
		if queue := find[wire.Queue](tx, key(tableQueues, []byte(name))); queue != nil {
			return queue, nil
		} else if name == wire.DefaultQueue {
			return &wire.Queue{Name: name}, nil
		}
	}
	return nil, wire.Faultf(wire.Fault_NOT_FOUND, "there is no queue %s; see: gf queue", names.Quote(name))
}

// MayUse reports whether a queue's access list has the user.
func (a *Access) MayUse(queue *wire.Queue) bool {
	return queue.Users == nil && queue.Groups == nil || slices.Contains(queue.Users, a.user.Name) ||
		slices.ContainsFunc(queue.Groups, func(group string) bool { return slices.Contains(a.user.Groups, group) })
}

// Admit refuses a job that its queue does not take, or that follows a job which is not there. It fills in what the queue decides.
func (a *Access) Admit(spec *wire.JobSpec) error {
	terms := spec.Terms
	terms.Queue = cmp.Or(terms.Queue, wire.DefaultQueue)
	queue, err := a.queue(terms.Queue)
	switch {
	case err != nil:
		return err
	case !a.MayUse(queue):
		return wire.Faultf(wire.Fault_DENIED, "user %s may not use queue %s; see: gf queue", a.user.Name, queue.Name)
	case queue.TimeLimitNanos > 0 && slices.ContainsFunc(spec.Subspecs(), func(s *wire.JobSpec) bool { return s.TimeLimitNanos > queue.TimeLimitNanos }):
		return wire.Faultf(wire.Fault_LIMIT, "a task in queue %s can run for at most %v", queue.Name, time.Duration(queue.TimeLimitNanos))
	}
	spec.TimeLimitNanos = cmp.Or(spec.TimeLimitNanos, queue.TimeLimitNanos)
	for _, list := range [][]uint64{terms.After, terms.AfterAny} {
		for i, id := range list {
			job, err := a.VisibleJob(id)
			if err != nil {
				return wire.Faultf(wire.AsFault(err).Kind, "the job cannot wait for another: %v", err)
			}
			list[i] = job.Id
		}
	}
	return nil
}

func (c *change) setPolicy(op *wire.Policy) error {
	if err := c.needAdmin("change queues and resources"); err != nil {
		return err
	}
	switch change := op.GetChange().(type) {
	case *wire.Policy_SetQueue:
		return c.setQueue(change.SetQueue)
	case *wire.Policy_RemoveQueue:
		name := change.RemoveQueue
		if _, err := c.queue(name); err != nil {
			return err
		} else if name == wire.DefaultQueue {
			return wire.Faultf(wire.Fault_INVALID, "queue %s cannot be removed; it can be paused, or closed to users", name)
		}
		return c.removeUnused(key(tableQueues, []byte(name)), "queue "+name, func(t *wire.Terms) bool { return t.GetQueue() == name })
	case *wire.Policy_SetResource:
		if err := checkName("a resource", change.SetResource.GetName()); err != nil {
			return err
		}
		c.put(key(tableResources, []byte(change.SetResource.Name)), change.SetResource)
		return nil
	default:
		name := op.GetRemoveResource()
		isNamed := func(r *wire.Resource) bool { return r.Name == name }
		if !slices.ContainsFunc(c.Resources(), isNamed) {
			return noSuch("resource", name)
		}
		return c.removeUnused(key(tableResources, []byte(name)), "resource "+name, func(t *wire.Terms) bool { return slices.ContainsFunc(t.GetResources(), isNamed) })
	}
}

func (c *change) setQueue(queue *wire.Queue) error {
	malformed := func(w *wire.Window) bool {
		return w.Days == 0 || w.Days >= 1<<7 || w.FromMinute >= minutesPerDay || w.ToMinute > minutesPerDay
	}
	switch err := checkName("a queue", queue.GetName()); {
	case err != nil:
		return err
	case proto.Size(queue) > maxQueueSize:
		return wire.Faultf(wire.Fault_LIMIT, "a queue's lists can take at most %d KiB; name groups in place of users", maxQueueSize>>10)
	case queue.TimeLimitNanos < 0 || slices.ContainsFunc(queue.Windows, malformed):
		return wire.Faultf(wire.Fault_INVALID, "a window needs a day and two times of day, and a time limit cannot be negative")
	}
	old := find[wire.Queue](c.Tx, key(tableQueues, []byte(queue.Name)))
	// Names that are there already may stay, even if they have since been removed.
	for _, user := range queue.Users {
		if c.Account(user) == nil && !slices.Contains(old.GetUsers(), user) {
			return noSuch("user", user)
		}
	}
	for _, group := range queue.Groups {
		if !c.hasGroup(group) && !slices.Contains(old.GetGroups(), group) {
			return noSuch("group", group)
		}
	}
	c.put(key(tableQueues, []byte(queue.Name)), queue)
	return nil
}

func (c *change) removeUnused(at []byte, what string, uses func(*wire.Terms) bool) error {
	for job := range c.LiveJobs() {
		if !job.Over() && uses(job.Terms) {
			return wire.Faultf(wire.Fault_NOT_EMPTY, "%s is needed by job %d; wait for it, or cancel it", what, job.Id)
		}
	}
	c.delete(at)
	return nil
}
