package daemon

import (
	"log/slog"
	"sync"

	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// metaGroup is what a node knows of the metadata servers. It keeps their addresses in its config.
type metaGroup struct {
	save   func(edit func(*daemondir.Config)) error
	mu     sync.Mutex
	config daemondir.Config
	// term is that of the leader which the node last joined, and leave ends that session.
	term  uint64
	leave func()
}

func (g *metaGroup) servers() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.config.Profile.Servers
}

func (g *metaGroup) taskProfile() session.Profile {
	g.mu.Lock()
	defer g.mu.Unlock()
	profile := *g.config.TaskProfile
	profile.Servers = g.config.Profile.Servers
	return profile
}

func (g *metaGroup) renewTasks(pair session.KeyPair) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.config.TaskProfile.KeyPair = pair
}

// follow notes the leader that the node has just joined.
func (g *metaGroup) follow(servers []string, term uint64, leave func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.term, g.leave = term, leave
	g.learn(servers)
}

// hear takes a leader's notice, and ends any session with an earlier leader.
func (g *metaGroup) hear(_ session.Identity, greeting *wire.Greeting) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if greeting.Term >= g.term && len(greeting.Members) > 0 {
		g.learn(greeting.Addresses())
	}
	if greeting.Term > g.term && g.leave != nil {
		g.leave()
	}
}

func (g *metaGroup) learn(servers []string) {
	known := g.config.Profile.Servers
	g.config.Profile.Servers = servers
	if session.SameServers(known, servers) {
		return
	}
	if err := g.save(func(config *daemondir.Config) { config.Profile.Servers = servers }); err != nil {
		slog.Warn("cannot save the list of metadata servers", "error", err)
	}
}
