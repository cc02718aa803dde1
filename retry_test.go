package gridfield_test

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"gridfield/client"
	"gridfield/internal/daemondir"
	"gridfield/internal/session"
)

// loseReply runs a command through a relay to the leader. Once due says so, given the bytes that the leader has sent,
// the relay passes on no more of them: it calls fault, and hangs up.
func (c *cluster) loseReply(due func(sent int) bool, fault func(leader string), args ...string) *process {
	c.Helper()
	leader := c.leadingMeta()
	relay, err := net.Listen("tcp", "127.0.0.1:0")
	c.check(err)
	defer relay.Close()
	profile, err := session.ReadProfile(c.profile())
	c.check(err)
	profile.Servers = []string{relay.Addr().String()}
	c.check(daemondir.WriteSecret(c.path("relayed.json"), profile))

	p := c.start(append([]string{"env", "GF_CONFIG=relayed.json"}, args...)...)
	near, err := relay.Accept()
	c.check(err)
	defer near.Close()
	far, err := net.Dial("tcp", leader.Address)
	c.check(err)
	defer far.Close()
	go func() {
		_, _ = io.Copy(far, near)
		far.Close()
	}()
	for sent, buffer := 0, make([]byte, 16<<10); ; {
		n, err := far.Read(buffer)
		c.check(err)
		if sent += n; due(sent) {
			fault(leader.Name)
			return p
		}
		_, err = near.Write(buffer[:n])
		c.check(err)
	}
}

func (c *cluster) library() *client.Client {
	library, err := client.FromProfile(c.profile())
	c.check(err)
	c.Cleanup(func() { library.Close() })
	return library
}

func TestChangeWhoseReplyIsLostIsAppliedOnce(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	log, library := c.putLog(2<<20, 3), c.library()
	c.run("gf", "mkdir", "-p", "/tree/leaf")
	is := func(path string, there bool) func(int) bool {
		return func(int) bool {
			_, err := library.Stat(t.Context(), path)
			return (err == nil) == there
		}
	}
	for _, step := range []struct {
		done    func(int) bool
		command string
	}{
		{is("/made", true), "mkdir /made"},
		{is("/moved", true), "mv /made /moved"},
		{is("/tree", false), "rm -r /tree"},
		{is("/copy.log", true), "put -n 3 a.log /copy.log"},
		{is("/a.log", false), "rm /a.log"},
		{is("/home/ann", true), "user add ann --profile ann.json"},
	} {
		c.loseReply(step.done, func(leader string) { c.kill(leader) }, append([]string{"gf"}, strings.Fields(step.command)...)...).finish(0)
		c.restart()
	}
	for _, command := range []string{"node rm --force n2", "meta rm " + c.followers()[0]} {
		before := c.run("sh", "-c", "gf nodes | wc -l; gf meta | wc -l")
		c.loseReply(func(int) bool { return c.run("sh", "-c", "gf nodes | wc -l; gf meta | wc -l") != before }, func(string) {},
			append([]string{"gf"}, strings.Fields(command)...)...).finish(0)
	}
	c.same(c.run("gf", "ls", "/"), "copy.log\nhome\nmoved\n")
	c.same(c.run("gf", "cat", "/copy.log"), log)
	c.same(c.run("env", "GF_CONFIG=ann.json", "gf", "whoami"), "ann\n")
}

func TestJobRunsOnceWhenTheLeaderDiesAtEitherEnd(t *testing.T) {
	c := newCluster(t, 2, "--metas", "3")
	log, library := c.putLog(1<<10, 3), c.library()
	for i, due := range []func(client.JobInfo) bool{
		func(client.JobInfo) bool { return true },
		func(job client.JobInfo) bool { return job.ExitCode != nil },
	} {
		id := client.JobID(i + 1)
		p := c.loseReply(func(int) bool {
			job, err := library.Job(t.Context(), id)
			return err == nil && due(job)
		}, func(leader string) { c.kill(leader) }, "gfrun", "sh", "-c", `echo $GF_RANK >>ran; cat "$0"`, "gf:/a.log")
		c.same(p.finish(0), log)
		c.ranOnce(3)
		c.same(fmt.Sprint(c.lastJob().ID), fmt.Sprint(id))
		c.restart()
	}
}

func TestBrokenListingGoesOnOrFails(t *testing.T) {
	c := newCluster(t, 1, "--metas", "3")
	batch := c.library().NewBatch(c.check)
	for i := range 3000 {
		c.check(batch.MkdirAll(t.Context(), fmt.Sprintf("/many/%04d", i), 0o755))
	}
	c.check(batch.Flush(t.Context()))
	whole, midway := c.run("gf", "find", "/many"), func(sent int) bool { return sent > 100<<10 }
	c.same(c.loseReply(midway, func(leader string) { c.kill(leader) }, "gf", "find", "/many").finish(0), whole)

	p := c.loseReply(midway, func(string) { c.run("gf", "rm", "-r", "/many/0001") }, "gf", "find", "/many")
	rows := strings.Fields(p.finish(1))
	p.said("changed in mid-answer")
	if !slices.Equal(rows, strings.Fields(whole)[:len(rows)]) {
		t.Fatal("rows were repeated or skipped before the failure")
	}
}
