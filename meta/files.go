package meta

import (
	"context"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// batchSize is how many rows of a listing go in one message.
const batchSize = 512

// inBatches runs produce on one version of the state, and sends the rows that it adds.
func inBatches[Row any](store *state.Store, send func([]Row) error, produce func(tx *state.Tx, add func(Row) error) error) error {
	var batch []Row
	err := store.View(func(tx *state.Tx) error {
		return produce(tx, func(row Row) (err error) {
			if batch = append(batch, row); len(batch) == batchSize {
				err, batch = send(batch), nil
			}
			return err
		})
	})
	if err != nil || batch == nil {
		return err
	}
	return send(batch)
}

func entrySender(stream grpc.ServerStreamingServer[wire.Entries]) func([]*wire.Entry) error {
	return func(entries []*wire.Entry) error { return stream.Send(&wire.Entries{Entries: entries}) }
}

// Stat implements wire.MetaServer.
func (s *Server) Stat(_ context.Context, request *wire.PathRequest) (*wire.Entry, error) {
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.Entry, error) { return tx.Stat(string(request.Path)) })
}

// Glob implements wire.MetaServer.
func (s *Server) Glob(request *wire.PathRequest, stream grpc.ServerStreamingServer[wire.Entries]) error {
	return inBatches(s.Group.State, entrySender(stream), func(tx *state.Tx, add func(*wire.Entry) error) error {
		return tx.Glob(string(request.Path), add)
	})
}

// List implements wire.MetaServer.
func (s *Server) List(request *wire.PathRequest, stream grpc.ServerStreamingServer[wire.Entries]) error {
	return inBatches(s.Group.State, entrySender(stream), func(tx *state.Tx, add func(*wire.Entry) error) error {
		entries, err := tx.List(string(request.Path), "")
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

func (s *Server) commit(ctx context.Context, ops ...*wire.Op) (*wire.Empty, error) {
	c := callerOf(ctx)
	result, err := s.Group.Commit(c.user, ops...)
	if err == nil {
		c.roster.Free(result.Freed)
	}
	return &wire.Empty{}, err
}

// MakeDir implements wire.MetaServer.
func (s *Server) MakeDir(ctx context.Context, request *wire.Mkdir) (*wire.Empty, error) {
	return s.commit(ctx, &wire.Op{Op: &wire.Op_Mkdir{Mkdir: request}})
}

// Delete implements wire.MetaServer.
func (s *Server) Delete(ctx context.Context, request *wire.Remove) (*wire.Empty, error) {
	return s.commit(ctx, &wire.Op{Op: &wire.Op_Remove{Remove: request}})
}

// Open implements wire.MetaServer.
func (s *Server) Open(ctx context.Context, request *wire.OpenRequest) (*wire.Opened, error) {
	c := callerOf(ctx)
	if err := c.leases.check(request.Lease, c.user); err != nil {
		return nil, err
	}
	result, err := s.Group.Commit(c.user, &wire.Op{Op: &wire.Op_Pin{Pin: &wire.Pin{Lease: request.Lease, Paths: [][]byte{request.Path}}}})
	if err != nil {
		return nil, err
	}
	return &wire.Opened{Entry: result.Pins[0], Pin: result.FirstPin}, nil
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
	if request.Copies > wire.MaxCopies {
		return nil, wire.Faultf(wire.Fault_LIMIT, "a file can have at most %d copies", wire.MaxCopies)
	}
	for _, name := range request.On {
		if _, err := c.roster.Named(name); err != nil {
			return nil, err
		}
	}
	return state.Read(s.Group.State, func(tx *state.Tx) (*wire.Placement, error) {
		settings, err := tx.Settings()
		if err == nil && request.Path != nil {
			err = tx.CanPublish(string(request.Path), false)
		}
		if err != nil {
			return nil, err
		}
		if request.Copies > 0 {
			settings.Copies = int(request.Copies)
		}
		return c.roster.Place(c.id, request.Lease, settings.Copies, request.On)
	})
}

// Commit implements wire.MetaServer.
func (s *Server) Commit(ctx context.Context, request *wire.CommitRequest) (*wire.Empty, error) {
	c, stage := callerOf(ctx), request.Stage
	if err := c.leases.check(wire.LeaseOf(stage.GetContent()), c.user); err != nil {
		return nil, err
	}
	if len(stage.Fragments) > wire.PageSize {
		return nil, wire.Faultf(wire.Fault_LIMIT, "one call can stage at most %d fragments", wire.PageSize)
	}
	ops := []*wire.Op{{Op: &wire.Op_Stage{Stage: stage}}}
	if request.Publish != nil {
		request.Publish.Content = stage.Content
		ops = append(ops, &wire.Op{Op: &wire.Op_Publish{Publish: request.Publish}})
	}
	return s.commit(ctx, ops...)
}
