package client

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"gridfield/client/record"
	"gridfield/internal/blocks"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
	"gridfield/replica"
)

// writer stores fragments under a lease, going round nodes that fail.
type writer struct {
	client   *Client
	request  *wire.PlaceRequest
	progress func(bytes int64)

	mu        sync.Mutex
	placement *wire.Placement
	placed    time.Time
	failed    map[string]*wire.Fault
}

// opener returns a fragment's bytes from their start, once for each try.
type opener func() (io.Reader, error)

func (c *Client) newWriter(ctx context.Context, request *wire.PlaceRequest) (*writer, error) {
	w := &writer{client: c, request: request, progress: func(int64) {}, failed: map[string]*wire.Fault{}}
	_, _, err := w.place(ctx, 0)
	return w, err
}

// place returns the nodes for the fragment at index.
func (w *writer) place(ctx context.Context, index int) ([]*wire.Peer, *wire.Placement, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.placed.Before(unexpired()) {
		placement, err := w.client.meta.Place(ctx, w.request)
		if err != nil {
			return nil, nil, w.client.meta.Explain(err)
		}
		w.placement, w.placed = placement, time.Now()
	}
	p := w.placement
	chain := replica.Place(p.Targets, index, int(p.Copies), func(node *wire.Peer) bool { return w.failed[node.Name] == nil })
	if len(chain) >= int(p.FewestCopies) {
		return chain, p, nil
	}
	kind, causes := wire.Fault_UNAVAILABLE, []string(nil)
	for _, name := range slices.Sorted(maps.Keys(w.failed)) {
		kind, causes = w.failed[name].Kind, append(causes, w.failed[name].Message)
	}
	return nil, nil, wire.Faultf(kind, "too few nodes can take a copy (%s)", strings.Join(causes, "; "))
}

// store returns when the fragment is synced on all the nodes that it names.
func (w *writer) store(ctx context.Context, index int, open opener) (*wire.Fragment, error) {
	for failure := error(nil); ; {
		chain, placement, err := w.place(ctx, index)
		if err != nil {
			return nil, err
		}
		source, err := open()
		if err != nil && failure != nil {
			return nil, wire.Faultf(wire.AsFault(failure).Kind, "%v; %v", failure, err)
		} else if err != nil {
			return nil, err
		}
		// Each try has a fresh ID, since one that failed may have left replicas.
		fragment, err := w.send(ctx, wire.NewID(w.request.Lease), chain, placement, source)
		if transfer.AtFault(err) == "" {
			return fragment, err
		}
		failure = err
		w.mu.Lock()
		w.failed[transfer.AtFault(err)] = wire.AsFault(err)
		w.mu.Unlock()
	}
}

func (w *writer) send(ctx context.Context, id []byte, chain []*wire.Peer, placement *wire.Placement, source io.Reader) (*wire.Fragment, error) {
	digest := blocks.NewDigest()
	var lines record.LineCounter
	err := w.client.fragments.Write(ctx, chain, placement.Grant, id, func(send blocks.Sink) error {
		return blocks.Each(source, blocks.Tee(digest.Add, func(block []byte, crc uint32) error {
			lines.Add(block)
			w.progress(int64(len(block)))
			return send(block, crc)
		}))
	})
	fragment := digest.Fragment(id)
	if err != nil {
		w.progress(-fragment.Size)
		return nil, err
	}
	fragment.Records, fragment.Copies = lines.Lines(), placement.Copies
	fragment.Nodes = convert(chain, (*wire.Peer).GetId)
	return fragment, nil
}

// readBack writes stored fragments that have no name yet to out.
func (w *writer) readBack(ctx context.Context, fragments []*wire.Fragment, out io.Writer) error {
	w.mu.Lock()
	page := &wire.Page{Peers: w.placement.Targets, Grant: w.placement.Grant}
	w.mu.Unlock()
	for _, fragment := range fragments {
		if err := w.client.fragments.Read(ctx, page, fragment, 0, blocks.To(out)); err != nil {
			// Not the fault of a node that is being written to.
			return wire.Faultf(wire.AsFault(err).Kind, "%v", err)
		}
	}
	return nil
}

// commit makes a content of the fragments, publishes it if asked, and returns its ID.
func (w *writer) commit(ctx context.Context, fragments []*wire.Fragment, publish *wire.Publish) ([]byte, error) {
	content := wire.NewID(w.request.Lease)
	for first := 0; first < len(fragments); first += wire.PageSize {
		end := min(first+wire.PageSize, len(fragments))
		request := &wire.CommitRequest{Stage: &wire.Stage{Content: content, First: uint32(first), Fragments: fragments[first:end]}}
		if end == len(fragments) {
			request.Publish = publish
		}
		if _, err := w.client.meta.Commit(ctx, request); err != nil {
			return nil, w.client.meta.Explain(err)
		}
	}
	return content, nil
}
