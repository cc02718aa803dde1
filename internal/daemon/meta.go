package daemon

import (
	"context"
	"errors"

	"gridfield/internal/session"
	"gridfield/meta"
	"gridfield/meta/consensus"
)

func (d *daemon) runMeta(ctx context.Context) (err error) {
	authority, err := session.LoadAuthority(*d.config.Authority)
	if err != nil {
		return err
	}
	calls, members := session.NewInbox(d.server.Addr()), session.NewInbox(d.server.Addr())
	group, err := consensus.Open(consensus.Config{
		Dir: string(d.dir), Name: d.creds.Self.Name, Credentials: d.creds, Inbox: members, Bootstrap: d.config.Bootstrap,
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, group.Close()) }()
	if d.config.Bootstrap {
		d.config.Bootstrap = false
		if err := d.dir.SetConfig(d.config); err != nil {
			return err
		}
	}
	server := meta.New(meta.Config{
		Group: group, Gossip: d.gossip, Authority: authority, Owner: d.config.Owner, Handshakes: d.server.Handshakes,
	})
	go d.server.Serve(map[session.Protocol]session.Handler{
		session.Calls: calls.Deliver,
		session.Tree:  server.ServeTree,
		session.Raft: func(conn *session.Conn) {
			if conn.Peer.Role == session.Meta {
				members.Deliver(conn)
			} else {
				conn.Close()
			}
		},
	})
	return server.Serve(ctx, calls)
}
