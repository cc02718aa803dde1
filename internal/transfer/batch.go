package transfer

import (
	"context"

	"gridfield/internal/wire"
)

// Outline returns what a node needs to know of a batch's fragments.
func Outline(fragments []*wire.Fragment) []*wire.Fragment {
	outline := make([]*wire.Fragment, len(fragments))
	for i, f := range fragments {
		outline[i] = &wire.Fragment{Id: f.Id, Size: f.Size, Checksum: f.Checksum}
	}
	return outline
}

// ReadBatch passes each of some small fragments of the page to deliver, whole, with one request to each node.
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
	var data []byte
	for node, wanted := range byNode {
		var batch []*wire.Fragment
		for _, i := range wanted {
			batch = append(batch, fragments[i])
		}
		data = data[:0]
		c.note(Download(ctx, c.pool, node, &wire.FragmentRequest{Grant: page.Grant, Batch: Outline(batch)}, func(block []byte, _ uint32) error {
			if data = append(data, block...); len(wanted) == 0 || int64(len(data)) > fragments[wanted[0]].Size {
				return wire.Faultf(wire.Fault_CORRUPT, "it sent more than was asked for")
			}
			if int64(len(data)) == fragments[wanted[0]].Size {
				deliver(wanted[0], data)
				wanted, data = wanted[1:], data[:0]
			}
			return nil
		}))
		left = append(left, wanted...)
	}
	return left
}
