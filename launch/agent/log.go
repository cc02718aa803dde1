package agent

import (
	"fmt"
	"sync"

	"github.com/docker/go-units"

	"gridfield/client/record"
	"gridfield/fsnode/store"
	"gridfield/internal/blocks"
	"gridfield/internal/wire"
)

const maxLogSize = 1 << 30

// taskLog is a stream that no client reads, on its way to being a fragment. It has no file until it outgrows a block.
type taskLog struct {
	store *store.Store
	lease []byte
	limit int64

	mu sync.Mutex
	// id and digest are set by the first byte.
	id      []byte
	digest  *blocks.Digest
	records record.Counter
	// writer has the first flushed bytes, and last the rest, which is never empty in a log that is not.
	writer      *store.Writer
	flushed     int64
	last        []byte
	cut, closed bool
}

func (l *taskLog) size() int64 { return l.flushed + int64(len(l.last)) }

func (l *taskLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cut {
		return len(p), nil
	}
	kept := p[:min(int64(len(p)), l.limit-l.size())]
	if err := l.add(kept); err != nil || len(kept) == len(p) {
		return len(p), err
	}
	l.cut = true
	notice := fmt.Sprintf("gridfield: this log reached its limit of %s, and the rest was dropped\n", units.BytesSize(float64(l.limit)))
	if l.last[len(l.last)-1] != '\n' {
		notice = "\n" + notice
	}
	return len(p), l.add([]byte(notice))
}

func (l *taskLog) add(p []byte) error {
	for len(p) > 0 {
		if l.id == nil {
			l.id, l.digest = wire.NewID(l.lease), blocks.NewDigest()
		}
		if len(l.last) == blocks.Size {
			if err := l.flush(); err != nil {
				return err
			}
		}
		n := min(len(p), blocks.Size-len(l.last))
		l.records.Add(p[:n])
		l.last, p = append(l.last, p[:n]...), p[n:]
	}
	return nil
}

func (l *taskLog) flush() (err error) {
	if l.writer == nil {
		if l.writer, err = l.store.Create(l.id); err != nil {
			return err
		}
	}
	if err := blocks.Tee(l.writer.Add, l.digest.Add)(l.last, blocks.CRC(l.last)); err != nil {
		return err
	}
	l.flushed, l.last = l.size(), l.last[:0]
	return nil
}

// seal describes a log that has ended, or returns nil for an empty one. A log of one block is returned whole, for
// the caller to store. A longer one needs only its writer's Commit.
func (l *taskLog) seal() (fragment *wire.Fragment, whole []byte, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.id == nil:
		return nil, nil, nil
	case l.writer == nil:
		whole, err = l.last, l.digest.Add(l.last, blocks.CRC(l.last))
	default:
		err = l.flush()
	}
	fragment = l.digest.Fragment(l.id)
	fragment.Records = l.records.Records()
	return fragment, whole, err
}

// readNow passes to sink what the log holds now, from offset on.
func (l *taskLog) readNow(offset int64, sink func([]byte) error) error {
	l.mu.Lock()
	end := l.size()
	l.mu.Unlock()
	buf := blocks.Get()
	defer blocks.Put(buf)
	for offset < end {
		n, err := l.readAt(buf[:min(blocks.Size, end-offset)], offset)
		if err != nil || n == 0 {
			return err
		}
		if err := sink(buf[:n]); err != nil {
			return err
		}
		offset += int64(n)
	}
	return nil
}

func (l *taskLog) readAt(p []byte, offset int64) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.closed:
		return 0, nil
	case offset < l.flushed:
		return l.writer.ReadAt(p[:min(int64(len(p)), l.flushed-offset)], offset)
	default:
		return copy(p, l.last[offset-l.flushed:]), nil
	}
}

// close discards whatever was not stored.
func (l *taskLog) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.writer != nil {
		l.writer.Close()
	}
	l.closed, l.writer, l.last = true, nil, nil
}
