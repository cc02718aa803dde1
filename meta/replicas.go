package meta

import (
	"context"

	"google.golang.org/grpc"

	"gridfield/internal/wire"
	"gridfield/meta/repair"
	"gridfield/meta/state"
	"gridfield/replica"
)

type progressStream = grpc.ServerStreamingServer[wire.Progress]

// parts lists the fragments of a file or a tree. Those of a file that needs rights which the caller lacks go to refuse.
func (s *Server) parts(ctx context.Context, path []byte, may func(*state.Access, *wire.Entry) error, refuse func(path []byte, cause error) error) repair.Parts {
	return func(visit func(repair.Part) error) error {
		return s.Group.State.View(func(tx *state.Tx) error {
			a := tx.As(callerOf(ctx).user)
			top, err := a.Stat(string(path), true)
			if err != nil {
				return err
			}
			return a.Tree(top, func(entry *wire.Entry) (err error) {
				if entry.Fault != nil {
					return refuse(entry.Path, entry.Fault)
				} else if entry.Inode.Content == nil {
					return ctx.Err()
				} else if cause := may(a, entry); cause != nil {
					return refuse(entry.Path, cause)
				}
				for i := uint32(0); i < entry.Inode.Fragments && err == nil; i++ {
					err = visit(repair.Part{Fragment: tx.Fragments(entry.Inode.Content, i, 1)[0], Path: entry.Path, Index: i})
				}
				return err
			})
		})
	}
}

// Check implements wire.MetaServer.
func (s *Server) Check(request *wire.CheckRequest, stream progressStream) error {
	ctx := stream.Context()
	parts := s.parts(ctx, request.Path, (*state.Access).CanRead, func(path []byte, cause error) error {
		return stream.Send(&wire.Progress{Findings: []*wire.Finding{{Path: path, Fault: wire.AsFault(cause)}}})
	})
	return callerOf(ctx).repairs.Check(ctx, parts, request, stream.Send)
}

// Mend implements wire.MetaServer. Anyone who can read a file may hasten its repair, and only its owner may steer it.
func (s *Server) Mend(request *wire.MendRequest, stream progressStream) error {
	ctx := stream.Context()
	c := callerOf(ctx)
	var wish replica.Wish
	may := (*state.Access).CanRead
	for into, named := range map[*[]uint32][]string{&wish.Onto: request.Onto, &wish.Off: request.Off} {
		for _, name := range named {
			node, err := c.roster.Named(name)
			if err != nil {
				return err
			}
			*into, may = append(*into, node.Id), (*state.Access).CanManage
		}
	}
	// Fragments get a new rule from the collector.
	if err := s.collectAll(ctx, c.term); err != nil {
		return err
	}
	all := s.parts(ctx, request.Path, may, func(_ []byte, cause error) error { return cause })
	return c.repairs.Mend(ctx, func(visit func(repair.Part) error) error {
		return all(func(p repair.Part) error {
			if request.Index != nil && p.Index != *request.Index {
				return nil
			}
			return visit(p)
		})
	}, wish, stream.Send)
}

// Rebalance implements wire.MetaServer.
func (s *Server) Rebalance(_ *wire.Empty, stream progressStream) error {
	c := callerOf(stream.Context())
	if !c.account.Admin {
		return wire.Faultf(wire.Fault_DENIED, "only an admin may rebalance")
	}
	return c.repairs.Rebalance(stream.Context(), stream.Send)
}
