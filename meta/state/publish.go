package state

import (
	"google.golang.org/protobuf/proto"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

const maxFormatSize = 8 << 10

// CanPublish returns how large a file the user could give this path, or why none.
func (a *Access) CanPublish(p string, exclusive bool) (room int64, err error) {
	at, err := a.writable(p, exclusive, false, 0)
	switch {
	case err != nil:
		return 0, err
	case at.exists():
		return a.room(at.last().Inode) + at.last().Size, nil
	default:
		return a.room(a.newInode(at.last().Inode, &wire.Inode{})), nil
	}
}

// writable looks up where a file of that size is to go.
func (a *Access) writable(p string, exclusive, replaceLink bool, size int64) (at place, err error) {
	if replaceLink && !exclusive {
		at, err = a.walkOverLink(p)
	} else {
		at, err = a.walk(p, !exclusive)
	}
	switch old := at.last(); {
	case err != nil:
		return at, err
	case !at.exists():
		return at, a.canCreate(at, size)
	case old.Dir:
		return at, at.fault(wire.Fault_IS_DIR)
	case exclusive:
		return at, at.fault(wire.Fault_EXISTS)
	case !old.IsFile():
		return at, notRegular(p)
	case !a.may(old.Inode, mayWrite) && !a.owns(old.Inode):
		return at, at.fault(wire.Fault_DENIED)
	default:
		return at, a.checkQuotas(p, old.Inode, size-old.Size, 0)
	}
}

// install gives a place a file's bytes and rule. A file that is there keeps its owner, mode, attributes and other names.
func (c *change) install(at place, file *wire.Inode) step {
	if c.useRule(file.Content, nil, file.Rule); !at.exists() {
		return c.create(at, file)
	}
	old := at.last()
	if !c.owns(old.Inode) {
		// As on Unix, or a copy that keeps modes would run another's bytes with the owner's rights.
		old.Mode &^= wire.ModeSetuid | wire.ModeSetgid
	}
	c.charge(old.Inode, -1)
	c.useRule(old.Content, old.Rule, nil)
	c.dropContent(old.Content)
	old.Rule, old.AskedCopies = file.Rule, file.AskedCopies
	old.Content, old.Size, old.Fragments, old.Records, old.ModifiedNanos = file.Content, file.Size, file.Fragments, file.Records, file.ModifiedNanos
	c.charge(old.Inode, +1)
	c.save(old)
	return old
}

func (c *change) publish(op *wire.Publish) error { return c.publishThen(op, func(step) {}) }

// publishThen hands the file to then, once it is in place.
func (c *change) publishThen(op *wire.Publish, then func(file step)) error {
	file := &wire.Inode{Mode: op.Mode & 0o777, Content: op.Content, Fragments: 1, Records: op.Records, ModifiedNanos: c.TimeNanos}
	if op.ModifiedNanos != nil {
		file.ModifiedNanos = *op.ModifiedNanos
	}
	if len(op.Records.GetFormat()) > maxFormatSize {
		return wire.Faultf(wire.Fault_LIMIT, "%s: the record format is longer than %d bytes", names.Quote(op.Path), maxFormatSize)
	} else if proto.Size(op.Records) > 3*maxFormatSize {
		return wire.Faultf(wire.Fault_LIMIT, "%s: the description of its records is longer than %d bytes", names.Quote(op.Path), 3*maxFormatSize)
	}
	seal, err := c.prepareContent(op, file)
	if err != nil {
		return err
	}
	at, err := c.writable(string(op.Path), op.Exclusive, op.ReplaceLink, file.Size)
	if err != nil {
		return err
	}
	file.Rule, file.AskedCopies = c.ruleAt(at, op.Copies)
	pin, err := c.prepareRevision(op.Revision, at, file)
	if err != nil {
		return err
	}
	if !file.Rule.Valid() {
		return wire.ErrTooManyCopies
	} else if op.Only != nil && !proto.Equal(op.Only.Rule, op.Only.Rule.And(file.Rule)) {
		return wire.Faultf(wire.Fault_MISPLACED, "%s: it was written with fewer copies than its rule asks", names.Quote(op.Path))
	}
	seal()
	installed := c.install(at, file)
	pin(installed)
	then(installed)
	return nil
}

// prepareContent checks what is to be published and fills in the file's size. seal makes it the file's for good.
func (c *change) prepareContent(op *wire.Publish, file *wire.Inode) (seal func(), err error) {
	if op.Content == nil {
		return func() {}, nil
	}
	if _, err := c.ownLease(wire.LeaseOf(op.Content)); err != nil {
		return nil, err
	}
	if op.Only != nil {
		stage := &wire.Stage{Content: op.Content, Fragments: []*wire.Fragment{op.Only}}
		if _, taken := c.raw(key(tableContents, op.Content)); taken || op.Only.Skip != 0 {
			return nil, wire.Faultf(wire.Fault_INVALID, "%s: the content is malformed", names.Quote(op.Path))
		}
		file.Size = op.Only.Size
		return func() { c.addPieces(stage, &wire.Content{Refs: 1, Published: true}) }, c.checkStage(stage, nil)
	}
	content, err := c.Staged(op.Content)
	if err != nil {
		return nil, err
	}
	if content.Fragments != op.Fragments {
		return nil, wire.Faultf(wire.Fault_INVALID, "%s: %d of %d fragments were written", names.Quote(op.Path), content.Fragments, op.Fragments)
	}
	first, index := c.firstHeader(op.Content, content)
	content.Size += first.GetSkip()
	file.Size, file.Fragments = content.Size, content.Fragments
	return func() {
		if first != nil {
			c.putRaw(pieceKey(op.Content, index), append(first.Id, keepsHeader))
		}
		content.Refs++
		content.Published, content.HeaderSha256 = true, nil
		c.put(key(tableContents, op.Content), content)
	}, nil
}

func (c *change) copyFile(op *wire.Link) error {
	if link, err := c.lookup(string(op.From), false); op.ReplaceLink && err == nil && link.last().Target != nil {
		if to, err := c.lookup(string(op.To), false); err == nil && c.leadsTo(link.path, new(to.last())) {
			return sameFile(op.From, op.To)
		}
		return c.symlink(&wire.Link{From: link.last().Target, To: op.To, Exclusive: op.Exclusive})
	} else if op.ReplaceLink && err == nil && link.last().Special != wire.Inode_NONE {
		return c.makeInode(&wire.Make{Path: op.To, Inode: &wire.Inode{Mode: link.last().Mode & 0o777, Special: link.last().Special, Device: link.last().Device}})
	}
	from, err := c.lookupWith(string(op.From), mayRead)
	switch {
	case err != nil:
		return err
	case from.Dir:
		return pathFault(wire.Fault_IS_DIR, string(op.From))
	case !from.IsFile():
		return notRegular(string(op.From))
	}
	to, err := c.writable(string(op.To), op.Exclusive, op.ReplaceLink, from.Size)
	if err != nil {
		return err
	} else if to.exists() && to.last().number == from.number {
		return sameFile(op.From, op.To)
	}
	file := &wire.Inode{Mode: from.Mode &^ wire.ModeSetuid, Content: from.Content, Size: from.Size, Fragments: from.Fragments, Records: from.Records, ModifiedNanos: c.TimeNanos}
	if op.Preserve {
		file.ModifiedNanos = from.ModifiedNanos
	}
	if file.Rule, file.AskedCopies = c.ruleAt(to, 0); file.AskedCopies == 0 {
		file.Rule, file.AskedCopies = from.Rule, from.AskedCopies
	}
	c.keepContent(file.Content)
	if made := c.install(to, file); op.Preserve && from.HasXattrs {
		c.saveXattrs(made, c.xattrs(from))
	}
	return nil
}
