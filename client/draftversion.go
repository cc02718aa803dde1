package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// version is an open file with its pin. An empty one, or one that may not be read, needs none.
type version struct {
	*File
	pin deskPin
}

func (v version) ReadAt(p []byte, offset int64) (int, error) {
	if v.pin.desk == nil {
		return 0, fmt.Errorf("%s: %w", names.Quote(v.Path), fs.ErrPermission)
	}
	return v.File.ReadAt(p, offset)
}

func (v version) close() {
	v.Close()
	v.pin.giveBack()
}

func (d *Draft) versionOf(entry Entry, inode *wire.Inode, pin deskPin) version {
	file := &File{Entry: entry, client: d.client, ctx: d.life, inode: inode, pin: pin.number, release: func() {}}
	if file.Path = d.name; pin.desk != nil {
		file.lease = pin.id
	}
	return version{file, pin}
}

// latest pins the version that is at a path now.
func (d *Draft) latest(ctx context.Context, p string, writeOnly bool) (v version, err error) {
	c := d.client
	err = c.withPin(ctx, func(pin deskPin) error {
		opened, err := c.open(ctx, &wire.OpenRequest{Lease: pin.id, Paths: [][]byte{[]byte(p)}, Number: &pin.number})
		if err != nil {
			return err
		}
		v = version{opened[0].File, pin}
		v.ctx, v.Path = d.life, d.name
		return opened[0].err
	})
	if writeOnly && errors.Is(err, fs.ErrPermission) {
		entry, err := c.meta.Stat(ctx, &wire.PathRequest{Path: []byte(p)})
		return d.versionOf(entryOf(entry), entry.GetInode(), deskPin{}), c.meta.Explain(err)
	}
	return v, err
}

func (v version) same(other *wire.Inode) bool { return bytes.Equal(v.inode.Content, other.Content) }

// origin returns the content from which the version has come by appends alone.
func (v version) origin() []byte {
	if from := v.inode.Records.GetGrownFrom(); from != nil {
		return from
	}
	return v.inode.Content
}

// startsOff reports whether another version has this one's bytes, and then perhaps more.
func (v version) startsOff(other *wire.Inode) bool {
	return v.Size == 0 || v.same(other) || other.Size >= v.Size && bytes.Equal(v.origin(), other.Records.GetGrownFrom())
}

func anyVersion(*wire.Inode) bool { return true }

// Refresh moves on to the file's present version, unless the bytes have been changed here.
func (d *Draft) Refresh(ctx context.Context) error { return d.refresh(ctx, false) }

// Follow is Refresh if the file has only been appended to through drafts, so that a reader never gets parts of two versions.
func (d *Draft) Follow(ctx context.Context) error { return d.refresh(ctx, true) }

func (d *Draft) refresh(ctx context.Context, onlyGrown bool) error {
	// This spares the wait for a Publish.
	if d.changed() {
		return nil
	}
	d.changing.Lock()
	defer d.changing.Unlock()
	if err := d.usable(0); err != nil || !d.written.IsZero() {
		return err
	}
	suits := anyVersion
	if onlyGrown {
		suits = d.base.startsOff
	}
	switch now, err := d.client.meta.Stat(ctx, &wire.PathRequest{Path: []byte(d.address)}); {
	case err != nil:
		return d.client.meta.Explain(err)
	case d.base.same(now.Inode) && (d.base.pin.desk != nil || d.base.Size == 0):
		d.update(func() { d.entry, d.base.inode = entryOf(now), now.Inode })
	case suits(now.Inode):
		if err := d.rebase(ctx, suits); !errors.Is(err, ErrOutdated) {
			return err
		}
	}
	return nil
}

func (d *Draft) changed() bool {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return !d.written.IsZero()
}

// catchUp pins the present version. It must be the base, unless the changes only add to the end, and have surely not been published.
func (d *Draft) catchUp(ctx context.Context) error {
	if d.inPlace || d.unanswered != nil {
		return d.rebase(ctx, d.base.same)
	}
	return d.rebase(ctx, anyVersion)
}

// rebase puts the changes on the present version, if that suits.
func (d *Draft) rebase(ctx context.Context, suits func(*wire.Inode) bool) error {
	now, err := d.latest(ctx, d.address, true)
	if err != nil {
		return err
	} else if !suits(now.inode) {
		now.close()
		return ErrOutdated
	}
	d.update(func() {
		d.data.Rebase(now, now.Size-d.base.Size)
		d.base.close()
		d.base, d.entry = now, now.Entry
	})
	return nil
}
