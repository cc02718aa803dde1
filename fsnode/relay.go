package fsnode

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/minio/sha256-simd"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
)

// relayLife is how long a relayed fragment is kept after its last reader, for nodes whose tasks start later.
const relayLife = 2 * time.Minute

// relayed has the fragments that this node has brought into its site for others.
type relayed struct {
	mu     sync.Mutex
	copies map[relayKey]*sharedCopy
}

// relayKey covers the grant, so that jobs and users share nothing, and all that a reader says
// of the fragment, so that one which lies misleads only itself.
type relayKey [sha256.Size]byte

type sharedCopy struct {
	*arrival
	// Guarded by relayed.mu.
	readers int
	expiry  *time.Timer
}

// relay serves a fragment from another site, which is fetched once however many nodes ask.
func (s *Server) relay(conn *session.Conn, request *wire.FragmentRequest) error {
	fragment := request.Fragment
	if request.Offset < 0 || request.Offset%blocks.Size != 0 {
		return wire.Faultf(wire.Fault_INVALID, "a read must start at a block")
	}
	page := &wire.Page{Fragments: []*wire.Fragment{fragment}, Peers: request.Holders, Grant: request.Grant}
	described, err := proto.MarshalOptions{Deterministic: true}.Marshal(page)
	if err != nil {
		return err
	}
	key := sha256.Sum256(described)
	shared, err := s.relayed.join(key, func() (*arrival, error) {
		if err := s.Store.Room(fragment.Size); err != nil {
			return nil, err
		}
		return startArrival(s.Scratch, fragment, func(ctx context.Context, sink blocks.Sink) error {
			return s.Peers.Read(ctx, page, fragment, sink)
		})
	})
	if err != nil {
		return err
	}
	defer s.relayed.leave(key, shared)
	return shared.read(request.Offset, min(cmp.Or(request.End, fragment.Size), fragment.Size), func(block []byte, crc uint32) error {
		return transfer.SendBlock(conn, block, crc)
	})
}

func (r *relayed) join(key relayKey, start func() (*arrival, error)) (*sharedCopy, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	shared := r.copies[key]
	if shared == nil {
		a, err := start()
		if err != nil {
			return nil, err
		} else if r.copies == nil {
			r.copies = map[relayKey]*sharedCopy{}
		}
		shared = &sharedCopy{arrival: a}
		r.copies[key] = shared
	} else if shared.expiry != nil {
		shared.expiry.Stop()
	}
	shared.readers++
	return shared, nil
}

// leave gives up at once a copy that has failed, or that nobody waits for the rest of.
func (r *relayed) leave(key relayKey, shared *sharedCopy) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if shared.readers--; !shared.whole() {
		r.dropIfUnread(key, shared)
	} else if shared.readers == 0 {
		shared.expiry = time.AfterFunc(relayLife, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.dropIfUnread(key, shared)
		})
	}
}

func (r *relayed) dropIfUnread(key relayKey, shared *sharedCopy) {
	if shared.readers == 0 && r.copies[key] == shared {
		delete(r.copies, key)
		shared.close()
	}
}
