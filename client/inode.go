package client

import (
	"cmp"
	"context"
	"io/fs"
	"math"
	"path"
	"slices"
	"time"

	"gridfield/internal/names"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// Handle stands for an inode, wherever it is moved. It can be compared.
type Handle struct{ anchor names.Anchor }

// Inode returns the number that the inode's entries have.
func (h Handle) Inode() uint64 { return h.anchor.Number + names.FirstInode }

// At returns a path that starts at the inode, for any call that takes no pattern. With no name it is the inode itself, which is never
// followed if it is a link. It needs the same rights as any other path. Once the inode is gone it gives ErrStale.
func (h Handle) At(name string) string {
	if name != "" {
		name = "/" + name
	}
	return h.anchor.Path() + name
}

// LocalOwner is a user ID and a group ID for mounts to show. They give no rights in the cluster. A nil one is left to the mount.
type LocalOwner struct{ UID, GID *uint32 }

func (o *LocalOwner) message() *wire.LocalOwner {
	if o == nil {
		return nil
	}
	return &wire.LocalOwner{Uid: o.UID, Gid: o.GID}
}

// specialTypes is in the order of wire.Inode_Special. The last stands for those of later versions.
var specialTypes = [...]fs.FileMode{0, fs.ModeNamedPipe, fs.ModeSocket, fs.ModeDevice | fs.ModeCharDevice, fs.ModeDevice, fs.ModeIrregular}

// Blank describes what Make is to make.
type Blank struct {
	// Mode has the type, too.
	Mode   fs.FileMode
	Target string
	Device uint32
	Local  *LocalOwner
}

// Make makes an empty file or directory, a symbolic link or a special file, at a name that is free, in a directory that exists.
// It returns the two as they are then. The directory's entry is empty if it could not be seen.
func (c *Client) Make(ctx context.Context, name string, blank Blank) (made, dir Entry, err error) {
	p, err := c.Abs(name)
	if err != nil {
		return made, dir, err
	}
	inode := &wire.Inode{Dir: blank.Mode.IsDir(), Mode: UnixMode(blank.Mode), Target: []byte(blank.Target), Device: blank.Device, LocalOwner: blank.Local.message()}
	if (blank.Mode.Type() == fs.ModeSymlink) != (blank.Target != "") {
		return made, dir, wire.Faultf(wire.Fault_INVALID, "%s: a symbolic link, and nothing else, needs a target", names.Quote(p))
	} else if special := slices.Index(specialTypes[:], blank.Mode.Type()); special > 0 {
		inode.Special = wire.Inode_Special(special)
	}
	reply, err := c.changeAndDescribe(ctx, &wire.Op{Op: &wire.Op_Make{Make: &wire.Make{Path: []byte(p), Inode: inode}}}, path.Dir(p))
	made = entryOf(reply.GetMade())
	made.Path = p
	return made, entryOf(reply.GetDescribed()), cmp.Or(err, reply.GetMade().GetFault().Err())
}

func (c *Client) changeAndDescribe(ctx context.Context, op *wire.Op, p string) (*wire.Refusals, error) {
	reply, err := c.meta.Change(ctx, &wire.Changes{Ops: []*wire.Op{op}, Describe: []byte(p)})
	return reply, cmp.Or(c.meta.Explain(err), reply.GetFaults()[0].Err())
}

// Attributes are changes to an entry. What is nil stays as it is.
type Attributes struct {
	Mode  *fs.FileMode
	Local *LocalOwner
	// A time is kept to the nanosecond, and brought within the years 1678 to 2262.
	Modified, Accessed *time.Time
	// These take the cluster's time of day. For that it is enough to have the right to write.
	ModifiedNow, AccessedNow bool
}

func (a Attributes) op(p string) *wire.Op {
	set := &wire.SetAttributes{
		Path: []byte(p), NoFollow: true, LocalOwner: a.Local.message(),
		ModifiedNanos: clampedNanos(a.Modified), AccessedNanos: clampedNanos(a.Accessed), ModifiedNow: a.ModifiedNow, AccessedNow: a.AccessedNow,
	}
	if a.Mode != nil {
		set.Mode = new(UnixMode(*a.Mode))
	}
	return &wire.Op{Op: &wire.Op_SetAttributes{SetAttributes: set}}
}

func clampedNanos(t *time.Time) *int64 {
	if t == nil {
		return nil
	}
	const second = int64(time.Second)
	seconds := min(max(t.Unix(), math.MinInt64/second), math.MaxInt64/second-1)
	return new(seconds*second + int64(t.Nanosecond()))
}

// Amended returns an entry as it would be after the changes.
func (c *Client) Amended(entry Entry, changes Attributes) Entry {
	now := wallclock.Now()
	if changes.ModifiedNow {
		changes.Modified = &now
	}
	if changes.AccessedNow {
		changes.Accessed = &now
	}
	if changes.Mode != nil {
		entry.Mode = entry.Mode.Type() | *changes.Mode&^fs.ModeType
	}
	if changes.Local != nil {
		entry.Local, entry.LocalFor = *changes.Local, c.user
	}
	entry.Modified, entry.Accessed = *cmp.Or(changes.Modified, &entry.Modified), *cmp.Or(changes.Accessed, &entry.Accessed)
	return entry
}

// SetAttributes makes the changes in one step, and returns the entry as it is then. A symbolic link stands for itself.
func (c *Client) SetAttributes(ctx context.Context, name string, changes Attributes) (Entry, error) {
	p, err := c.Abs(name)
	if err != nil {
		return Entry{}, err
	}
	reply, err := c.changeAndDescribe(ctx, changes.op(p), p)
	return entryOf(reply.GetDescribed()), cmp.Or(err, reply.GetDescribed().GetFault().Err())
}
