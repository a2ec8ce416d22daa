// Package match finds the filters that match a topic name, at a cost that does not grow with those that do not.
package match

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Tree holds one value for each of a set of valid filters. The zero Tree is empty. It is not safe for concurrent use.
//
// Filters without wildcards, the usual kind, are keys of one map. The others form a tree with a node for each level.
type Tree[V any] struct {
	exact     map[string]*V
	root      node[V]
	wildcards int
}

type node[V any] struct {
	named map[string]*node[V]
	plus  *node[V]
	here  *V // the filter that ends at this level
	below *V // the filter that goes on with "#"
}

// Len is the number of filters.
func (t *Tree[V]) Len() int { return len(t.exact) + t.wildcards }

// Get returns the value of a filter, or nil.
func (t *Tree[V]) Get(filter string) *V {
	if isExact(filter) {
		return t.exact[filter]
	}
	if slot := t.slot(filter, false); slot != nil {
		return *slot
	}
	return nil
}

// Ensure returns the value of a filter, and first adds a zero one if there is none. The pointer holds until Delete.
func (t *Tree[V]) Ensure(filter string) *V {
	if v := t.Get(filter); v != nil {
		return v
	}
	v := new(V)
	if isExact(filter) {
		if t.exact == nil {
			t.exact = map[string]*V{}
		}
		t.exact[filter] = v
	} else {
		*t.slot(filter, true) = v
		t.wildcards++
	}
	return v
}

// Delete removes a filter, and the levels that only it used.
func (t *Tree[V]) Delete(filter string) {
	if isExact(filter) {
		delete(t.exact, filter)
	} else if slot := t.slot(filter, false); slot != nil && *slot != nil {
		*slot = nil
		t.wildcards--
		t.root.prune(filter)
	}
}

// Match appends to found the value of each filter that matches a topic name.
func (t *Tree[V]) Match(name string, found []*V) []*V {
	if v := t.exact[name]; v != nil {
		found = append(found, v)
	}
	if t.wildcards == 0 {
		return found
	}
	if topic.Reserved(name) { // [MQTT-4.7.2-1]
		level, rest, more := topic.Next(name)
		return t.root.named[level].match(rest, more, found)
	}
	return t.root.match(name, true, found)
}

// match goes on from n with the levels in rest, of which there are none unless more is set.
func (n *node[V]) match(rest string, more bool, found []*V) []*V {
	for n != nil {
		if n.below != nil {
			found = append(found, n.below)
		}
		if !more {
			if n.here != nil {
				found = append(found, n.here)
			}
			break
		}
		var level string
		level, rest, more = topic.Next(rest)
		if n.plus != nil {
			found = n.plus.match(rest, more, found)
		}
		n = n.named[level]
	}
	return found
}

// slot finds where the value of a wildcard filter is kept. Without create, it is nil if a level is missing.
func (t *Tree[V]) slot(filter string, create bool) **V {
	n := &t.root
	for more := true; more; {
		var level string
		if level, filter, more = topic.Next(filter); level == "#" {
			return &n.below
		}
		child := n.child(level)
		if child == nil {
			if !create {
				return nil
			}
			child = new(node[V])
			n.setChild(level, child)
		}
		n = child
	}
	return &n.here
}

// prune removes the empty nodes on the path of a filter.
func (n *node[V]) prune(filter string) {
	level, rest, more := topic.Next(filter)
	if level == "#" {
		return
	}
	child := n.child(level)
	if more {
		child.prune(rest)
	}
	if child.here == nil && child.below == nil && child.plus == nil && len(child.named) == 0 {
		n.setChild(level, nil)
	}
}

func (n *node[V]) child(level string) *node[V] {
	if level == "+" {
		return n.plus
	}
	return n.named[level]
}

func (n *node[V]) setChild(level string, child *node[V]) {
	switch {
	case level == "+":
		n.plus = child
	case child == nil:
		delete(n.named, level)
	case n.named == nil:
		n.named = map[string]*node[V]{strings.Clone(level): child}
	default:
		n.named[strings.Clone(level)] = child // A copy, since the node can outlive the filter that made it.
	}
}

func isExact(filter string) bool { return !strings.ContainsAny(filter, "+#") }

// Cost is about how many bytes a filter can add to a Tree, for callers that bound their memory.
func Cost(filter string) int {
	const entry, level = 64, 320
	if isExact(filter) {
		return entry + len(filter)
	}
	return 2*len(filter) + level*(strings.Count(filter, "/")+1)
}
