package route

// This file finds the node to which a client that has left our area can be redirected.

import (
	"iter"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	maxListeners    = 16
	maxListenerText = 300 // a host name of 253 bytes, and a port
)

// Listener is one of a node's client listeners.
type Listener struct {
	Kind    string // such as mqtt or ws
	Address string // HOST:PORT, as it is bound
}

// RedirectTargets lists the listeners of those linked nodes of our member whose declared area holds a place, unless ours does.
func (r *Router) RedirectTargets(place *geo.Place) iter.Seq2[*Peer, Listener] {
	return func(yield func(*Peer, Listener) bool) {
		if !r.outside(place) {
			return
		}
		for _, p := range r.peers {
			if !p.member.own || !p.Linked || p.coverage.area == nil || !p.coverage.area.Contains(place) {
				continue
			}
			for _, listener := range p.listeners {
				if !yield(p, listener) {
					return
				}
			}
		}
	}
}

func appendListeners(b []byte, listeners []Listener) []byte {
	b = append(b, byte(len(listeners)))
	for _, listener := range listeners {
		b = record.AppendBytes(record.AppendBytes(b, listener.Kind), listener.Address)
	}
	return b
}

func readListeners(r *record.Reader) (listeners []Listener) {
	for range r.Byte() {
		listener := Listener{Kind: r.Text(), Address: r.Text()}
		listeners = append(listeners, listener)
		if len(listeners) > maxListeners || len(listener.Kind)+len(listener.Address) > maxListenerText {
			r.Fail()
		}
	}
	return listeners
}
