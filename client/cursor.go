package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"gridfield/client/internal/terminal"
	"gridfield/internal/blocks"
	"gridfield/internal/names"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// printing is a task whose output is not all written yet.
type printing struct {
	*taskNews
	cursors [2]*cursor
	// lost is why the output cannot be fetched. It holds until the leader has had its say.
	lost error
}

// cursor is how far one of a task's streams has been written, across its attempts.
type cursor struct {
	task     *printing
	output   int
	out      *terminal.Stream
	mayRerun bool
	// What the leader has said of the latest attempt's stream.
	size int64
	head []byte

	// While pulling, the fields below belong to the pull.
	pulling bool
	cancel  func()
	attempt uint32
	offset  int64
	// An earlier attempt wrote from start up to written, with that CRC. A later one must have the same bytes there.
	start, written int64
	crc, replay    uint32
	// flowing is set if the last pull brought bytes, so that more may be waiting.
	flowing bool
	failed  error
}

var errDiffers = errors.New("part of its output was printed before it was lost, and it wrote something else when run again")

func (l Label) prefix(rank uint32, source []byte) string {
	switch {
	case l == NoLabel:
		return ""
	case l == LabelSource && source != nil:
		return names.Quote(source) + ": "
	}
	return strconv.Itoa(int(rank)) + ": "
}

func newPrinting(c *terminal.Console, job *Job, first *taskNews) *printing {
	t := &printing{taskNews: first}
	prefix := job.Label.prefix(first.Task.Rank, first.Source)
	// Ranks that start together run once, unless retries are asked for.
	mayRerun := job.Ranks == 0 && job.Hosts == nil && !job.MPI || job.Retries > 0
	for output := range t.cursors {
		t.cursors[output] = &cursor{task: t, output: output, out: c.Stream(output, prefix), mayRerun: mayRerun}
	}
	return t
}

func (t *printing) update(latest *taskNews) {
	rerun := latest.Task.Attempts != t.Task.Attempts
	if rerun || latest.call != t.call {
		t.lost = nil
	}
	for output, stream := range []*wire.Stream{latest.Stdout, latest.Stderr} {
		c := t.cursors[output]
		if rerun {
			c.head = nil
		}
		if rerun && c.cancel != nil {
			c.cancel()
		}
		c.size, c.head = stream.GetSize(), stream.Extend(c.head)
	}
	t.taskNews = latest
}

func (t *printing) failure(cause error) error {
	return fmt.Errorf("%s: %w", names.Task(int(t.Task.Rank), string(t.Source), int(t.FragmentIndex)), cause)
}

// whole reports whether an attempt counts, and all that it wrote has gone by.
func (t *printing) whole() bool {
	stdout, stderr := t.cursors[terminal.Stdout], t.cursors[terminal.Stderr]
	return t.Task.Outcome != nil && !stdout.pulling && !stderr.pulling && stdout.offset >= stdout.size && stderr.offset >= stderr.size
}

func (t *printing) close() error {
	stdout := t.cursors[terminal.Stdout]
	if outcome := t.Task.Outcome; outcome != nil && outcome.ExitCode == 0 && stdout.size < stdout.written {
		return t.failure(errDiffers)
	}
	if t.Task.Outcome.GetExitCode() != 0 || t.Task.Outcome == nil {
		stdout.out.Excuse()
	}
	return errors.Join(stdout.explain(stdout.out.Close()), t.cursors[terminal.Stderr].out.Close())
}

// catchUp moves on to the latest attempt, and writes what came with the news.
func (c *cursor) catchUp() error {
	if attempt := c.task.Task.Attempts; c.attempt != attempt {
		c.attempt, c.offset, c.replay, c.flowing = attempt, 0, 0, false
		// Messages differ from run to run, and each run's are worth seeing.
		if c.output == terminal.Stderr {
			c.written = 0
			if err := c.out.Close(); err != nil {
				return err
			}
		}
	}
	if c.offset >= int64(len(c.head)) {
		return nil
	}
	return c.explain(c.write(c.head[c.offset:]))
}

func (c *cursor) explain(err error) error {
	if errors.Is(err, errDiffers) || errors.Is(err, terminal.ErrHeadersDiffer) {
		return c.task.failure(err)
	}
	return err
}

// write passes over the bytes that an earlier attempt wrote, so that none is doubled.
func (c *cursor) write(p []byte) error {
	if again := min(int64(len(p)), c.written-c.offset); again > 0 {
		c.replay, c.offset, p = blocks.Extend(c.replay, p[:again]), c.offset+again, p[again:]
		if c.offset == c.written && c.replay != c.crc {
			return errDiffers
		}
	}
	if len(p) == 0 {
		return nil
	}
	if c.mayRerun {
		c.crc = blocks.Extend(c.crc, p)
	}
	c.offset += int64(len(p))
	c.written = c.offset
	_, err := c.out.Write(p)
	return err
}

func (c *cursor) wantsPull() bool {
	return c.task.lost == nil && (c.offset < c.size || c.flowing && c.task.Task.Running)
}

// attempt is how to reach a task's streams.
type attempt struct {
	id      *wire.AttemptID
	node    *wire.Peer
	grant   *wire.SignedGrant
	running bool
}

func (p *printer) attemptOf(t *taskNews) attempt {
	return attempt{
		id:    &wire.AttemptID{Job: p.news.accepted.Job, Index: t.Task.Index, Attempt: t.Task.Attempts},
		node:  &wire.Peer{Name: t.Task.NodeName, Address: t.Address},
		grant: p.news.accepted.Grant, running: t.Task.Running,
	}
}

// startPull reads a stream from its node, for as long as the node's turn lasts.
func (p *printer) startPull(ctx context.Context, c *cursor) {
	a := p.attemptOf(c.task.taskNews)
	ctx, cancel := context.WithCancel(ctx)
	c.cancel, c.flowing, c.failed = cancel, false, nil
	go func() {
		defer p.pulled.Put(c)
		switch {
		case a.id.Attempt != c.attempt:
		case a.node.Address == "":
			c.failed = wire.Blame(a.node.Name, wire.Faultf(wire.Fault_UNAVAILABLE, "it went down"))
		default:
			request := &wire.StdioRequest{Grant: a.grant, Id: a.id, Fd: uint32(c.output + 1), Offset: c.offset}
			c.failed = transfer.Download(ctx, p.client.stdio, a.node, request, func(block []byte, _ uint32) error {
				c.flowing = true
				if err := c.write(block); err != nil {
					return err
				}
				return p.console.Flush()
			})
		}
	}()
}

// endPull has the leader run the task again if its node failed.
func (p *printer) endPull(c *cursor) error {
	c.cancel()
	c.pulling, c.cancel = false, nil
	t := c.task
	switch {
	case c.failed == nil || errors.Is(c.failed, context.Canceled):
	case transfer.AtFault(c.failed) == "":
		return c.explain(c.failed)
	case c.attempt == t.Task.Attempts && t.lost == nil:
		t.lost = c.failed
		p.feed.lose(p.attemptOf(t.taskNews).id, c.failed)
	}
	return nil
}
