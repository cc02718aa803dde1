package mount

import (
	"context"
	"io/fs"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"gridfield/client"
)

const (
	nobody = 65534
	// noAccount stands in for nobody where a process of that account could use the mount, and would have an owner's rights.
	noAccount = math.MaxUint32 - 1
	// groupsLife is how long a change to the user's groups may take to show.
	groupsLife = 10 * time.Second
)

// owners maps the cluster's owners to local ones. The user's files and groups are shown as those of whoever mounted,
// and all others as a stranger's, so the kernel allows what the cluster will. A local chown is only noted, for the user's mounts.
type owners struct {
	cluster  *client.Client
	self     fuse.Owner
	stranger uint32
	// onlySelf is set if no other account can use the mount or be given a file, so a noted owner would only lock the user out.
	onlySelf bool

	account atomic.Pointer[client.User]
	asked   atomic.Pointer[time.Time]
}

func newOwners(ctx context.Context, cluster *client.Client, options Options) (*owners, error) {
	o := &owners{cluster: cluster, self: fuse.Owner{Uid: options.UID, Gid: options.GID}, stranger: nobody}
	if o.onlySelf = options.UID != 0 && !options.AllowOther; options.AllowOther || options.UID == nobody {
		o.stranger = noAccount
	}
	o.asked.Store(new(time.Now()))
	return o, o.fetchAccount(ctx)
}

func (o *owners) fetchAccount(ctx context.Context) error {
	accounts, err := o.cluster.Accounts(ctx)
	if err != nil {
		return err
	}
	var account client.User
	for _, user := range accounts.Users {
		if user.Name == o.cluster.User() {
			account = user
		}
	}
	o.account.Store(&account)
	return nil
}

func (o *owners) isMember(group string) bool {
	if asked := o.asked.Load(); time.Since(*asked) > groupsLife && o.asked.CompareAndSwap(asked, new(time.Now())) {
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), callPatience)
			defer cancel()
			// The old ones serve until the next try.
			_ = o.fetchAccount(ctx)
		}()
	}
	return slices.Contains(o.account.Load().Groups, group)
}

// mayWrite foretells whether the cluster will take new bytes for a file. The kernel cannot, since it lets root write to any.
func (o *owners) mayWrite(entry client.Entry) bool {
	switch {
	case entry.Owner == o.cluster.User():
		return true
	case o.isMember(entry.Group):
		return entry.Mode&0o020 != 0 || o.account.Load().Admin
	default:
		return entry.Mode&0o002 != 0 || o.account.Load().Admin
	}
}

// usual returns the owner that is shown where none is noted.
func (o *owners) usual(owner, group string) fuse.Owner {
	shown := fuse.Owner{Uid: o.stranger, Gid: o.stranger}
	if owner == o.cluster.User() {
		shown.Uid = o.self.Uid
	}
	if o.isMember(group) {
		shown.Gid = o.self.Gid
	}
	return shown
}

// of ignores another user's note, which could pass a file off as root's.
func (o *owners) of(entry client.Entry) fuse.Owner {
	shown := o.usual(entry.Owner, entry.Group)
	if entry.LocalFor == o.cluster.User() {
		if entry.Local.UID != nil && !o.onlySelf {
			shown.Uid = *entry.Local.UID
		}
		if entry.Local.GID != nil {
			shown.Gid = *entry.Local.GID
		}
	}
	return shown
}

// note leaves out what is usual, so that a user's files are theirs on a machine where they have another number.
func note(wanted, usual fuse.Owner) *client.LocalOwner {
	local := &client.LocalOwner{}
	if wanted.Uid != usual.Uid {
		local.UID = &wanted.Uid
	}
	if wanted.Gid != usual.Gid {
		local.GID = &wanted.Gid
	}
	return local
}

// chown returns the note that gives an entry another owner.
func (o *owners) chown(entry client.Entry, wanted fuse.Owner) *client.LocalOwner {
	return note(wanted, o.usual(entry.Owner, entry.Group))
}

// forNew returns the note for what a process makes in dir.
func (o *owners) forNew(dir client.Entry, maker fuse.Owner) *client.LocalOwner {
	usual := o.self
	if dir.Mode&fs.ModeSetgid != 0 {
		maker.Gid, usual = o.of(dir).Gid, o.usual(o.cluster.User(), dir.Group)
	}
	return note(maker, usual)
}
