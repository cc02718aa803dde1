package transfer

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

// Source produces blocks.
type Source func(blocks.Sink) error

// AtFault returns the node that err blames, or "" if the caller's own source, sink or context failed.
func AtFault(err error) string {
	if fault, ok := errors.AsType[*wire.Fault](err); ok {
		return fault.Node
	}
	return ""
}

// Download sends a request and passes the blocks that come back to sink.
func Download(ctx context.Context, pool *session.Pool, node *wire.Peer, request proto.Message, sink blocks.Sink) error {
	var sinkErr error
	err := pool.Use(ctx, node, func(conn *session.Conn) error {
		if err := conn.SendMessage(request); err != nil {
			return session.Unreachable(err)
		}
		_, err := receive(&impatient{conn: conn}, func(block []byte, crc uint32) error {
			sinkErr = sink(block, crc)
			return sinkErr
		})
		return err
	})
	return verdict(ctx, node, sinkErr, err)
}

// Upload sends a request and then source's blocks, and returns the reply.
// A node that shows signs of life may leave a block unread, or the end unanswered, for patience; zero means for ever.
func Upload(ctx context.Context, pool *session.Pool, node *wire.Peer, request proto.Message, patience time.Duration, source Source) (*wire.Reply, error) {
	var reply *wire.Reply
	var sourceErr error
	err := pool.Use(ctx, node, func(conn *session.Conn) error {
		flush := func() {}
		if batch, ok := request.(*wire.FragmentRequest); ok && batch.Batch != nil {
			flush = conn.Gather()
		}
		if err := conn.SendMessage(request); err != nil {
			return session.Unreachable(err)
		}
		// A node that fails replies at once, without waiting for the end.
		replied := make(chan error, 1)
		go func() {
			var err error
			if reply, err = receive(&impatient{conn: conn}, blocks.Discard); err != nil {
				conn.Close()
			}
			replied <- err
		}()
		stalled := time.AfterFunc(time.Hour, func() { conn.Close() })
		stalled.Stop()
		var sendErr error
		send := func(block []byte, crc uint32) error {
			if patience > 0 {
				stalled.Reset(patience)
				defer stalled.Stop()
			}
			sendErr = SendBlock(conn, block, crc)
			return sendErr
		}
		if err := source(send); sendErr == nil {
			sourceErr = err
		}
		if sourceErr != nil {
			conn.Close()
		} else if sendErr == nil {
			_ = send(nil, 0)
		}
		if patience > 0 {
			stalled.Reset(patience)
			defer stalled.Stop()
		}
		flush()
		return errors.Join(<-replied, sourceErr)
	})
	return reply, verdict(ctx, node, sourceErr, err)
}

// verdict keeps the caller's own failures apart from the node's.
func verdict(ctx context.Context, node *wire.Peer, own, exchange error) error {
	switch {
	case own != nil:
		return own
	case exchange == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	default:
		return wire.Blame(node.Name, exchange)
	}
}
