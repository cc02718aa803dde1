package agent

import (
	"golang.org/x/sys/unix"

	"gridfield/launch/proc"
)

// shortenTurns is for a process that is about to speak PMI, which may be a descendant of the rank's. MPI spins as it
// waits, so where ranks share a CPU, each message costs the others' turns.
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
	proc.ShortenTurns(int(sender.Pid))
}
