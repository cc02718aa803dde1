// Package agent runs a node's tasks: it gives each its inputs, starts it, keeps its output and reports how it ended.
package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"gridfield/fsnode/store"
	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
	"gridfield/launch/limit"
	"gridfield/launch/proc"
	"gridfield/launch/spool"
	"gridfield/launch/turns"
)

// progressDelay gathers a running task's output, and lets a short task's ride with its result.
const progressDelay = 25 * time.Millisecond

// Config is what an agent is assembled from.
type Config struct {
	Dir         string
	Name, Site  string
	Slots       int
	View        View
	Store       *store.Store
	Peers       *transfer.Client
	Credentials *session.Credentials
	// NoCgroups has limits held by watching, even where the daemon could make cgroups.
	NoCgroups bool
	// TaskProfile returns the profile that a task gets now, with a token of its own.
	TaskProfile func() session.Profile
	// News rings when Report has something to say.
	News mailbox.Bell
}

// Agent holds a node's tasks from their start until the leader says to forget them.
type Agent struct {
	Config
	// Clock follows the leader's.
	Clock    *turns.Clock
	switcher *turns.Switcher
	limits   *limit.Enforcer
	accounts *accounts
	tenants  *tenants
	disks    *diskViews
	spools   *spool.Area
	cache    *cache
	guard    *guard
	board    *switchboard
	null     *os.File
	running  sync.WaitGroup
	// alive ends when the agent closes. It bounds the work that outlasts a stopped task.
	alive context.Context
	die   context.CancelFunc

	mu    sync.Mutex
	jobs  map[uint64]*job
	tasks map[wire.AttemptKey]*task
	// arrived is closed and replaced when a task that reads the client's input starts.
	arrived chan struct{}
	closed  bool

	// newsMu is taken under spools' locks, so nothing is called while it is held.
	newsMu   sync.Mutex
	dirty    map[*task]bool
	reminded bool
}

func scratchDirs(dir string) []string {
	return []string{filepath.Join(dir, tasksDir), filepath.Join(dir, "spool"), filepath.Join(dir, "cache"), filepath.Join(dir, linksDir)}
}

// Sweep ends the tasks that a daemon in dir left running, and removes their cgroups and files.
func Sweep(dir string) error {
	return errors.Join(proc.Sweep(dir), limit.Sweep(dir), emptyScratch(dir))
}

func emptyScratch(dir string) error {
	var errs []error
	for _, scratch := range scratchDirs(dir) {
		// The directories themselves stay: one is the source of a mount.
		errs = append(errs, os.MkdirAll(scratch, 0o700), empty(scratch))
	}
	return errors.Join(errs...)
}

// New returns an agent with no tasks. Nothing is left of an earlier one's.
func New(config Config) (*Agent, error) {
	a := &Agent{
		Config: config, jobs: map[uint64]*job{}, tasks: map[wire.AttemptKey]*task{}, dirty: map[*task]bool{},
		arrived: make(chan struct{}), guard: newGuard(config.Store),
		spools: &spool.Area{Dir: filepath.Join(config.Dir, "spool"), Room: config.Store.Room},
		cache:  newCache(filepath.Join(config.Dir, "cache"), config.Store),
	}
	a.alive, a.die = context.WithCancel(context.Background())
	runner, err := proc.NewRunner(config.Dir)
	if err != nil {
		return nil, err
	}
	a.limits = limit.NewEnforcer(runner, config.Dir, !config.NoCgroups)
	if err := emptyScratch(config.Dir); err != nil {
		return nil, err
	}
	a.disks = &diskViews{config: &a.Config}
	a.disks.clear()
	a.tenants = &tenants{config: &a.Config, own: &tenant{view: config.View}, others: map[tenantKey]*tenant{}}
	if a.tenants.own.slots, err = newSlots(filepath.Join(config.Dir, tasksDir), config.Slots, config.TaskProfile); err != nil {
		return nil, err
	}
	if a.board, err = newSwitchboard(config.News); err != nil {
		return nil, err
	}
	a.Clock = turns.NewClock(config.News)
	if a.switcher, err = turns.NewSwitcher(a.Clock); err != nil {
		return nil, err
	}
	a.null, err = os.Open(os.DevNull)
	a.accounts = &accounts{runner: runner, null: a.null, known: map[string]*knownAccount{}}
	return a, err
}

// Close ends every task.
func (a *Agent) Close() error {
	a.mu.Lock()
	a.closed = true
	for id := range a.jobs {
		a.endJob(id)
	}
	a.mu.Unlock()
	a.die()
	a.running.Wait()
	a.switcher.Close()
	a.limits.Close()
	a.board.close()
	a.disks.clear()
	a.tenants.close()
	return Sweep(a.Dir)
}

// Obey carries out the leader's orders. It does not block.
func (a *Agent) Obey(orders *wire.Orders, launches []*wire.Launch) {
	a.switcher.Obey(orders)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed {
		return
	}
	for _, launch := range launches {
		if a.jobs[launch.Job] == nil {
			a.jobs[launch.Job] = newJob(a)
		}
		a.jobs[launch.Job].launch.Store(launch)
	}
	for _, start := range orders.GetStarts() {
		if j := a.jobs[start.Id.Job]; j != nil && a.tasks[start.Id.Key()] == nil {
			a.start(j, start)
		}
	}
	for id, barrier := range orders.GetReleases() {
		a.board.release(id, barrier)
	}
	for _, id := range orders.GetAdmitted() {
		if t := a.tasks[id.Key()]; t != nil {
			t.gate.admitted.Ring()
		}
	}
	for _, id := range orders.GetStops() {
		if t := a.tasks[id.Key()]; t != nil {
			t.cancel(errStopped)
		}
	}
	for _, id := range orders.GetForget() {
		if t := a.tasks[id.Key()]; t != nil {
			a.forget(t)
		}
	}
	for _, id := range orders.GetEndedJobs() {
		a.endJob(id)
	}
}

func (a *Agent) start(j *job, start *wire.Start) {
	t := newTask(j, start)
	t.member = a.board.join(j.launch.Load(), start.Rank)
	a.tasks[start.Id.Key()], j.tasks[t] = t, true
	if start.Stdin {
		close(a.arrived)
		a.arrived = make(chan struct{})
	}
	j.busy.Add(1)
	a.running.Go(func() {
		defer j.busy.Done()
		t.run()
	})
}

// forget drops a task. One that still runs is stopped, and reports its end all the same, which frees its slots.
func (a *Agent) forget(t *task) {
	t.cancel(errStopped)
	for _, s := range t.spools {
		s.Discard()
	}
	delete(t.job.tasks, t)
	if t.forgotten = true; t.result != nil {
		a.drop(t)
	}
}

// drop lets go of a task that has both ended and been forgotten.
func (a *Agent) drop(t *task) {
	delete(a.tasks, t.Id.Key())
	t.closeLogs()
}

func (a *Agent) endJob(id uint64) {
	j := a.jobs[id]
	if j == nil {
		return
	}
	delete(a.jobs, id)
	a.board.forget(id)
	for t := range j.tasks {
		a.forget(t)
	}
	a.running.Go(j.close)
}

func (a *Agent) finish(t *task, result *wire.TaskReport) {
	a.mu.Lock()
	if t.result = result; t.forgotten {
		a.drop(t)
	}
	a.mu.Unlock()
	a.notice(t, true)
}

// notice has a task's state reported, now or soon.
func (a *Agent) notice(t *task, urgent bool) {
	a.newsMu.Lock()
	defer a.newsMu.Unlock()
	a.dirty[t] = true
	if urgent {
		a.News.Ring()
	} else if !a.reminded {
		a.reminded = true
		time.AfterFunc(progressDelay, func() {
			a.newsMu.Lock()
			a.reminded = false
			a.newsMu.Unlock()
			a.News.Ring()
		})
	}
}

// Report adds the tasks that have news or, for the first report of a session, all tasks and jobs.
func (a *Agent) Report(report *wire.Report, first bool) {
	a.newsMu.Lock()
	news := a.dirty
	a.dirty = map[*task]bool{}
	a.newsMu.Unlock()
	a.mu.Lock()
	defer a.mu.Unlock()
	if first {
		for id := range a.jobs {
			report.Jobs = append(report.Jobs, id)
		}
		for _, t := range a.tasks {
			news[t] = true
		}
	}
	for t := range news {
		report.Tasks = append(report.Tasks, t.report())
	}
	// After the tasks, so that no result arrives ahead of the abort that explains it.
	report.Worlds = a.board.report(first)
}

// task returns a task that the leader has started here, waiting a moment for its order to arrive.
func (a *Agent) task(key wire.AttemptKey, patience time.Duration) (*task, error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for {
		a.mu.Lock()
		t, arrived := a.tasks[key], a.arrived
		a.mu.Unlock()
		if t != nil {
			return t, nil
		}
		select {
		case <-arrived:
		case <-ctx.Done():
			return nil, wire.Faultf(wire.Fault_UNAVAILABLE, "it does not have that task")
		}
	}
}
