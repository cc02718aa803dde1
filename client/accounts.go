package client

import (
	"context"
	"encoding/json"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// User is someone with a profile.
type User struct {
	Name  string `json:"name"`
	Admin bool   `json:"admin"`
	// Account is the local account that the user's tasks run as. Only the owner runs tasks without one.
	Account string `json:"account"`
	// AllowRoot lets AddUser give the account root to a user who is no admin.
	AllowRoot bool `json:"-"`
	// Owner is set for the user who made the cluster.
	Owner  bool     `json:"owner"`
	Groups []string `json:"groups"`
}

// Group is a set of users.
type Group struct {
	Name    string   `json:"name"`
	Members []string `json:"members"`
}

// Quota is what a user or a group owns, counting one copy of each byte. Directories and links count as files.
type Quota struct {
	Name    string `json:"name"`
	IsGroup bool   `json:"group"`
	Bytes   int64  `json:"bytes"`
	Files   int64  `json:"files"`
	// A nil limit is none.
	MaxBytes *int64 `json:"max_bytes"`
	MaxFiles *int64 `json:"max_files"`
}

// NoLimit lifts a limit in SetQuota.
const NoLimit int64 = -1

// Accounts is the users and groups, with the quotas that bind the caller. An admin sees all quotas.
type Accounts struct {
	Users  []User
	Groups []Group
	Quotas []Quota
}

// Accounts returns them, in name order.
func (c *Client) Accounts(ctx context.Context) (Accounts, error) {
	list, err := c.meta.Accounts(ctx, &wire.Empty{})
	return Accounts{
		Users: convert(list.GetUsers(), func(u *wire.User) User {
			return User{Name: u.Name, Admin: u.Admin, Account: u.Account, Owner: u.Owner, Groups: u.Groups}
		}),
		Groups: convert(list.GetGroups(), func(g *wire.Group) Group { return Group{g.Name, append([]string{}, g.Members...)} }),
		Quotas: convert(list.GetQuotas(), func(q *wire.Quota) Quota { return Quota{q.Name, q.Group, q.Bytes, q.Files, q.MaxBytes, q.MaxFiles} }),
	}, c.meta.Explain(err)
}

// AddUser adds a user with a private home, and returns the text of their profile, which is a secret.
// A user who was removed gets their files back.
func (c *Client) AddUser(ctx context.Context, user User) ([]byte, error) {
	if user.Account == wire.RootAccount && !user.Admin && !user.AllowRoot {
		return nil, wire.Faultf(wire.Fault_INVALID, "tasks that run as root can read every user's files and the cluster's keys; choose another account, or pass --allow-root")
	}
	issued, err := c.meta.AddUser(ctx, &wire.User{Name: text(user.Name), Admin: user.Admin, Account: text(user.Account)})
	return c.profileOf(issued, err)
}

// RenewUser returns the text of a new profile for a user whose own has expired. It revokes nothing.
func (c *Client) RenewUser(ctx context.Context, name string) ([]byte, error) {
	return c.profileOf(c.meta.RenewUser(ctx, &wire.User{Name: text(name)}))
}

func (c *Client) profileOf(issued *wire.Issued, err error) ([]byte, error) {
	if err != nil {
		return nil, c.meta.Explain(err)
	}
	profile := c.profile
	profile.Servers = c.meta.Servers()
	profile.KeyPair, profile.User, profile.Token = session.PairOf(issued), "", ""
	encoded, err := json.MarshalIndent(profile, "", "  ")
	return append(encoded, '\n'), err
}

// RemoveUser locks a user out of the metadata and of every node, and ends their jobs. Their files stay.
func (c *Client) RemoveUser(ctx context.Context, name string) error {
	_, err := c.meta.RemoveUser(ctx, &wire.User{Name: text(name)})
	return c.meta.Explain(err)
}

// AddToGroup makes a group if need be, and adds members to it.
func (c *Client) AddToGroup(ctx context.Context, group string, members ...string) error {
	return c.editGroup(ctx, wire.EditGroup_ADD, group, members)
}

// RemoveFromGroup takes members out of a group.
func (c *Client) RemoveFromGroup(ctx context.Context, group string, members ...string) error {
	return c.editGroup(ctx, wire.EditGroup_REMOVE_MEMBERS, group, members)
}

// RemoveGroup removes a group. Files keep its name.
func (c *Client) RemoveGroup(ctx context.Context, group string) error {
	return c.editGroup(ctx, wire.EditGroup_REMOVE, group, nil)
}

func (c *Client) editGroup(ctx context.Context, action wire.EditGroup_Action, group string, members []string) error {
	edit := &wire.EditGroup{Action: action, Group: &wire.Group{Name: text(group), Members: convert(members, text)}}
	return c.changeOne(ctx, &wire.Op{Op: &wire.Op_EditGroup{EditGroup: edit}})
}

// SetQuota changes those of a quota's limits that are not nil.
func (c *Client) SetQuota(ctx context.Context, q Quota) error {
	quota := &wire.Quota{Name: text(q.Name), Group: q.IsGroup, MaxBytes: q.MaxBytes, MaxFiles: q.MaxFiles}
	return c.changeOne(ctx, &wire.Op{Op: &wire.Op_SetQuota{SetQuota: quota}})
}
