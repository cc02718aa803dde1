package client

import (
	"context"
	"encoding/binary"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// parallelMeasures is how many running tasks are asked at once how much they have written.
const parallelMeasures = 16

// logExtent is a number of bytes from the start of each stream of a task's attempt.
type logExtent struct {
	index, attempt uint32
	ended          bool
	bytes          [2]int64
}

// seekTail passes over all but the last Tail bytes of what there is to print.
func (r *logReader) seekTail(ctx context.Context) error {
	logs, err := r.survey(ctx)
	if err != nil || len(logs) == 0 {
		return err
	}
	r.begin()
	r.passed = map[uint32]logExtent{}
	room, skipped := r.Tail, false
	for _, log := range slices.Backward(logs) {
		full := room == 0
		for output, size := range slices.Backward(log.bytes[:]) {
			kept := min(size, room)
			log.bytes[output], room = size-kept, room-kept
		}
		if skipped = skipped || log.bytes != [2]int64{}; full && log.ended {
			r.printed[log.index] = true
		} else if log.bytes != [2]int64{} {
			r.passed[log.index] = log
		}
	}
	if skipped && r.Skipped != nil {
		r.Skipped()
	}
	return nil
}

// survey returns the sizes of the logs that can be printed now, in order, and reads none of them.
func (r *logReader) survey(ctx context.Context) (logs []logExtent, _ error) {
	for first := uint32(0); ; first = logs[len(logs)-1].index + 1 {
		page, err := r.page(ctx, &wire.TasksRequest{First: first})
		if err != nil {
			return nil, err
		}
		r.job = page.Job
		tasks, waits := page.Tasks, r.Follow && r.job.Needs.GetOrdered() && !r.job.Over()
		if waits {
			tasks = untilBlocked(tasks, first)
		}
		logs = append(logs, r.measure(ctx, page, tasks)...)
		if len(tasks) < wire.PageSize || waits && !logs[len(logs)-1].ended {
			return logs, nil
		}
	}
}

// untilBlocked leaves out the tasks whose output waits for that of an earlier one.
func untilBlocked(tasks []*wire.TaskLog, first uint32) []*wire.TaskLog {
	for i, log := range tasks {
		if log.Task.Index != first+uint32(i) {
			return tasks[:i]
		} else if log.Task.Outcome == nil {
			return tasks[:i+1]
		}
	}
	return tasks
}

func (r *logReader) measure(ctx context.Context, page *wire.LogPage, tasks []*wire.TaskLog) []logExtent {
	logs := make([]logExtent, len(tasks))
	var asking errgroup.Group
	asking.SetLimit(parallelMeasures)
	for i, log := range tasks {
		logs[i] = logExtent{index: log.Task.Index, attempt: log.Task.Attempts, ended: log.Task.Outcome != nil}
		for output, place := range []*uint32{log.Stdout, log.Stderr} {
			if size := &logs[i].bytes[output]; place != nil {
				*size = page.Page.Fragments[*place].Size
			} else if log.Task.Running && log.Address != "" {
				asking.Go(func() error { return r.askSize(ctx, logSource{page: page, TaskLog: log}, output, size) })
			}
		}
	}
	// A log whose size is not known is read from its start, which also reports a node that is away.
	_ = asking.Wait()
	return logs
}

func (r *logReader) askSize(ctx context.Context, source logSource, output int, size *int64) error {
	// A node of an older release only sees the offset, and sends nothing.
	node, request := source.stream(output, math.MaxInt64)
	request.OnlySize = true
	return transfer.Download(ctx, r.client.stdio, node, request, func(block []byte, _ uint32) error {
		*size, _ = binary.Varint(block)
		return nil
	})
}
