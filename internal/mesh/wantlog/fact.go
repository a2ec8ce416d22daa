// Package wantlog stores the interests that one node has announced to one peer: a set of facts, written as a signed log of
// changes. The log is replicated like any other, so a link that comes back carries only what has changed.
//
// An epoch starts with a snapshot of the set. Its entries have an empty Meta until the snapshot is complete, and the
// reader uses the previous epoch until then. The writer starts a new epoch when the old one has grown too long.
//
// A record is
//
//	kind   1 byte
//	body   for a Route, a route.Change; otherwise 1 byte, 1 if the fact is gone, and the fact's text
package wantlog

import (
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mqtt/match"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/record"
)

// Kind is what a fact is about.
type Kind byte

// The kinds of fact.
const (
	Route  Kind = iota + 1 // an interest, coverage or mode
	Import                 // a filter that the node imports from the peer's member
	Feed                   // a filter of three levels for the feeds that it wants
	// Token is any text. When it changes, the node wants all of the peer's retained messages again.
	Token
)

const maxToken = 64

// Want is a fact of any kind but Route.
type Want struct {
	Kind Kind
	Text string
}

// Cost is about how many bytes of memory the want takes on the node that applies it.
func (w Want) Cost() int { return match.Cost(w.Text) }

// Fact sets or removes one fact.
type Fact struct {
	Want
	Gone   bool
	Change route.Change // for a Route, in place of Text and Gone
}

// Routing is the Fact for a change to the routing table.
func Routing(c route.Change) Fact { return Fact{Want: Want{Kind: Route}, Gone: c.Gone, Change: c} }

// key is the same for all changes to one fact. There is only one Token.
func (f Fact) key() Want {
	switch f.Kind {
	case Route:
		return Want{Route, f.Change.Key()}
	case Token:
		return Want{Kind: Token}
	default:
		return f.Want
	}
}

// Append appends the fact's record to b.
func (f Fact) Append(b []byte) []byte {
	b = append(b, byte(f.Kind))
	switch {
	case f.Kind == Route:
		return f.Change.Append(b)
	case f.Gone:
		return append(append(b, 1), f.Text...)
	default:
		return append(append(b, 0), f.Text...)
	}
}

// Decode reads a record, and checks all that it holds.
func Decode(b []byte) (Fact, error) {
	r := record.NewReader(b)
	kind := Kind(r.Byte())
	if kind == Route {
		change, err := route.Decode(r.Rest())
		return Routing(change), err
	}
	gone, text := r.Byte(), string(r.Rest())
	if r.Err() != nil || gone > 1 {
		return Fact{}, record.ErrMalformed
	}
	f := Fact{Want: Want{kind, text}, Gone: gone == 1}
	return f, f.check()
}

func (w Want) check() error {
	switch {
	case w.Kind == Token && len(w.Text) <= maxToken:
		return nil
	case w.Kind == Import && topic.Reserved(w.Text), w.Kind == Feed && !policy.IsFeed(w.Text):
		return errors.New("no $ topic crosses between nodes but feeds")
	case w.Kind == Import, w.Kind == Feed:
		return topic.CheckFilter(w.Text)
	}
	return fmt.Errorf("%w: a fact of kind %d", record.ErrMalformed, w.Kind)
}
