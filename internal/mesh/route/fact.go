package route

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"slices"

	"github.com/golang/geo/s2"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
)

// Kind is what a fact is about. Facts are safe to announce in the order of their kinds, and to remove in reverse.
type Kind byte

// The kinds of fact.
const (
	// KindNode is the node's mode, area and listeners.
	KindNode Kind = iota + 1
	// KindCell is a cell, outside the node's area, in which it has a client.
	KindCell
	// KindFallback is a filter for messages that are sent from a cell which the node has not echoed. It may have
	// interests for them that it has had no reason to announce.
	KindFallback
	// KindLocation is where a subscriber is.
	KindLocation
	// KindInterest is a filter and a fence.
	KindInterest
	// KindEcho says that all the node's interests which meet one of the peer's cells have been announced.
	KindEcho
)

// id names a fact within one node's set. It starts with the Kind. Equal subscriptions give equal ids in every run,
// so a node that restarts has nothing new to announce.
type id [16]byte

func (i id) kind() Kind { return Kind(i[0]) }

func (i id) cell() s2.CellID { return s2.CellID(binary.BigEndian.Uint64(i[1:])) }

func cellID(kind Kind, cell s2.CellID) id {
	i := id{byte(kind)}
	binary.BigEndian.PutUint64(i[1:], uint64(cell))
	return i
}

func hashID(kind Kind, identity []byte) id {
	i, sum := id{byte(kind)}, sha256.Sum256(identity)
	copy(i[1:], sum[:])
	return i
}

// fact never changes, so that peers and tables can share it.
type fact struct {
	id id

	filter string     // of an interest or a fallback
	fence  *geo.Fence // where the publisher must be
	group  string     // the shared subscription, if it is one
	online bool       // a member of that group is connected
	// catchAll marks an interest of ours that is announced only on links which Auto has put in Events.
	catchAll bool
	// exact is set if the subscriber's location, and not the node's coverage, must pass a message's fence.
	// subscriber is then the id of that location, or zero if it is unknown.
	exact      bool
	subscriber id

	mode      Mode
	area      Area
	listeners []Listener
	place     *geo.Place
}

// cost is about how many bytes of memory the fact takes in a table.
func (f *fact) cost() int {
	const perFact, perIndexed = 256, 512
	cost := perFact + match.Cost(f.filter) + len(f.group) + f.fence.Size() + fenceOf(f.area).Size()
	for _, listener := range f.listeners {
		cost += len(listener.Kind) + len(listener.Address)
	}
	if f.fence != nil {
		cost += perIndexed
	}
	return cost
}

// Change sets a fact, in place of any with the same key, or removes it.
type Change struct {
	fact *fact
	Gone bool
}

// Key is the same for all changes to one fact, and 16 bytes long.
func (c Change) Key() string { return string(c.fact.id[:]) }

// Cost is about how many bytes of memory the change's fact takes in a table.
func (c Change) Cost() int { return c.fact.cost() }

// Kind is what the change is about.
func (c Change) Kind() Kind { return c.fact.id.kind() }

func sortChanges(changes []Change) []Change {
	slices.SortFunc(changes, func(a, b Change) int { return bytes.Compare(a.fact.id[:], b.fact.id[:]) })
	return changes
}
