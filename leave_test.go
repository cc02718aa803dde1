package gridfield_test

import (
	"path/filepath"
	"testing"

	"gridfield/internal/daemondir"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

func TestANodeInAHurryKeepsTheLastCopy(t *testing.T) {
	c := newCluster(t, 2)
	log := c.putLog(1<<16, 2)
	leaves := func(profile session.Profile) (bool, error) {
		creds, err := profile.Credentials()
		c.check(err)
		meta := creds.DialMeta(profile.Servers, "")
		defer meta.Close()
		// The first call only starts the drain.
		_, _ = meta.Leave(t.Context(), &wire.LeaveRequest{Hurry: true})
		reply, err := meta.Leave(t.Context(), &wire.LeaveRequest{Hurry: true})
		return reply.GetLeft(), meta.Explain(err)
	}
	admin, err := session.ReadProfile(c.profile())
	c.check(err)
	if _, err := leaves(admin); !wire.IsKind(err, wire.Fault_DENIED) {
		t.Errorf("only a node may leave, but a user got: %v", err)
	}
	for i, node := range []string{"n1", "n2"} {
		config, err := daemondir.Dir(filepath.Join(c.dir, node)).Config()
		c.check(err)
		if left, err := leaves(config.Profile); err != nil || left != (i == 0) {
			t.Errorf("only the first may go, but %s got: %v, %v", node, left, err)
		}
	}
	c.same(c.run("gf", "cat", "/a.log"), log)
}
