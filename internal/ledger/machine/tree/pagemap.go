package tree

import "github.com/waybill-broker/waybill/internal/ledger/machine/row"

// PageMap holds rows of row.Pages in memory. It has the shape of the tree, so finding a page takes a few pointers, and a
// clone shares every page that it does not change. The zero value is empty.
type PageMap struct {
	root       *pageNode
	generation uint64 // of the nodes that this map may change in place
	bytes      int64
}

type pageNode struct {
	value      []byte // nil if the page was deleted
	isSet      bool   // it is not only on the way to another
	generation uint64
	children   *[fanout]*pageNode
}

// What a node and a list of children take in memory.
const nodeBytes, childrenBytes = 48, 8 * fanout

// Clone is a map that can be changed while m is read. m itself must not be changed afterwards.
func (m PageMap) Clone() PageMap {
	m.generation++
	return m
}

// Bytes is about how much memory the map takes.
func (m PageMap) Bytes() int64 { return m.bytes }

// Get finds a page that was set. Its value is nil if it was deleted.
func (m PageMap) Get(key row.Key) (value []byte, found bool) {
	node := m.root
	for depth := 0; node != nil && depth < depthOf(key); depth++ {
		if node.children == nil {
			return nil, false
		}
		node = node.children[childOf(key, depth)]
	}
	if node == nil {
		return nil, false
	}
	return node.value, node.isSet
}

// Set keeps value. nil records that the page was deleted.
func (m *PageMap) Set(key row.Key, value []byte) {
	node := m.own(&m.root)
	for depth := range depthOf(key) {
		if node.children == nil {
			node.children = new([fanout]*pageNode)
			m.bytes += childrenBytes
		}
		node = m.own(&node.children[childOf(key, depth)])
	}
	m.bytes += int64(len(value) - len(node.value))
	node.value, node.isSet = value, true
}

// own makes the node in a place one that no other map has.
func (m *PageMap) own(place **pageNode) *pageNode {
	switch shared := *place; {
	case shared == nil:
		*place = &pageNode{generation: m.generation}
		m.bytes += nodeBytes
	case shared.generation != m.generation:
		node := *shared
		node.generation = m.generation
		if shared.children != nil {
			node.children = new(*shared.children)
		}
		*place = &node
	}
	return *place
}

// Each visits every page that was set.
func (m PageMap) Each(visit func(key row.Key, value []byte)) { m.root.each(0, [32]byte{}, visit) }

func (n *pageNode) each(depth int, path [32]byte, visit func(row.Key, []byte)) {
	if n == nil {
		return
	}
	if n.isSet {
		visit(pageKey(depth, path), n.value)
	}
	if n.children == nil {
		return
	}
	for i, child := range n.children {
		below := path
		below[depth/2] |= byte(i) << (4 - depth%2*4)
		child.each(depth+1, below, visit)
	}
}

// depthOf and childOf read what pageKey wrote.
func depthOf(key row.Key) int            { return int(key[1]) }
func childOf(key row.Key, depth int) int { return int(key[2+depth/2]>>(4-depth%2*4)) & 15 }
