package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/wire"
)

const (
	// A batch of small files ends at wire.MaxBatch of them, or at batchBytes.
	batchBytes      = 8 << 20
	parallelBatches = 4
)

// Transfer is one source of PutFiles or GetFiles, and the path that it is to have.
type Transfer struct {
	From, To string
	// Derived says that To ends with From's name, not with one that the user chose. It then loses
	// the suffix of a file that is decompressed.
	Derived bool
}

// TreeOptions are for copying many files. The callbacks are never called concurrently.
type TreeOptions struct {
	// Recursive copies directories with all that they hold. Symbolic links in them are copied as links.
	Recursive bool
	// Update skips a file whose destination has the same bytes, which it finds by reading the local one.
	Update bool
	// KeepTimes gives each file its source's time.
	KeepTimes bool
	// Skip, if set, is asked about each source. A directory that is skipped is not entered.
	Skip func(from string) bool
	// Failed hears of each entry that could not be copied. The others still are.
	Failed func(error)
	// Stored hears of each file that PutFiles has stored.
	Stored func(to string, result PutResult)
	// Progress hears of the bytes found so far and of those done, from several goroutines.
	Progress func(found, done int64)
}

// TreeResult counts what was copied.
type TreeResult struct {
	// Entries counts all that was found, of any type.
	Entries                   int
	Copied, Skipped, Failed   int
	CopiedBytes, SkippedBytes int64
}

// ErrIncomplete is the error of a copy in which some entries failed.
var ErrIncomplete = errors.New("not everything was copied")

// copying is what PutFiles and GetFiles share: workers, a lease, and the count.
type copying struct {
	TreeOptions
	client *Client
	ctx    context.Context
	work   *errgroup.Group
	lease  *lease

	mu          sync.Mutex
	result      TreeResult
	firstError  error
	found, done int64
}

// copyAll runs walk, which starts work, and waits for that.
func (c *Client) copyAll(ctx context.Context, options TreeOptions, walk func(*copying) error) (TreeResult, error) {
	l, err := c.newLease(ctx)
	if err != nil {
		return TreeResult{}, err
	}
	defer l.close()
	t := &copying{TreeOptions: options, client: c, lease: l}
	t.work, t.ctx = errgroup.WithContext(ctx)
	t.work.SetLimit(1 + parallelBatches)
	t.work.Go(func() error { return walk(t) })
	if err = t.work.Wait(); err == nil && t.result.Failed > 0 {
		err = ErrIncomplete
		if t.Failed == nil {
			err = errors.Join(err, t.firstError)
		}
	}
	return t.result, err
}

// tolerate counts an error that concerns one entry, and returns one that would come again for all the others.
func (t *copying) tolerate(err error) error {
	if err == nil || t.ctx.Err() != nil || errors.Is(err, ErrNoServer) || wire.IsKind(err, wire.Fault_LAPSED) {
		return err
	}
	t.fail(err)
	return nil
}

func (t *copying) fail(err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.result.Failed++; t.Failed != nil {
		t.Failed(err)
	} else if t.firstError == nil {
		t.firstError = err
	}
}

// see counts an entry, and reports whether it is to be copied.
func (t *copying) see(from string, size int64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.Skip != nil && t.Skip(from) {
		return false
	}
	t.result.Entries++
	t.found += size
	return true
}

func (t *copying) advance(bytes int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.done += bytes; t.Progress != nil {
		t.Progress(t.found, t.done)
	}
}

func (t *copying) copied(to string, result PutResult) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.Copied++
	if t.result.CopiedBytes += result.Size; t.Stored != nil {
		t.Stored(to, result)
	}
}

func (t *copying) skipped(size int64) {
	t.advance(size)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.result.Skipped++
	t.result.SkippedBytes += size
}

func (t *copying) timeOf(modified time.Time) time.Time {
	if t.KeepTimes {
		return modified
	}
	return time.Time{}
}

// gatherer collects small files into batches.
type gatherer[File any] struct {
	send  func([]File) error
	files []File
	bytes int64
}

// add sends a large file at once, in a batch of its own.
func (g *gatherer[File]) add(file File, size int64) error {
	if size > wire.MaxSmall {
		return g.send([]File{file})
	}
	if g.files, g.bytes = append(g.files, file), g.bytes+size; len(g.files) < wire.MaxBatch && g.bytes < batchBytes {
		return nil
	}
	return g.flush()
}

func (g *gatherer[File]) flush() error {
	files := g.files
	if g.files, g.bytes = nil, 0; files == nil {
		return nil
	}
	return g.send(files)
}
