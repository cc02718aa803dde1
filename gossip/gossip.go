// Package gossip keeps membership and liveness with memberlist, always encrypted.
// What it says is an opinion: only a committed entry makes a node down.
package gossip

import (
	"log"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"
)

// Member is one daemon's part in the gossip.
type Member struct {
	list *memberlist.Memberlist
	mu   sync.Mutex
	gone map[string]bool
}

// Start listens on a port of host, or on any free one if that is 0.
func Start(name, host string, port int, key []byte) (*Member, error) {
	m := &Member{gone: map[string]bool{}}
	config := memberlist.DefaultLANConfig()
	config.Name, config.SecretKey, config.Label = name, key, "gridfield/1"
	config.BindAddr, config.BindPort, config.AdvertiseAddr, config.AdvertisePort = host, port, host, port
	// A broken session is the fast hint, so gossip can be slow and leave the CPUs to tasks.
	config.ProbeInterval, config.GossipInterval = 2*time.Second, time.Second
	// A restarted daemon may have a new port.
	config.DeadNodeReclaimTime = time.Nanosecond
	config.EnableCompression = false
	config.Events = events{m}
	config.Logger = log.New(problems{}, "", 0)
	var err error
	m.list, err = memberlist.Create(config)
	return m, err
}

// Address is where other members reach this one.
func (m *Member) Address() string { return m.list.LocalNode().Address() }

// Port is the port of that address.
func (m *Member) Port() int { return int(m.list.LocalNode().Port) }

// Join exchanges the membership with the member at address.
func (m *Member) Join(address string) error {
	_, err := m.list.Join([]string{address})
	return err
}

// Gone reports whether the members have agreed that the named one failed.
func (m *Member) Gone(name string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.gone[name]
}

// Answers probes a member now, and waits up to half a second.
func (m *Member) Answers(name, address string) bool {
	target, err := netip.ParseAddrPort(address)
	if err == nil {
		_, err = m.list.Ping(name, net.UDPAddrFromAddrPort(target))
	}
	return err == nil
}

// Close stops gossiping.
func (m *Member) Close() error { return m.list.Shutdown() }

// events runs under memberlist's lock, so it only takes notes.
type events struct{ m *Member }

func (e events) NotifyJoin(node *memberlist.Node)  { e.note(node.Name, false) }
func (e events) NotifyLeave(node *memberlist.Node) { e.note(node.Name, true) }
func (e events) NotifyUpdate(*memberlist.Node)     {}

func (e events) note(name string, gone bool) {
	e.m.mu.Lock()
	defer e.m.mu.Unlock()
	if gone {
		e.m.gone[name] = true
	} else {
		delete(e.m.gone, name)
	}
}

// problems passes on memberlist's log without its chatter.
type problems struct{}

func (problems) Write(line []byte) (int, error) {
	if text := strings.TrimSpace(string(line)); !strings.HasPrefix(text, "[DEBUG]") {
		slog.Info(text)
	}
	return len(line), nil
}
