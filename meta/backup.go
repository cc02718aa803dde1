package meta

import (
	"bufio"
	"slices"

	"google.golang.org/grpc"

	"gridfield/internal/backup"
	"gridfield/internal/wallclock"
	"gridfield/internal/wire"
)

const backupPieceSize = 256 << 10

// Backup implements wire.MetaGroupServer.
func (s *Server) Backup(_ *wire.GroupRequest, stream grpc.ServerStreamingServer[wire.BackupPiece]) error {
	if err := callerOf(stream.Context()).mayGovern("take a backup"); err != nil {
		return err
	}
	snapshot := s.Group.State.Snapshot()
	defer snapshot.Release()
	ca := s.Authority.KeyPair()
	header := &wire.BackupHeader{
		TimeNanos: wallclock.Now().UnixNano(), CaCert: ca.Cert, CaKey: ca.Key, GossipKey: s.GossipKey, Owner: s.Owner, Members: s.Group.Greeting().Members,
	}
	out := bufio.NewWriterSize(pieces{stream}, backupPieceSize)
	if err := backup.Write(out, header, snapshot.Save); err != nil {
		return err
	}
	return out.Flush()
}

type pieces struct {
	grpc.ServerStreamingServer[wire.BackupPiece]
}

func (p pieces) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, backupPieceSize) {
		if err := p.Send(&wire.BackupPiece{Data: slices.Clone(piece)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
