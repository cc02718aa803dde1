// Package survey finds the ports that daemons cannot reach on each other.
package survey

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"gridfield/internal/session"
	"gridfield/internal/wire"
)

const (
	// peersEach is how many others a node tries, which keeps a survey linear in the nodes.
	peersEach = 8
	atOnce    = 256
	pings     = 4
)

// Prober is one daemon's means of trying others.
type Prober struct {
	Credentials *session.Credentials
	Gossip      interface {
		Answers(name, address string) bool
	}
}

// Try returns which ports of the nodes this daemon cannot reach.
func (p Prober) Try(ctx context.Context, nodes []*wire.Node) []*wire.Blockage {
	return p.try(ctx, nodes, func(int) []*wire.Node { return nil })
}

// Survey is Try, and also has each node try some of the others.
func (p Prober) Survey(ctx context.Context, nodes []*wire.Node) []*wire.Blockage {
	return p.try(ctx, nodes, func(i int) (peers []*wire.Node) {
		// Even steps round the list reach other racks and sites too, whose names sort apart.
		others := len(nodes) - 1
		for k := range min(others, peersEach) {
			peers = append(peers, nodes[(i+1+k*others/min(others, peersEach))%len(nodes)])
		}
		return peers
	})
}

func (p Prober) try(ctx context.Context, nodes []*wire.Node, peersOf func(int) []*wire.Node) []*wire.Blockage {
	found := make([][]*wire.Blockage, len(nodes))
	var tries errgroup.Group
	tries.SetLimit(atOnce)
	for i, node := range nodes {
		tries.Go(func() error {
			found[i] = p.tryNode(ctx, node, peersOf(i))
			return nil
		})
	}
	_ = tries.Wait()
	return slices.Concat(found...)
}

func (p Prober) tryNode(ctx context.Context, node *wire.Node, peers []*wire.Node) []*wire.Blockage {
	var answered bool
	var pinging sync.WaitGroup
	pinging.Go(func() {
		for sent := 0; sent < pings && !answered && ctx.Err() == nil; sent++ {
			answered = p.Gossip.Answers(node.Name, node.GossipAddress)
		}
	})
	vitals, _, err := p.Credentials.Examine(ctx, node.Address, session.Identity{Role: session.Node, Name: node.Name}, peers)
	pinging.Wait()
	found, self := vitals.GetBlockages(), p.Credentials.Self.Name
	if err != nil {
		found = append(found, &wire.Blockage{From: self, To: node.Name, Address: node.Address, Cause: err.Error()})
	}
	if !answered {
		found = append(found, &wire.Blockage{From: self, To: node.Name, Address: node.GossipAddress, Gossip: true, Cause: "no answer in time"})
	}
	return found
}
