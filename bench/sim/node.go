package sim

import (
	"errors"
	"fmt"
	"net/rpc"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/session"
	"gridfield/internal/wire"
	"gridfield/launch/tree"
)

const (
	diskSize    = 1 << 40
	rejoinPause = 10 * time.Millisecond
)

// node stands in for a daemon.
type node struct {
	*Cluster
	number     int
	name       string
	id         uint32
	site       int
	core       *resource
	port       resource
	alive      bool
	attachment *attachment
	// held is its disk.
	held map[string]bool
	// These end with the daemon.
	incarnation uint64
	launches    map[uint64]bool
	tasks       map[wire.AttemptKey]*task
}

type task struct {
	start   *wire.Start
	outcome *wire.Outcome
}

// signature is the CPU time that a node reports for a task, by which the ledger shows whose result it has.
func (n *node) signature(rank uint32) time.Duration {
	return time.Duration(n.incarnation%1000+uint64(rank)%1000+1) * time.Millisecond
}

func (n *node) setAlive(alive bool) {
	n.alive = alive
	_, err := n.liveness.WriteAt([]byte{map[bool]byte{true: 1}[alive]}, int64(n.number))
	n.fail(err)
}

func (n *node) boot() {
	n.setAlive(true)
	n.incarnation, n.launches, n.tasks = n.random.Uint64(), map[uint64]bool{}, map[wire.AttemptKey]*task{}
	n.join()
}

func (n *node) kill() {
	n.setAlive(false)
	for _, t := range n.tasks {
		if t.outcome == nil {
			n.running--
			n.interrupted[t.start.Rank]++
		}
	}
	n.jobs -= len(n.launches)
	n.launches, n.tasks = nil, nil
	n.attachment.end()
}

func (n *node) join() {
	claim := &wire.Node{
		Name: n.name, Site: "site" + strconv.Itoa(n.site+1), Host: n.name + ".grid.example.org", Address: nowhere, GossipAddress: nowhere,
		Slots: uint32(n.Slots), Cpus: uint32(n.Slots), Memory: 64 << 30, Arch: "amd64", Disk: fmt.Sprintf("%026s", n.name), Incarnation: n.incarnation,
	}
	data, err := proto.Marshal(claim)
	n.fail(err)
	leader := n.leader
	go func() {
		var admission Admission
		var ticket wire.Ticket
		var conn *session.Conn
		n.joining <- struct{}{}
		err := leader.Call("Server.Join", data, &admission)
		if err == nil {
			err = proto.Unmarshal(admission.Ticket, &ticket)
		}
		if err == nil && ticket.Parent == nil {
			conn, err = n.dial()
		}
		n.inbox.Put(func() {
			<-n.joining
			if n.id = max(n.id, admission.ID); errors.Is(err, rpc.ErrShutdown) && leader == n.leader {
				n.fail(errors.New("the leader has died"))
			}
			if gone := !n.alive || n.incarnation != claim.Incarnation; gone && conn != nil {
				conn.Close()
			} else if !gone && (err != nil || !n.attach(&ticket, conn)) {
				n.rejoin()
			}
		})
	}()
}

func (n *node) dial() (*session.Conn, error) {
	creds, err := credentials(n.authority, session.Node, n.name)
	if err != nil {
		return nil, err
	}
	return creds.Dial(n.ctx, n.address, session.AnyMeta, session.Tree)
}

func (n *node) rejoin() {
	incarnation := n.incarnation
	time.AfterFunc(rejoinPause, func() {
		n.inbox.Put(func() {
			if n.alive && n.incarnation == incarnation {
				n.join()
			}
		})
	})
}

// introduce says what a daemon does at the start of a session.
func (n *node) introduce(relay *tree.Relay) {
	usage := &wire.Usage{
		BytesUsed: int64(len(n.held)) * fragmentSize, BytesFree: diskSize, Load: []float32{1, 1, 1},
		CertificateExpiresUnix: time.Now().Add(n.authority.Life()).Unix(),
	}
	first, stock := &wire.Report{Probe: 1, Usage: usage}, &wire.Stock{}
	for job := range n.launches {
		first.Jobs = append(first.Jobs, job)
	}
	for _, t := range n.tasks {
		first.Tasks = append(first.Tasks, t.report())
	}
	for id := range n.held {
		stock.Add([]byte(id))
	}
	n.fail(relay.Report(first))
	n.fail(relay.Report(&wire.Report{Inventory: &wire.Inventory{Stock: stock}}))
}

func (t *task) report() *wire.TaskReport { return &wire.TaskReport{Id: t.start.Id, Outcome: t.outcome} }

// obey returns the tasks that are new.
func (n *node) obey(orders *wire.Orders, launches []*wire.Launch) (started []*task) {
	before := len(n.launches)
	for _, launch := range launches {
		n.launches[launch.Job] = true
	}
	for _, start := range orders.GetStarts() {
		if key := start.Id.Key(); n.launches[key.Job] && n.tasks[key] == nil {
			n.tasks[key] = &task{start: start}
			started = append(started, n.tasks[key])
			n.running++
		}
	}
	for _, id := range orders.GetStops() {
		n.finish(n.tasks[id.Key()], true)
	}
	for _, id := range orders.GetForget() {
		n.forget(id.Key())
	}
	for _, job := range orders.GetEndedJobs() {
		delete(n.launches, job)
		for key := range n.tasks {
			if key.Job == job {
				n.forget(key)
			}
		}
	}
	n.jobs += len(n.launches) - before
	n.keep(orders)
	return started
}

func (n *node) forget(key wire.AttemptKey) {
	n.finish(n.tasks[key], true)
	delete(n.tasks, key)
}

func (n *node) finish(t *task, stopped bool) {
	if t == nil || t.outcome != nil {
		return
	}
	n.running--
	if t.outcome = (&wire.Outcome{Local: true, CpuNanos: int64(n.signature(t.start.Rank)), PeakMemory: 1 << 20}); stopped {
		t.outcome.Stopped, t.outcome.ExitCode = true, wire.ExitCancelled
	}
	n.attachment.report(&wire.Report{Tasks: []*wire.TaskReport{t.report()}})
}

// spawn charges the node for a task, which then ends unless tasks are being held.
func (n *node) spawn(t *task) {
	done := n.core.use(n.agenda.now, n.Task)
	n.lastStart = max(n.lastStart, done)
	n.agenda.add(done, func() {
		if !n.holding && n.tasks[t.start.Id.Key()] == t {
			n.attachment.work(func() { n.finish(t, false) })
		}
	})
}

// keep does as the leader says with replicas. A copy takes no time.
func (n *node) keep(orders *wire.Orders) {
	before := len(n.held)
	for _, id := range orders.GetVerdict().GetDelete() {
		delete(n.held, string(id))
	}
	if errand := orders.GetErrand(); errand != nil {
		result := &wire.ErrandResult{Id: errand.Id, Faults: map[uint32]*wire.Fault{}}
		for i, f := range errand.Page.GetFragments() {
			hasIt := func(p *wire.Peer) bool { return n.byName[p.Name].alive && n.byName[p.Name].held[string(f.Id)] }
			if slices.ContainsFunc(errand.Page.Peers, hasIt) {
				n.held[string(f.Id)] = true
			} else if !n.held[string(f.Id)] {
				result.Faults[uint32(i)] = wire.Faultf(wire.Fault_CORRUPT, "there is no such replica")
			}
		}
		n.attachment.report(&wire.Report{Errands: []*wire.ErrandResult{result}})
	}
	n.replicas += len(n.held) - before
}
