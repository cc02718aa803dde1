package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"sort"
	"unicode/utf8"

	"gridfield/client/internal/overlay"
	"gridfield/client/record"
	"gridfield/internal/wire"
)

const (
	// smallTail is the size up to which the last fragment is rewritten by an append, rather than followed by another.
	smallTail = 256 << 10
	// openTail is about how much is set apart at the end of a file whose appends stop within records.
	openTail = 64 << 10
)

// part is a fragment of the new version.
type part struct {
	start, end int64
	// records is negative where there is no format, and lines are counted on the way out.
	records int64
	// shared is the fragment of the base that it is, if any.
	shared *Fragment
}

// stretch is a fragment of the base, or what has been added after the last. Together they cover the draft.
type stretch struct {
	start, end int64
	// was is the fragment that it was, and over is the first that it covers, even if it has grown past that.
	was, over *Fragment
	// stale is set if it has to be cut again.
	stale bool
}

// recutting works out the fragments of a draft, reading as little of its base as it can.
type recutting struct {
	base *File
	data *overlay.Overlay
	// byName is how a put would cut the file.
	byName cutting

	how       cutting
	stretches []stretch
	// settled is where the fragments start that appends may merge. spareTail asks for a small one at the end.
	settled   int64
	spareTail bool

	head    []byte
	parts   []part
	records *wire.Records
}

// errHeaderUnclear means that a job's output has a header which its format reads otherwise.
var errHeaderUnclear = errors.New("the header ends elsewhere than it did")

// plan fills in the head, the parts and the records.
func (r *recutting) plan(ctx context.Context) error {
	stored := r.base.inode.Records
	r.records = &wire.Records{Recipe: stored.GetRecipe()}
	if err := r.survey(ctx); err != nil {
		return err
	}
	var err error
	own := r.ownCutting()
	switch formatted := r.base.Format != (record.Format{}) || r.base.Header > 0; {
	case r.data.Size() == 0:
	case formatted && r.stretches[0].was != nil:
		if err = r.cutStale(ctx, own); errors.Is(err, errHeaderUnclear) {
			err = r.cutAfresh(own)
		}
	case len(r.stretches) > 1 && r.stretches[1].was != nil:
		r.keepBoundaries()
		return nil
	default:
		err = r.cutAfresh(own)
	}
	_, misfit := errors.AsType[*record.FormatError](err)
	_, doubt := errors.AsType[*record.HeaderError](err)
	if misfit || doubt || err == nil && r.parts == nil {
		r.keepWhole(own)
		return nil
	}
	return err
}

// survey lists the stretches.
func (r *recutting) survey(ctx context.Context) error {
	size, kept, end := r.data.Size(), r.data.Kept(), int64(0)
	r.settled = size
	for fragment, err := range r.base.locationsBefore(ctx, kept) {
		if err != nil {
			return err
		} else if fragment.Size == 0 {
			continue
		}
		if fragment.Index >= r.base.Fragments-int(r.base.inode.Records.GetLoose()) {
			r.settled = min(r.settled, fragment.Offset)
		}
		if end = fragment.Offset + fragment.Size; end > kept {
			end = size
		}
		r.stretches = append(r.stretches, stretch{fragment.Offset, end, &fragment, &fragment, r.data.Touches(fragment.Offset, fragment.Offset+fragment.Size)})
	}
	if end < size {
		r.stretches = append(r.stretches, stretch{start: end, end: size, stale: true})
	}
	return nil
}

// ownCutting returns the format and header that the file has been given, unless they are just what its name would give it.
func (r *recutting) ownCutting() *cutting {
	stored := r.base.inode.Records
	shape := cmp.Or(stored.GetMeant(), stored)
	format, _ := record.ParseFormat(string(shape.GetFormat()))
	own := &cutting{format: format, header: int(shape.GetHeader()), stored: true}
	if !own.cuts() && own.header > 0 {
		own.format = record.Lines
	}
	usual := !own.cuts() || format.SameKind(r.byName.format) && own.header == map[bool]int{true: 1}[format.IsTable()]
	if usual && stored.GetRecipe() == 0 && (len(r.stretches) < 2 || r.stretches[1].was == nil) {
		return nil
	}
	return own
}

func (r *recutting) keepWhole(own *cutting) {
	r.head, r.parts, r.records = nil, nil, &wire.Records{Recipe: r.records.Recipe}
	if own != nil && own.cuts() {
		r.records.Meant = &wire.Records{Format: []byte(own.format.String()), Header: uint32(own.header)}
	}
	if r.data.Size() > 0 {
		r.parts = []part{{end: r.data.Size(), records: -1}}
	}
}

// keepBoundaries is for a job's output that has no format, where only its tasks knew what belongs together.
func (r *recutting) keepBoundaries() {
	if r.stretches[len(r.stretches)-1].was == nil {
		r.absorb()
	}
	for _, s := range r.stretches {
		if s.stale {
			r.parts = append(r.parts, part{s.start, s.end, -1, nil})
		} else {
			r.parts = append(r.parts, part{s.start, s.end, s.was.Records, s.was})
		}
	}
}

// absorb joins the last stretch to the one before it.
func (r *recutting) absorb() {
	last := len(r.stretches) - 1
	joined := &r.stretches[last-1]
	joined.end, joined.was, joined.stale = r.stretches[last].end, nil, true
	r.stretches = r.stretches[:last]
}

// cutAfresh cuts the whole draft, as a put would. It leaves no parts if that is not at all.
func (r *recutting) cutAfresh(own *cutting) error {
	r.how, r.parts, r.stretches = *cmp.Or(own, &r.byName), nil, []stretch{{end: r.data.Size(), stale: true}}
	start, err := r.read(0, magicSize)
	if err != nil || !r.how.cuts() || own == nil && compressionOf(start) != "" {
		return err
	}
	r.parts, err = r.cut(0, r.data.Size())
	return err
}

func (r *recutting) read(offset, size int64) ([]byte, error) {
	p := make([]byte, min(size, r.data.Size()-offset))
	_, err := r.data.ReadAt(p, offset)
	return p, err
}

// cutStale cuts again only around the changes.
func (r *recutting) cutStale(ctx context.Context, own *cutting) error {
	r.how = *cmp.Or(own, &cutting{format: r.base.Format, header: r.base.Header, stored: true})
	r.records.Format, r.records.Header = []byte(r.how.format.String()), uint32(r.how.header)
	if err := cmp.Or(r.gatherTail(), r.checkStarts()); err != nil {
		return err
	}
	if own == nil && r.stretches[0].stale {
		r.how = r.byName
	} else if err := r.findHead(ctx, own); err != nil {
		return err
	}
	for i := 0; i < len(r.stretches); {
		if s := r.stretches[i]; !s.stale {
			r.parts, i = append(r.parts, part{s.start, s.end, s.was.Records, s.was}), i+1
			r.records.Unfinished = r.wasUnfinished(s)
			continue
		}
		var err error
		if i, err = r.cutRun(i); err != nil {
			return err
		}
	}
	for _, p := range slices.Backward(r.parts) {
		if p.start < r.settled || p.end-p.start >= DefaultFragmentSize {
			break
		}
		r.records.Loose++
	}
	return nil
}

func (r *recutting) wasUnfinished(s stretch) bool {
	return s.end == r.base.Size && r.base.inode.Records.GetUnfinished()
}

// gatherTail decides what is rewritten with an append. A fragment that appends have made is merged with what follows
// once that is half its size, so there are few of them, and each byte is rewritten only a few times.
func (r *recutting) gatherTail() error {
	last := len(r.stretches) - 1
	added := r.stretches[last]
	if added.was != nil {
		return nil
	}
	before := r.stretches[last-1]
	join := before.stale || before.end-before.start < smallTail || before.was.Records == 0
	if !join {
		seam, err := r.read(added.start-1, 1+record.Lookahead)
		if err != nil {
			return err
		}
		join = r.wasUnfinished(before) || !r.how.format.MayEndRecord(seam[0]) || !r.how.format.StartsRecord(seam[1:])
		r.spareTail = join
	}
	if join {
		r.absorb()
	}
	for n := len(r.stretches); n > 1; n-- {
		before, tail := r.stretches[n-2], r.stretches[n-1]
		if size := tail.end - tail.start; before.start < r.settled || size < smallTail || before.end-before.start > 2*size {
			break
		}
		r.absorb()
	}
	r.settled = min(r.settled, r.stretches[len(r.stretches)-1].start)
	return nil
}

// checkStarts marks the stretch before one whose first record may now be part of that stretch's last.
func (r *recutting) checkStarts() error {
	for i, s := range r.stretches[1:] {
		if before := &r.stretches[i]; s.stale && !before.stale {
			start, err := r.read(s.start, min(record.Lookahead, max(utf8.UTFMax, s.end-s.start)))
			if err != nil {
				return err
			}
			before.stale = !r.how.format.StartsRecord(start)
		}
	}
	return nil
}

// findHead reads the header from a fragment that is needed anyway. If it has changed, so has every fragment.
func (r *recutting) findHead(ctx context.Context, own *cutting) error {
	i := slices.IndexFunc(r.stretches, func(s stretch) bool { return s.stale })
	if i < 0 || r.how.header == 0 {
		return nil
	}
	if i > 0 {
		if near := cmp.Or(r.stretches[i].over, r.stretches[i-1].over); near.Header > 0 {
			var head bytes.Buffer
			err := r.base.copyPart(ctx, &head, near.Index, -near.Header, near.Header)
			r.head = head.Bytes()
			return err
		}
	}
	c, err := cmp.Or(own, &r.byName).begin(io.NewSectionReader(r.data, 0, r.data.Size()), 0)
	if r.head = c.head; err != nil || len(r.stretches) == 1 || r.stretches[1].was == nil {
		return cmp.Or(err, c.HeaderDoubt())
	}
	old := make([]byte, r.stretches[1].was.Header)
	if _, err := r.base.ReadAt(old, 0); err != nil || bytes.Equal(old, r.head) {
		return err
	}
	for i := range r.stretches {
		r.stretches[i].was, r.stretches[i].stale = nil, true
	}
	return nil
}

// cutRun cuts the stale stretches from first on, and as many more as a record runs on into. It returns the place of the next.
func (r *recutting) cutRun(first int) (next int, err error) {
	for next = first + 1; ; next = min(len(r.stretches), 2*next-first) {
		for next < len(r.stretches) && r.stretches[next].stale {
			next++
		}
		end := r.stretches[next-1].end
		parts, err := r.cut(r.stretches[first].start, end)
		fault, _ := errors.AsType[*record.FormatError](err)
		if r.records.Unfinished = fault != nil && fault.Unfinished && parts != nil; err != nil && (fault == nil || !fault.Unfinished) {
			return 0, err
		} else if next == len(r.stretches) && parts == nil {
			return 0, err
		}
		last, readErr := r.read(end-1, 1)
		if readErr != nil {
			return 0, readErr
		}
		if next == len(r.stretches) || err == nil && r.how.format.MayEndRecord(last[0]) && parts[len(parts)-1].records > 0 {
			r.parts = append(r.parts, parts...)
			return next, nil
		}
	}
}

// cut returns the parts of a range that starts with a record. If it ends within one, they come with the error.
func (r *recutting) cut(start, end int64) (parts []part, err error) {
	var head []byte
	if start > 0 {
		head = r.head
	}
	how, shift := r.how, start-int64(len(head))
	how.reach = func(offset int64) int64 { return r.goal(offset+shift) - shift }
	c, err := how.begin(io.MultiReader(bytes.NewReader(head), io.NewSectionReader(r.data, start, end-start)), 0)
	switch {
	case err != nil:
		return nil, err
	case start == 0:
		r.head, r.records.Format, r.records.Header = c.head, c.records.Format, max(c.records.Header, uint32(max(0, how.header)))
	case len(c.head) != len(head):
		return nil, errHeaderUnclear
	}
	for err == nil {
		if more, err := c.next(); err != nil || !more {
			return parts, err
		}
		err = c.Skip()
		p := part{start: start, end: c.Offset() + shift, records: c.Records()}
		if was := r.stretchAt(start).was; was != nil && was.Offset == start && was.Offset+was.Size == p.end && !r.data.Touches(start, p.end) {
			p.shared = was
		}
		parts, start = append(parts, p), p.end
	}
	return parts, err
}

func (r *recutting) stretchAt(offset int64) stretch {
	return r.stretches[sort.Search(len(r.stretches)-1, func(i int) bool { return r.stretches[i].end > offset })]
}

// goal keeps the boundaries that the file has, and beyond them cuts as a put does.
func (r *recutting) goal(offset int64) int64 {
	s, size := r.stretchAt(offset), r.data.Size()
	switch {
	case s.end < size || s.was != nil && r.records.Recipe != 0 && size <= r.base.Size:
		return s.end
	case r.spareTail && offset < size-openTail:
		return min(offset+DefaultFragmentSize, size-openTail)
	default:
		return offset + DefaultFragmentSize
	}
}
