package state

import (
	"iter"

	"gridfield/internal/wire"
)

// Nodes yields every node's record.
func (tx *Tx) Nodes() iter.Seq[*wire.Node] { return records[wire.Node](tx, key(tableNodes)) }

// joinNode gives a node with another disk another ID, so that it is not credited with the old disk's replicas.
func (c *change) joinNode(node *wire.Node) {
	at := key(tableNodes, []byte(node.Name))
	if old := find[wire.Node](c.Tx, at); old != nil && old.Disk == node.Disk {
		node.Id = old.Id
	} else {
		c.next.LastNode++
		node.Id = c.next.LastNode
	}
	node.Down = false
	c.put(at, node)
	c.result.Node = node
}

func (c *change) nodeDown(name string) {
	at := key(tableNodes, []byte(name))
	if node := find[wire.Node](c.Tx, at); node != nil {
		node.Down = true
		c.put(at, node)
		c.result.Node = node
	}
}
