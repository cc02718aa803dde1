package consensus

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"gridfield/internal/names"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const catchUpPoll = 10 * time.Millisecond

func (g *Group) servers() []raft.Server { return g.raft.GetConfiguration().Configuration().Servers }

func (g *Group) leads(id raft.ServerID, term uint64) bool {
	<-g.started
	return g.raft.State() == raft.Leader && g.raft.CurrentTerm() == term && slices.ContainsFunc(g.servers(), func(s raft.Server) bool { return s.ID == id })
}

// Greeting returns what this member knows of the group. Only a leader knows who is reachable.
func (g *Group) Greeting() *wire.Greeting { return g.GreetingSince(time.Now().Add(-leaderTimeout)) }

// GreetingSince is Greeting, with those as reachable that have answered since a time.
func (g *Group) GreetingSince(since time.Time) *wire.Greeting {
	_, leader := g.raft.LeaderWithID()
	greeting := &wire.Greeting{From: string(g.self), Leader: string(leader), Term: g.raft.CurrentTerm()}
	for _, server := range g.servers() {
		_, heard := g.contacts.since(server.ID, since, greeting.Term)
		greeting.Members = append(greeting.Members, &wire.Member{
			Name: string(server.ID), Address: string(server.Address), Joining: server.Suffrage != raft.Voter, Reachable: heard || server.ID == g.self,
			Process: g.processes.of(string(server.ID)),
		})
	}
	slices.SortFunc(greeting.Members, func(a, b *wire.Member) int { return names.CompareNodes(a.Name, b.Name) })
	return greeting
}

// Members returns the leader's name and all the members' names.
func (g *Group) Members() (leader string, all []string) {
	greeting := g.Greeting()
	for _, member := range greeting.Members {
		all = append(all, member.Name)
	}
	return greeting.Leader, all
}

// Add gives a server its vote only once it has caught up, so that it never holds up a commit.
func (g *Group) Add(ctx context.Context, name, address string) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	id, at := raft.ServerID(name), raft.ServerAddress(address)
	index, err := g.list(id, at)
	if err != nil {
		return err
	} else if err := g.awaitCatchUp(ctx, id, index); err != nil {
		return err
	}
	return notLeading(g.raft.AddVoter(id, at, 0, session.Patience).Error())
}

// Expect lists a server that has not started yet, with no vote.
func (g *Group) Expect(name, address string) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	_, err := g.list(raft.ServerID(name), raft.ServerAddress(address))
	return err
}

func (g *Group) list(id raft.ServerID, at raft.ServerAddress) (index uint64, err error) {
	if slices.ContainsFunc(g.servers(), func(s raft.Server) bool { return s.Address == at && s.ID != id }) {
		return 0, wire.Faultf(wire.Fault_EXISTS, "another metadata server is at %s; see: gf meta", at)
	}
	// This leaves a voter its vote.
	added := g.raft.AddNonvoter(id, at, 0, session.Patience)
	if err := added.Error(); err != nil {
		return 0, notLeading(err)
	}
	return added.Index(), nil
}

func (g *Group) awaitCatchUp(ctx context.Context, id raft.ServerID, index uint64) error {
	for began := time.Now(); id != g.self; {
		last, heard := g.contacts.since(id, began, g.raft.CurrentTerm())
		if heard && last.lastLog >= index {
			break
		} else if min(time.Since(began), time.Since(last.sent)) > session.Patience {
			return wire.Faultf(wire.Fault_UNAVAILABLE, "metadata server %s does not answer, and so has no vote; start it, or run: gf meta rm %[1]s", id)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(catchUpPoll):
		}
	}
	return nil
}

// Remove takes a member out. A leader does not remove itself: it hands over, and returns ErrNotLeading.
func (g *Group) Remove(name string) error {
	g.changing.Lock()
	defer g.changing.Unlock()
	id := raft.ServerID(name)
	rest := slices.DeleteFunc(slices.Clone(g.servers()), func(s raft.Server) bool { return s.ID == id || s.Suffrage != raft.Voter })
	if len(rest) == 0 {
		return wire.Faultf(wire.Fault_INVALID, "%s is the last metadata server, and cannot be removed", name)
	}
	// Only answers from now on count: one that died a moment ago must not pass for part of the majority.
	asked, term := time.Now(), g.raft.CurrentTerm()
	for !g.hasMajority(rest, asked, term) && time.Since(asked) < leaderTimeout {
		time.Sleep(catchUpPoll)
	}
	var heir raft.Server
	var silent []string
	for _, server := range rest {
		if _, heard := g.contacts.since(server.ID, asked, term); heard {
			heir = server
		} else if server.ID != g.self {
			silent = append(silent, string(server.ID))
		}
	}
	switch {
	case 2*len(silent) >= len(rest):
		return wire.Faultf(wire.Fault_UNAVAILABLE, "removing %s would leave no majority: no answer from %s", name, strings.Join(silent, ", "))
	case id != g.self:
		return notLeading(g.raft.RemoveServer(id, 0, session.Patience).Error())
	}
	if err := g.raft.LeadershipTransferToServer(heir.ID, heir.Address).Error(); err != nil {
		return notLeading(err)
	}
	return ErrNotLeading
}
