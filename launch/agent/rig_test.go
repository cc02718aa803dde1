package agent

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"gridfield/fsnode"
	"gridfield/fsnode/store"
	"gridfield/internal/blocks"
	"gridfield/internal/mailbox"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// patience ends a wait for something that is never going to happen.
const patience = 2 * time.Minute

// The tests share one agent, since its runner owns every child of the process.
var (
	theAgent  *Agent
	authority *session.Authority
	self      = &wire.Peer{Id: 1, Name: "n1"}
	lastJob   uint64
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "agent")
	if err == nil {
		err = openAgent(dir)
	}
	if err == nil {
		m.Run()
		err = errors.Join(theAgent.Close(), removeAll(dir))
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func credentials(name string) (*session.Credentials, error) {
	profile, err := authority.Issue(session.Identity{Role: session.Node, Name: name}, []string{"unused"})
	if err != nil {
		return nil, err
	}
	return profile.Credentials()
}

func openAgent(dir string) (err error) {
	if authority, err = session.NewAuthority(); err != nil {
		return err
	}
	creds, credsErr := credentials(self.Name)
	replicas, err := store.Open(dir)
	if err := errors.Join(credsErr, err); err != nil {
		return err
	}
	links := filepath.Join(dir, linksDir)
	theAgent, err = New(Config{
		Dir: dir, Name: self.Name, Slots: 2, View: View{links: links, inputs: links}, Store: replicas, Peers: transfer.NewClient(creds),
		Credentials: creds, TaskProfile: func() session.Profile { return session.Profile{} }, News: mailbox.NewBell(),
	})
	return err
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// testJob gives the agent orders as a leader would.
type testJob struct {
	testing.TB
	*wire.Launch
	dir string
}

func newTestJob(t testing.TB, script string) *testJob {
	lastJob++
	j := &testJob{TB: t, dir: t.TempDir()}
	j.Launch = &wire.Launch{
		Job: lastJob, Logged: true, Lease: wire.RandomBytes(wire.LeaseIDSize), Words: []*wire.Word{{Path: &wire.Word_Script{Script: true}}},
		Spec: &wire.JobSpec{Script: []byte(script), Dir: []byte(j.dir)},
	}
	t.Cleanup(func() { theAgent.Obey(&wire.Orders{EndedJobs: []uint64{j.Job}}, nil) })
	return j
}

// addPeer starts another node, and asks for a second copy of the logs.
func (j *testJob) addPeer() (*store.Store, *session.Server) {
	creds, err := credentials("n2")
	must(j, err)
	replicas, err := store.Open(j.TempDir())
	must(j, err)
	server, err := creds.Listen(j.Context(), "127.0.0.1:0")
	must(j, err)
	j.Cleanup(func() { server.Close() })
	go server.Serve(map[session.Protocol]session.Handler{session.Fragments: (&fsnode.Server{Store: replicas, Credentials: creds}).Serve})
	grant, err := authority.Sign(session.AnyNode, &wire.Grant{Lease: j.Lease})
	must(j, err)
	peer := &wire.Peer{Id: 2, Name: "n2", Address: server.Addr().String()}
	j.LogPlacement = &wire.Placement{Targets: []*wire.Peer{self, peer}, Rule: &wire.Rule{Copies: 2}, FewestCopies: 2, Grant: grant}
	return replicas, server
}

func (j *testJob) id(index int) *wire.AttemptID {
	return &wire.AttemptID{Job: j.Job, Index: uint32(index), Attempt: 1}
}

func (j *testJob) start(index int, inputs ...*wire.Input) *task {
	start := &wire.Start{Id: j.id(index), Rank: uint32(index), Node: self, Inputs: inputs}
	theAgent.Obey(&wire.Orders{Starts: []*wire.Start{start}}, []*wire.Launch{j.Launch})
	t, err := theAgent.task(start.Id.Key(), 0)
	must(j, err)
	return t
}

func (j *testJob) await(what string, condition func() bool) {
	j.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			j.Fatalf("never happened: %s", what)
		}
	}
}

func (j *testJob) result(t *task) (report *wire.TaskReport) {
	j.Helper()
	j.await("the end of task "+strconv.Itoa(int(t.Rank)), func() bool {
		theAgent.mu.Lock()
		defer theAgent.mu.Unlock()
		report = t.report()
		return report.Outcome != nil
	})
	return report
}

func (j *testJob) run() *wire.TaskReport { return j.result(j.start(0)) }

func (j *testJob) shown(t *task, offset int64) string {
	var text []byte
	must(j, t.show(1, offset, func(block []byte) error {
		text = append(text, block...)
		return nil
	}))
	return string(text)
}

func (j *testJob) stored(replicas *store.Store, log *wire.Fragment) string {
	j.Helper()
	var text bytes.Buffer
	if log != nil {
		must(j, replicas.Read(log, 0, blocks.To(&text)))
	}
	return text.String()
}

func (j *testJob) stdout(report *wire.TaskReport) string {
	return j.stored(theAgent.Store, report.StdoutLog)
}

func (j *testJob) path(name string) string { return filepath.Join(j.dir, name) }

func (j *testJob) same(got, want string) {
	j.Helper()
	if got != want {
		j.Errorf("got %d bytes, %.200q; want %d, %.200q", len(got), got, len(want), want)
	}
}
