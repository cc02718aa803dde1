package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/google/renameio/v2"
	"google.golang.org/grpc"

	"gridfield/internal/backup"
	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Meta is a member of the group of metadata servers.
type Meta struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	Leader  bool   `json:"leader"`
	// Reachable is set if the leader has heard from it within the last second.
	Reachable bool `json:"reachable"`
	// Joining is set while it catches up, and has no vote.
	Joining bool `json:"joining"`
	// Version is that of its gfd, or empty if the leader has not reached it.
	Version string `json:"version"`
}

// Metas returns the metadata servers, in name order.
func (c *Client) Metas(ctx context.Context) ([]Meta, error) {
	group, err := c.meta.Group.Members(ctx, &wire.GroupRequest{})
	return convert(group.GetMembers(), func(m *wire.Member) Meta {
		return Meta{m.Name, m.Address, m.Name == group.Leader, m.Reachable, m.Joining, m.Process.GetVersion()}
	}), c.meta.Explain(err)
}

// AddMeta makes a running metadata server a member, or changes a member's address. It returns when that one votes.
func (c *Client) AddMeta(ctx context.Context, name, address string) error {
	_, err := c.meta.Group.AddMember(ctx, &wire.Member{Name: text(name), Address: text(address)})
	return c.meta.Explain(err)
}

// RemoveMeta takes a metadata server out of the group, unless the rest would have no majority. The server then stops.
func (c *Client) RemoveMeta(ctx context.Context, name string) error {
	_, err := c.meta.Group.RemoveMember(ctx, &wire.Member{Name: text(name)})
	return c.meta.Explain(err)
}

// Backup writes one version of all the metadata, with the cluster's keys, to a local file. The file appears whole or not at all.
func (c *Client) Backup(ctx context.Context, name string) error {
	file, err := renameio.NewPendingFile(name, renameio.WithTempDir(filepath.Dir(name)), renameio.WithStaticPermissions(0o600))
	if err != nil {
		// The temporary file's name would mean nothing.
		return fmt.Errorf("cannot write %s: %w", names.Quote(name), cmp.Or(errors.Unwrap(err), err))
	}
	defer func() { _ = file.Cleanup() }()
	for piece, err := range rows(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[wire.BackupPiece], error) {
		return c.meta.Group.Backup(ctx, &wire.GroupRequest{})
	}, func(piece *wire.BackupPiece) [][]byte { return [][]byte{piece.Data} }) {
		if err == nil {
			_, err = file.Write(piece)
		}
		if err != nil {
			return err
		}
	}
	if _, _, err := backup.Read(file.File); err != nil {
		return fmt.Errorf("%s: %w", names.Quote(name), err)
	}
	return file.CloseAtomicallyReplace()
}
