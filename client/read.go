package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/names"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// parallelFragments is how many fragments of one file are fetched at once.
const parallelFragments = 4

// counting tells a writer's own failure from a failure to read.
type counting struct {
	io.Writer
	written int64
	err     error
}

func (c *counting) Write(p []byte) (n int, err error) {
	n, c.err = c.Writer.Write(p)
	c.written += int64(n)
	return n, c.err
}

// copyPart writes up to size bytes of a fragment, from an offset that counts from the end of its repeated header.
func (f *File) copyPart(ctx context.Context, w io.Writer, index int, offset, size int64) error {
	out := &counting{Writer: w}
	var failure error
	// The holders may have come back, or moved, since they were looked up.
	for _, since := range []time.Time{unexpired(), time.Now()} {
		page, fragment, err := f.locate(ctx, index, since)
		if err == nil {
			page, err = f.confine(page, fragment, index)
		}
		if err != nil && failure == nil {
			return err
		} else if err != nil {
			break
		}
		from := max(0, fragment.Skip+offset)
		failure = f.client.fragments.Copy(ctx, out, page, fragment, from+out.written, from+min(size, fragment.Size-from))
		if out.err != nil || !wire.IsKind(failure, wire.Fault_UNAVAILABLE) && !wire.IsKind(failure, wire.Fault_CORRUPT) {
			break
		}
	}
	if failure == nil || out.err != nil || ctx.Err() != nil {
		return failure
	}
	return fmt.Errorf("%s: %w", names.Fragment(f.Path, index), failure)
}

// confine leaves only the node that From names in a page.
func (f *File) confine(page *wire.Page, fragment *wire.Fragment, index int) (*wire.Page, error) {
	if f.From == "" || fragment.Absent() {
		return page, nil
	}
	holders := slices.DeleteFunc(transfer.Holders(page, fragment), func(node *wire.Peer) bool { return node.Name != f.From })
	if len(holders) == 0 {
		return nil, wire.Faultf(wire.Fault_NOT_FOUND, "%s: no replica on %s", names.Fragment(f.Path, index), names.Quote(f.From))
	}
	return &wire.Page{Peers: holders, Grant: page.Grant}, nil
}

// CopyFragment writes one fragment to w as a task would see it, with the header.
func (f *File) CopyFragment(ctx context.Context, w io.Writer, index int) error {
	return f.copyPart(ctx, w, index, -wire.MaxFragmentSize, math.MaxInt64)
}

// CopyRange writes up to size bytes from offset on to w. It fetches only the blocks that hold
// them, and checks each before it is written.
func (f *File) CopyRange(ctx context.Context, w io.Writer, offset, size int64) error {
	if offset < 0 {
		return wire.Faultf(wire.Fault_INVALID, "%s: the offset is negative", names.Quote(f.Path))
	}
	if offset == 0 && size >= f.Size {
		if data := f.companions.bytesOf(ctx, f); data != nil {
			_, err := w.Write(data)
			return err
		}
	}
	return f.eachStretch(ctx, offset, offset+min(size, f.Size-offset), func(_ int64, write func(io.Writer) error) error { return write(w) })
}

// eachStretch parts a range of the file into what is fetched at one go: one fragment's share, or a span.
func (f *File) eachStretch(ctx context.Context, offset, end int64, visit func(offset int64, write func(io.Writer) error) error) error {
	for offset < end {
		index, start, err := f.find(ctx, offset)
		var s span
		if err == nil && offset == start {
			s, err = f.spanAt(ctx, index, end-offset)
		}
		if err != nil {
			return err
		}
		within, size := offset-start, max(s.size, min(end, f.endOf(index))-offset)
		err = visit(offset, func(w io.Writer) error {
			if s.fragments != nil {
				return f.copySpan(ctx, w, s)
			}
			return f.copyPart(ctx, w, index, within, size)
		})
		if offset += size; err != nil {
			return err
		}
	}
	return nil
}

// Copy writes the whole file to w.
func (f *File) Copy(ctx context.Context, w io.Writer) error { return f.CopyRange(ctx, w, 0, f.Size) }

// WriteTo writes the rest of the file to w.
func (f *File) WriteTo(w io.Writer) (int64, error) {
	out := &counting{Writer: w}
	err := f.CopyRange(f.ctx, out, f.position, f.Size)
	f.position += out.written
	return out.written, err
}

// CopyAt is Copy for a destination that can take several fragments at once.
func (f *File) CopyAt(ctx context.Context, w io.WriterAt) error {
	copies, ctx := errgroup.WithContext(ctx)
	copies.SetLimit(parallelFragments)
	err := f.eachStretch(ctx, 0, f.Size, func(offset int64, write func(io.Writer) error) error {
		copies.Go(func() error { return write(io.NewOffsetWriter(w, offset)) })
		return ctx.Err()
	})
	return cmp.Or(copies.Wait(), err)
}

// Read implements io.Reader.
func (f *File) Read(p []byte) (int, error) {
	n, err := f.ReadAt(p, f.position)
	f.position += int64(n)
	return n, err
}

// Seek implements io.Seeker.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	base, known := map[int]int64{io.SeekStart: 0, io.SeekCurrent: f.position, io.SeekEnd: f.Size}[whence]
	if !known || base+offset < 0 {
		return f.position, wire.Faultf(wire.Fault_INVALID, "%s: cannot seek there", names.Quote(f.Path))
	}
	f.position = base + offset
	return f.position, nil
}
