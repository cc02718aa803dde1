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
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"
)

// Member is one daemon's part in the gossip.
type Member struct {
	name string
	key  []byte
	bind netip.AddrPort
	list atomic.Pointer[memberlist.Memberlist]
	mu   sync.Mutex
	gone map[string]bool
	// alive has the addresses of the members that are not gone.
	alive map[string]bool
}

// Start listens at bind, and tells the others to use advertise. If bind's port is 0, both get any that is free.
func Start(name string, bind, advertise netip.AddrPort, key []byte) (*Member, error) {
	m := &Member{name: name, key: key, bind: bind, gone: map[string]bool{}}
	return m, m.start(advertise)
}

func (m *Member) start(advertise netip.AddrPort) error {
	m.mu.Lock()
	m.alive = map[string]bool{}
	m.mu.Unlock()
	config := memberlist.DefaultLANConfig()
	config.Name, config.SecretKey, config.Label = m.name, m.key, "gridfield/1"
	config.BindAddr, config.BindPort = m.bind.Addr().String(), int(m.bind.Port())
	config.AdvertiseAddr, config.AdvertisePort = advertise.Addr().String(), int(advertise.Port())
	// A broken session is the fast hint, so gossip can be slow and leave the CPUs to tasks.
	config.ProbeInterval, config.GossipInterval = 2*time.Second, time.Second
	// A restarted daemon may have a new port.
	config.DeadNodeReclaimTime = time.Nanosecond
	config.EnableCompression = false
	config.Events = events{m}
	config.Logger = log.New(problems{}, "", 0)
	list, err := memberlist.Create(config)
	if err == nil {
		m.list.Store(list)
	}
	return err
}

// Move advertises another host. memberlist cannot change that, so the member starts anew, and has to Join again.
func (m *Member) Move(host netip.Addr) error {
	if err := m.Close(); err != nil {
		return err
	}
	return m.start(netip.AddrPortFrom(host, uint16(m.Port())))
}

// Address is where other members reach this one.
func (m *Member) Address() string { return m.list.Load().LocalNode().Address() }

// Port is the port of that address.
func (m *Member) Port() int { return int(m.list.Load().LocalNode().Port) }

// manyMembers is where it becomes too dear for all to exchange the whole membership with each new leader.
const manyMembers = 64

// Join exchanges the membership with the member at address. Among many that is left to gossip, if the member is known to be alive.
func (m *Member) Join(address string) error {
	m.mu.Lock()
	known := len(m.alive) > manyMembers && m.alive[address]
	m.mu.Unlock()
	if known {
		return nil
	}
	_, err := m.list.Load().Join([]string{address})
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
		_, err = m.list.Load().Ping(name, net.UDPAddrFromAddrPort(target))
	}
	return err == nil
}

// Close stops gossiping.
func (m *Member) Close() error { return m.list.Load().Shutdown() }

// events runs under memberlist's lock, so it only takes notes.
type events struct{ m *Member }

func (e events) NotifyJoin(node *memberlist.Node)  { e.note(node, false) }
func (e events) NotifyLeave(node *memberlist.Node) { e.note(node, true) }
func (e events) NotifyUpdate(*memberlist.Node)     {}

func (e events) note(node *memberlist.Node, gone bool) {
	e.m.mu.Lock()
	defer e.m.mu.Unlock()
	if gone {
		e.m.gone[node.Name] = true
		delete(e.m.alive, node.Address())
	} else {
		delete(e.m.gone, node.Name)
		e.m.alive[node.Address()] = true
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
