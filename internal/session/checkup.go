package session

import (
	"context"
	"time"

	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

const (
	// reachPatience lets a lost first packet be sent again. A port that is silent for longer counts as closed.
	reachPatience  = 3 * time.Second
	maxCheckupSize = 64 << 10
)

// Examine asks a daemon for its vitals, and has it try the ports of peers. It also returns by how much
// the daemon's clock is surely ahead of this process's.
func (c *Credentials) Examine(ctx context.Context, address string, daemon Identity, peers []*wire.Node) (*wire.Vitals, time.Duration, error) {
	dialing, cancel := context.WithTimeout(ctx, reachPatience)
	defer cancel()
	conn, err := c.Dial(dialing, address, daemon, Checkup)
	if err != nil {
		return nil, 0, Unreachable(err)
	}
	ctx, cancel = context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Patience))
	vitals, asked := &wire.Vitals{}, wallclock.Now()
	if err = conn.SendMessage(&wire.CheckupRequest{Peers: peers}); err == nil {
		err = ReadMessage(conn, vitals, maxCheckupSize)
	}
	if err != nil {
		return nil, 0, Unreachable(err)
	}
	theirs := time.Unix(0, vitals.TimeNanos)
	return vitals, max(theirs.Sub(wallclock.Now()), min(theirs.Sub(asked), 0)), nil
}

// OnCheckup returns the Handler for the other end of Examine. Only a metadata server can have it dial anyone.
func OnCheckup(answer func(peers []*wire.Node) *wire.Vitals) Handler {
	return func(conn *Conn) {
		defer conn.Close()
		var request wire.CheckupRequest
		if conn.SetDeadline(time.Now().Add(Patience)) != nil || ReadMessage(conn, &request, maxCheckupSize) != nil {
			return
		} else if conn.Peer.Role != Meta {
			request.Peers = nil
		}
		vitals := answer(request.Peers)
		vitals.TimeNanos = wallclock.Now().UnixNano()
		_ = conn.SendMessage(vitals)
	}
}
