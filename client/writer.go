package client

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"gridfield/internal/blocks"
	"gridfield/internal/names"
	"gridfield/internal/transfer"
	"gridfield/internal/wire"
	"gridfield/replica"
)

// writer stores fragments under a lease, going round nodes that fail.
type writer struct {
	client  *Client
	request *wire.PlaceRequest
	// like, if set, has the nodes that are best for each fragment.
	like *pattern
	// first is PutOptions.First.
	first    []string
	progress func(bytes int64)

	mu        sync.Mutex
	placement *wire.Placement
	placed    time.Time
	failed    map[string]*wire.Fault
}

// opener returns a fragment's bytes from their start, once for each try.
type opener func() (io.Reader, error)

func (c *Client) newWriter(ctx context.Context, request *wire.PlaceRequest) (*writer, error) {
	w := &writer{client: c, request: request, failed: map[string]*wire.Fault{}}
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
	usable := func(node *wire.Peer) bool { return w.failed[node.Name] == nil }
	chain := replica.Place(p.Targets, index, p.Rule, usable, w.like.at(index).Nodes)
	if len(w.first) > 0 {
		node := w.first[index%len(w.first)]
		i := slices.IndexFunc(p.Targets, func(p *wire.Peer) bool { return p.Name == node && usable(p) })
		if i < 0 {
			return nil, nil, cmp.Or(w.failed[node], wire.Faultf(wire.Fault_UNAVAILABLE, "node %s cannot take a copy", names.Quote(node)))
		}
		chain = slices.Insert(replica.Beside(p.Targets[i], p.Targets, index, p.Rule, usable), 0, p.Targets[i])
	}
	if len(chain) >= int(p.FewestCopies) {
		return chain, p, nil
	}
	kind, causes := wire.Fault_UNAVAILABLE, []string(nil)
	for _, name := range slices.Sorted(maps.Keys(w.failed)) {
		kind, causes = w.failed[name].Kind, append(causes, w.failed[name].Message)
	}
	return nil, nil, wire.Faultf(kind, "too few nodes can take a copy (%s)", strings.Join(causes, "; "))
}

// try calls write until it succeeds, each time without the node that the last blamed.
func (w *writer) try(ctx context.Context, index int, write func(chain []*wire.Peer, placement *wire.Placement, earlier error) error) error {
	for failure := error(nil); ; {
		chain, placement, err := w.place(ctx, index)
		if err != nil {
			return err
		}
		if failure = write(chain, placement, failure); transfer.AtFault(failure) == "" {
			return failure
		}
		w.mu.Lock()
		w.failed[transfer.AtFault(failure)] = wire.AsFault(failure)
		w.mu.Unlock()
	}
}

// store returns when the fragment is synced on all the nodes that it names.
func (w *writer) store(ctx context.Context, index int, open opener) (fragment *wire.Fragment, err error) {
	err = w.try(ctx, index, func(chain []*wire.Peer, placement *wire.Placement, earlier error) error {
		source, err := open()
		if err != nil && earlier != nil {
			return wire.Faultf(wire.AsFault(earlier).Kind, "%v; %v", earlier, err)
		} else if err != nil {
			return err
		}
		// Each try has a fresh ID, since one that failed may have left replicas.
		if fragment, err = w.send(ctx, wire.NewID(w.request.Lease), chain, placement, source); err == nil {
			fragment.Bond = w.like.at(index).anchor
		}
		return err
	})
	return fragment, err
}

func (w *writer) send(ctx context.Context, id []byte, chain []*wire.Peer, placement *wire.Placement, source io.Reader) (*wire.Fragment, error) {
	digest := blocks.NewDigest()
	err := w.client.fragments.Write(ctx, chain, placement.Grant, id, func(send blocks.Sink) error {
		return blocks.Each(source, blocks.Tee(digest.Add, func(block []byte, crc uint32) error {
			w.report(int64(len(block)))
			return send(block, crc)
		}))
	})
	fragment := digest.Fragment(id)
	if err != nil {
		w.report(-fragment.Size)
		return nil, err
	}
	fragment.Rule, fragment.Nodes = placement.Rule, convert(chain, (*wire.Peer).GetId)
	return fragment, nil
}

func (w *writer) report(bytes int64) {
	if w.progress != nil {
		w.progress(bytes)
	}
}

// storeBatch is store for small fragments whose sizes and sums are known. It gives them their IDs and nodes.
func (w *writer) storeBatch(ctx context.Context, index int, fragments []*wire.Fragment, source transfer.Source) error {
	return w.try(ctx, index, func(chain []*wire.Peer, placement *wire.Placement, _ error) error {
		nodes := convert(chain, (*wire.Peer).GetId)
		for _, f := range fragments {
			f.Id, f.Rule, f.Nodes = wire.NewID(w.request.Lease), placement.Rule, nodes
		}
		return w.client.fragments.Relay(ctx, chain, &wire.FragmentRequest{Grant: placement.Grant, Batch: transfer.Outline(fragments)}, source)
	})
}

// room is the size past which the server would refuse the file.
func (w *writer) room() int64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.placement.Room
}

func (w *writer) overQuota() error {
	return fmt.Errorf("%w: there is room for %d bytes", ErrQuota, w.room())
}

// withinQuota ends a stream with an error as soon as it is too large.
func (w *writer) withinQuota(stream io.Reader) io.Reader {
	return &quotaReader{stream, w, w.room()}
}

type quotaReader struct {
	stream io.Reader
	writer *writer
	left   int64
}

func (q *quotaReader) Read(p []byte) (int, error) {
	n, err := q.stream.Read(p)
	if q.left -= int64(n); q.left < 0 {
		return 0, q.writer.overQuota()
	}
	return n, err
}

// readBack writes stored fragments that have no name yet to out.
func (w *writer) readBack(ctx context.Context, fragments []*wire.Fragment, out io.Writer) error {
	w.mu.Lock()
	page := &wire.Page{Peers: w.placement.Targets, Grant: w.placement.Grant}
	w.mu.Unlock()
	for _, fragment := range fragments {
		if err := w.client.fragments.Copy(ctx, out, page, fragment, fragment.Skip, fragment.Size); err != nil {
			// Not the fault of a node that is being written to.
			return wire.Faultf(wire.AsFault(err).Kind, "%v", err)
		}
	}
	return nil
}

// pagesPerCommit makes a commit of fragments about as large as one of small files.
const pagesPerCommit = wire.MaxBatch / wire.PageSize

// commit makes a content of the fragments, publishes it if asked, and returns its ID.
func (w *writer) commit(ctx context.Context, fragments []*wire.Fragment, publish *wire.Publish) ([]byte, error) {
	content := wire.NewID(w.request.Lease)
	var ops []*wire.Op
	for first := 0; first < len(fragments); first += wire.PageSize {
		page := fragments[first:min(first+wire.PageSize, len(fragments))]
		ops = append(ops, &wire.Op{Op: &wire.Op_Stage{Stage: &wire.Stage{Content: content, First: uint32(first), Fragments: page}}})
	}
	if publish != nil {
		publish.Content, publish.Fragments = content, uint32(len(fragments))
		ops = append(ops, publishOp(publish))
	}
	for some := range slices.Chunk(ops, pagesPerCommit) {
		faults, err := w.client.change(ctx, some...)
		for i := range uint32(len(some)) {
			err = cmp.Or(err, faults[i].Err())
		}
		if err != nil {
			return nil, err
		}
	}
	return content, nil
}
