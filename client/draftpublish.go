package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"gridfield/client/record"
	"gridfield/internal/lazy"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// maxRaces is how often in a row an append may lose to others.
const maxRaces = 1000

// Publish makes the changes the file's next version, in one step, once they are synced on every node that holds a copy.
// It rewrites only the fragments that they touch. If the file was changed elsewhere meanwhile it fails with ErrOutdated,
// except as Append and Truncate say. If the file has been removed, it does nothing. The draft stays open either way.
func (d *Draft) Publish(ctx context.Context) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	err := d.usable(0)
	if err != nil || d.removed {
		return err
	}
	if !d.written.IsZero() {
		err = d.publishBytes(ctx)
	}
	if err == nil && d.held != nil {
		var entry Entry
		if entry, err = d.client.SetAttributes(ctx, d.address, *d.held); err == nil {
			d.update(func() { d.entry, d.held = entry, nil })
		}
	}
	if wire.IsKind(err, wire.Fault_STALE) {
		d.update(func() { d.removed = true })
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", names.Quote(d.name), err)
	}
	return nil
}

func (d *Draft) publishBytes(ctx context.Context) (err error) {
	expected := d.base.inode.Content
	for range maxRaces {
		err = d.client.withPin(ctx, func(pin deskPin) error { return d.revise(ctx, pin, expected) })
		lapsed := wire.IsKind(err, wire.Fault_LAPSED)
		if !lapsed && !errors.Is(err, ErrOutdated) {
			return err
		}
		if !lapsed && d.unanswered != nil {
			// What is in the way may be an earlier try of this very change.
			now, err := d.client.meta.Stat(ctx, &wire.PathRequest{Path: []byte(d.address)})
			if err != nil {
				return d.client.meta.Explain(err)
			}
			if expected = now.Inode.Content; slices.ContainsFunc(d.unanswered, func(id []byte) bool { return id != nil && bytes.Equal(id, expected) }) {
				continue
			}
		}
		if err := d.catchUp(ctx); err != nil {
			return err
		}
		expected = d.base.inode.Content
	}
	return err
}

// rsyncName matches the name under which rsync receives a file.
var rsyncName = lazy.Regexp(`^\.(.+)\.[[:alnum:]]{6}$`)

func cuttingByName(name string) cutting {
	how := PutOptions{}.cutting(name, nil)
	if !how.cuts() && strings.HasPrefix(name, ".") {
		return PutOptions{}.cutting(rsyncName().ReplaceAllString(name, "$1"), nil)
	}
	return how
}

func (d *Draft) recutting() *recutting {
	return &recutting{base: d.base.File, data: d.data, byName: cuttingByName(d.name)}
}

// revise makes one try. It keeps the pin for the new version.
func (d *Draft) revise(ctx context.Context, pin deskPin, expected []byte) error {
	r := d.recutting()
	r.base.reading.sparing.Store(true)
	defer r.base.reading.sparing.Store(false)
	if err := d.editable(); err != nil {
		return err
	} else if err := r.plan(ctx); err != nil {
		return err
	}
	if !d.data.Touches(0, d.base.Size) && d.unanswered == nil {
		r.records.GrownFrom = d.base.origin()
	}
	publish := &wire.Publish{
		Path: []byte(d.address), Records: r.records, Fragments: uint32(len(r.parts)), ModifiedNanos: new(d.written.UnixNano()),
		Revision: &wire.Revision{Base: expected, Unrelated: d.replaces, Lease: pin.id, Pin: pin.number},
	}
	if len(r.parts) == 0 {
		return d.commit(ctx, pin, publish)
	}
	if only := r.parts[0]; len(r.parts) == 1 && only.shared == nil && only.end <= wire.MaxSmall {
		// If the file's rule has changed, the other way places the fragment by it.
		if err := d.reviseSmall(ctx, pin, r, publish); !wire.IsKind(err, wire.Fault_MISPLACED) {
			return err
		}
	}
	return d.reviseInParts(ctx, pin, r, publish)
}

// reviseSmall costs one write and one commit.
func (d *Draft) reviseSmall(ctx context.Context, pin deskPin, r *recutting, publish *wire.Publish) error {
	data, err := r.read(0, wire.MaxSmall)
	if err != nil {
		return err
	}
	w, err := pin.writer(ctx, d.base.inode.Rule)
	if err != nil {
		return err
	}
	publish.Content, publish.Only = wire.NewID(pin.id), describeSmall(data)
	if publish.Only.Records = r.parts[0].records; publish.Only.Records < 0 {
		var lines record.Counter
		lines.Add(data)
		publish.Only.Records = lines.Records()
	}
	if err = w.storeBatch(ctx, int(pin.turn.Add(1)), []*wire.Fragment{publish.Only}, sendAll(data)); err == nil {
		err = d.commit(ctx, pin, publish)
	}
	if err != nil {
		// The next write asks again which nodes are up.
		pin.forget(w)
	}
	return err
}

// reviseInParts writes under a lease of its own, so that what a failure leaves behind is collected at once.
func (d *Draft) reviseInParts(ctx context.Context, pin deskPin, r *recutting, publish *wire.Publish) error {
	l, err := d.client.newLease(ctx)
	if err != nil {
		return err
	}
	defer func() { go l.close() }()
	w, err := d.client.newWriter(ctx, &wire.PlaceRequest{Lease: l.id, Path: publish.Path, Rule: d.base.inode.Rule})
	if err != nil {
		return err
	} else if d.data.Size() > w.room() {
		return w.overQuota()
	}
	fragments, err := r.storeParts(ctx, w)
	if err != nil {
		return err
	}
	publish.Content, publish.Only = wire.NewID(l.id), nil
	for first := 0; ; first += wire.PageSize {
		end := min(first+wire.PageSize, len(fragments))
		ops := d.staging(publish.Content, first, r.parts[first:end], fragments[first:end])
		if end == len(fragments) {
			return d.commit(ctx, pin, publish, ops...)
		}
		if faults, err := d.client.change(ctx, ops...); err != nil || len(faults) > 0 {
			return cmp.Or(err, firstFault(faults, len(ops)))
		}
	}
}

func firstFault(faults map[uint32]*wire.Fault, ops int) error {
	for i := range uint32(ops) {
		if faults[i] != nil {
			return faults[i]
		}
	}
	return nil
}

// storeParts returns a fragment for each part that is not shared.
func (r *recutting) storeParts(ctx context.Context, w *writer) ([]*wire.Fragment, error) {
	// An edited fragment stays on its nodes, beside those of any file that was put --like it.
	w.like = &pattern{fragments: make([]Fragment, len(r.parts))}
	for i, p := range r.parts {
		if old := r.stretchAt(p.start).over; old != nil && old.Offset == p.start {
			w.like.fragments[i].Nodes = old.Nodes
		}
	}
	fragments := make([]*wire.Fragment, len(r.parts))
	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(parallelStores)
	for i, p := range r.parts {
		if p.shared == nil {
			work.Go(func() (err error) {
				fragments[i], err = r.storePart(ctx, w, i, p)
				return err
			})
		}
	}
	return fragments, work.Wait()
}

func (r *recutting) storePart(ctx context.Context, w *writer, index int, p part) (*wire.Fragment, error) {
	var head []byte
	if p.start > 0 {
		head = r.head
	}
	open := func() (io.Reader, error) {
		return io.MultiReader(bytes.NewReader(head), io.NewSectionReader(ownFault{r.data}, p.start, p.end-p.start)), nil
	}
	if p.records < 0 {
		return w.storeLines(ctx, index, open)
	}
	fragment, err := w.store(ctx, index, open)
	if err == nil {
		fragment.Records, fragment.Skip = p.records, int64(len(head))
	}
	return fragment, err
}

// ownFault keeps a failure to read the base from being blamed on a node that is being written to.
type ownFault struct{ io.ReaderAt }

func (o ownFault) ReadAt(p []byte, offset int64) (int, error) {
	n, err := o.ReaderAt.ReadAt(p, offset)
	if fault, ok := errors.AsType[*wire.Fault](err); ok {
		err = wire.Faultf(fault.Kind, "%v", err)
	}
	return n, err
}

// staging returns an op for each run of new fragments, and of shared ones.
func (d *Draft) staging(content []byte, first int, parts []part, fragments []*wire.Fragment) (ops []*wire.Op) {
	last := &wire.Op{}
	for i, p := range parts {
		switch stage, share, at := last.GetStage(), last.GetShare(), uint32(first+i); {
		case p.shared == nil && stage != nil:
			stage.Fragments = append(stage.Fragments, fragments[i])
			continue
		case p.shared == nil:
			last = &wire.Op{Op: &wire.Op_Stage{Stage: &wire.Stage{Content: content, First: at, Fragments: []*wire.Fragment{fragments[i]}}}}
		case share != nil && int(share.From+share.Count) == p.shared.Index:
			share.Count++
			continue
		default:
			last = &wire.Op{Op: &wire.Op_Share{Share: &wire.Share{Content: content, First: at, Lease: d.base.lease, Pin: d.base.pin.number, From: uint32(p.shared.Index), Count: 1}}}
		}
		ops = append(ops, last)
	}
	return ops
}

// commit publishes after the ops, and starts the draft again from the new version.
func (d *Draft) commit(ctx context.Context, pin deskPin, publish *wire.Publish, ops ...*wire.Op) error {
	ops = append(ops, publishOp(publish))
	needed := len(ops)
	if d.held != nil {
		ops = append(ops, d.held.op(d.address))
	}
	reply, err := d.client.meta.Change(ctx, &wire.Changes{Ops: ops, Describe: publish.Path})
	if err != nil {
		d.update(func() { d.unanswered = append(d.unanswered, publish.Content) })
		return d.client.meta.Explain(err)
	} else if err := firstFault(reply.Faults, needed); err != nil {
		return err
	}
	// The description may be of a later version, or of none.
	inode := &wire.Inode{Content: publish.Content, Size: d.data.Size(), Fragments: max(1, publish.Fragments), Records: publish.Records, Rule: d.base.inode.Rule}
	entry, held := d.Entry(), d.held
	if described := reply.Described; described.GetInode() != nil {
		entry, inode.Rule = entryOf(described), described.Inode.Rule
	}
	d.startFrom(d.versionOf(entryOf(&wire.Entry{Inode: inode}), inode, pin), entry)
	if reply.Faults[uint32(needed)] != nil {
		// Publish tries them by themselves, and reports why they fail.
		d.update(func() { d.held = held })
	}
	return nil
}

// WantsResplit reports whether a put to that name might cut a file that has no format, or count its records otherwise than as lines.
func (e Entry) WantsResplit(name string) bool {
	none, format := record.Format{}, record.FormatOf(name)
	matters := e.Size > DefaultFragmentSize || e.Size > 0 && format != record.Lines
	return matters && e.Fragments == 1 && e.Format == none && e.recipe == 0 && format != none
}

// Resplit is for a file that was written under another name. If it WantsResplit, it is published again, with the same time.
// One that has changes is left for Publish.
func (d *Draft) Resplit(ctx context.Context) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	if !d.written.IsZero() || !d.base.WantsResplit(d.name) {
		return nil
	}
	// Data that does not fit would only be written again as it is.
	r := d.recutting()
	if err := r.plan(ctx); err != nil || len(r.records.Format) == 0 {
		return err
	}
	d.update(func() { d.written, d.inPlace = d.entry.Modified, true })
	err := d.publishBytes(ctx)
	d.update(func() { d.written, d.inPlace = time.Time{}, false })
	return err
}
