package session

import (
	"context"
	"io"
	"time"

	"gridfield/internal/wire"
)

const noticePatience = time.Second

// Notify tells a daemon who leads and who the members are, and waits briefly for it to have taken that in.
func (c *Credentials) Notify(ctx context.Context, address string, daemon Identity, greeting *wire.Greeting) error {
	ctx, cancel := context.WithTimeout(ctx, noticePatience)
	defer cancel()
	conn, err := c.Dial(ctx, address, daemon, Notice)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	if err = conn.SendMessage(greeting); err == nil {
		_, err = io.Copy(io.Discard, conn)
	}
	return err
}

// OnNotice returns the Handler for the other end of Notify. It listens only to metadata servers.
func OnNotice(hear func(from Identity, greeting *wire.Greeting)) Handler {
	return func(conn *Conn) {
		defer conn.Close()
		var greeting wire.Greeting
		if conn.Peer.Role == Meta && conn.SetReadDeadline(time.Now().Add(Patience)) == nil && ReadMessage(conn, &greeting, maxGreetingSize) == nil {
			hear(conn.Peer, &greeting)
		}
	}
}
