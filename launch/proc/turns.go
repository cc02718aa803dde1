package proc

import (
	"time"

	"golang.org/x/sys/unix"
)

// shortestTurn is the least time slice that Linux grants. Before version 6.12 it ignores the request.
const shortestTurn = 100 * time.Microsecond

// ShortenTurns has a thread, or for 0 this one, get a CPU sooner and keep it for less long. Its share stays the same.
func ShortenTurns(thread int) {
	if attr, err := unix.SchedGetAttr(thread, 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(shortestTurn)
		_ = unix.SchedSetAttr(thread, attr, 0)
	}
}
