package client

import (
	"cmp"
	"context"
	"io/fs"
	"slices"
	"time"

	"gridfield/internal/wire"
)

// Editor changes the namespace. A Client's makes each change at once, and a Batch's gathers them.
// No change moves any bytes.
type Editor struct {
	client *Client
	submit func(context.Context, *wire.Op) error
}

// change commits ops in one step, and returns why each failed, if it did.
func (c *Client) change(ctx context.Context, ops ...*wire.Op) (map[uint32]*wire.Fault, error) {
	refusals, err := c.meta.Change(ctx, &wire.Changes{Ops: ops})
	return refusals.GetFaults(), c.meta.Explain(err)
}

func (c *Client) changeOne(ctx context.Context, op *wire.Op) error {
	faults, err := c.change(ctx, op)
	return cmp.Or(err, faults[0].Err())
}

// Batch sends changes many at a time, in order. Its methods fail only if the whole batch does.
type Batch struct {
	Editor
	failed func(error)
	ops    []*wire.Op
	// opened directories have yet to get their modes.
	opened []Entry
}

// NewBatch returns a batch that passes the error of each change that is refused to failed. The caller must Flush it.
func (c *Client) NewBatch(failed func(error)) *Batch {
	b := &Batch{failed: failed}
	b.Editor = Editor{c, func(ctx context.Context, op *wire.Op) error {
		if b.ops = append(b.ops, op); len(b.ops) < wire.MaxBatch {
			return nil
		}
		return b.Flush(ctx)
	}}
	return b
}

// Flush returns when the changes so far have been committed or refused.
func (b *Batch) Flush(ctx context.Context) error {
	if b.ops == nil {
		return nil
	}
	faults, err := b.client.change(ctx, b.ops...)
	for i := range b.ops {
		if fault := faults[uint32(i)]; fault != nil {
			b.failed(fault)
		}
	}
	b.ops = nil
	return err
}

// OpenDir makes a directory that is about to be filled, or takes the one that is there, which keeps its mode.
// One that its owner could not fill is opened up until CloseDirs. Within a tree, it replaces a symbolic link.
func (b *Batch) OpenDir(ctx context.Context, name string, mode fs.FileMode, withinTree bool) error {
	const open = 0o700
	err := b.at(ctx, name, func(p []byte) *wire.Op {
		return &wire.Op{Op: &wire.Op_Mkdir{Mkdir: &wire.Mkdir{Path: p, Parents: true, Mode: UnixMode(mode), ReplaceLink: withinTree}}}
	})
	if err != nil || mode&open == open {
		return err
	}
	if err := b.Flush(ctx); err != nil {
		return err
	}
	dir, err := b.client.Stat(ctx, name)
	if err != nil || !dir.IsDir() || dir.Mode&open == open || dir.Owner != b.client.user {
		return err
	}
	b.opened = append(b.opened, dir)
	return b.Chmod(ctx, name, dir.Mode|open)
}

// CloseDirs gives the directories that OpenDir opened up their modes back, and flushes.
func (b *Batch) CloseDirs(ctx context.Context) (err error) {
	for _, dir := range slices.Backward(b.opened) {
		err = cmp.Or(err, b.Chmod(ctx, dir.Path, dir.Mode))
	}
	b.opened = nil
	return cmp.Or(err, b.Flush(ctx))
}

func (e Editor) at(ctx context.Context, name string, op func(p []byte) *wire.Op) error {
	p, err := e.client.Abs(name)
	if err != nil {
		return err
	}
	return e.submit(ctx, op([]byte(p)))
}

// Mkdir makes a directory in one that exists.
func (e Editor) Mkdir(ctx context.Context, name string, mode fs.FileMode) error {
	return e.mkdir(ctx, name, mode, false)
}

// MkdirAll makes a directory, unless it exists. Missing parents are made with mode 0755.
func (e Editor) MkdirAll(ctx context.Context, name string, mode fs.FileMode) error {
	return e.mkdir(ctx, name, mode, true)
}

func (e Editor) mkdir(ctx context.Context, name string, mode fs.FileMode, parents bool) error {
	return e.at(ctx, name, func(p []byte) *wire.Op {
		return &wire.Op{Op: &wire.Op_Mkdir{Mkdir: &wire.Mkdir{Path: p, Parents: parents, Mode: UnixMode(mode)}}}
	})
}

// Remove removes a file or a link. Readers and jobs that have it open keep it until they finish.
func (e Editor) Remove(ctx context.Context, name string) error {
	return e.remove(ctx, name, wire.Remove_NOT_DIR)
}

// RemoveDir removes an empty directory.
func (e Editor) RemoveDir(ctx context.Context, name string) error {
	return e.remove(ctx, name, wire.Remove_EMPTY_DIR)
}

// RemoveAll removes what is at a path with all beneath it in one step, or nothing if the user may not remove it all.
func (c *Client) RemoveAll(ctx context.Context, name string) error {
	return c.remove(ctx, name, wire.Remove_TREE)
}

func (e Editor) remove(ctx context.Context, name string, scope wire.Remove_Scope) error {
	return e.at(ctx, name, func(p []byte) *wire.Op {
		return &wire.Op{Op: &wire.Op_Remove{Remove: &wire.Remove{Path: p, Scope: scope}}}
	})
}

// Existing says what a change does if its destination exists.
type Existing bool

// The choices.
const (
	Refuse  Existing = false
	Replace Existing = true
)

// Rename moves a file or a tree of any size in one step.
func (e Editor) Rename(ctx context.Context, from, to string, existing Existing) error {
	source, err := e.client.Abs(from)
	if err != nil {
		return err
	}
	return e.at(ctx, to, func(p []byte) *wire.Op {
		return &wire.Op{Op: &wire.Op_Rename{Rename: &wire.Rename{From: []byte(source), To: p, Exclusive: existing == Refuse}}}
	})
}

// Exchange swaps what is at two paths, in one step.
func (e Editor) Exchange(ctx context.Context, one, other string) error {
	source, err := e.client.Abs(one)
	if err != nil {
		return err
	}
	return e.at(ctx, other, func(p []byte) *wire.Op {
		return &wire.Op{Op: &wire.Op_Rename{Rename: &wire.Rename{From: []byte(source), To: p, Exchange: true}}}
	})
}

// Link gives a file another name.
func (e Editor) Link(ctx context.Context, from, to string, existing Existing) error {
	return e.link(ctx, from, to, &wire.Link{Kind: wire.Link_HARD, Exclusive: existing == Refuse})
}

// Symlink makes a symbolic link. Its target is kept as it is written.
func (e Editor) Symlink(ctx context.Context, target, name string, existing Existing) error {
	return e.link(ctx, target, name, &wire.Link{Kind: wire.Link_SYMBOLIC, Exclusive: existing == Refuse})
}

// CopyOptions say how a file is copied.
type CopyOptions struct {
	Existing Existing
	// Preserve keeps the time and the extended attributes.
	Preserve bool
	// NoFollow copies a symbolic link as a link, and replaces one at the destination.
	NoFollow bool
}

// Copy makes a file with the same bytes, which shares the fragments.
func (e Editor) Copy(ctx context.Context, from, to string, options CopyOptions) error {
	return e.link(ctx, from, to, &wire.Link{Kind: wire.Link_COPY, Exclusive: options.Existing == Refuse, Preserve: options.Preserve, ReplaceLink: options.NoFollow})
}

func (e Editor) link(ctx context.Context, from, to string, link *wire.Link) (err error) {
	if link.Kind != wire.Link_SYMBOLIC {
		if from, err = e.client.Abs(from); err != nil {
			return err
		}
	}
	return e.at(ctx, to, func(p []byte) *wire.Op {
		link.From, link.To = []byte(from), p
		return &wire.Op{Op: &wire.Op_Link{Link: link}}
	})
}

// Chmod sets the permission, setuid, setgid and sticky bits.
func (e Editor) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	return e.set(ctx, name, &wire.SetAttributes{Mode: new(UnixMode(mode))})
}

// Chown sets the owner and the group. An empty one stays as it is.
func (e Editor) Chown(ctx context.Context, name, owner, group string) error {
	return e.set(ctx, name, &wire.SetAttributes{Owner: text(owner), Group: text(group)})
}

// Lchown is Chown, except that a symbolic link stands for itself.
func (e Editor) Lchown(ctx context.Context, name, owner, group string) error {
	return e.set(ctx, name, &wire.SetAttributes{Owner: text(owner), Group: text(group), NoFollow: true})
}

// SetModified sets the time of the last change to the content.
func (e Editor) SetModified(ctx context.Context, name string, modified time.Time) error {
	return e.set(ctx, name, &wire.SetAttributes{ModifiedNanos: new(modified.UnixNano())})
}

func (e Editor) set(ctx context.Context, name string, attributes *wire.SetAttributes) error {
	return e.at(ctx, name, func(p []byte) *wire.Op {
		attributes.Path = p
		return &wire.Op{Op: &wire.Op_SetAttributes{SetAttributes: attributes}}
	})
}

// SetXattr sets an extended attribute.
func (e Editor) SetXattr(ctx context.Context, name string, attribute Xattr) error {
	return e.xattr(ctx, name, attribute, &wire.SetXattr{})
}

// SetXattrIf is SetXattr for an attribute that must exist already, or must not.
func (e Editor) SetXattrIf(ctx context.Context, name string, attribute Xattr, exists bool) error {
	return e.xattr(ctx, name, attribute, &wire.SetXattr{Exists: &exists})
}

// RemoveXattr removes an extended attribute.
func (e Editor) RemoveXattr(ctx context.Context, name, attribute string) error {
	return e.xattr(ctx, name, Xattr{Name: attribute}, &wire.SetXattr{Remove: true})
}

func (e Editor) xattr(ctx context.Context, name string, x Xattr, set *wire.SetXattr) error {
	return e.at(ctx, name, func(p []byte) *wire.Op {
		set.Path, set.Xattr = p, &wire.Xattr{Name: []byte(x.Name), Value: x.Value}
		return &wire.Op{Op: &wire.Op_SetXattr{SetXattr: set}}
	})
}
