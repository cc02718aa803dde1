package wire

import (
	"cmp"
	"slices"
)

// ErrTooManyCopies refuses a rule that is not Valid.
var ErrTooManyCopies = Faultf(Fault_LIMIT, "a file can have 1 to %d copies in all", MaxCopies)

// Valid reports whether one file may have the rule.
func (r *Rule) Valid() bool {
	malformed := func(s *SiteCopies) bool {
		return s.GetCopies() < 1 || s.Copies > MaxCopies || len(s.Site) > MaxSiteName
	}
	return r.GetCopies() >= 1 && r.Copies <= MaxCopies && !slices.ContainsFunc(r.Sites, malformed) && r.inSites() <= r.Copies
}

func (r *Rule) inSites() (copies uint32) {
	for _, s := range r.GetSites() {
		copies += s.Copies
	}
	return copies
}

// In returns the copies that the rule asks for in a site.
func (r *Rule) In(site string) uint32 {
	if i := slices.IndexFunc(r.GetSites(), func(s *SiteCopies) bool { return s.Site == site }); i >= 0 {
		return r.Sites[i].Copies
	}
	return 0
}

// With returns the rule with that many copies in a site. The total grows if it must.
func (r *Rule) With(site string, copies uint32) *Rule {
	with := &Rule{Sites: slices.DeleteFunc(slices.Clone(r.GetSites()), func(s *SiteCopies) bool { return s.Site == site })}
	if copies > 0 {
		with.Sites = append(with.Sites, &SiteCopies{Site: site, Copies: copies})
		slices.SortFunc(with.Sites, func(a, b *SiteCopies) int { return cmp.Compare(a.Site, b.Site) })
	}
	with.Copies = max(r.GetCopies(), with.inSites())
	return with
}

// And returns the least rule that meets both.
func (r *Rule) And(other *Rule) *Rule {
	both := &Rule{Copies: max(r.GetCopies(), other.GetCopies()), Sites: r.GetSites()}
	for _, s := range other.GetSites() {
		both = both.With(s.Site, max(s.Copies, both.In(s.Site)))
	}
	return both
}

// Anchor returns the ID that the fragment shares with those whose copies stay beside its own.
func (f *Fragment) Anchor() []byte {
	if f.Bond != nil {
		return f.Bond
	}
	return f.Id
}

// AsOp returns the change as an op of a command.
func (u *Upkeep) AsOp() *Op { return &Op{Op: &Op_Upkeep{Upkeep: u}} }
