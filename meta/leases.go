package meta

import (
	"errors"
	"io"
	"sync"
	"time"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// A lease lasts while a client's stream holds it. These are the times that a client has to come back.
const (
	brokenStreamGrace = 2 * time.Second
	electionGrace     = 10 * time.Second
)

// leases decides when leases end. The clock is this leader's own, and monotonic.
type leases struct {
	release func(id []byte)
	mu      sync.Mutex
	live    map[string]*lease
}

type lease struct {
	user    string
	holders int
	// visits counts holds, so that a timer knows whether anyone came back.
	visits int
}

func newLeases(store *state.Store, release func([]byte)) (*leases, error) {
	l := &leases{release: release, live: map[string]*lease{}}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l, store.View(func(tx *state.Tx) error {
		for record := range tx.Leases() {
			// One that a job has just taken over may still be held by the client that submitted it, but need not be.
			if record.Detached {
				continue
			}
			l.live[string(record.Id)] = &lease{user: record.User}
			l.expire(record.Id, electionGrace)
		}
		return nil
	})
}

// open holds a new lease, and returns the op that commits it.
func (l *leases) open(user string) ([]byte, *wire.Op) {
	id := wire.RandomBytes(wire.LeaseIDSize)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.live[string(id)] = &lease{user: user, holders: 1}
	return id, &wire.Op{Op: &wire.Op_OpenLease{OpenLease: id}}
}

// hold adds a holder to one of the user's leases.
func (l *leases) hold(id []byte, user string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.live[string(id)]
	if held == nil || held.user != user {
		return state.ErrLapsed
	}
	held.holders++
	held.visits++
	return nil
}

// check fails unless the user has that lease.
func (l *leases) check(id []byte, user string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held := l.live[string(id)]; held == nil || held.user != user {
		return state.ErrLapsed
	}
	return nil
}

// letGo removes a holder. One that said goodbye will not come back.
func (l *leases) letGo(id []byte, goodbye bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.live[string(id)]
	if held.holders--; held.holders > 0 {
		return
	}
	if goodbye {
		l.expire(id, 0)
	} else {
		l.expire(id, brokenStreamGrace)
	}
}

func (l *leases) expire(id []byte, grace time.Duration) {
	held := l.live[string(id)]
	visits := held.visits
	time.AfterFunc(grace, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if held.visits == visits {
			delete(l.live, string(id))
			l.release(id)
		}
	})
}

// Hold implements wire.MetaServer.
func (s *Server) Hold(stream grpc.BidiStreamingServer[wire.LeaseID, wire.LeaseID]) error {
	c := callerOf(stream.Context())
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	id := request.Id
	if id == nil {
		var opening *wire.Op
		id, opening = c.leases.open(c.user)
		_, err = s.Group.Commit(c.user, opening)
	} else if err := c.leases.hold(id, c.user); err != nil {
		return err
	}
	if err == nil {
		err = stream.Send(&wire.LeaseID{Id: id})
	}
	if err == nil {
		err = listen(stream, func(*wire.LeaseID) {})
	}
	c.leases.letGo(id, err == nil)
	return err
}

// listen passes a client's messages to hear. It returns nil when the client says goodbye, and does not outlast the call's context.
func listen[Request, Reply any](stream grpc.BidiStreamingServer[Request, Reply], hear func(*Request)) error {
	ended := make(chan error, 1)
	go func() {
		for {
			request, err := stream.Recv()
			if err != nil {
				ended <- err
				return
			}
			hear(request)
		}
	}()
	select {
	case err := <-ended:
		if errors.Is(err, io.EOF) {
			return nil
		}
		return err
	case <-stream.Context().Done():
		return stream.Context().Err()
	}
}
