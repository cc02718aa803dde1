package state

import (
	"iter"
	"slices"

	"gridfield/internal/names"
	"gridfield/internal/wire"
)

// Nodes yields every node's record.
func (tx *Tx) Nodes() iter.Seq[*wire.Node] { return records[wire.Node](tx, key(tableNodes)) }

// joinNode gives a node with another disk another ID, so that it is not credited with the old disk's replicas.
func (c *change) joinNode(node *wire.Node) error {
	if _, removed := c.raw(removedKey(node)); removed {
		return wire.Faultf(wire.Fault_DENIED, "node %s has been removed from the cluster", node.Name)
	}
	at := key(tableNodes, []byte(node.Name))
	if old := find[wire.Node](c.Tx, at); old != nil && (old.Disk == node.Disk || old.Disk == "") {
		node.Id = old.Id
	} else {
		if old != nil {
			c.putRaw(key(tableGone, u32(old.Id)), nil)
		}
		c.next.LastNode++
		node.Id = c.next.LastNode
	}
	node.Down = false
	c.put(at, node)
	c.result.Node = node
	return nil
}

// enrolNode lets only the same applicant have a name again, and only until it has joined.
func (c *change) enrolNode(node *wire.Node) error {
	if old := find[wire.Node](c.Tx, key(tableNodes, []byte(node.Name))); old != nil && (old.Serial != node.Serial || old.Disk != "") {
		return wire.Faultf(wire.Fault_EXISTS, "there is a node named %s", node.Name)
	} else if err := c.joinNode(node); err != nil {
		return err
	}
	c.nodeDown(node.Name)
	return nil
}

func (c *change) nodeDown(name string) {
	at := key(tableNodes, []byte(name))
	if node := find[wire.Node](c.Tx, at); node != nil {
		node.Down = true
		c.put(at, node)
		c.result.Node = node
	}
}

// Drains yields the names of the nodes that are being emptied.
func (tx *Tx) Drains() iter.Seq[*wire.Drain] { return records[wire.Drain](tx, key(tableDrains)) }

func (c *change) drain(op *wire.Drain) error {
	if _, err := c.manageNode(op.Node); err != nil {
		return err
	}
	if at := key(tableDrains, []byte(op.Node)); op.Undo {
		c.delete(at)
	} else {
		c.put(at, &wire.Drain{Node: op.Node})
	}
	return nil
}

func (c *change) manageNode(name string) (*wire.Node, error) {
	if err := c.needAdmin("drain or remove nodes"); err != nil {
		return nil, err
	}
	if len(name) <= names.MaxName {
		if node := find[wire.Node](c.Tx, key(tableNodes, []byte(name))); node != nil {
			return node, nil
		}
	}
	return nil, noSuch("node", name)
}

// outlived reports whether a new fragment has lost so many nodes since it was written that it must not be acknowledged.
func (tx *Tx) outlived(f *wire.Fragment) bool {
	left := slices.DeleteFunc(slices.Clone(f.Nodes), func(id uint32) bool {
		_, gone := tx.raw(key(tableGone, u32(id)))
		return gone
	})
	return len(left) < min(2, len(f.Nodes))
}

func removedKey(node *wire.Node) []byte { return key(tableRemoved, []byte(node.Name+"#"+node.Serial)) }

// RemovedNodes yields the nodes whose certificates no longer count.
func (tx *Tx) RemovedNodes() iter.Seq[*wire.Node] { return records[wire.Node](tx, key(tableRemoved)) }

// removeNode leaves the node's ID in its fragments, for repair to take out.
func (c *change) removeNode(name string) error {
	node, err := c.manageNode(name)
	if err != nil {
		return err
	}
	c.delete(key(tableNodes, []byte(name)))
	c.delete(key(tableDrains, []byte(name)))
	c.putRaw(key(tableGone, u32(node.Id)), nil)
	c.put(removedKey(node), &wire.Node{Name: name, Serial: node.Serial})
	return nil
}
