package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"gridfield/client/internal/overlay"
	"gridfield/internal/names"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// ErrOutdated is the error for an edit of a version that has been replaced since.
var ErrOutdated error = wire.Faultf(wire.Fault_OUTDATED, "the file was changed elsewhere while it was being edited")

// Draft is a file that is being edited: a version of it, with changes that nobody else sees until Publish. It stays
// with its file through renames. It is safe for concurrent use.
type Draft struct {
	client *Client
	// address is the file's, whatever its path.
	address string
	// life ends with Close.
	life context.Context
	end  func()

	// changing is held by whatever changes the draft, so that a slow Publish keeps no reader waiting. What follows
	// is read under either lock, and written under both.
	changing sync.Mutex
	mu       sync.RWMutex
	name     string
	entry    Entry
	base     version
	data     *overlay.Overlay
	edits
}

// edits is what has been done since the last Publish.
type edits struct {
	// written is when the bytes last changed, if they have.
	written time.Time
	// inPlace is set by any change of them but Append.
	inPlace bool
	// replaces is set once nothing is left of the base.
	replaces bool
	held     *Attributes
	// removed is set once the file is known to have no name left.
	removed bool
	// unanswered are contents that may have been published, though the call failed.
	unanswered [][]byte
}

// DraftOptions say how a draft is opened.
type DraftOptions struct {
	// Name has the extension that tells the file's format, if the path does not.
	Name string
	// WriteOnly accepts a file that the user may not read. It can then only be replaced.
	WriteOnly bool
}

// OpenDraft starts from the present version of a file. ctx bounds only this call. The caller must Close the draft.
func (c *Client) OpenDraft(ctx context.Context, name string, options DraftOptions) (*Draft, error) {
	p, err := c.Abs(name)
	if err != nil {
		return nil, err
	}
	d := c.newDraft(cmp.Or(options.Name, p))
	base, err := d.latest(ctx, p, options.WriteOnly)
	if err != nil {
		d.end()
		return nil, err
	}
	d.address = base.Handle.At("")
	d.startFrom(base, base.Entry)
	return d, nil
}

// NewDraft is OpenDraft, with no call, for the empty file that Make has just returned.
func (c *Client) NewDraft(made Entry, name string) *Draft {
	inode := &wire.Inode{Rule: &wire.Rule{Copies: uint32(made.Rule.Copies)}}
	for _, site := range slices.Sorted(maps.Keys(made.Rule.Sites)) {
		inode.Rule.Sites = append(inode.Rule.Sites, &wire.SiteCopies{Site: site, Copies: uint32(made.Rule.Sites[site])})
	}
	d := c.newDraft(name)
	d.address = made.Handle.At("")
	d.startFrom(d.versionOf(made, inode, deskPin{}), made)
	return d
}

func (c *Client) newDraft(name string) *Draft {
	d := &Draft{client: c, name: path.Base(name)}
	d.life, d.end = context.WithCancel(context.Background())
	return d
}

// startFrom drops all changes.
func (d *Draft) startFrom(base version, entry Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.discard()
	d.base, d.entry, d.data, d.edits = base, entry, overlay.New(base, base.Size), edits{}
}

func (d *Draft) discard() {
	if d.data != nil {
		d.data.Close()
		d.base.close()
	}
}

func (d *Draft) update(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// Entry describes the file as it was last seen, with the changes.
func (d *Draft) Entry() Entry {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.amend(d.entry)
}

// Amend adds the changes to a later description of the file. A draft that has been closed has none.
func (d *Draft) Amend(entry Entry) Entry {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.amend(entry)
}

func (d *Draft) amend(entry Entry) Entry {
	if d.life.Err() != nil {
		return entry
	}
	if entry.Size = d.data.Size(); !d.written.IsZero() {
		entry.Modified, entry.Changed = d.written, d.written
	}
	if d.held != nil {
		entry = d.client.Amended(entry, *d.held)
	}
	return entry
}

// Size returns the length with the changes.
func (d *Draft) Size() int64 {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.data.Size()
}

// Dirty reports whether there is anything to publish.
func (d *Draft) Dirty() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return !d.written.IsZero() || d.held != nil
}

// Version names the bytes that the changes apply to. It is the same only for the same bytes.
func (d *Draft) Version() string {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return string(d.base.inode.Content)
}

// ReadAt implements io.ReaderAt.
func (d *Draft) ReadAt(p []byte, offset int64) (int, error) {
	n, err := d.readAt(p, offset)
	if !wire.IsKind(err, wire.Fault_LAPSED) {
		return n, err
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	if err := d.rebase(d.life, d.base.same); err != nil {
		return 0, err
	}
	return d.readAt(p, offset)
}

func (d *Draft) readAt(p []byte, offset int64) (int, error) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	if err := d.usable(offset); err != nil {
		return 0, err
	}
	return d.data.ReadAt(p, offset)
}

func (d *Draft) usable(offset int64) error {
	switch {
	case d.life.Err() != nil:
		return fs.ErrClosed
	case offset < 0:
		return wire.Faultf(wire.Fault_INVALID, "%s: the offset is negative", names.Quote(d.name))
	default:
		return nil
	}
}

func (d *Draft) editable() error {
	if d.base.pin.desk == nil && d.data.Kept() > 0 {
		return wire.Faultf(wire.Fault_DENIED, "a file that may not be read can only be replaced")
	}
	return nil
}

func (d *Draft) write(p []byte, offset int64) error {
	if err := d.editable(); err != nil {
		return err
	}
	return d.data.Write(p, offset)
}

// WriteAt implements io.WriterAt. It writes all of p, or none.
func (d *Draft) WriteAt(p []byte, offset int64) (int, error) {
	if err := d.edit(offset, true, func() error { return d.write(p, offset) }); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Append writes at the end. If that is all that a draft has, and the file is changed elsewhere meanwhile, Publish adds it to the new end.
func (d *Draft) Append(p []byte) error {
	return d.edit(0, false, func() error { return d.write(p, d.data.Size()) })
}

// Truncate sets the size. After a truncation to 0, Publish replaces whatever version the file has by then.
func (d *Draft) Truncate(size int64) error {
	return d.edit(size, true, func() error {
		d.replaces = d.replaces || size == 0
		return d.data.Truncate(size)
	})
}

func (d *Draft) edit(offset int64, inPlace bool, change func() error) error {
	d.changing.Lock()
	defer d.changing.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.usable(offset); err != nil {
		return err
	}
	if err := change(); errors.Is(err, overlay.ErrHoles) || errors.Is(err, overlay.ErrRanges) {
		return wire.Faultf(wire.Fault_LIMIT, "%s: %v", names.Quote(d.name), err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", names.Quote(d.name), err)
	}
	if d.written, d.inPlace = wallclock.Now(), d.inPlace || inPlace; d.held != nil {
		d.held.Modified = nil
	}
	return nil
}

// HoldAttributes keeps changes for Publish, which commits them with the bytes. It reports false if there are no bytes to publish.
func (d *Draft) HoldAttributes(changes Attributes) bool {
	d.changing.Lock()
	defer d.changing.Unlock()
	if d.written.IsZero() {
		return false
	}
	now := wallclock.Now()
	if changes.ModifiedNow {
		changes.Modified = &now
	}
	if changes.AccessedNow {
		changes.Accessed = &now
	}
	a := cmp.Or(d.held, &Attributes{})
	d.update(func() {
		d.held = &Attributes{
			Mode: cmp.Or(changes.Mode, a.Mode), Local: cmp.Or(changes.Local, a.Local),
			Modified: cmp.Or(changes.Modified, a.Modified), Accessed: cmp.Or(changes.Accessed, a.Accessed),
		}
	})
	return true
}

// Renamed gives the name whose extension tells the file's format from now on.
func (d *Draft) Renamed(name string) {
	d.changing.Lock()
	defer d.changing.Unlock()
	d.update(func() { d.name = path.Base(name) })
}

// Revert drops what has not been published.
func (d *Draft) Revert() {
	d.changing.Lock()
	defer d.changing.Unlock()
	d.update(func() {
		d.data.Close()
		d.data, d.edits = overlay.New(d.base, d.base.Size), edits{}
	})
}

// Close discards what has not been published.
func (d *Draft) Close() error {
	d.end()
	d.changing.Lock()
	defer d.changing.Unlock()
	d.update(func() {
		d.discard()
		d.base, d.data, d.edits = d.versionOf(Entry{}, &wire.Inode{}, deskPin{}), overlay.New(nil, 0), edits{}
	})
	return nil
}
