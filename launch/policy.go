package launch

import (
	"time"
	// Queues name their time zones, and a server may have no database of them.
	_ "time/tzdata"

	"gridfield/internal/wire"
	"gridfield/launch/sched"
	"gridfield/meta/state"
)

// Configure takes up the settings, the queues and the resources as they now are.
func (c *Coordinator) Configure() error { return c.read(c.configure) }

func (c *Coordinator) configure(tx *state.Tx) error {
	settings, err := tx.Settings()
	if err != nil {
		return err
	}
	c.sched.LocalityWait, c.sched.Slices = settings.LocalityWait, settings.GangSlices
	c.setQuantum(settings.GangQuantum)
	var queues []sched.Queue
	for _, queue := range tx.Queues() {
		location, err := time.LoadLocation(queue.Zone)
		if err != nil {
			// Another server knew the zone. To guess would open the queue at the wrong time.
			location, queue.Paused = time.UTC, true
		}
		queues = append(queues, sched.Queue{Queue: queue, Location: location})
	}
	c.sched.SetPolicy(queues, tx.Resources())
	return nil
}

// CountUse fills in how much of each queue and resource is in use.
func (c *Coordinator) CountUse(list *wire.QueueList) error {
	return c.ask(func() error {
		for _, q := range list.Queues {
			q.SlotsUsed = uint32(c.sched.QueueUsed(q.Queue.Name))
		}
		for _, r := range list.Resources {
			r.Used = uint32(c.sched.ResourceUsed(r.Resource.Name))
		}
		return nil
	})
}
