package state

import (
	"iter"
	"regexp"
	"slices"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const (
	homeMode  = 0o700
	maxGroups = 1024
	// maxEdited bounds the members that one change names.
	maxEdited = 10_000
)

var plainName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}$`)

func checkName(what, name string) error {
	if !plainName.MatchString(name) {
		return wire.Faultf(wire.Fault_INVALID, "%s cannot name %s: use up to 64 letters, digits and _.@-", names.Quote(name), what)
	}
	return nil
}

func noSuch(what, name string) error {
	return wire.Faultf(wire.Fault_NOT_FOUND, "%s: no such %s", names.Quote(name), what)
}

func userKey(name string) []byte  { return key(tableUsers, []byte(name)) }
func groupKey(name string) []byte { return key(tableGroups, []byte(name)) }

// Account returns the record of a user who has not been removed, or nil.
func (tx *Tx) Account(name string) *wire.User {
	if len(name) > names.MaxName {
		return nil
	}
	return find[wire.User](tx, userKey(name))
}

func (tx *Tx) hasGroup(name string) bool {
	return len(name) <= names.MaxName && find[wire.Group](tx, groupKey(name)) != nil
}

// Revoked yields the users that have been removed, each with the serial that their profile had.
func (tx *Tx) Revoked() iter.Seq[*wire.User] { return records[wire.User](tx, key(tableRevoked)) }

// Accounts returns the users and groups, and the quotas that this user may see.
func (a *Access) Accounts() *wire.AccountList {
	list := &wire.AccountList{}
	members := map[string][]string{}
	for user := range records[wire.User](a.Tx, key(tableUsers)) {
		list.Users = append(list.Users, user)
		for _, group := range user.Groups {
			members[group] = append(members[group], user.Name)
		}
		if a.user.Admin || user.Name == a.user.Name {
			list.Quotas = append(list.Quotas, a.quota(user.Name, false))
		}
	}
	for group := range records[wire.Group](a.Tx, key(tableGroups)) {
		group.Members = members[group.Name]
		if list.Groups = append(list.Groups, group); a.user.Admin || slices.Contains(a.user.Groups, group.Name) {
			list.Quotas = append(list.Quotas, a.quota(group.Name, true))
		}
	}
	return list
}

// addUser also makes a group of the same name and a private home, unless they are there from before.
func (c *change) addUser(user *wire.User) error {
	home, err := c.walk("/home/"+user.Name, true)
	switch {
	case !c.user.Admin || user.Owner && c.User != "":
		return wire.Faultf(wire.Fault_DENIED, "only an admin may add users")
	case !user.Owner && checkName("a user", user.Name) != nil:
		return checkName("a user", user.Name)
	case user.Account != "" && checkName("an account", user.Account) != nil:
		return checkName("an account", user.Account)
	case c.Account(user.Name) != nil:
		return wire.Faultf(wire.Fault_EXISTS, "user %s already exists; for a new profile, remove the user first", user.Name)
	case err != nil:
		return err
	}
	if c.hasGroup(user.Name) && !slices.ContainsFunc(slices.Collect(c.Revoked()), func(old *wire.User) bool { return old.Name == user.Name }) {
		// The user's new files would be in that group.
		return wire.Faultf(wire.Fault_EXISTS, "there is a group named %s; give the user another name", user.Name)
	}
	user.Groups, user.Removed = []string{user.Name}, false
	c.put(userKey(user.Name), user)
	c.put(groupKey(user.Name), &wire.Group{Name: user.Name})
	if user.Owner {
		c.Access = c.As(user.Name)
		root := home.trail[0]
		root.Owner, root.Group, root.ModifiedNanos = user.Name, user.Name, c.TimeNanos
		c.charge(root.Inode, +1)
		c.save(root)
	}
	if !home.exists() {
		made := c.create(home, &wire.Inode{Dir: true, Mode: homeMode, ModifiedNanos: c.TimeNanos})
		c.charge(made.Inode, -1)
		made.Owner, made.Group = user.Name, user.Name
		c.charge(made.Inode, +1)
		c.save(made)
	}
	return nil
}

// removeUser leaves the user's files as they are.
func (c *change) removeUser(name string) error {
	user := c.Account(name)
	switch err := c.needAdmin("remove users"); {
	case err != nil:
		return err
	case user == nil:
		return noSuch("user", name)
	case user.Owner:
		return wire.Faultf(wire.Fault_DENIED, "%s owns the cluster, and cannot be removed", name)
	}
	c.delete(userKey(name))
	c.put(key(tableRevoked, []byte(user.Serial)), &wire.User{Name: name, Serial: user.Serial, Removed: true})
	return nil
}

func (c *change) editGroup(op *wire.EditGroup) error {
	name, adding := op.Group.GetName(), op.Action == wire.EditGroup_ADD
	switch err := c.needAdmin("change groups"); {
	case err != nil:
		return err
	case len(op.Group.GetMembers()) > maxEdited:
		return wire.Faultf(wire.Fault_LIMIT, "one change can name at most %d members of a group", maxEdited)
	case !c.hasGroup(name) && !adding:
		return noSuch("group", name)
	case !c.hasGroup(name) && checkName("a group", name) != nil:
		return checkName("a group", name)
	}
	members, err := c.members(op)
	if err != nil {
		return err
	}
	for _, user := range members {
		if user.Groups = slices.DeleteFunc(user.Groups, func(group string) bool { return group == name }); adding {
			user.Groups = append(user.Groups, name)
		}
		c.put(userKey(user.Name), user)
	}
	if op.Action == wire.EditGroup_REMOVE {
		c.delete(groupKey(name))
	} else {
		c.put(groupKey(name), &wire.Group{Name: name})
	}
	return nil
}

// members returns the users that an edit concerns.
func (tx *Tx) members(op *wire.EditGroup) (members []*wire.User, err error) {
	for _, name := range op.Group.Members {
		user := tx.Account(name)
		if user == nil {
			return nil, noSuch("user", name)
		} else if op.Action == wire.EditGroup_ADD && len(user.Groups) >= maxGroups {
			return nil, wire.Faultf(wire.Fault_LIMIT, "a user can be in at most %d groups", maxGroups)
		}
		members = append(members, user)
	}
	if op.Action == wire.EditGroup_REMOVE {
		members = slices.DeleteFunc(slices.Collect(records[wire.User](tx, key(tableUsers))), func(user *wire.User) bool {
			return !slices.Contains(user.Groups, op.Group.Name)
		})
	}
	if op.Action != wire.EditGroup_ADD && slices.ContainsFunc(members, func(user *wire.User) bool { return user.Name == op.Group.Name }) {
		return nil, wire.Faultf(wire.Fault_INVALID, "%s is that user's own group", op.Group.Name)
	}
	return members, nil
}
