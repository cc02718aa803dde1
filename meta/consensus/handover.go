package consensus

import (
	"log/slog"
	"time"

	"github.com/hashicorp/raft"
)

// HandOver has a leader that is about to stop pass on the lead, which spares the group the wait for an election.
func (g *Group) HandOver() {
	if g.raft.State() != raft.Leader {
		return
	}
	// Raft itself would choose by the log alone, and so might choose one that is down.
	var heir raft.Server
	var best contact
	for _, server := range g.servers() {
		last, heard := g.contacts.since(server.ID, time.Now().Add(-leaderTimeout), g.raft.CurrentTerm())
		if heard && server.Suffrage == raft.Voter && last.sent.After(best.sent) {
			heir, best = server, last
		}
	}
	if heir.ID == "" {
		return
	}
	if err := g.raft.LeadershipTransferToServer(heir.ID, heir.Address).Error(); err != nil {
		slog.Warn("cannot hand over the lead", "to", heir.ID, "error", err)
		return
	}
	// The heir may need this member's vote.
	for asked := time.Now(); time.Since(asked) < leaderTimeout/4; time.Sleep(catchUpPoll / 5) {
		if _, leader := g.raft.LeaderWithID(); leader != "" && leader != g.self {
			break
		}
	}
	slog.Info("handed over the lead", "to", heir.ID)
}
