// Package overlay keeps changes to bytes that are stored elsewhere.
package overlay

import (
	"errors"
	"io"
	"slices"
	"sort"
)

// The limits of one overlay.
const (
	// MaxHoles is how many bytes may be zero for never having been written.
	MaxHoles = 4 << 30
	// MaxRanges is how many separate ranges may be written.
	MaxRanges = 1 << 20
)

// The errors for passing them.
var (
	ErrHoles  = errors.New("holes are stored as zeros, so a file can gain at most 4 GiB of them at a time")
	ErrRanges = errors.New("at most 1,048,576 separate ranges can be written between one close or fsync and the next")
)

type span struct{ start, end int64 }

// Overlay is a base with changes. Its reading methods may run together, but not with the others.
type Overlay struct {
	base io.ReaderAt
	// The base shows up to kept, wherever nothing has been written.
	kept, size int64
	// written is in order, and its spans do not touch. fresh counts their bytes from kept on.
	written []span
	fresh   int64
	staging staging
}

// New returns an overlay on the first size bytes of base. The caller must Close it.
func New(base io.ReaderAt, size int64) *Overlay { return &Overlay{base: base, kept: size, size: size} }

// Size returns the length with the changes.
func (o *Overlay) Size() int64 { return o.size }

// Kept returns how much of the base no truncation has cut off.
func (o *Overlay) Kept() int64 { return o.kept }

// after returns the place of the first span that ends after offset.
func (o *Overlay) after(offset int64) int {
	return sort.Search(len(o.written), func(i int) bool { return o.written[i].end > offset })
}

// Touches reports whether any byte from start up to end may differ from the base's.
func (o *Overlay) Touches(start, end int64) bool {
	i := o.after(start)
	return end > o.kept || start < end && i < len(o.written) && o.written[i].start < end
}

func (o *Overlay) freshIn(spans ...span) (bytes int64) {
	for _, s := range spans {
		bytes += max(0, s.end-max(s.start, o.kept))
	}
	return bytes
}

// reach refuses to grow to offset if that would leave too many holes.
func (o *Overlay) reach(offset int64) error {
	if offset > o.size && offset-o.kept-o.fresh > MaxHoles {
		return ErrHoles
	}
	return nil
}

// Write changes the bytes at an offset, which must not be negative.
func (o *Overlay) Write(p []byte, offset int64) error {
	if err := o.reach(offset); err != nil || len(p) == 0 {
		return err
	}
	merged := span{offset, offset + int64(len(p))}
	from := o.after(offset - 1)
	to := from
	for ; to < len(o.written) && o.written[to].start <= merged.end; to++ {
		merged = span{min(merged.start, o.written[to].start), max(merged.end, o.written[to].end)}
	}
	if from == to && len(o.written) == MaxRanges {
		return ErrRanges
	}
	if err := o.staging.write(p, offset); err != nil {
		return err
	}
	o.fresh += o.freshIn(merged) - o.freshIn(o.written[from:to]...)
	o.written, o.size = slices.Replace(o.written, from, to, merged), max(o.size, merged.end)
	return nil
}

// Truncate sets the size, which must not be negative.
func (o *Overlay) Truncate(size int64) error {
	if err := o.reach(size); err != nil {
		return err
	}
	if size < o.size {
		i := o.after(size)
		if i < len(o.written) && o.written[i].start < size {
			o.written[i].end, i = size, i+1
		}
		o.written, o.kept = o.written[:i], min(o.kept, size)
		o.fresh = o.freshIn(o.written...)
		o.staging.truncate(size)
	}
	o.size = size
	return nil
}

// ReadAt implements io.ReaderAt.
func (o *Overlay) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) && offset < o.size {
		part := p[n:][:min(int64(len(p)-n), o.size-offset)]
		next := span{o.size, o.size}
		if i := o.after(offset); i < len(o.written) {
			next = o.written[i]
		}
		upTo := func(end int64) []byte { return part[:min(int64(len(part)), end-offset)] }
		switch {
		case next.start <= offset:
			part = upTo(next.end)
			err = o.staging.read(part, offset)
		case offset < o.kept:
			part = upTo(min(next.start, o.kept))
			_, err = o.base.ReadAt(part, offset)
		default:
			part = upTo(next.start)
			clear(part)
		}
		if err != nil {
			return n, err
		}
		n, offset = n+len(part), offset+int64(len(part))
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// Rebase puts the changes on another base, which is longer by moveBy. It must have the same bytes, unless the changes only
// add to the end, in which case they move to the new end.
func (o *Overlay) Rebase(base io.ReaderAt, moveBy int64) {
	o.base, o.kept, o.size, o.staging.origin = base, o.kept+moveBy, o.size+moveBy, o.staging.origin+moveBy
	for i := range o.written {
		o.written[i].start += moveBy
		o.written[i].end += moveBy
	}
}

// Close frees what was written.
func (o *Overlay) Close() { o.staging.close() }
