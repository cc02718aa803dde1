package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"gridfield/client/internal/terminal"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

const (
	// maxSmallLog bounds the logs that are read together, and so the memory that a page takes.
	maxSmallLog = 64 << 10
	// logPatience is how long a log may be out of reach, as it is while its task starts or ends.
	logPatience = 2 * time.Second
)

// openLog is a task whose output is not all printed yet.
type openLog struct {
	task    *wire.Task
	label   string
	cursors [2]*cursor
}

// logSource says where a task's output is now.
type logSource struct {
	page *wire.LogPage
	*wire.TaskLog
	// small has logs that are already read, by their place in the page.
	small map[uint32][]byte
}

func (r *logReader) newOpenLog(task *wire.Task) *openLog {
	log := &openLog{task: task, label: Label(r.job.Style.GetLabel()).prefix(task.Rank, task.Source)}
	for output := range log.cursors {
		log.cursors[output] = &cursor{output: output, out: r.console.Stream(output, log.label), mayRerun: true}
		if passed := r.passed[task.Index]; passed.attempt == task.Attempts && passed.bytes[output] > 0 {
			c, start := log.cursors[output], passed.bytes[output]
			c.attempt, c.start, c.offset, c.written = task.Attempts, start, start, start
			c.out.StartMidway()
		}
	}
	return log
}

func (l *openLog) name() string { return taskOf(l.task).Name() }

func (l *openLog) close() error {
	stdout := l.cursors[terminal.Stdout].out
	if l.task.Outcome == nil || l.task.Outcome.ExitCode != 0 {
		stdout.Excuse()
	}
	return l.explain(errors.Join(stdout.Close(), l.cursors[terminal.Stderr].out.Close()))
}

func (l *openLog) explain(err error) error {
	if errors.Is(err, terminal.ErrHeadersDiffer) {
		return fmt.Errorf("%s: %w", l.name(), err)
	}
	return err
}

// readSmall leaves out what it cannot get, which is then read like any other log.
func (r *logReader) readSmall(ctx context.Context, page *wire.LogPage, logs []*wire.TaskLog) map[uint32][]byte {
	var places []uint32
	for _, log := range logs {
		for _, place := range []*uint32{log.Stdout, log.Stderr} {
			if place != nil && page.Page.Fragments[*place].Size <= maxSmallLog {
				places = append(places, *place)
			}
		}
	}
	small := map[uint32][]byte{}
	fragments := convert(places, func(place uint32) *wire.Fragment { return page.Page.Fragments[place] })
	r.client.fragments.ReadBatch(ctx, page.Page, fragments, func(i int, data []byte) { small[places[i]] = bytes.Clone(data) })
	return small
}

// catchUp prints all that a task has written. When a node fails it, it asks again where the output is.
func (r *logReader) catchUp(ctx context.Context, log *openLog, source logSource, last bool) error {
	var giveUp time.Time
	for {
		log.task = source.Task
		err := r.copyBoth(ctx, log, source)
		if _, remote := errors.AsType[*wire.Fault](err); !remote || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), log.explain(err))
		} else if source.Task.Outcome == nil && !last {
			return nil
		}
		if giveUp.IsZero() {
			giveUp = time.Now().Add(logPatience)
		} else if r.silent[source.Task.NodeName] || time.Now().After(giveUp) {
			return r.passOver(log, err)
		} else if err := sleep(ctx, longestLogPause); err != nil {
			return err
		}
		page, err := r.page(ctx, &wire.TasksRequest{First: source.Task.Index, Count: 1})
		if err != nil || len(page.Tasks) == 0 || page.Tasks[0].Task.Index != source.Task.Index {
			return err
		}
		source = logSource{page: page, TaskLog: page.Tasks[0]}
	}
}

func (r *logReader) passOver(log *openLog, cause error) error {
	r.silent[log.task.NodeName] = true
	if log.task.Outcome == nil {
		return r.remark("%s still runs, and its output cannot be read now: %v", log.name(), cause)
	}
	r.unread = cmp.Or(r.unread, fmt.Errorf("the log of %s: %w", log.name(), cause))
	return nil
}

func (r *logReader) remark(format string, args ...any) error {
	_, err := fmt.Fprintf(r.console.Stream(terminal.Stderr, ""), "gf: "+format+"\n", args...)
	return err
}

func (r *logReader) copyBoth(ctx context.Context, log *openLog, source logSource) error {
	for _, c := range log.cursors {
		if c.attempt != source.Task.Attempts {
			// With nothing printed, there is nothing that the new attempt must match.
			if c.written == c.start {
				c.start, c.written = 0, 0
			}
			c.attempt, c.offset, c.replay = source.Task.Attempts, c.start, 0
		}
		err := r.copyStream(ctx, c, source)
		if errors.Is(err, errDiffers) || err == nil && source.Task.Outcome != nil && c.offset < c.written {
			stream := []string{"stdout", "stderr"}[c.output]
			err = cmp.Or(c.out.EndLine(), r.remark("%s ran again and wrote something else; here is its %s from the start", log.name(), stream))
			*c = cursor{output: c.output, out: r.console.Stream(c.output, log.label), mayRerun: true, attempt: c.attempt}
			err = cmp.Or(err, r.copyStream(ctx, c, source))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// copyStream goes on from the cursor, in the stored log if there is one and else on the task's node.
func (r *logReader) copyStream(ctx context.Context, c *cursor, source logSource) error {
	task := source.Task
	if place := []*uint32{source.Stdout, source.Stderr}[c.output]; place != nil {
		if data, read := source.small[*place]; read {
			return c.write(data[min(c.offset, int64(len(data))):])
		}
		fragment := source.page.Page.Fragments[*place]
		return r.client.fragments.Copy(ctx, cursorWriter{c}, source.page.Page, fragment, c.offset, fragment.Size)
	} else if !task.Running || source.Address == "" {
		return nil
	}
	node, request := source.stream(c.output, c.offset)
	return transfer.Download(ctx, r.client.stdio, node, request, func(block []byte, _ uint32) error { return c.write(block) })
}

// stream returns whom to ask for a running task's output, and how.
func (s logSource) stream(output int, offset int64) (*wire.Peer, *wire.StdioRequest) {
	id := &wire.AttemptID{Job: s.page.Job.Id, Index: s.Task.Index, Attempt: s.Task.Attempts}
	return &wire.Peer{Name: s.Task.NodeName, Address: s.Address}, &wire.StdioRequest{Grant: s.page.Grant, Id: id, Fd: uint32(output + 1), Offset: offset}
}

type cursorWriter struct{ *cursor }

func (w cursorWriter) Write(p []byte) (int, error) { return len(p), w.write(p) }
