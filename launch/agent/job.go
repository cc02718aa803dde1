package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/mailbox"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const parallelFetches = 4

// job is what a job's tasks on this node share.
type job struct {
	agent *Agent
	// launch is replaced as nodes and grants change.
	launch atomic.Pointer[wire.Launch]
	ctx    context.Context
	cancel context.CancelFunc
	// tasks is guarded by the agent's mu.
	tasks map[*task]bool
	busy  sync.WaitGroup

	smalls smallQueue

	mu sync.Mutex
	// staged is by subjob.
	staged map[int]*staged
	// stagings are the directories that were made for those.
	stagings []string
	// mounts are replicas from other disks, within those.
	mounts []string
}

// staged is the job's whole files on this node. They are fetched once, by whichever task is first.
type staged struct {
	ready chan struct{}
	err   error
	// name is their directory in the view.
	name string
	// archive, program and script are local paths, if the job needs those.
	archive, program, script string
	programDigest            *wire.Fragment
	// The bytes that it took are counted for one task.
	local, remote atomic.Int64

	mu    sync.Mutex
	files []checkedFile
}

// checkedFile is how a staged file was when it passed its check.
type checkedFile struct {
	local, source string
	info          os.FileInfo
}

// recheck fails if a file has changed since. The tasks that come later then get it afresh.
func (j *job) recheck(s *staged) error {
	for _, file := range s.files {
		if now, err := os.Stat(file.local); err != nil || !untouched(file.info, now) {
			j.discard(s)
			return wire.Faultf(wire.Fault_CORRUPT, "its copy of %s changed while the task ran", names.Quote(file.source))
		}
	}
	return nil
}

func (j *job) discard(s *staged) {
	j.mu.Lock()
	defer j.mu.Unlock()
	maps.DeleteFunc(j.staged, func(_ int, other *staged) bool { return other == s })
}

var nothingStaged = &staged{}

func newJob(a *Agent) *job {
	j := &job{agent: a, tasks: map[*task]bool{}, staged: map[int]*staged{}, smalls: smallQueue{complete: mailbox.NewBell()}}
	j.ctx, j.cancel = context.WithCancel(context.Background())
	return j
}

func (j *job) close() {
	j.cancel()
	j.busy.Wait()
	j.unmount()
	for _, dir := range j.stagings {
		_ = removeAll(dir)
	}
}

func (j *job) stage(r *run) (*staged, error) {
	whole := j.launch.Load()
	subjob, launch := whole.SubjobOf(r.Rank)
	if launch.Files == nil && launch.Shipped == nil && launch.Program == nil && !hasScript(launch) {
		return nothingStaged, nil
	}
	j.mu.Lock()
	s := j.staged[subjob]
	if s == nil {
		s = &staged{ready: make(chan struct{}), name: fmt.Sprintf("job%d.%d", launch.Job, len(j.stagings))}
		j.staged[subjob], j.stagings = s, append(j.stagings, r.view.made(s.name))
		f := &fetcher{Agent: j.agent, job: j, launch: launch, account: r.account, view: r.view, pages: whole.Pages, staged: s}
		j.busy.Go(func() { j.fill(f) })
	}
	j.mu.Unlock()
	select {
	case <-s.ready:
		r.outcome.LocalBytes, r.outcome.RemoteBytes = s.local.Swap(0), s.remote.Swap(0)
		return s, s.err
	case <-r.ctx.Done():
		return nil, r.ctx.Err()
	}
}

func (j *job) fill(f *fetcher) {
	s := f.staged
	defer close(s.ready)
	work, ctx := errgroup.WithContext(j.ctx)
	work.SetLimit(parallelFetches)
	f.ctx = ctx
	for _, file := range f.launch.Files {
		work.Go(func() error { return cmp.Or(f.whole(file), f.note(file)) })
	}
	work.Go(f.shipped)
	work.Go(f.script)
	if s.err = work.Wait(); s.err == nil && f.view.mounted {
		s.err = f.view.show(s.name)
	} else if s.err == nil {
		s.err = freeze(f.view.made(s.name))
	}
	if s.err != nil {
		j.discard(s)
		_ = removeAll(f.view.made(s.name))
	}
}
