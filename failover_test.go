package gridfield_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"gridfield/client"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

func (c *cluster) metas() []client.Meta { return query[[]client.Meta](c, "meta") }

func (c *cluster) leadingMeta() client.Meta {
	metas := c.metas()
	return metas[slices.IndexFunc(metas, func(m client.Meta) bool { return m.Leader })]
}

func (c *cluster) followers() (names []string) {
	for _, m := range c.metas() {
		if !m.Leader {
			names = append(names, m.Name)
		}
	}
	return names
}

// ranOnce checks the last job, each of whose tasks has added its rank to the file "ran".
func (c *cluster) ranOnce(tasks int) {
	c.Helper()
	job := c.lastJob()
	if len(job.Tasks) != tasks || slices.ContainsFunc(job.Tasks, func(t client.Task) bool { return t.Attempts != 1 }) {
		c.Fatalf("want %d tasks of one attempt each, got %+v", tasks, job.Tasks)
	}
	c.same(c.run("sh", "-c", "sort -n ran; rm ran"), c.run("seq", "0", fmt.Sprint(tasks-1)))
}

func TestWorkGoesOnWhenTheLeaderIsLost(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 3, "--metas", "3", "--set", "tree.fanout=2")
			log := c.putLog(4<<20, 10)
			// Each task also makes a call with its own profile, which names the lost leader first.
			run := c.start("gfrun", "sh", "-c", `echo $GF_RANK >>ran; head -c 200000 "$0"; `+atGate+`gf mkdir /by$GF_RANK && tail -c +200001 "$0"`, "gf:/a.log")
			printed := run.read(100000)
			c.awaitPIDs(4)
			stored := c.replicas()
			put := c.start("gf", "put", "--fragment-size", "1M", "-", "/b.log")
			_, err := io.WriteString(put.stdin, log[:2<<20])
			c.check(err)
			c.await("the put begun", func() bool { return c.replicas() > stored })
			get := c.start("gf", "cat", "/a.log")
			got := get.read(1000)

			old := c.leadingMeta().Name
			c.signal(old, signal)
			c.openGate()
			_, err = io.WriteString(put.stdin, log[2<<20:])
			c.check(err)
			c.check(put.stdin.Close())
			c.same(printed+run.finish(0), log)
			put.finish(0)
			c.same(got+get.finish(0), log)
			c.ranOnce(10)
			c.same(c.run("gf", "cat", "/b.log"), log)
			if status := query[client.Status](c, "status"); status.Leader == old || status.NodesUp != 3 {
				t.Fatalf("%s was lost, and the status is %+v", old, status)
			}
			// The nodes were summoned, and did not wait for their sessions to time out.
			c.same(c.run("sh", "-c", `! grep -h "no session.*$0" cluster/n*/log`, os.ErrDeadlineExceeded.Error()), "")
		})
	}
}

func TestNoMajorityIsSaid(t *testing.T) {
	c := newCluster(t, 1, "--metas", "3")
	followers := c.followers()
	c.kill(followers[0])
	c.fails(1, []string{"no majority", followers[0]}, "gf", "meta", "rm", followers[1])
	c.signal(followers[1], syscall.SIGSTOP)
	read, write := c.start("gf", "ls", "/"), c.start("gfrun", "true")
	read.finish(1)
	write.finish(125)
	for _, p := range []*process{read, write} {
		p.said("no majority", followers[0], followers[1])
	}
	c.restart()
	c.run("gf", "mkdir", "/again")
}

func TestDeposedLeaderServesNoRead(t *testing.T) {
	c := newCluster(t, 1, "--metas", "3")
	c.run("gf", "mkdir", "/old")
	old, others := c.leadingMeta(), c.followers()
	calls := c.callsTo(old.Address)
	_, err := wire.NewMetaClient(calls).Stat(t.Context(), &wire.PathRequest{Path: []byte("/old")})
	c.check(err)

	c.signal(old.Name, syscall.SIGSTOP)
	c.run("gf", "mv", "/old", "/new")
	// It wakes to find the calls waiting, and nobody to tell it that it no longer leads.
	c.kill(others...)
	var waiting []grpc.ClientStream
	for range 20 {
		stream, err := wire.NewMetaClient(calls).List(t.Context(), &wire.PathRequest{Path: []byte("/")})
		c.check(err)
		waiting = append(waiting, stream)
	}
	c.signal(old.Name, syscall.SIGCONT)
	for _, stream := range waiting {
		var listed wire.Entries
		if err := stream.RecvMsg(&listed); status.Code(err) != codes.Unavailable {
			t.Fatalf("it answered %v, %v", &listed, err)
		}
	}
}

// callsTo returns a connection that stays with one server, whatever becomes of it.
func (c *cluster) callsTo(address string) *grpc.ClientConn {
	profile, err := session.ReadProfile(c.profile())
	c.check(err)
	creds, err := profile.Credentials()
	c.check(err)
	conn, err := creds.Dial(c.Context(), address, session.AnyMeta, session.Calls)
	c.check(err)
	c.check(session.ReadMessage(conn, &wire.Greeting{}, wire.MaxCallSize))
	calls, err := grpc.NewClient("passthrough:///meta", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return conn, nil }))
	c.check(err)
	c.Cleanup(func() { calls.Close() })
	return calls
}

func TestHealthyGroupMakesNoHandshakes(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	// A starved machine may hold an election, which does make some.
	c.await("a job without a handshake", func() bool {
		before := query[client.Status](c, "status").Handshakes
		c.run("gfrun", "-N", "2", "sleep", "2")
		return query[client.Status](c, "status").Handshakes == before
	})
}

func TestDamagedStateIsMadeAgainFromTheLog(t *testing.T) {
	c := newCluster(t, 1)
	log := c.putLog(1<<10, 1)
	for _, damage := range []string{"rm -r state", "rm state/MANIFEST", "echo junk >state/MANIFEST", "truncate -s 100 state/*.sst"} {
		c.run("gf", "down")
		c.run("sh", "-c", "cd cluster/m1 && "+damage)
		c.restart()
		c.same(c.run("gf", "cat", "/a.log"), log)
	}
	c.run("gf", "down")
	c.check(os.Remove(c.dir + "/m1/raft.db"))
	c.fails(1, []string{"log is gone", "gfd restore"}, "gf", "up")
}

// makeDirectories keeps making them until stop, which checks that none failed and that all are there.
func (c *cluster) makeDirectories() (stop func()) {
	c.run("gf", "mkdir", "/load")
	load := c.start("sh", "-c", `i=1000; until [ -e stop ]; do gf mkdir /load/$i || exit; echo $i; i=$((i + 1)); sleep 0.01; done`)
	first := load.read(len("1000\n"))
	return func() {
		c.Helper()
		c.check(os.WriteFile(c.path("stop"), nil, 0o600))
		made := first + load.finish(0)
		c.same(c.run("gf", "ls", "/load"), made)
	}
}

func (c *cluster) hasThreeMembers() {
	c.Helper()
	c.await("m1, m2 and m3 reachable", func() bool {
		var names []string
		for _, m := range c.metas() {
			if names = append(names, m.Name); m.Joining || !m.Reachable {
				return false
			}
		}
		return strings.Join(names, " ") == "m1 m2 m3"
	})
}
