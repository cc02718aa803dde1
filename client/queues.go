package client

import (
	"context"
	"time"

	"gridfield/internal/wire"
)

// DefaultQueue is the queue of a job that names none. It always exists.
const DefaultQueue = wire.DefaultQueue

// Window is a time of day on some days of the week. One whose To is not after its From runs past midnight.
type Window struct {
	// Days is indexed by time.Weekday.
	Days [7]bool
	// From and To count from midnight, in whole minutes.
	From, To time.Duration
}

// Queue limits the jobs that name it. A zero is no limit.
type Queue struct {
	Name string
	// Users and Groups may use it. With neither, everyone may.
	Users, Groups []string
	// Its jobs go before those of a queue with a lower Priority.
	Priority int
	// Slots is the most in use at once by all its jobs, and UserSlots by those of one user.
	Slots, UserSlots int
	// TimeLimit is the longest of a task, and that of a task which asks for none.
	TimeLimit time.Duration
	// Tasks start only within Windows, if there are any, in the time zone with the IANA name Zone.
	Windows []Window
	Zone    string
	Paused  bool

	// SlotsUsed and Allowed, which says that the user may use it, are only reported.
	SlotsUsed int
	Allowed   bool
}

// Pool is a counted resource, and how much of it is in use.
type Pool struct {
	Resource
	Used int `json:"used"`
}

// Queues returns the queues and the counted resources, in name order.
func (c *Client) Queues(ctx context.Context) ([]Queue, []Pool, error) {
	list, err := c.meta.Queues(ctx, &wire.Empty{})
	return convert(list.GetQueues(), queueOf), convert(list.GetResources(), func(r *wire.ResourceStatus) Pool {
		return Pool{resourceOf(r.Resource), int(r.Used)}
	}), c.meta.Explain(err)
}

func queueOf(s *wire.QueueStatus) Queue {
	q := s.Queue
	return Queue{
		Name: q.Name, Users: q.Users, Groups: q.Groups, Priority: int(q.Priority), Slots: int(q.Slots), UserSlots: int(q.UserSlots),
		TimeLimit: time.Duration(q.TimeLimitNanos), Zone: q.Zone, Paused: q.Paused, SlotsUsed: int(s.SlotsUsed), Allowed: s.Allowed,
		Windows: convert(q.Windows, func(w *wire.Window) Window {
			window := Window{From: time.Duration(w.FromMinute) * time.Minute, To: time.Duration(w.ToMinute) * time.Minute}
			for day := range window.Days {
				window.Days[day] = w.Days>>day&1 == 1
			}
			return window
		}),
	}
}

// SetQueue makes a queue, or replaces the one of that name.
func (c *Client) SetQueue(ctx context.Context, q Queue) error {
	if min(q.Slots, q.UserSlots) < 0 || max(q.Slots, q.UserSlots, q.Priority, -q.Priority) > 1<<30 {
		return wire.Faultf(wire.Fault_INVALID, "a count or a priority is out of range")
	}
	return c.setPolicy(ctx, &wire.Policy{Change: &wire.Policy_SetQueue{SetQueue: &wire.Queue{
		Name: text(q.Name), Users: convert(q.Users, text), Groups: convert(q.Groups, text), Priority: int32(q.Priority),
		Slots: uint32(q.Slots), UserSlots: uint32(q.UserSlots), TimeLimitNanos: int64(q.TimeLimit), Zone: text(q.Zone), Paused: q.Paused,
		Windows: convert(q.Windows, func(w Window) *wire.Window {
			window := &wire.Window{FromMinute: uint32(w.From / time.Minute), ToMinute: uint32(w.To / time.Minute)}
			for day, open := range w.Days {
				if open {
					window.Days |= 1 << day
				}
			}
			return window
		}),
	}}})
}

// RemoveQueue removes a queue in which no job is left.
func (c *Client) RemoveQueue(ctx context.Context, name string) error {
	return c.setPolicy(ctx, &wire.Policy{Change: &wire.Policy_RemoveQueue{RemoveQueue: text(name)}})
}

// SetResource says how much of a counted resource the cluster has.
func (c *Client) SetResource(ctx context.Context, r Resource) error {
	if r.Count < 0 || r.Count > 1<<30 {
		return wire.Faultf(wire.Fault_INVALID, "the count is out of range")
	}
	return c.setPolicy(ctx, &wire.Policy{Change: &wire.Policy_SetResource{SetResource: &wire.Resource{Name: text(r.Name), Count: uint32(r.Count)}}})
}

// RemoveResource removes a counted resource that no job is left to need.
func (c *Client) RemoveResource(ctx context.Context, name string) error {
	return c.setPolicy(ctx, &wire.Policy{Change: &wire.Policy_RemoveResource{RemoveResource: text(name)}})
}

func (c *Client) setPolicy(ctx context.Context, policy *wire.Policy) error {
	_, err := c.meta.SetPolicy(ctx, policy)
	return c.meta.Explain(err)
}
