package sim

import (
	"context"
	"io"
	"log/slog"
	"net/rpc"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/meta"
	"gridfield/meta/consensus"
	"gridfield/meta/state"
)

const (
	leaderVariable = "GF_SIM_LEADER"
	owner          = "sim"
	nodePrefix     = "node"
	// nowhere is every node's address. Nothing can listen there, so a summons fails at once.
	nowhere = "127.0.0.1:0"
	// livenessFile has a byte for each node by its number, which is 1 while it is alive.
	livenessFile = "alive"
	// probeTimeout is memberlist's.
	probeTimeout = 500 * time.Millisecond
)

// LeadIfAsked must come first in a program that calls Run, which starts that program again as the leader.
// The leader ends with its standard input.
func LeadIfAsked() {
	if os.Getenv(leaderVariable) == "" {
		return
	}
	// It would name every node that goes down.
	slog.SetLogLoggerLevel(slog.LevelError)
	if err := rpc.Register(&Server{}); err != nil {
		panic(err)
	}
	rpc.ServeConn(pipes{os.Stdin, os.Stdout})
	os.Exit(0)
}

type pipes struct {
	io.Reader
	io.WriteCloser
}

// Server is the leader's process: a metadata server, as a group of one, with a back door for the simulation.
type Server struct{ meta *meta.Server }

// Setup says where a server keeps its state, and listens.
type Setup struct {
	Dir, Address string
	Authority    session.KeyPair
}

func credentials(authority *session.Authority, role session.Role, name string) (*session.Credentials, error) {
	profile, err := authority.Issue(session.Identity{Role: role, Name: name}, []string{nowhere})
	if err != nil {
		return nil, err
	}
	return profile.Credentials()
}

// Start returns the server's address once it leads.
func (s *Server) Start(setup Setup, address *string) error {
	authority, err := session.LoadAuthority(setup.Authority)
	if err != nil {
		return err
	}
	creds, err := credentials(authority, session.Meta, "m1")
	if err != nil {
		return err
	}
	liveness, err := os.Open(filepath.Join(setup.Dir, livenessFile))
	if err != nil {
		return err
	}
	ctx := context.Background()
	port, err := creds.Listen(ctx, setup.Address)
	if err != nil {
		return err
	}
	storage := consensus.Storage{Dir: setup.Dir, Log: filepath.Join(setup.Dir, "log")}
	group, err := consensus.Open(consensus.Config{Storage: storage, Credentials: creds, Inbox: session.NewInbox(port.Addr()), Bootstrap: true})
	if err != nil {
		return err
	}
	s.meta = meta.New(meta.Config{Group: group, Gossip: gossip{liveness}, Authority: authority, Credentials: creds, Owner: owner, Handshakes: port.Handshakes})
	calls := session.NewInbox(port.Addr())
	go port.Serve(map[session.Protocol]session.Handler{session.Calls: s.meta.Greet(calls.Deliver), session.Tree: s.meta.ServeTree})
	go func() { panic(s.meta.Serve(ctx, calls)) }()
	*address = port.Addr().String()
	_, err = s.meta.Roster(ctx)
	return err
}

// Admission is a node's ID, and its wire.Ticket.
type Admission struct {
	ID     uint32
	Ticket []byte
}

// Join takes a wire.Node straight to the roster, without the handshake of a real call.
func (s *Server) Join(claim []byte, admission *Admission) error {
	nodes, err := s.meta.Roster(context.Background())
	if err != nil {
		return err
	}
	node := &wire.Node{}
	if err := proto.Unmarshal(claim, node); err != nil {
		return err
	}
	welcome, err := nodes.Join(context.Background(), node)
	if err != nil {
		return err
	}
	node, _ = nodes.Known(node.Name)
	admission.ID = node.GetId()
	admission.Ticket, err = proto.Marshal(welcome.Ticket)
	return err
}

// Commit applies each op of a wire.Command by itself.
func (s *Server) Commit(data []byte, _ *struct{}) error {
	var command wire.Command
	err := proto.Unmarshal(data, &command)
	for _, op := range command.Ops {
		if err == nil {
			_, err = s.meta.Group.Commit(owner, op)
		}
	}
	return err
}

// Holders returns the nodes that the catalogue lists for each fragment.
func (s *Server) Holders(_ struct{}, holders *map[string][]uint32) error {
	return s.meta.Group.State.View(func(tx *state.Tx) error {
		for f := range tx.AllFragments(nil) {
			(*holders)[string(f.Id)] = f.Nodes
		}
		return nil
	})
}

// gossip stands in for memberlist. A live node answers every probe, and the members never agree on anything.
type gossip struct{ liveness *os.File }

func (gossip) Address() string  { return nowhere }
func (gossip) Gone(string) bool { return false }

func (g gossip) Answers(name, _ string) bool {
	number, _ := strconv.ParseInt(strings.TrimPrefix(name, nodePrefix), 10, 64)
	var alive [1]byte
	if _, err := g.liveness.ReadAt(alive[:], number); err == nil && alive[0] == 1 {
		return true
	}
	time.Sleep(probeTimeout)
	return false
}
