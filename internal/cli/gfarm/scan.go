package gfarm

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"gridfield/client"
	"gridfield/internal/ahead"
	"gridfield/internal/names"
)

// prelude defines "part PROGRAM...", which gives a program the task's bytes without a repeated header.
const prelude = `file=$1 header=$2 from=$3; shift 3
part() {
	{
		if [ "$header" -gt 0 ] && [ "$GF_RANK" -ge "$from" ]; then
			dd bs="$header" count=1 of=/dev/null 2>/dev/null || return 2
		fi
		"$@"
	} <"$file"
}
`

const (
	parallelSeams   = 8
	maxScannedAhead = 256 << 10
)

// scan runs a shell script over a file, so that the tasks between them see each byte once.
type scan struct {
	*call
	file      *client.File
	fragments []client.Fragment
	// whole has one task read all of the file, for an answer that its fragments' do not add up to.
	whole bool
}

func (c *call) newScan(file *client.File) (*scan, error) {
	fragments, err := c.fragments(file)
	return &scan{call: c, file: file, fragments: fragments}, err
}

// scanEach passes use what scan finds in each file, in order, until it has had enough. Small files are scanned side by side,
// each with a call of its own whose output waits in memory.
func scanEach[Found any](c *call, matches []match, scan func(c *call, shown string, file *client.File) (Found, error), use func(Found) (more bool)) error {
	ctx, stop := context.WithCancel(c.Ctx)
	defer stop()
	scanWith := func(c *call, m match) (found Found, err error) {
		err = c.withFile(m.Path, func(file *client.File) (err error) {
			found, err = scan(c, m.shown, file)
			return err
		})
		return found, err
	}
	model := *c
	model.Ctx = ctx
	start := func(m match) (finish func() (Found, error)) {
		if len(matches) == 1 || !m.Mode.IsRegular() || m.Size > maxScannedAhead {
			return func() (Found, error) { return scanWith(c, m) }
		}
		var held bytes.Buffer
		own := model
		own.out = bufio.NewWriter(&held)
		found, err := scanWith(&own, m)
		return func() (Found, error) {
			_ = own.out.Flush()
			_, _ = held.WriteTo(c.out)
			return found, err
		}
	}
	for finish := range ahead.Map(slices.Values(matches), start) {
		found, err := finish()
		if err == nil && !use(found) {
			break
		} else if err := c.Tolerate(err); err != nil {
			return err
		}
	}
	return nil
}

// seam is the bytes on either side of a cut that is inside a line.
type seam struct{ before, after byte }

// seams reads at each cut, since a format is no promise: a task's output may end anywhere.
func (s *scan) seams() ([]seam, error) {
	all := make([]seam, len(s.fragments))
	reads, ctx := errgroup.WithContext(s.Ctx)
	reads.SetLimit(parallelSeams)
	for i, f := range s.fragments {
		if all[i].before = '\n'; f.Offset == 0 || f.Size == 0 {
			continue
		}
		reads.Go(func() (err error) {
			if all[i].before, err = s.byteAt(ctx, f.Offset-1); err == nil && all[i].before != '\n' {
				all[i].after, err = s.byteAt(ctx, f.Offset)
			}
			return err
		})
	}
	err := reads.Wait()
	return slices.DeleteFunc(all, func(at seam) bool { return at.before == '\n' }), err
}

func (s *scan) byteAt(ctx context.Context, offset int64) (byte, error) {
	var one bytes.Buffer
	if err := s.file.CopyRange(ctx, &one, offset, 1); err != nil {
		return 0, err
	}
	return one.ReadByte()
}

// job returns the job that runs script with args.
func (s *scan) job(script string, args ...string) client.Job {
	job := client.Job{Env: os.Environ(), FailFast: true, Inputs: []string{s.file.Path}}
	// The first fragment that has anything has the file's own header, and every later one a copy.
	var repeat client.Fragment
	if i := slices.IndexFunc(s.fragments, func(f client.Fragment) bool { return f.Header > 0 }); s.whole {
		job.Inputs, job.Ranks = nil, 1
	} else if i >= 0 {
		repeat = s.fragments[i]
	}
	job.Args = append([]string{
		"sh", "-c", prelude + script, s.name, "gf:" + s.file.Path, strconv.FormatInt(repeat.Header, 10), strconv.Itoa(repeat.Index),
	}, args...)
	return job
}

// errEnough, from the reader of a job's lines, ends the job with no error.
var errEnough = errors.New("the rest is not needed")

var errReplaced = errors.New("it was replaced while it was read")

// run passes each line of the job's output to take, in the file's order.
func (s *scan) run(job client.Job, take func(line []byte) error) error {
	var said string
	var failed *client.Task
	stdout := &lineWriter{take: take}
	// Every task has the same complaint about a bad pattern, and one is enough.
	job.Stdout, job.Stderr = stdout, &lineWriter{take: func(line []byte) error {
		said = cmp.Or(said, strings.TrimSpace(string(line)))
		return nil
	}}
	job.Finished = func(task client.Task) {
		if failed == nil && *task.ExitCode != 0 && !task.Stopped {
			failed = &task
		}
	}
	info, err := s.Cluster.Run(s.Ctx, job)
	switch {
	case s.Ctx.Err() != nil:
		return s.Ctx.Err()
	case errors.Is(stdout.err, errEnough):
	case err != nil:
		return err
	case failed != nil:
		return fmt.Errorf("%s: on %s: %s", names.Quote(s.file.Path), failed.Node, cmp.Or(failed.Reason, said, fmt.Sprint("exit code ", *failed.ExitCode)))
	case info.State != client.JobDone:
		return fmt.Errorf("%s: job %d %s", names.Quote(s.file.Path), info.ID, cmp.Or(info.Reason, string(info.State)))
	}
	return s.unchanged()
}

// unchanged makes sure that the job, which found the file by its name, had the version whose cuts were read.
func (s *scan) unchanged() error {
	now, err := s.Cluster.Stat(s.Ctx, s.file.Path)
	if was := s.file.Entry; err == nil && (now.Inode != was.Inode || now.Size != was.Size || !now.Modified.Equal(was.Modified)) {
		return about(was.Path, errReplaced)
	}
	return err
}

// lineWriter passes on whole lines, with their newlines.
type lineWriter struct {
	take    func(line []byte) error
	partial []byte
	err     error
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		switch {
		case w.err != nil:
			return 0, w.err
		case line[len(line)-1] != '\n':
			w.partial = append(w.partial, line...)
		case len(w.partial) > 0:
			w.err, w.partial = w.take(append(w.partial, line...)), w.partial[:0]
		default:
			w.err = w.take(line)
		}
	}
	return len(p), w.err
}

// numbers reads a line of count numbers that a task printed.
func numbers(line []byte, count int) ([]int64, error) {
	var all []int64
	for field := range bytes.FieldsSeq(line) {
		n, err := strconv.ParseInt(string(field), 10, 64)
		if all = append(all, n); err != nil {
			all = nil
			break
		}
	}
	if len(all) != count {
		return nil, fmt.Errorf("a task printed %s in place of a count", names.Quote(line))
	}
	return all, nil
}
