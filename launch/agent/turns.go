package agent

import (
	"time"

	"golang.org/x/sys/unix"
)

// shortTurn is the shortest time slice that Linux grants. Before version 6.12 it ignores the request.
const shortTurn = 100 * time.Microsecond

// shortenTurns is for a process that is about to speak PMI, which may be a descendant of the rank's. MPI spins as it
// waits, so where ranks share a CPU, each message costs the others' turns. The process's share of the CPU stays the same.
func (s socket) shortenTurns() {
	control := make([]byte, unix.CmsgSpace(unix.SizeofUcred))
	_, size, _, _, err := unix.Recvmsg(int(s), make([]byte, 1), control, unix.MSG_DONTWAIT|unix.MSG_PEEK)
	if err != nil {
		return
	}
	messages, err := unix.ParseSocketControlMessage(control[:size])
	if err != nil || len(messages) == 0 {
		return
	}
	sender, err := unix.ParseUnixCredentials(&messages[0])
	if err != nil || sender.Pid == 0 {
		return
	}
	if attr, err := unix.SchedGetAttr(int(sender.Pid), 0); err == nil && attr.Policy == unix.SCHED_NORMAL {
		attr.Runtime = uint64(shortTurn)
		_ = unix.SchedSetAttr(int(sender.Pid), attr, 0)
	}
}
