package sched

import (
	"math/rand/v2"
	"slices"
	"time"

	"gridfield/internal/wire"
)

// taskWindow is how many of a job's tasks wait at once, as in the coordinator.
const taskWindow = 16384

type failer interface {
	Fatalf(format string, args ...any)
}

// work is a job, how its tasks behave, and what has become of them.
type work struct {
	*Job
	tasks, copies int
	// A task takes between takes and takes+jitter.
	takes, jitter time.Duration
	together      *Gang
	only          []NodeID

	queued, active, begun, done, local int
	near                               map[int][]NodeID
	first, last                        time.Time
}

type event struct {
	at time.Time
	do func()
}

// simulator runs jobs on a scheduler, and checks each placement against accounts of its own.
type simulator struct {
	*Scheduler
	t          failer
	random     *rand.Rand
	now, again time.Time
	events     []event
	machines   []Node
	policy     []Queue
	stock      []*wire.Resource
	jobs       []*work
	byJob      map[*Job]*work
	inUse      map[account]int64
	busy       time.Duration
}

// account is something that has a limit.
type account struct {
	what, name string
	node       NodeID
}

func newSimulator(t failer, now time.Time) *simulator {
	return &simulator{
		Scheduler: &Scheduler{LocalityWait: 3 * time.Second}, t: t, random: rand.New(rand.NewPCG(1, 1)), now: now,
		byJob: map[*Job]*work{}, inUse: map[account]int64{},
	}
}

func (s *simulator) addNode(slots int, memory int64) {
	s.machines = append(s.machines, Node{ID: NodeID(len(s.machines) + 1), Slots: slots, Memory: memory})
	s.setState(NodeID(len(s.machines)), Ready)
}

func (s *simulator) setState(id NodeID, state State) {
	s.machines[id-1].State = state
	s.SetNode(s.machines[id-1])
}

func (s *simulator) after(delay time.Duration, do func()) {
	at := s.now.Add(delay)
	i, _ := slices.BinarySearchFunc(s.events, at.Add(1), func(e event, t time.Time) int { return e.at.Compare(t) })
	s.events = slices.Insert(s.events, i, event{at, do})
}

func (s *simulator) submit(w *work) error {
	w.ID, w.near = uint64(len(s.jobs)+1), map[int][]NodeID{}
	if w.together != nil {
		w.together.Size, w.queued = w.tasks, w.tasks
		w.EnqueueGang(*w.together)
	}
	if err := s.CouldFit(w.Job); err != nil {
		return err
	}
	s.jobs, s.byJob[w.Job] = append(s.jobs, w), w
	s.Add(w.Job)
	s.topUp(w)
	return nil
}

func (s *simulator) topUp(w *work) {
	for ; w.queued < w.tasks && w.Waiting() < taskWindow; w.queued++ {
		near := slices.Clone(w.only)
		for len(near) < min(w.copies, len(s.machines)) {
			if id := NodeID(1 + s.random.IntN(len(s.machines))); !slices.Contains(near, id) {
				near = append(near, id)
			}
		}
		w.near[w.queued] = near
		w.Enqueue(Task{Index: w.queued, Near: near, Only: w.only != nil})
	}
}

// runFor plans after each batch of events, and whenever the scheduler asks.
func (s *simulator) runFor(length time.Duration) {
	for end := s.now.Add(length); ; {
		s.plan()
		next := end.Add(1)
		if len(s.events) > 0 && s.events[0].at.Before(next) {
			next = s.events[0].at
		}
		if !s.again.IsZero() && s.again.Before(next) {
			next = s.again
		}
		if next.After(end) {
			s.pass(end)
			return
		}
		for s.pass(next); len(s.events) > 0 && !s.events[0].at.After(s.now); {
			e := s.events[0]
			s.events = s.events[1:]
			e.do()
		}
	}
}

func (s *simulator) pass(until time.Time) {
	s.busy += until.Sub(s.now) * time.Duration(s.inUse[account{what: "cluster"}])
	s.now = until
}

func (s *simulator) plan() {
	var placements []Placement
	if placements, s.again = s.Plan(s.now); !s.again.IsZero() && !s.again.After(s.now) {
		s.t.Fatalf("asked at %v to plan again at %v", s.now, s.again)
	}
	for _, p := range placements {
		s.begin(s.byJob[p.Job], p)
	}
	for _, p := range placements {
		w := s.byJob[p.Job]
		if s.topUp(w); w.together != nil && w.begun != w.tasks {
			s.t.Fatalf("gang %d started %d of %d ranks", w.ID, w.begun, w.tasks)
		}
	}
}

func (s *simulator) begin(w *work, p Placement) {
	near, waited := w.near[p.Index]
	delete(w.near, p.Index)
	local := slices.Contains(near, p.Node)
	if !waited && w.together == nil || w.only != nil && !local || s.machines[p.Node-1].State != Ready {
		s.t.Fatalf("task %d of job %d may not start on node %d", p.Index, w.ID, p.Node)
	}
	if q := s.queueOf(w); q.GetPaused() || !insideWindows(q, s.now, w.Limit) {
		s.t.Fatalf("job %d started at %v, when queue %s was shut", w.ID, s.now, w.Queue)
	}
	if w.begun++; w.begun == 1 {
		w.first = s.now
	}
	if local {
		w.local++
	}
	s.account(w, p.Node, +1)
	s.after(w.takes+time.Duration(s.random.Int64N(int64(w.jitter)+1)), func() {
		s.Release(p, s.now)
		s.account(w, p.Node, -1)
		if w.done++; w.done == w.tasks {
			w.last = s.now
			s.Remove(w.Job)
		}
	})
}

func (s *simulator) queueOf(w *work) Queue {
	if i := slices.IndexFunc(s.policy, func(q Queue) bool { return q.Name == w.Queue }); i >= 0 {
		return s.policy[i]
	}
	return Queue{}
}

func (s *simulator) account(w *work, id NodeID, tasks int64) {
	use := func(a account, each, limit int64) {
		if s.inUse[a] += tasks * each; tasks > 0 && limit > 0 && s.inUse[a] > limit {
			s.t.Fatalf("job %d takes %+v to %d, past %d", w.ID, a, s.inUse[a], limit)
		}
	}
	cpus, machine, q := int64(w.CPUs), s.machines[id-1], s.queueOf(w)
	use(account{what: "cluster"}, cpus, 0)
	use(account{what: "user", name: w.User}, cpus, 0)
	use(account{what: "slots", node: id}, cpus, int64(machine.Slots))
	use(account{what: "memory", node: id}, w.Memory, machine.Memory)
	use(account{what: "queue", name: w.Queue}, cpus, int64(q.GetSlots()))
	use(account{what: "user in " + w.Queue, name: w.User}, cpus, int64(q.GetUserSlots()))
	for _, r := range w.Resources {
		i := slices.IndexFunc(s.stock, func(have *wire.Resource) bool { return have.Name == r.Name })
		use(account{what: "resource", name: r.Name}, int64(r.Count), int64(s.stock[i].Count))
	}
	if w.active += int(tasks); w.MaxRunning > 0 && w.active > w.MaxRunning {
		s.t.Fatalf("job %d runs %d tasks, past %d", w.ID, w.active, w.MaxRunning)
	}
}

// insideWindows reads the clock at each minute of a task's limit, so it shares no arithmetic with the scheduler.
func insideWindows(q Queue, start time.Time, limit time.Duration) bool {
	for t := start; len(q.GetWindows()) > 0 && t.Before(start.Add(max(1, limit))); t = t.Truncate(time.Minute).Add(time.Minute) {
		clock := t.In(q.zone())
		minute, today, yesterday := uint32(clock.Hour()*60+clock.Minute()), clock.Weekday(), (clock.Weekday()+6)%7
		if !slices.ContainsFunc(q.Windows, func(w *wire.Window) bool {
			overnight := w.ToMinute <= w.FromMinute
			return w.Days&(1<<today) != 0 && minute >= w.FromMinute && (overnight || minute < w.ToMinute) ||
				w.Days&(1<<yesterday) != 0 && overnight && minute < w.ToMinute
		}) {
			return false
		}
	}
	return true
}
