package gridfield_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestOnlyAChangeThatWasSentMayYetBeDone(t *testing.T) {
	c := newCluster(t, 1)
	// The server answers a cancel once the task is gone, and this task takes the server with it.
	c.run("gf", "submit", "sh", "-c", fmt.Sprintf("trap 'kill -9 %d; sleep 1' TERM; %s", c.pid("m1"), atGate))
	c.awaitPIDs(1)
	c.fails(1, []string{"may yet be done", "cannot reach"}, "gf", "cancel", "1")

	unsent := c.start("gf", "submit", "true")
	unsent.finish(1)
	if unsent.said("cannot reach"); strings.Contains(unsent.stderr.String(), "may yet") {
		t.Errorf("with no server to send it to, gf said %q", &unsent.stderr)
	}
	c.restart()
	c.start("gf", "wait", "1").finish(130)
}
