package meta

import (
	"cmp"
	"context"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// A message of a listing ends at so many rows, or so many bytes.
const (
	batchRows  = 512
	batchBytes = 1 << 20
)

// inBatches runs produce on one version of the state, and sends the rows that it adds.
func inBatches[Row proto.Message](store *state.Store, send func([]Row) error, produce func(tx *state.Tx, add func(Row) error) error) error {
	var batch []Row
	size := 0
	err := store.View(func(tx *state.Tx) error {
		return produce(tx, func(row Row) (err error) {
			if batch, size = append(batch, row), size+proto.Size(row); len(batch) == batchRows || size > batchBytes {
				err, batch, size = send(batch), nil, 0
			}
			return err
		})
	})
	if err != nil || batch == nil {
		return err
	}
	return send(batch)
}

func readAs[T any](ctx context.Context, s *Server, read func(*state.Access) (T, error)) (T, error) {
	return state.Read(s.Group.State, func(tx *state.Tx) (T, error) { return read(tx.As(callerOf(ctx).user)) })
}

type entryStream = grpc.ServerStreamingServer[wire.Entries]

func (s *Server) sendEntries(stream entryStream, produce func(*state.Access, state.Visitor) error) error {
	ctx := stream.Context()
	send := func(entries []*wire.Entry) error {
		return cmp.Or(ctx.Err(), stream.Send(&wire.Entries{Entries: entries}))
	}
	return inBatches(s.Group.State, send, func(tx *state.Tx, add func(*wire.Entry) error) error {
		return produce(tx.As(callerOf(ctx).user), add)
	})
}

// Stat implements wire.MetaServer.
func (s *Server) Stat(ctx context.Context, request *wire.PathRequest) (*wire.Entry, error) {
	return readAs(ctx, s, func(a *state.Access) (*wire.Entry, error) {
		entry, err := a.Stat(string(request.Path), !request.NoFollow)
		if err == nil {
			entry.Origin = a.Origin(entry.Inode.Content)
		}
		return entry, err
	})
}

// GetXattrs implements wire.MetaServer.
func (s *Server) GetXattrs(ctx context.Context, request *wire.PathRequest) (*wire.Xattrs, error) {
	return readAs(ctx, s, func(a *state.Access) (*wire.Xattrs, error) { return a.Xattrs(string(request.Path)) })
}

// Glob implements wire.MetaServer.
func (s *Server) Glob(request *wire.PathRequest, stream entryStream) error {
	return s.sendEntries(stream, func(a *state.Access, add state.Visitor) error { return a.Glob(string(request.Path), add) })
}

// List implements wire.MetaServer.
func (s *Server) List(request *wire.PathRequest, stream entryStream) error {
	return s.sendEntries(stream, func(a *state.Access, add state.Visitor) error {
		entries, err := a.List(string(request.Path), "")
		if err != nil {
			return err
		}
		for entry := range entries {
			if err := add(entry); err != nil {
				return err
			}
		}
		return nil
	})
}

// Walk implements wire.MetaServer.
func (s *Server) Walk(request *wire.PathRequest, stream entryStream) error {
	return s.sendEntries(stream, func(a *state.Access, add state.Visitor) error {
		top, err := a.Stat(string(request.Path), !request.NoFollow)
		if err != nil {
			return err
		}
		return a.Tree(top, add)
	})
}

var errBatchTooLarge = wire.Faultf(wire.Fault_LIMIT, "one call can name at most %d paths or changes", wire.MaxBatch)

// Open implements wire.MetaServer.
func (s *Server) Open(ctx context.Context, request *wire.OpenRequest) (*wire.Opened, error) {
	c := callerOf(ctx)
	if len(request.Paths) > wire.MaxBatch {
		return nil, errBatchTooLarge
	}
	result, err := s.Group.Commit(c.user, &wire.Op{Op: &wire.Op_Pin{Pin: &wire.Pin{Lease: request.Lease, Paths: request.Paths, Lenient: true, NoFollow: request.NoFollow, Number: request.Number}}})
	if err != nil {
		return nil, err
	}
	only, err := state.Read(s.Group.State, func(tx *state.Tx) (*wire.Page, error) {
		if _, err := tx.Lease(request.Lease); err != nil {
			return nil, err
		}
		var fragments []*wire.Fragment
		for _, entry := range result.Pins {
			if entry.Inode.GetFragments() == 1 {
				fragments = append(fragments, tx.Fragments(entry.Inode.Content, 0, 1)...)
			}
		}
		return c.roster.Page(c.id, fragments)
	})
	return &wire.Opened{Entries: result.Pins, FirstPin: result.FirstPin, Only: only}, err
}

// Locate implements wire.MetaServer.
func (s *Server) Locate(ctx context.Context, request *wire.LocateRequest) (*wire.Page, error) {
	c := callerOf(ctx)
	if err := c.leases.check(request.Lease, c.user); err != nil {
		return nil, err
	}
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.Page, error) {
		inode := tx.Pin(request.Lease, request.Pin).GetInode()
		if request.First >= inode.GetFragments() {
			return nil, wire.Faultf(wire.Fault_INVALID, "the open file has no fragment %d", request.First)
		}
		return c.roster.Page(c.id, tx.Fragments(inode.Content, request.First, min(wire.PageSize, inode.Fragments-request.First)))
	})
}

// Place implements wire.MetaServer.
func (s *Server) Place(ctx context.Context, request *wire.PlaceRequest) (*wire.Placement, error) {
	c := callerOf(ctx)
	if err := c.leases.check(request.Lease, c.user); err != nil {
		return nil, err
	}
	if request.Copies > wire.MaxCopies || request.Rule != nil && !request.Rule.Valid() {
		return nil, wire.ErrTooManyCopies
	}
	for _, name := range request.On {
		if _, err := c.roster.Named(name); err != nil {
			return nil, err
		}
	}
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.Placement, error) {
		a, room := tx.As(c.user), int64(math.MaxInt64)
		if request.Path != nil {
			var err error
			if room, err = a.CanPublish(string(request.Path), false); err != nil {
				return nil, err
			}
		}
		rule := a.RuleFor(cmp.Or(string(request.Path), string(request.Typical), "/"), request.Copies)
		placement, err := c.roster.Place(c.id, request.Lease, cmp.Or(request.Rule, rule), request.On)
		if err == nil {
			placement.Room = room
		}
		return placement, err
	})
}
