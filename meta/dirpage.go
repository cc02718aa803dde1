package meta

import (
	"bytes"
	"context"

	"gridfield/internal/wire"
	"gridfield/meta/state"
)

// maxDirPage keeps a page of the longest paths and links within one message.
const maxDirPage = 256

// ListPage implements wire.MetaServer.
func (s *Server) ListPage(ctx context.Context, request *wire.ListPageRequest) (*wire.DirPage, error) {
	rest, within := bytes.CutPrefix(request.After, request.Prefix)
	if request.Count == 0 || request.Count > maxDirPage {
		return nil, wire.Faultf(wire.Fault_LIMIT, "a page has from 1 to %d entries", maxDirPage)
	} else if !within && len(request.After) > 0 {
		return nil, wire.Faultf(wire.Fault_INVALID, "the name to go on from does not start with the prefix")
	}
	return readAs(ctx, s, func(a *state.Access) (*wire.DirPage, error) {
		entries, err := a.ListAfter(string(request.Path), string(request.Prefix), string(rest))
		if err != nil {
			return nil, err
		}
		dir, err := a.Stat(string(request.Path), true)
		page := &wire.DirPage{Total: dir.GetInode().GetChildren()}
		for entry := range entries {
			if page.More = len(page.Entries) == int(request.Count); page.More {
				break
			}
			// An empty rest also lets through the name that is the prefix itself.
			if name := entry.Path[bytes.LastIndexByte(entry.Path, '/')+1:]; !bytes.Equal(name, request.After) {
				page.Entries = append(page.Entries, entry)
			}
		}
		return page, err
	})
}
