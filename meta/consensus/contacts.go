package consensus

import (
	"io"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// contacts is raft's transport, taking note of the answers that this member gets as a leader.
type contacts struct {
	*raft.NetworkTransport
	// leads reports whether this member still leads that one, in that term.
	leads func(raft.ServerID, uint64) bool
	mu    sync.Mutex
	last  map[raft.ServerID]contact
}

// contact is a request that a member accepted as its leader's.
type contact struct {
	// sent is when the request left. The member still followed this leader at some later time.
	sent          time.Time
	term, lastLog uint64
}

func (c *contacts) AppendEntries(id raft.ServerID, to raft.ServerAddress, request *raft.AppendEntriesRequest, reply *raft.AppendEntriesResponse) error {
	sent := time.Now()
	err := c.NetworkTransport.AppendEntries(id, to, request, reply)
	if heartbeat := request.PrevLogEntry == 0 && len(request.Entries) == 0; err != nil && !heartbeat {
		c.awaitReturn(id, request.Term)
	}
	if err != nil || reply.Term != request.Term {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if sent.After(c.last[id].sent) {
		c.last[id] = contact{sent, request.Term, reply.LastLog}
	}
	return nil
}

func (c *contacts) InstallSnapshot(
	id raft.ServerID, to raft.ServerAddress, request *raft.InstallSnapshotRequest, reply *raft.InstallSnapshotResponse, data io.Reader,
) error {
	err := c.NetworkTransport.InstallSnapshot(id, to, request, reply, data)
	if err != nil {
		c.awaitReturn(id, request.Term)
	}
	return err
}

// awaitReturn holds a failure back until the member answers a heartbeat. Raft doubles its pause at each
// failure, and would leave a member that was down for long without entries for 10 s after its return.
func (c *contacts) awaitReturn(id raft.ServerID, term uint64) {
	for failed := time.Now(); c.leads(id, term); time.Sleep(leaderTimeout / 10) {
		if _, back := c.since(id, failed, term); back {
			return
		}
	}
}

// since returns the member's latest contact, and whether that began after a time and in a term.
func (c *contacts) since(id raft.ServerID, after time.Time, term uint64) (contact, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.last[id]
	return last, last.term == term && !last.sent.Before(after)
}

// Verify fails unless State has every change that was acknowledged before the call.
//
// Raft's VerifyLeader is not enough. It counts answers that were already on their way, which a leader that was frozen
// finds when it wakes, and those of members with no vote. So here it only prompts heartbeats, and waits for some answer.
func (g *Group) Verify() error {
	for asked := time.Now(); ; {
		if err := g.raft.VerifyLeader().Error(); err != nil {
			return notLeading(err)
		}
		term := g.raft.CurrentTerm()
		if term != g.current.Load() {
			return notLeading(raft.ErrLeadershipLost)
		} else if g.hasMajority(g.servers(), asked, term) {
			return nil
		}
	}
}

// hasMajority reports whether most of the voters among servers have followed this member since a time.
func (g *Group) hasMajority(servers []raft.Server, since time.Time, term uint64) bool {
	margin := 0
	for _, server := range servers {
		if _, heard := g.contacts.since(server.ID, since, term); server.Suffrage != raft.Voter {
			continue
		} else if heard || server.ID == g.self {
			margin++
		} else {
			margin--
		}
	}
	return margin > 0
}
