package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"gridfield/client/internal/terminal"
	"gridfield/internal/wire"
)

// The pause between two looks at a job grows from the first of these to the second.
const (
	shortestLogPause = 10 * time.Millisecond
	longestLogPause  = 250 * time.Millisecond
)

// LogOptions says where a job's logs go.
type LogOptions struct {
	Stdout, Stderr io.Writer
	// Follow goes on until the job is over.
	Follow bool
	// Tail, if positive, leaves unread all but about that many bytes of what has been written so far. If that leaves any out,
	// Skipped is called before the rest is written. Finished is not called for a task that is left out.
	Tail    int64
	Skipped func()
	// Finished is called for each task that has ended, once its output has been written, and Progress after each look at the job.
	Finished func(Task)
	Progress func(JobInfo)
}

// Logs writes a submitted job's output as Run would have, that of running tasks too, and returns the job as last seen.
// If a task runs again and writes something other than what was printed, Logs says so on Stderr and prints it anew.
// A log that cannot be read is an error, which comes after the other logs.
func (c *Client) Logs(ctx context.Context, id JobID, options LogOptions) (JobInfo, error) {
	r := &logReader{client: c, LogOptions: options, job: &wire.Job{Id: uint64(id)}, open: map[uint32]*openLog{}, silent: map[string]bool{}}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var over chan struct{}
	var err error
	if r.Tail > 0 {
		err = r.seekTail(ctx)
	}
	for pause := shortestLogPause; err == nil; pause = min(2*pause, longestLogPause) {
		var last bool
		if last, err = r.sweep(ctx); err != nil || last {
			break
		}
		if r.Progress != nil {
			r.Progress(jobInfoOf(r.job))
		}
		if err = r.flush(); over == nil {
			over = make(chan struct{}, 1)
			go c.announceEnd(ctx, JobID(r.job.Id), over)
		}
		select {
		case <-time.After(pause):
		case <-over:
		case <-ctx.Done():
			err = cmp.Or(err, ctx.Err())
		}
	}
	return jobInfoOf(r.job), cmp.Or(err, r.close(), r.unread)
}

// announceEnd cuts a follower's last pause short. If it fails, the next look at the job says why.
func (c *Client) announceEnd(ctx context.Context, id JobID, over chan<- struct{}) {
	for {
		if _, err := c.Wait(ctx, id); !errors.Is(err, ErrNoServer) || sleep(ctx, reconnectPause) != nil {
			break
		}
	}
	over <- struct{}{}
}

// logReader goes over a job's tasks in rank order, again and again if it follows the job.
type logReader struct {
	LogOptions
	client *Client
	job    *wire.Job
	// console and printed are made once a task has started, since a job may not know its size before.
	console *terminal.Console
	printed []bool
	// Every task before due is printed.
	due  uint32
	open map[uint32]*openLog
	// passed has what Tail leaves out of the tasks that are not printed.
	passed map[uint32]logExtent
	// bookmark spares a workflow's follower from going over the same tasks again, since they run in any order.
	bookmark *wire.Bookmark
	// silent has the nodes that have been given up on, and unread the first failure to read a finished task's log.
	silent map[string]bool
	unread error
}

// sweep prints what there is, and reports whether no more is to be waited for.
func (r *logReader) sweep(ctx context.Context) (last bool, err error) {
	r.due = r.unprinted(r.due)
	request := &wire.TasksRequest{First: r.due}
	if r.Follow && r.job.Needs.GetFlow() {
		request.Since = cmp.Or(r.bookmark, &wire.Bookmark{})
	}
	page, err := r.page(ctx, request)
	if err != nil {
		return false, err
	}
	// A job that ends during a sweep needs another, for the tasks that this one has passed.
	last = !r.Follow || page.Job.Over() && page.Job.TasksRunning == 0
	if r.bookmark = page.Bookmark; r.bookmark == nil || r.bookmark.Fresh {
		err = r.scan(ctx, page, last)
	} else if _, err = r.printPage(ctx, page, false); err == nil && (last || r.bookmark.More) {
		return r.sweep(ctx)
	}
	if r.bookmark != nil {
		r.due = max(r.due, r.bookmark.FirstOpen)
	}
	return last, err
}

// scan prints a page, and those that follow it.
func (r *logReader) scan(ctx context.Context, page *wire.LogPage, last bool) error {
	for {
		blocked, err := r.printPage(ctx, page, last)
		if err != nil || blocked || len(page.Tasks) < wire.PageSize {
			return err
		}
		first := r.unprinted(page.Tasks[len(page.Tasks)-1].Task.Index + 1)
		if first >= r.job.Tasks {
			return nil
		} else if page, err = r.page(ctx, &wire.TasksRequest{First: first}); err != nil {
			return err
		}
	}
}

func (r *logReader) page(ctx context.Context, request *wire.TasksRequest) (*wire.LogPage, error) {
	request.Job = r.job.Id
	for asked := time.Now(); ; {
		page, err := r.client.meta.Logs(ctx, request)
		// A follower that has found its job outwaits a restart.
		found := r.Follow && r.job.User != ""
		if err = r.client.meta.Explain(err); !found || !errors.Is(err, ErrNoServer) || time.Since(asked) > resumePatience {
			return page, err
		} else if err := sleep(ctx, reconnectPause); err != nil {
			return nil, err
		}
	}
}

func (r *logReader) begin() {
	style := terminal.Style{Writers: int(r.job.Tasks), EndLines: r.job.Style.GetEndLines(), HeaderLines: int(r.job.Style.GetHeaderLines())}
	if r.job.Needs.GetOrdered() {
		style.Writers = 1
	}
	r.console = terminal.New(cmp.Or(r.Stdout, io.Discard), cmp.Or(r.Stderr, io.Discard), style)
	r.printed = make([]bool, r.job.Tasks)
}

// unprinted returns the first task from index on that may have more to print.
func (r *logReader) unprinted(index uint32) uint32 {
	for int(index) < len(r.printed) && r.printed[index] {
		index++
	}
	return index
}

// printPage reports whether the tasks that are left must wait for an earlier one.
func (r *logReader) printPage(ctx context.Context, page *wire.LogPage, last bool) (blocked bool, err error) {
	if r.job = page.Job; len(page.Tasks) == 0 {
		return false, nil
	} else if r.console == nil {
		r.begin()
	}
	inTurn := r.job.Needs.GetOrdered() && !last
	var turns []*wire.TaskLog
	for _, log := range page.Tasks {
		index := log.Task.Index
		if blocked = blocked || inTurn && !r.reach(index); blocked {
			break
		} else if r.printed[index] {
			continue
		}
		turns, blocked = append(turns, log), inTurn && log.Task.Outcome == nil
		if inTurn && !blocked {
			r.due = index + 1
		}
	}
	small := r.readSmall(ctx, page, turns)
	for _, log := range turns {
		if err := r.printTask(ctx, logSource{page, log, small}, last); err != nil {
			return false, err
		}
	}
	return blocked, nil
}

// reach moves on to a task, past those that were cancelled before they started. It stops at one that may yet start.
func (r *logReader) reach(index uint32) bool {
	for r.due = r.unprinted(r.due); r.due < index; r.due = r.unprinted(r.due) {
		i := slices.IndexFunc(r.job.Cancelled, func(c *wire.Range) bool { return c.First <= r.due && r.due <= c.Last })
		if i < 0 {
			return false
		}
		r.due = min(index, r.job.Cancelled[i].Last+1)
	}
	return true
}

func (r *logReader) printTask(ctx context.Context, source logSource, last bool) error {
	index := source.Task.Index
	if r.open[index] == nil {
		r.open[index] = r.newOpenLog(source.Task)
	}
	if err := r.catchUp(ctx, r.open[index], source, last); err != nil || source.Task.Outcome == nil && !last {
		return err
	}
	return r.closeTask(index)
}

func (r *logReader) closeTask(index uint32) error {
	log := r.open[index]
	delete(r.open, index)
	r.printed[index] = true
	if err := log.close(); err != nil || r.Finished == nil || log.task.Outcome == nil {
		return err
	}
	// What is said of a failure comes after what the task wrote.
	if log.task.Outcome.Failed() {
		if err := r.flush(); err != nil {
			return err
		}
	}
	r.Finished(taskOf(log.task))
	return nil
}

func (r *logReader) flush() error {
	if r.console == nil {
		return nil
	}
	return r.console.Flush()
}

func (r *logReader) close() (err error) {
	if r.console == nil {
		return nil
	}
	for _, index := range slices.Sorted(maps.Keys(r.open)) {
		err = cmp.Or(err, r.closeTask(index))
	}
	return cmp.Or(err, r.console.Close())
}

func sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
