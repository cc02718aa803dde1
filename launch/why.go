package launch

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"gridfield/internal/wallclock"
)

// Why says what keeps a live job's next task from starting.
func (c *Coordinator) Why(id uint64) ([]string, error) {
	var found []string
	if err := c.ask(func() error {
		if j := c.jobs[id]; j != nil && !j.over {
			found = c.obstacles(j)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	return found, nil
}

func (c *Coordinator) obstacles(j *job) (reasons []string) {
	say := func(holds bool, format string, args ...any) {
		if holds {
			reasons = append(reasons, fmt.Sprintf(format, args...))
		}
	}
	awaited := slices.Sorted(maps.Keys(j.awaited))
	say(j.held, "It is held; to let it go, run: gf release %d", j.record.Id)
	say(awaited != nil, "It waits for the end of job %s.", strings.ReplaceAll(strings.Trim(fmt.Sprint(awaited[:min(len(awaited), 20)]), "[]"), " ", ", "))
	say(j.early, "It is not to begin before %s.", time.Unix(0, j.record.Terms.GetBeginNanos()).Format(time.DateTime+" MST"))
	say(j.starved != nil, "It waits for nodes: %v.", j.starved)
	say(j.deferred != nil, "Some of its tasks wait for nodes: %v.", j.deferral)
	switch {
	case !j.isDue() || j.starved != nil:
	case j.binding:
		say(true, "Its inputs are being looked up.")
	case j.layout == nil:
		say(true, "It waits behind %d of your own jobs that need the same.", j.line.front+max(0, slices.Index(j.line.parked, j)))
	case !j.record.Detached && j.watch == nil:
		say(true, "It waits for its gfrun, which is out of touch.")
	default:
		for _, queue := range j.queues() {
			reason := c.sched.Why(queue, wallclock.Now())
			say(reason != "" && !slices.Contains(reasons, reason), "%s", reason)
		}
	}
	return reasons
}
