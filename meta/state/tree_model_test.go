package state

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"pgregory.net/rapid"

	"gridfield/internal/wire"
)

// node is the model of an inode: a directory if it has kids, a link if it has a target, and else a file.
type node struct {
	kids                 map[string]*node
	target, owner, group string
	xattr                string
	mode                 uint32
	data                 *draft
}

func (n *node) isDir() bool { return n != nil && n.kids != nil }

func (n *node) size() (size int64) {
	if n != nil && n.data != nil {
		for _, fragment := range n.data.pieces {
			size += fragment.Size
		}
	}
	return size
}

// each visits a tree in name order.
func (n *node) each(p string, visit func(string, *node)) {
	visit(p, n)
	for _, name := range slices.Sorted(maps.Keys(n.kids)) {
		n.kids[name].each(path.Join(p, name), visit)
	}
}

// spot is where a path leads: through dirs, and then to found or to names that are missing.
type spot struct {
	dirs    []*node
	name    string
	found   *node
	missing []string
}

func (s spot) dir() *node { return s.dirs[len(s.dirs)-1] }

// object notes a reason to refuse the next op. The store may give any that holds, so their order is left open.
func (m *model) object(holds bool, reason wire.Fault_Kind) bool {
	if holds {
		m.reasons = append(m.reasons, reason)
	}
	return holds
}

func (m *model) member(group string) bool {
	return group == m.user || group == "staff" && m.staff[m.user]
}
func (m *model) owns(n *node) bool { return m.user == admin || n.owner == m.user && !m.removed[m.user] }

func (m *model) may(n *node, rights string) bool {
	class := n.mode
	if n.owner == m.user {
		class >>= 6
	} else if m.member(n.group) {
		class >>= 3
	}
	return m.user == admin || !m.removed[m.user] &&
		!strings.ContainsFunc(rights, func(right rune) bool { return class>>strings.IndexRune("xwr", right)&1 == 0 })
}

func (m *model) need(n *node, rights string) { m.object(!m.may(n, rights), wire.Fault_DENIED) }

func (m *model) needUnlink(dir, n *node) {
	m.need(dir, "wx")
	m.object(dir.mode&wire.ModeSticky != 0 && !m.owns(dir) && !m.owns(n), wire.Fault_DENIED)
}

func (m *model) resolve(p string, follow bool) (s spot, ok bool) {
	trail, left := []*node{m.root}, strings.Split(p, "/")
	for links := 0; len(left) > 0; {
		here, name := trail[len(trail)-1], left[0]
		if left = left[1:]; name == "" || name == "." {
			continue
		}
		switch next := here.kids[name]; {
		case m.object(!here.isDir(), wire.Fault_NOT_DIR) || m.object(!m.may(here, "x"), wire.Fault_DENIED):
			return s, false
		case name == "..":
			trail = trail[:max(1, len(trail)-1)]
		case next == nil:
			left = slices.DeleteFunc(left, func(name string) bool { return name == "" || name == "." })
			return spot{trail, name, nil, append([]string{name}, left...)}, !m.object(slices.Contains(left, ".."), wire.Fault_NOT_FOUND)
		case next.target == "" || len(left) == 0 && !follow:
			trail, s.name = append(trail, next), name
		case m.object(links == 40, wire.Fault_LOOP),
			m.object(here.mode&0o1002 == 0o1002 && next.owner != m.user && next.owner != here.owner, wire.Fault_DENIED):
			return s, false
		default:
			if links, left = links+1, append(strings.Split(next.target, "/"), left...); next.target[0] == '/' {
				trail = trail[:1]
			}
		}
	}
	return spot{trail[:max(1, len(trail)-1)], s.name, trail[len(trail)-1], nil}, true
}

// leadsTo raises no objection to a path that leads nowhere.
func (m *model) leadsTo(p string, n *node) bool {
	defer func(reasons []wire.Fault_Kind) { m.reasons = reasons }(m.reasons)
	s, ok := m.find(p, true)
	return ok && s.found == n
}

func (m *model) find(p string, follow bool) (spot, bool) {
	s, ok := m.resolve(p, follow)
	return s, ok && !m.object(s.found == nil, wire.Fault_NOT_FOUND)
}

// needRoom takes the usage from the store, where what is not collected yet still counts. recount vouches for it.
func (m *model) needRoom(t *rapid.T, user, group string, bytes, files int64) {
	m.view(t, func(tx *Tx) {
		for _, q := range []*wire.Quota{tx.quota(user, false), tx.quota(group, true)} {
			limit, limited := m.limits[string(quotaKey(q))]
			m.object(limited && (bytes > 0 && q.Bytes+bytes > limit[0] || files > 0 && q.Files+files > limit[1]), wire.Fault_QUOTA)
		}
	})
}

func (m *model) groupIn(dir *node) string {
	if dir.mode&wire.ModeSetgid != 0 {
		return dir.group
	}
	return m.user
}

func (m *model) needCreate(t *rapid.T, s spot, size int64) {
	m.need(s.dir(), "wx")
	m.needRoom(t, m.user, m.groupIn(s.dir()), size, int64(len(s.missing)))
}

func (m *model) create(s spot, leaf *node) *node {
	dir := s.dir()
	for i, name := range s.missing {
		made := &node{kids: map[string]*node{}, mode: 0o755}
		if i == len(s.missing)-1 {
			made = leaf
		}
		if made.owner, made.group = m.user, m.groupIn(dir); made.isDir() {
			made.mode |= dir.mode & wire.ModeSetgid
		}
		dir.kids[name], dir = made, made
	}
	return leaf
}

// needWrite is for giving p a file's bytes. It returns what does that.
func (m *model) needWrite(t *rapid.T, p string, exclusive bool, file *node) (spot, func() *node) {
	s, ok := m.resolve(p, !exclusive)
	if ok && s.found == nil {
		m.needCreate(t, s, file.size())
	} else if ok {
		m.object(s.found.isDir(), wire.Fault_IS_DIR)
		m.object(exclusive, wire.Fault_EXISTS)
		m.object(!m.may(s.found, "w") && !m.owns(s.found), wire.Fault_DENIED)
		m.needRoom(t, s.found.owner, s.found.group, file.size()-s.found.size(), 0)
	}
	return s, func() *node {
		if s.found == nil {
			return m.create(s, file)
		}
		s.found.data = file.data
		return s.found
	}
}

// needName is for making p a name of n.
func (m *model) needName(p string, exclusive bool, n *node) (spot, bool) {
	s, ok := m.resolve(p, false)
	if ok && s.found == nil {
		m.object(len(s.missing) > 1, wire.Fault_NOT_FOUND)
		m.need(s.dir(), "wx")
	} else if ok {
		m.object(exclusive || s.found == m.root, wire.Fault_EXISTS)
		m.needUnlink(s.dir(), s.found)
		m.object(s.found.isDir() && !n.isDir(), wire.Fault_IS_DIR)
		m.object(!s.found.isDir() && n.isDir(), wire.Fault_NOT_DIR)
		m.object(len(s.found.kids) > 0, wire.Fault_NOT_EMPTY)
	}
	return s, ok
}

var (
	someName   = rapid.SampledFrom([]string{"a", "ab", "b"})
	someMode   = rapid.SampledFrom([]uint32{0o777, 0o1777, 0o2777, 0o755, 0o700, 0o2770, 0o666, 0o640, 0o711, 0o733, 0o555, 0o077})
	someTarget = rapid.SampledFrom([]string{"a", "/a", "../ab", "..", ".", "/ab/a", "b/../a", "/home/bob/a", "b//a/"})
)

// path draws one that exists, and puts up to most names after it.
func (m *model) path(t *rapid.T, most int) string {
	var all []string
	m.root.each("/", func(p string, _ *node) {
		if p != "/" && !strings.HasPrefix(p, "/home") {
			all = append(all, p)
		}
	})
	p := rapid.SampledFrom(append(all, "/", "/home/bob")).Draw(t, "path")
	return path.Join(append([]string{p}, rapid.SliceOfN(someName, 0, most).Draw(t, "names")...)...)
}

// old mostly draws a path that exists, and fresh mostly one that could be made.
func (m *model) old(t *rapid.T) string { return m.path(t, rapid.IntRange(0, 3).Draw(t, "stray")/3) }

func (m *model) fresh(t *rapid.T) string {
	return path.Join(path.Dir(m.path(t, 2)), someName.Draw(t, "name"))
}

func (m *model) mkdir(t *rapid.T) {
	p, parents, mode := m.path(t, 2), rapid.Bool().Draw(t, "parents"), someMode.Draw(t, "mode")
	s, ok := m.resolve(p, parents)
	if ok && s.found == nil {
		m.object(len(s.missing) > 1 && !parents, wire.Fault_NOT_FOUND)
		m.needCreate(t, s, 0)
	}
	m.object(s.found != nil && (!parents || !s.found.isDir()), wire.Fault_EXISTS)
	op := mkdir(p, parents)
	if op.GetMkdir().Mode = mode; m.step(t, op) {
		m.create(s, &node{kids: map[string]*node{}, mode: mode})
	}
}

func (m *model) needRemove(p string) (spot, bool) {
	s, ok := m.find(p, false)
	if ok {
		m.object(s.found == m.root, wire.Fault_INVALID)
		m.needUnlink(s.dir(), s.found)
	}
	return s, ok
}

func (m *model) remove(t *rapid.T) {
	p, scope := m.old(t), wire.Remove_Scope(rapid.Int32Range(0, 2).Draw(t, "scope"))
	if scope == wire.Remove_TREE && !m.mayRemoveTree(t, p) {
		return
	}
	s, ok := m.needRemove(p)
	if ok && scope != wire.Remove_TREE {
		m.object(scope == wire.Remove_NOT_DIR && s.found.isDir(), wire.Fault_IS_DIR)
		m.object(scope == wire.Remove_EMPTY_DIR && !s.found.isDir(), wire.Fault_NOT_DIR)
		m.object(len(s.found.kids) > 0, wire.Fault_NOT_EMPTY)
	}
	if m.step(t, remove(p, scope)) {
		delete(s.dir().kids, s.name)
	}
}

func (m *model) mayRemoveTree(t *rapid.T, p string) bool {
	if s, ok := m.find(p, false); ok {
		s.found.each(p, func(_ string, dir *node) {
			for _, kid := range dir.kids {
				m.need(dir, "r")
				m.needUnlink(dir, kid)
			}
		})
	}
	return m.ask(t, func(a *Access) error { return a.CanRemoveTree(p) })
}

func (m *model) rename(t *rapid.T) {
	from, to, exclusive := m.old(t), m.fresh(t), rapid.Bool().Draw(t, "exclusive")
	var dst spot
	src, ok := m.needRemove(from)
	if ok {
		dst, ok = m.needName(to, exclusive, src.found)
	}
	if ok {
		m.object(dst.found == src.found || slices.Contains(dst.dirs, src.found) || m.leadsTo(from, dst.found), wire.Fault_INVALID)
		m.object(src.found.isDir() && src.dir() != dst.dir() && !m.may(src.found, "w"), wire.Fault_DENIED)
	}
	if m.step(t, &wire.Op{Op: &wire.Op_Rename{Rename: &wire.Rename{From: []byte(from), To: []byte(to), Exclusive: exclusive}}}) {
		delete(src.dir().kids, src.name)
		dst.dir().kids[dst.name] = src.found
	}
}

func (m *model) link(t *rapid.T) {
	from, to, exclusive := m.old(t), m.fresh(t), rapid.Bool().Draw(t, "exclusive")
	var dst spot
	src, ok := m.find(from, false)
	if n := src.found; ok {
		m.object(n.isDir(), wire.Fault_IS_DIR)
		m.object(!m.owns(n) && (n.target != "" || !m.may(n, "rw")), wire.Fault_DENIED)
		dst, _ = m.needName(to, exclusive, n)
	}
	if m.step(t, link(wire.Link_HARD, from, to, exclusive)) {
		dst.dir().kids[dst.name] = src.found
	}
}

func (m *model) symlink(t *rapid.T) {
	n, to, exclusive := &node{target: someTarget.Draw(t, "target"), mode: 0o777}, m.fresh(t), rapid.Bool().Draw(t, "exclusive")
	dst, ok := m.needName(to, exclusive, n)
	if dst.missing = []string{dst.name}; ok {
		m.needCreate(t, dst, 0)
		m.object(m.leadsTo(path.Join(map[bool]string{false: path.Dir(to)}[path.IsAbs(n.target)], n.target), dst.found), wire.Fault_INVALID)
	}
	if m.step(t, link(wire.Link_SYMBOLIC, n.target, to, exclusive)) {
		m.create(dst, n)
	}
}

func (m *model) copy(t *rapid.T) {
	from, to, exclusive, preserve := m.old(t), m.fresh(t), rapid.Bool().Draw(t, "exclusive"), rapid.Bool().Draw(t, "preserve")
	var write func() *node
	src, ok := m.find(from, true)
	if ok {
		m.need(src.found, "r")
		m.object(src.found.isDir(), wire.Fault_IS_DIR)
		var dst spot
		dst, write = m.needWrite(t, to, exclusive, &node{mode: src.found.mode, data: src.found.data})
		m.object(dst.found == src.found, wire.Fault_INVALID)
	}
	op := link(wire.Link_COPY, from, to, exclusive)
	if op.GetLink().Preserve = preserve; m.step(t, op) {
		if made := write(); preserve && src.found.xattr != "" {
			made.xattr = src.found.xattr
		}
	}
}

func (m *model) setAttributes(t *rapid.T) {
	p, mode, follow := m.old(t), someMode.Draw(t, "mode"), rapid.Bool().Draw(t, "follow")
	owner, group := rapid.SampledFrom([]string{"", "", "", "bob", "cy"}).Draw(t, "owner"), rapid.SampledFrom([]string{"", "staff", "bob"}).Draw(t, "group")
	m.object(m.removed[owner], wire.Fault_NOT_FOUND)
	s, ok := m.find(p, follow)
	n := s.found
	if ok && m.user != admin {
		m.object(!m.owns(n) || owner != "" && owner != n.owner, wire.Fault_DENIED)
		if group != "" && group != n.group {
			m.object(!m.member(group), wire.Fault_DENIED)
			m.needRoom(t, "", group, n.size(), 1)
		}
	}
	if m.step(t, setAttributes(&wire.SetAttributes{Path: []byte(p), NoFollow: !follow, Mode: &mode, Owner: owner, Group: group})) {
		if n.owner, n.group = cmp.Or(owner, n.owner), cmp.Or(group, n.group); n.target == "" {
			n.mode = mode
		}
	}
}

func (m *model) setXattr(t *rapid.T) {
	p, value := m.old(t), rapid.SampledFrom([]string{"x", "y", ""}).Draw(t, "value")
	s, ok := m.find(p, true)
	if ok {
		m.need(s.found, "w")
		m.object(s.found.mode&wire.ModeSticky != 0 && !m.owns(s.found), wire.Fault_DENIED)
		m.object(value == "" && s.found.xattr == "", wire.Fault_NO_XATTR)
	}
	op := setXattr(p, &wire.Xattr{Name: []byte("k"), Value: []byte(value)})
	if op.GetSetXattr().Remove = value == ""; m.step(t, op) {
		s.found.xattr = value
	}
}

// look tries each way to read a path that commits nothing.
func (m *model) look(t *rapid.T) {
	p := m.path(t, 1)
	m.find(p, false)
	m.ask(t, func(a *Access) error { _, err := a.Stat(p, false); return err })
	if s, ok := m.find(p, true); ok {
		m.need(s.found, "r")
	}
	m.ask(t, func(a *Access) error { _, err := a.Xattrs(p); return err })
	if s, ok := m.find(p, true); ok {
		m.object(!s.found.isDir(), wire.Fault_NOT_DIR)
		m.need(s.found, "rx")
	}
	m.ask(t, func(a *Access) error { _, err := a.List(p, ""); return err })
}

// administer changes a quota, a membership or a user.
func (m *model) administer(t *rapid.T) {
	name := rapid.SampledFrom([]string{"bob", "cy"}).Draw(t, "name")
	m.object(m.user != admin, wire.Fault_DENIED)
	switch what := rapid.SampledFrom([]string{"user quota", "group quota", "membership", "user"}).Draw(t, "what"); {
	case what == "group quota":
		m.setQuota(t, &wire.Quota{Name: "staff", Group: true})
	case m.object(m.removed[name], wire.Fault_NOT_FOUND):
		m.step(t, removeUser(name))
	case what == "user" && name == "cy":
		m.removed[name] = m.step(t, removeUser(name))
	case what != "membership":
		m.setQuota(t, &wire.Quota{Name: name})
	case m.staff[name]:
		m.staff[name] = !m.step(t, editGroup(wire.EditGroup_REMOVE_MEMBERS, "staff", name))
	default:
		m.staff[name] = m.step(t, editGroup(wire.EditGroup_ADD, "staff", name))
	}
}

func (m *model) setQuota(t *rapid.T, q *wire.Quota) {
	q.MaxBytes, q.MaxFiles = new(rapid.Int64Range(0, 300).Draw(t, "bytes")), new(rapid.Int64Range(0, 9).Draw(t, "files"))
	if m.step(t, &wire.Op{Op: &wire.Op_SetQuota{SetQuota: q}}) {
		m.limits[string(quotaKey(q))] = [2]int64{*q.MaxBytes, *q.MaxFiles}
	}
}
