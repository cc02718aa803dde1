package transfer

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/wire"
)

// parallelNodes are asked for their shares of a batch at once.
const parallelNodes = 16

// Outline returns what a node needs to know of a batch's fragments.
func Outline(fragments []*wire.Fragment) []*wire.Fragment {
	outline := make([]*wire.Fragment, len(fragments))
	for i, f := range fragments {
		outline[i] = &wire.Fragment{Id: f.Id, Size: f.Size, Checksum: f.Checksum}
	}
	return outline
}

// ReadBatch passes each of some small fragments of the page to deliver, whole and one at a time, with one request to each node.
// It returns the places of those that it could not get that way, for which Read finds another replica or the reason.
func (c *Client) ReadBatch(ctx context.Context, page *wire.Page, fragments []*wire.Fragment, deliver func(i int, data []byte)) (left []int) {
	byNode := map[*wire.Peer][]int{}
	for i, fragment := range fragments {
		if routes := c.routes(page, fragment); routes != nil && fragment.Size > 0 {
			byNode[routes[0].Peer] = append(byNode[routes[0].Peer], i)
		} else {
			left = append(left, i)
		}
	}
	var mu sync.Mutex
	var nodes errgroup.Group
	nodes.SetLimit(parallelNodes)
	for node, wanted := range byNode {
		nodes.Go(func() error {
			missed := c.readFrom(ctx, node, page.Grant, fragments, wanted, func(i int, data []byte) {
				mu.Lock()
				defer mu.Unlock()
				deliver(i, data)
			})
			mu.Lock()
			defer mu.Unlock()
			left = append(left, missed...)
			return nil
		})
	}
	_ = nodes.Wait()
	slices.Sort(left)
	return left
}

// readFrom asks one node for the fragments at the places in wanted, and returns the places of those that did not come.
func (c *Client) readFrom(
	ctx context.Context, node *wire.Peer, grant *wire.SignedGrant, fragments []*wire.Fragment, wanted []int, deliver func(i int, data []byte),
) []int {
	var batch []*wire.Fragment
	for _, i := range wanted {
		batch = append(batch, fragments[i])
	}
	var data []byte
	c.note(Download(ctx, c.pool, node, &wire.FragmentRequest{Grant: grant, Batch: Outline(batch)}, func(block []byte, _ uint32) error {
		if data = append(data, block...); len(wanted) == 0 || int64(len(data)) > fragments[wanted[0]].Size {
			return wire.Faultf(wire.Fault_CORRUPT, "it sent more than was asked for")
		}
		if int64(len(data)) == fragments[wanted[0]].Size {
			deliver(wanted[0], data)
			wanted, data = wanted[1:], data[:0]
		}
		return nil
	}))
	return wanted
}

// FetchBatch is ReadBatch into memory. A fragment that it could not get has nil.
func (c *Client) FetchBatch(ctx context.Context, page *wire.Page, fragments []*wire.Fragment) [][]byte {
	fetched := make([][]byte, len(fragments))
	c.ReadBatch(ctx, page, fragments, func(i int, data []byte) { fetched[i] = bytes.Clone(data) })
	return fetched
}
