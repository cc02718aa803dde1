package agent

import (
	"io"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
)

const (
	// maxCopiedInput is the size up to which a task of a workflow gets a copy of an input, to do with as it likes.
	maxCopiedInput = 8 << 20
	// maxInlineCommand is below the kernel's limit on one argument.
	maxInlineCommand = 100 << 10
)

// launchOfStep returns the launch that a job would have if it had only that task.
func launchOfStep(job *wire.Launch, step *wire.StepLaunch) *wire.Launch {
	spec := proto.CloneOf(job.Spec)
	spec.Dir, spec.Env = nil, wire.Overlay(spec.Env, step.Env)
	spec.Cpus, spec.LimitCpus, spec.Memory, spec.TimeLimitNanos = step.Cpus, step.LimitCpus, step.Memory, step.TimeLimitNanos
	return &wire.Launch{Job: job.Job, User: job.User, Account: job.Account, Lease: job.Lease, Size: job.Size, Spec: spec}
}

// prepareStep fills a task's directory with its inputs and the directories of its outputs, and returns its command line.
func (r *run) prepareStep(dir string) ([]string, error) {
	made := map[string]bool{dir: true}
	local := func(name []byte) (string, error) {
		file := filepath.Join(dir, string(name))
		if parent := filepath.Dir(file); !made[parent] {
			made[parent] = true
			return file, r.account.Do(func() error { return os.MkdirAll(parent, 0o755) })
		}
		return file, nil
	}
	for _, wanted := range r.Step.Outputs {
		file, err := local(wanted.Name)
		if err != nil {
			return nil, err
		}
		r.outputs = append(r.outputs, r.newOutput(wanted, file))
	}
	work, ctx := errgroup.WithContext(r.ctx)
	work.SetLimit(parallelFetches)
	f := &stepFetcher{fetcher: fetcher{Agent: r.agent, ctx: ctx, launch: r.launch, pages: r.Step.Pages, staged: &staged{}}, run: r}
	f.compresses = sync.OnceValue(func() bool { return compressesInPlace(r.Step.Command) })
	for _, input := range r.Step.Files {
		file, err := local(input.Name)
		work.Go(func() error {
			if err != nil {
				return err
			}
			return f.place(input, file)
		})
	}
	err := work.Wait()
	r.outcome.LocalBytes, r.outcome.RemoteBytes = f.staged.local.Load(), f.staged.remote.Load()
	if r.outcome.Local = r.outcome.RemoteBytes == 0; err != nil || len(r.Step.Command) <= maxInlineCommand {
		return commandLine(string(r.Step.Command)), err
	}
	script, err := r.slot.addFile("command", r.Step.Command)
	return []string{shell, script}, err
}

// stepFetcher puts a task's inputs in its directory as plain files, since programs treat symbolic links differently.
type stepFetcher struct {
	fetcher
	run *run
	// compresses reads the command once, and only for a task with a large input.
	compresses func() bool
	mu         sync.Mutex
}

func (f *stepFetcher) place(file *wire.StagedFile, name string) error {
	pieces, size := f.pieces(file)
	mode := os.FileMode(0o644)
	if file.Executable {
		mode = 0o755
		// A process that was forked meanwhile holds the file open for writing, and so keeps it from being run.
		defer awaitForks()
	}
	shared := size > maxCopiedInput && !f.run.CopyInput && !f.compresses()
	if f.remoteBytes(pieces) == 0 {
		if shared && len(pieces) == 1 && pieces[0].from == 0 && !file.Executable && f.linkReplica(pieces[0].Fragment, name) == nil {
			f.staged.local.Add(size)
			return nil
		} else if !shared {
			f.staged.local.Add(size)
			_, err := f.writeFileAs(f.run.account, name, mode, size, f.source(file, pieces))
			return err
		}
	}
	return f.cached(file, pieces, size, func(cached *os.File, digest *wire.Fragment) error {
		if shared {
			return f.link(cached.Name(), name, &input{replica: digest, checked: true})
		}
		_, err := f.writeFileAs(f.run.account, name, mode, size, func(w io.Writer) error {
			_, err := io.Copy(w, io.NewSectionReader(cached, 0, size))
			return err
		})
		return err
	})
}

func awaitForks() {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
}

// linkReplica hands the task the replica itself, which is checked while it runs.
func (f *stepFetcher) linkReplica(fragment *wire.Fragment, name string) error {
	release, err := f.guard.hold(fragment)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.run.later(release)
	f.mu.Unlock()
	return f.link(f.Store.Path(fragment.Id), name, &input{replica: fragment, store: f.Store})
}

func (f *stepFetcher) link(from, name string, in *input) (err error) {
	if err := f.run.slot.link(from, name); err != nil {
		return err
	}
	if in.file, err = f.run.account.OpenFile(name, os.O_RDONLY, 0); err != nil {
		return err
	}
	in.path, in.opened = name, time.Now()
	in.before, err = in.file.Stat()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.run.later(func() { in.file.Close() })
	f.run.inputs = append(f.run.inputs, in)
	return err
}
