package client

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
)

const (
	reconnectPause = 100 * time.Millisecond
	// goodbyePatience bounds the wait for the server to hear that a lease is done with. Unheard, it lapses a little later.
	goodbyePatience = time.Second
)

// lease keeps what a reader has opened, and what a writer has not published yet, from being collected.
type lease struct {
	id      []byte
	goodbye func()
	hangUp  func()
	ended   chan struct{}
}

type leaseStream = grpc.BidiStreamingClient[wire.LeaseID, wire.LeaseID]

func (c *Client) newLease(ctx context.Context) (*lease, error) {
	held, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, hangUp)()
	stream, id, err := c.hold(held, nil)
	if err != nil {
		hangUp()
		return nil, err
	}
	wanted, goodbye := context.WithCancel(held)
	l := &lease{id: id, goodbye: goodbye, hangUp: hangUp, ended: make(chan struct{})}
	go func() {
		defer close(l.ended)
		// A lease that cannot be held again shows in the next call that needs it.
		for err := error(nil); err == nil || wire.IsKind(err, wire.Fault_UNAVAILABLE); stream, _, err = c.hold(held, id) {
			if err == nil {
				keepHolding(wanted, stream)
			}
			select {
			case <-wanted.Done():
				return
			case <-time.After(reconnectPause):
			}
		}
	}()
	return l, nil
}

func (c *Client) hold(ctx context.Context, id []byte) (leaseStream, []byte, error) {
	stream, err := c.meta.Hold(ctx)
	if err != nil {
		return nil, nil, c.meta.Explain(err)
	}
	// If this fails, Recv says why.
	_ = stream.Send(&wire.LeaseID{Id: id})
	held, err := stream.Recv()
	return stream, held.GetId(), c.meta.Explain(err)
}

// keepHolding returns when the stream breaks, or the server has heard the goodbye.
func keepHolding(wanted context.Context, stream leaseStream) {
	defer context.AfterFunc(wanted, func() { _ = stream.CloseSend() })()
	_, _ = stream.Recv()
}

func (l *lease) close() {
	l.goodbye()
	defer time.AfterFunc(goodbyePatience, l.hangUp).Stop()
	<-l.ended
	l.hangUp()
}
