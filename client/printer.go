package client

import (
	"cmp"
	"context"
	"io"
	"maps"
	"slices"

	"gridfield/client/internal/terminal"
	"gridfield/internal/mailbox"
	"gridfield/internal/wire"
)

// maxPulls bounds the streams that are read from nodes at once. The others wait their turn.
const maxPulls = 64

// printer decides whose output is written when, and tells the leader what has been.
type printer struct {
	client  *Client
	job     *Job
	feed    *feed
	console *terminal.Console
	stdin   *stdin
	news    news

	// tasks have been heard of and are not printed yet. In an ordered job, only the one that is due prints.
	tasks   map[uint32]*printing
	printed []bool
	due     uint32
	// finished counts the tasks that have an outcome.
	finished int

	waiting []*cursor
	pulls   int
	pulled  *mailbox.Box[*cursor]
}

func newPrinter(c *Client, job *Job, f *feed) *printer {
	return &printer{client: c, job: job, feed: f, tasks: map[uint32]*printing{}, pulled: mailbox.New[*cursor]()}
}

// run returns when the job is over and all its output is written.
func (p *printer) run(ctx context.Context) error {
	for {
		select {
		case <-p.feed.bell:
		case <-p.pulled.Bell:
		case <-ctx.Done():
			return ctx.Err()
		}
		if p.news = p.feed.take(); p.news.accepted == nil {
			return p.news.err
		}
		if p.console == nil {
			p.begin(ctx)
		}
		if err := cmp.Or(p.step(ctx), p.console.Flush(), p.news.err); err != nil {
			return err
		}
		if p.news.ended != nil && len(p.tasks) == 0 {
			return p.console.Close()
		}
	}
}

func (p *printer) begin(ctx context.Context) {
	accepted := p.news.accepted
	style := terminal.Style{Writers: int(accepted.Tasks), EndLines: p.job.EndLines}
	if p.job.OutHeader != nil {
		style.HeaderLines = *p.job.OutHeader
	}
	if accepted.Ordered {
		style.Writers = 1
	}
	p.console = terminal.New(resting{cmp.Or(p.job.Stdout, io.Discard), p.feed}, resting{cmp.Or(p.job.Stderr, io.Discard), p.feed}, style)
	p.printed = make([]bool, accepted.Tasks)
	if accepted.Stdin {
		p.stdin = p.client.newStdin(ctx, p.job.Stdin, p.feed)
	}
	p.progress()
}

func (p *printer) progress() {
	if p.job.Progress != nil {
		p.job.Progress(p.finished, len(p.printed))
	}
}

func (p *printer) step(ctx context.Context) error {
	before := p.finished
	touched := p.absorb()
	if p.finished != before {
		p.progress()
	}
	for _, c := range p.pulled.Take() {
		p.pulls--
		if err := p.endPull(c); err != nil {
			return err
		}
		touched = append(touched, c.task.Task.Index)
	}
	if p.news.ended != nil {
		touched = slices.Collect(maps.Keys(p.tasks))
	}
	slices.Sort(touched)
	if err := p.advanceAll(touched); err != nil {
		return err
	}
	for ; p.pulls < maxPulls && len(p.waiting) > 0; p.waiting = p.waiting[1:] {
		p.pulls++
		p.startPull(ctx, p.waiting[0])
	}
	return nil
}

// absorb takes in the news, and returns the tasks that it concerns.
func (p *printer) absorb() (touched []uint32) {
	for index, latest := range p.news.tasks {
		if index == 0 && p.stdin != nil {
			p.stdin.follow(p.attemptOf(latest))
		}
		if p.printed[index] {
			// A new leader does not know what the last one was told.
			p.acknowledge(index)
			continue
		}
		t := p.tasks[index]
		if t == nil {
			t = newPrinting(p.console, p.job, latest)
			p.tasks[index] = t
		} else if t.Task.Outcome != nil {
			p.finished--
		}
		if t.update(latest); t.Task.Outcome != nil {
			p.finished++
		}
		touched = append(touched, index)
	}
	return touched
}

func (p *printer) advanceAll(touched []uint32) error {
	if !p.news.accepted.Ordered {
		for _, index := range touched {
			if err := p.advance(index); err != nil {
				return err
			}
		}
		return nil
	}
	for ; int(p.due) < len(p.printed); p.due++ {
		if err := p.advance(p.due); err != nil {
			return err
		}
		// A job that ended early has tasks that never started.
		if !p.printed[p.due] && (p.tasks[p.due] != nil || p.news.ended == nil) {
			break
		}
	}
	return nil
}

// advance prints what is at hand of a task, and has the rest fetched.
func (p *printer) advance(index uint32) error {
	t := p.tasks[index]
	if t == nil {
		return nil
	}
	busy := false
	for _, c := range t.cursors {
		if !c.pulling {
			if err := c.catchUp(); err != nil {
				return err
			}
			if c.pulling = c.wantsPull(); c.pulling {
				p.waiting = append(p.waiting, c)
			}
		}
		busy = busy || c.pulling
	}
	whole := t.whole()
	if busy || !whole && p.news.ended == nil {
		return nil
	}
	if !whole && p.news.ended.State == wire.Job_DONE {
		return t.failure(cmp.Or(t.lost, errOutputGone))
	}
	if err := t.close(); err != nil {
		return err
	}
	delete(p.tasks, index)
	p.printed[index] = true
	p.acknowledge(index)
	return p.announce(t)
}

var errOutputGone error = wire.Faultf(wire.Fault_UNAVAILABLE, "its output is gone")

func (p *printer) acknowledge(index uint32) {
	p.feed.say(func(r *wire.RunRequest) { r.Printed = append(r.Printed, index) })
}

func (p *printer) announce(t *printing) error {
	if p.job.Finished == nil || t.Task.Outcome == nil {
		return nil
	}
	// What the caller says of a failure comes after what the task said.
	if t.Task.Outcome.ExitCode != 0 {
		if err := p.console.Flush(); err != nil {
			return err
		}
	}
	p.job.Finished(taskOfEvent(t.TaskEvent))
	return nil
}
