package transfer

import (
	"context"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"gridfield/internal/blocks"
	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	// suspicion is how long a node that could not be reached is tried last.
	suspicion = 30 * time.Second
	// diskPatience is how long a node that is alive may spend on one write or sync.
	diskPatience = 2 * time.Minute
)

// Client reads and writes fragments.
type Client struct {
	pool *session.Pool
	// Self and ReadLocal, on a node, serve its own replicas without a connection.
	Self      string
	ReadLocal func(fragment *wire.Fragment, offset, end int64, sink blocks.Sink) error
	// Site, if it is known, is the one whose nodes are read from first.
	Site string
	// GuessSite, if set, otherwise picks it from those of a fragment's holders.
	GuessSite func([]*wire.Peer) string

	mu sync.Mutex
	// When each node last could not be reached, and last lent nothing.
	failed, unlent map[string]time.Time
}

// NewClient returns a client with no connections yet.
func NewClient(creds *session.Credentials) *Client {
	return &Client{pool: creds.NewPool(session.Fragments), failed: map[string]time.Time{}, unlent: map[string]time.Time{}}
}

// Close closes idle connections.
func (c *Client) Close() { c.pool.Close() }

// Read passes a fragment of the page to sink. When a replica fails, it carries on from another.
func (c *Client) Read(ctx context.Context, page *wire.Page, fragment *wire.Fragment, sink blocks.Sink) error {
	return c.readBlocks(ctx, page, fragment, 0, fragment.Size, nil, sink)
}

// Copy is Read for the bytes from one offset up to another. It fetches only the blocks that hold them.
func (c *Client) Copy(ctx context.Context, w io.Writer, page *wire.Page, fragment *wire.Fragment, from, to int64) error {
	if from >= to {
		return nil
	}
	offset := from - from%blocks.Size
	var slice *wire.Slice
	if to-offset <= blocks.Size && to-from < min(blocks.Size, fragment.Size-offset) {
		slice = &wire.Slice{From: uint32(from - offset), To: uint32(to - offset)}
	}
	return c.readBlocks(ctx, page, fragment, offset, to, slice, func(block []byte, _ uint32) error {
		size := int64(len(block))
		if slice == nil || size != to-from {
			block = block[min(size, max(0, from-offset)):max(0, min(size, to-offset))]
		}
		offset += size
		_, err := w.Write(block)
		return err
	})
}

// readBlocks may pass only the slice, if the range is in one block and that is given.
func (c *Client) readBlocks(ctx context.Context, page *wire.Page, fragment *wire.Fragment, offset, end int64, slice *wire.Slice, sink blocks.Sink) error {
	if offset >= end {
		return nil
	}
	var sinkErr error
	counted := func(block []byte, crc uint32) error {
		if sinkErr = ctx.Err(); sinkErr == nil {
			sinkErr = sink(block, crc)
		}
		if offset += int64(len(block)); slice != nil && len(block) == int(slice.To-slice.From) {
			offset = end
		}
		return sinkErr
	}
	if err := c.readBorrowed(ctx, page, fragment, offset, end, counted); err != nil || offset >= end {
		return err
	}
	kind, causes := wire.Fault_UNAVAILABLE, []string(nil)
	for _, node := range c.routes(page, fragment) {
		var err error
		if node.Name == c.Self && node.holders == nil {
			err = wire.Blame(c.Self, c.ReadLocal(fragment, offset, end, counted)).Err()
		} else {
			err = Download(ctx, c.pool, node.Peer, &wire.FragmentRequest{Grant: page.Grant, Fragment: fragment, Offset: offset, End: end, Slice: slice, Holders: node.holders}, counted)
		}
		switch {
		case sinkErr != nil:
			return sinkErr
		case err == nil && offset >= end:
			return nil
		case err == nil:
			err = wire.Blame(node.Name, wire.Faultf(wire.Fault_CORRUPT, "it sent %d of %d bytes", offset, end))
		case AtFault(err) == "":
			return err
		}
		c.note(err)
		kind, causes = wire.AsFault(err).Kind, append(causes, err.Error())
	}
	if causes == nil {
		return NoReplica(fragment)
	}
	return wire.Faultf(kind, "no good replica (%s)", strings.Join(causes, "; "))
}

// NoReplica says why a fragment has no holder to read from.
func NoReplica(fragment *wire.Fragment) *wire.Fault {
	if len(fragment.Nodes) == 0 {
		return wire.Faultf(wire.Fault_CORRUPT, "no good replica: every copy is damaged or lost")
	}
	return wire.Faultf(wire.Fault_UNAVAILABLE, "no good replica is on a node that is up; see: gf nodes")
}

// Holders returns the peers of a page that have a good replica of the fragment.
func Holders(page *wire.Page, fragment *wire.Fragment) []*wire.Peer {
	var holders []*wire.Peer
	for _, id := range fragment.Nodes {
		if i := slices.IndexFunc(page.Peers, func(p *wire.Peer) bool { return p.Id == id }); i >= 0 {
			holders = append(holders, page.Peers[i])
		}
	}
	return holders
}

func (c *Client) note(err error) {
	if wire.IsKind(err, wire.Fault_UNAVAILABLE) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failed[AtFault(err)] = time.Now()
	}
}

// Write sends source's blocks once, along a chain of nodes. It returns when every node has synced them.
func (c *Client) Write(ctx context.Context, chain []*wire.Peer, grant *wire.SignedGrant, id []byte, source Source) error {
	return c.Relay(ctx, chain, &wire.FragmentRequest{Grant: grant, Fragment: &wire.Fragment{Id: id}}, source)
}

// Relay is Write for whatever a request describes: one fragment, or a batch.
func (c *Client) Relay(ctx context.Context, chain []*wire.Peer, what *wire.FragmentRequest, source Source) error {
	request := &wire.FragmentRequest{Grant: what.Grant, Fragment: what.Fragment, Batch: what.Batch, Write: true, Chain: chain[1:]}
	// Each link waits longer than the next, so that the blame falls on the node that stalled.
	patience := diskPatience + time.Duration(len(chain))*2*time.Second
	var sums blocks.Sums
	reply, err := Upload(ctx, c.pool, chain[0], request, patience, func(send blocks.Sink) error {
		return source(func(block []byte, crc uint32) error {
			sums.Add(crc)
			return send(block, crc)
		})
	})
	if err == nil && reply.Checksum != sums.Checksum() {
		return wire.Blame(chain[0].Name, wire.Faultf(wire.Fault_CORRUPT, "it stored other bytes than were sent"))
	}
	return err
}
