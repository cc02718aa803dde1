package state

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// ruleAbove returns the nearest directory on the trail that has a rule, or nil.
func (at place) ruleAbove() *wire.Inode {
	for _, s := range slices.Backward(at.trail) {
		if s.Dir && s.Rule != nil {
			return s.Inode
		}
	}
	return nil
}

// ruleAt returns the rule of a file that is written at a place: copies if that is given, or the one that was asked for
// the file that it replaces, or for a directory above, or else the default.
func (tx *Tx) ruleAt(at place, copies uint32) (rule *wire.Rule, asked uint32) {
	switch old, above := at.last(), at.ruleAbove(); {
	case copies > 0:
		return &wire.Rule{Copies: copies}, copies
	case at.exists() && old.AskedCopies > 0:
		return old.Rule, old.AskedCopies
	case above != nil:
		return above.Rule, above.AskedCopies
	default:
		return tx.defaultRule(), 0
	}
}

// RuleFor returns the rule that a file would get at a path. A path that leads nowhere is left for its write to refuse.
func (a *Access) RuleFor(p string, copies uint32) *wire.Rule {
	at, _ := a.walk(p, true)
	rule, _ := a.ruleAt(at, copies)
	return rule
}

func (c *change) setRule(op *wire.SetRule) error {
	at, err := c.lookup(string(op.Path), true)
	if err != nil {
		return err
	}
	s := at.last()
	if !c.owns(s.Inode) {
		return at.fault(wire.Fault_DENIED)
	}
	rule, asked, err := c.newRule(at, op)
	if err != nil {
		return err
	} else if rule != nil && !rule.Valid() {
		return wire.ErrTooManyCopies
	}
	c.giveRule(s.Inode, rule, asked)
	c.save(s)
	return nil
}

func (tx *Tx) newRule(at place, op *wire.SetRule) (rule *wire.Rule, asked uint32, err error) {
	s := at.last()
	switch {
	case op.Kind == wire.SetRule_CLEAR && s.Dir:
		return nil, 0, nil
	case op.Kind == wire.SetRule_CLEAR:
		at.missing = []string{s.name}
		rule, asked = tx.ruleAt(at, 0)
		return rule, asked, nil
	case op.Kind == wire.SetRule_COUNT && s.Dir:
		return nil, 0, at.fault(wire.Fault_IS_DIR)
	case op.Kind == wire.SetRule_COUNT && op.Copies < max(1, s.AskedCopies):
		return nil, 0, wire.Faultf(wire.Fault_INVALID, "%s: its rule asks for at least %s", names.Quote(at.path), names.Copies(int(max(1, s.AskedCopies))))
	case op.Kind == wire.SetRule_COUNT:
		return &wire.Rule{Copies: op.Copies, Sites: s.Rule.GetSites()}, s.AskedCopies, nil
	case op.Sites == nil:
		return &wire.Rule{Copies: op.Copies}, op.Copies, nil
	case len(op.Sites) > wire.MaxCopies:
		return nil, 0, wire.ErrTooManyCopies
	}
	if rule = s.Rule; rule == nil {
		rule, _ = tx.ruleAt(at, 0)
	}
	for _, site := range op.Sites {
		if op.Copies > 0 && !tx.hasSite(site) {
			return nil, 0, noSuch("site", site)
		}
		rule = rule.With(site, 0)
	}
	// Only now, so that the total does not grow for copies that are about to be given up.
	for _, site := range op.Sites {
		rule = rule.With(site, op.Copies)
	}
	return rule, rule.Copies, nil
}

func (tx *Tx) hasSite(site string) bool {
	for node := range tx.Nodes() {
		if node.Site == site {
			return true
		}
	}
	return false
}

// giveRule changes an inode's rule. The caller saves the inode.
func (c *change) giveRule(inode *wire.Inode, rule *wire.Rule, asked uint32) {
	c.useRule(inode.Content, inode.Rule, rule)
	inode.Rule, inode.AskedCopies = rule, asked
}

// useRule moves one of a content's files from one rule to another, where nil is none. Files share contents, so a content
// has the least rule that meets all of theirs. When it has no file left it keeps the last, for whoever has it open.
func (c *change) useRule(id []byte, from, to *wire.Rule) {
	if id == nil {
		return
	}
	content := need[wire.Content](c.Tx, key(tableContents, id))
	use := func(rule *wire.Rule) *wire.RuleUse {
		i := slices.IndexFunc(content.Uses, func(u *wire.RuleUse) bool { return proto.Equal(u.Rule, rule) })
		if i < 0 {
			i, content.Uses = len(content.Uses), append(content.Uses, &wire.RuleUse{Rule: rule})
		}
		return content.Uses[i]
	}
	if from != nil {
		use(from).Files--
	}
	if to != nil {
		use(to).Files++
	}
	content.Uses = slices.DeleteFunc(content.Uses, func(u *wire.RuleUse) bool { return u.Files == 0 })
	var all *wire.Rule
	for _, u := range content.Uses {
		all = all.And(u.Rule)
	}
	if all != nil && !proto.Equal(all, content.Rule) {
		if content.Rule = all; content.Slots == 1 {
			c.applyRule(id, 0, all)
		} else {
			c.discard(&wire.Garbage{What: &wire.Garbage_OldRule{OldRule: id}, Remaining: content.Slots})
		}
	}
	c.put(key(tableContents, id), content)
}

func (c *change) applyRule(content []byte, index uint32, rule *wire.Rule) {
	fragment := c.Piece(content, index)
	if fragment == nil {
		return
	} else if fragment.Refs > 1 {
		// Another content has it too, whose files may ask for more.
		if both := rule.And(fragment.Rule); both.Valid() {
			rule = both
		}
	}
	c.countReplicas(fragment, -1)
	fragment.Rule = rule
	c.saveFragment(fragment)
}
