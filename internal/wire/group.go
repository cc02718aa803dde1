package wire

// RequestIDSize is the length of the random ID that a call keeps across its retries.
const RequestIDSize = 16

// MaxMetas bounds the members of a group.
const MaxMetas = 9

// MetaNamePrefix and a number name a permanent metadata server, unless its admin chooses otherwise.
const MetaNamePrefix = "meta"

// Member returns the member of that name, or nil.
func (g *Greeting) Member(name string) *Member {
	for _, member := range g.GetMembers() {
		if member.Name == name {
			return member
		}
	}
	return nil
}

// Addresses returns where the members are, the leader first.
func (g *Greeting) Addresses() (addresses []string) {
	for _, member := range g.GetMembers() {
		if addresses = append(addresses, member.Address); member.Name == g.Leader {
			addresses[0], addresses[len(addresses)-1] = member.Address, addresses[0]
		}
	}
	return addresses
}

// Transient marks a reply with no rows, which need not be the same when its call is made again.
func (p *Progress) Transient() bool { return len(p.Findings) == 0 }
