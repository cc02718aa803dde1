package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// AilmentKind says what sort of thing is wrong.
type AilmentKind string

// The kinds of Ailment.
const (
	BadProfile    AilmentKind = "profile"
	ServerDown    AilmentKind = "server"
	NoMajority    AilmentKind = "majority"
	NodeIsDown    AilmentKind = "node"
	ClosedPort    AilmentKind = "port"
	ClockSkew     AilmentKind = "clock"
	Expiry        AilmentKind = "expiry"
	DiskSpace     AilmentKind = "disk"
	MixedVersions AilmentKind = "version"
	LostReplicas  AilmentKind = "replicas"
)

// Ailment is something that is wrong, and what to do about it.
type Ailment struct {
	Kind AilmentKind `json:"kind"`
	// Daemon is the one that it concerns, if any.
	Daemon string `json:"daemon"`
	What   string `json:"what"`
	Advice string `json:"advice"`
}

// Daemon is a metadata server or a node that answered a checkup.
type Daemon struct {
	Name    string `json:"name"`
	Role    string `json:"role"`
	Address string `json:"address"`
	Version string `json:"version"`
	// Metrics is the URL under which it serves /metrics and /health, if it does.
	Metrics            string    `json:"metrics"`
	CertificateExpires time.Time `json:"certificate_expires"`
}

// Diagnosis is what a checkup found.
type Diagnosis struct {
	Problems []Ailment `json:"problems"`
	Daemons  []Daemon  `json:"daemons"`
}

// patient is a daemon, and what came of asking it.
type patient struct {
	id      session.Identity
	address string
	vitals  *wire.Vitals
	// ahead is how far its clock is ahead of this machine's.
	ahead time.Duration
	err   error
}

type doctor struct {
	*Client
	Diagnosis
}

const examinedAtOnce = 256

// Diagnose examines the profile that New would use, and every daemon of its cluster. It fails only if ctx ends.
func Diagnose(ctx context.Context) (Diagnosis, error) {
	d := &doctor{Diagnosis: Diagnosis{Problems: []Ailment{}, Daemons: []Daemon{}}}
	var err error
	if d.Client, err = New(); err != nil {
		d.find(BadProfile, "", "set "+session.ProfileVariable+" to a profile that you can read; an admin makes one with: gf user add, or gf user renew", "%v", err)
		return d.Diagnosis, nil
	}
	defer d.Close()
	if metas, err := d.Metas(ctx); err != nil {
		d.explainSilence(ctx, err)
	} else if err := d.examineCluster(ctx, metas); err != nil {
		d.find(ServerDown, "", "run this again, and see the leader's log", "the checkup was cut short: %v", err)
	}
	return d.Diagnosis, ctx.Err()
}

func (d *doctor) find(kind AilmentKind, daemon, advice, format string, args ...any) {
	d.Problems = append(d.Problems, Ailment{kind, daemon, fmt.Sprintf(format, args...), advice})
}

const startIt = `start it ("gf up", or its service on its machine), and see its log`

// explainSilence says why no leader took a call.
func (d *doctor) explainSilence(ctx context.Context, err error) {
	if expired, ok := errors.AsType[*session.ExpiredError](err); ok {
		d.find(Expiry, "", expired.Advice(), "%s", expired.Summary())
		return
	} else if short, ok := errors.AsType[*session.NoMajorityError](err); ok {
		d.find(NoMajority, "", "start them, or open their ports; if they are lost for good, see: gfd restore", "%s", short.Summary())
		return
	} else if wire.IsKind(err, wire.Fault_INVALID) {
		d.find(MixedVersions, "", "use the gf of the cluster's release", "%v", err)
		return
	} else if !errors.Is(err, ErrNoServer) {
		d.find(BadProfile, "", "an admin makes a new profile with: gf user add", "%v", err)
		return
	}
	servers := convert(d.meta.Servers(), func(address string) *patient { return &patient{id: session.AnyMeta, address: address} })
	d.examine(ctx, servers)
	for _, p := range servers {
		if wire.IsKind(p.err, wire.Fault_DENIED) {
			d.find(BadProfile, "", "check that the profile is this cluster's, and that both clocks are right", "metadata server at %s: %v", p.address, p.err)
		} else if p.err != nil {
			d.find(ServerDown, "", startIt+"; if it runs, open that TCP port", "cannot reach the metadata server at %s: %v", p.address, p.err)
		}
	}
	if len(d.Problems) == 0 {
		d.find(NoMajority, "", "check that the metadata servers can reach each other's TCP ports", "%v", err)
	}
}

func (d *doctor) examine(ctx context.Context, patients []*patient) {
	var calls errgroup.Group
	calls.SetLimit(examinedAtOnce)
	for _, p := range patients {
		calls.Go(func() error {
			p.vitals, p.ahead, p.err = d.creds.Examine(ctx, p.address, p.id, nil)
			return nil
		})
	}
	_ = calls.Wait()
}

func (d *doctor) examineCluster(ctx context.Context, metas []Meta) error {
	nodes, err := d.Nodes(ctx)
	if err != nil {
		return err
	}
	patients, leader := d.rollCall(metas, nodes)
	var blocked *wire.BlockageList
	var surveying sync.WaitGroup
	surveying.Go(func() { blocked, err = d.meta.Survey(ctx, &wire.Empty{}) })
	d.examine(ctx, patients)
	surveying.Wait()
	blockages := blocked.GetBlockages()
	for _, p := range patients {
		if p.err != nil {
			blockages = append(blockages, &wire.Blockage{From: "this machine", To: p.id.Name, Address: p.address, Cause: p.err.Error()})
		}
	}
	d.judgePorts(blockages)
	d.judge(slices.DeleteFunc(patients, func(p *patient) bool { return p.err != nil }), leader)
	status, statusErr := d.Status(ctx)
	if status.Missing > 0 {
		d.find(LostReplicas, "", `start the nodes that are down; "gf check /" names the files`, "%s no good copy on a node that is up", fragmentsHave(status.Missing))
	}
	if status.UnderReplicated > 0 {
		d.find(LostReplicas, "", `repair needs enough nodes with room: start or add some, or wait for it; "gf check /" names the files`,
			"%s too few copies", fragmentsHave(status.UnderReplicated))
	}
	return cmp.Or(d.meta.Explain(err), statusErr)
}

func fragmentsHave(count int64) string {
	if count == 1 {
		return "1 fragment has"
	}
	return fmt.Sprint(count, " fragments have")
}

// rollCall reports the daemons that the leader misses, and returns the rest.
func (d *doctor) rollCall(metas []Meta, nodes []Node) (patients []*patient, leader *patient) {
	leader = &patient{}
	for _, m := range metas {
		if !m.Reachable {
			d.find(ServerDown, m.Name, startIt+"; if it runs, open that TCP port; if it is gone for good: gf meta rm "+m.Name,
				"the leader does not hear from metadata server %s at %s", m.Name, m.Address)
			continue
		}
		if patients = append(patients, &patient{id: session.Identity{Role: session.Meta, Name: m.Name}, address: m.Address}); m.Leader {
			leader = patients[len(patients)-1]
		}
	}
	if len(nodes) == 0 {
		d.find(NodeIsDown, "", `add one with "gf token" and "gfd join"`, "the cluster has no node")
	}
	for _, n := range nodes {
		if n.State == NodeDown {
			d.find(NodeIsDown, n.Name, startIt+"; if it is gone for good: gf node rm "+n.Name, "node %s, on %s, is down", n.Name, n.Host)
			continue
		} else if !n.Connected {
			d.find(NodeIsDown, n.Name, "if that lasts, see its log", "node %s has no session with the leader", n.Name)
		}
		patients = append(patients, &patient{id: session.Identity{Role: session.Node, Name: n.Name}, address: n.Address})
	}
	return patients, leader
}

// judgePorts reports each closed port once, with those who cannot reach it.
func (d *doctor) judgePorts(blockages []*wire.Blockage) {
	type port struct {
		daemon string
		gossip bool
	}
	from := map[port][]string{}
	for _, b := range blockages {
		from[port{b.To, b.Gossip}] = append(from[port{b.To, b.Gossip}], b.From)
	}
	for _, b := range blockages {
		at, protocol := port{b.To, b.Gossip}, "TCP"
		if from[at] == nil {
			continue
		} else if b.Gossip {
			protocol = "UDP"
		}
		d.find(ClosedPort, b.To, fmt.Sprintf("open that %s port in the firewalls between them, or have %s advertise an address that they can reach", protocol, b.To),
			"%s cannot reach %s at %s (%s): %s", someOf(from[at]), b.To, b.Address, protocol, b.Cause)
		delete(from, at)
	}
}

func someOf(names []string) string {
	const shown = 8
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
