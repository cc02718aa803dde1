// Package fsnode serves a node's fragments to holders of grants, and keeps them in step with the catalogue.
package fsnode

import (
	"cmp"
	"context"
	"errors"

	"gridfield/fsnode/store"
	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/transfer"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

// Server reads and writes a store for others.
type Server struct {
	Store       *store.Store
	Credentials *session.Credentials
	// Peers passes writes along their chains.
	Peers *transfer.Client
	// Scratch is a directory on the store's disk, for the fragments that it relays.
	Scratch string

	// Traffic lets the node stop without breaking an exchange.
	Traffic transfer.Traffic

	relayed relayed
}

// Serve is the session.Handler for fragment connections.
func (s *Server) Serve(conn *session.Conn) {
	begin, forget := s.Traffic.Track(conn)
	defer forget()
	transfer.Serve(conn, func(request *wire.FragmentRequest) error {
		defer begin()()
		var checksum uint32
		err := s.authorize(conn.Peer, request)
		switch {
		case err != nil:
		case request.Write:
			checksum, err = s.write(conn, request)
		case request.Holders != nil:
			err = s.relay(conn, request)
		case request.Loan != nil:
			err = s.lend(conn, request)
		default:
			err = s.read(conn, request)
		}
		return transfer.Finish(conn, checksum, err)
	})
}

func (s *Server) authorize(peer session.Identity, request *wire.FragmentRequest) error {
	grant, err := s.Credentials.Verify(request.Grant, peer, wallclock.Now())
	if err != nil {
		return err
	}
	listed := map[string]bool{}
	for _, id := range grant.Fragments {
		// An empty file's fragment has no ID, and no replica to ask for.
		listed[string(id)] = len(id) == wire.IDSize
	}
	for _, fragment := range subjects(request) {
		if id := fragment.GetId(); !wire.UnderLease(id, grant.Lease) && (request.Write || !listed[string(id)]) {
			return wire.Faultf(wire.Fault_DENIED, "the grant does not cover fragment %x", id)
		}
	}
	if request.Holders != nil && (peer.Role != session.Node || request.Batch != nil) {
		return wire.Faultf(wire.Fault_DENIED, "fragments are relayed one at a time, and only to nodes")
	}
	if len(request.Chain) >= wire.MaxCopies {
		return wire.Faultf(wire.Fault_LIMIT, "a write can have at most %d copies", wire.MaxCopies)
	}
	return nil
}

func subjects(request *wire.FragmentRequest) []*wire.Fragment {
	if request.Batch != nil {
		return request.Batch
	}
	return []*wire.Fragment{request.Fragment}
}

func (s *Server) read(conn *session.Conn, request *wire.FragmentRequest) error {
	if request.Batch != nil {
		defer conn.Gather()()
	}
	for _, fragment := range subjects(request) {
		err := s.Store.ReadRange(fragment, request.Offset, cmp.Or(request.End, fragment.Size), func(block []byte, crc uint32) error {
			if slice := request.Slice; slice.GetFrom() < slice.GetTo() && int(slice.To) <= len(block) {
				block = block[slice.From:slice.To]
				crc = blocks.CRC(block)
			}
			return transfer.SendBlock(conn, block, crc)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// replicaWriter is a store.Writer or a store.Batch.
type replicaWriter interface {
	Add(block []byte, crc uint32) error
	Commit() error
	Checksum() uint32
	Close()
}

func (s *Server) create(request *wire.FragmentRequest) (replicaWriter, error) {
	if request.Batch != nil {
		return s.Store.CreateBatch(request.Batch)
	}
	return s.Store.Create(request.Fragment.Id)
}

// write stores the blocks while passing them on, and syncs while the rest of the chain does.
func (s *Server) write(conn *session.Conn, request *wire.FragmentRequest) (uint32, error) {
	defer transfer.Reassure(conn)()
	w, err := s.create(request)
	if err != nil {
		return 0, err
	}
	committed := make(chan error, 1)
	received := false
	receive := func(onward blocks.Sink) error {
		err := transfer.ReceiveBlocks(conn, blocks.Tee(onward, w.Add))
		if received = err == nil; received {
			go func() { committed <- w.Commit() }()
		}
		return err
	}
	if len(request.Chain) == 0 {
		err = receive(blocks.Discard)
	} else {
		err = s.Peers.Relay(context.Background(), request.Chain, request, receive)
	}
	if received {
		err = errors.Join(err, <-committed)
	}
	w.Close()
	return w.Checksum(), err
}
