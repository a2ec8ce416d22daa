package route

// This file finds the node to which a client that has left our area can be redirected.

import (
	"iter"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/record"
)

const (
	maxDoors    = 16
	maxDoorText = 300 // a host name of 253 bytes, and a port
)

// Door is one of a node's client listeners.
type Door struct {
	Listener string // its kind, as in mqtt.ConnInfo
	Address  string // HOST:PORT, as it is bound
}

// Homes lists the doors of those linked nodes of our member whose declared area holds a place, unless ours does.
func (r *Router) Homes(place *geo.Place) iter.Seq2[*Peer, Door] {
	return func(yield func(*Peer, Door) bool) {
		if !r.outside(place) {
			return
		}
		for _, p := range r.peers {
			if !p.member.own || !p.Linked || p.coverage.area == nil || !p.coverage.area.Contains(place) {
				continue
			}
			for _, door := range p.doors {
				if !yield(p, door) {
					return
				}
			}
		}
	}
}

func appendDoors(b []byte, doors []Door) []byte {
	b = append(b, byte(len(doors)))
	for _, door := range doors {
		b = record.AppendBytes(record.AppendBytes(b, door.Listener), door.Address)
	}
	return b
}

func readDoors(r *record.Reader) (doors []Door) {
	for range r.Byte() {
		door := Door{Listener: r.Text(), Address: r.Text()}
		if doors = append(doors, door); len(doors) > maxDoors || len(door.Listener)+len(door.Address) > maxDoorText {
			r.Fail()
		}
	}
	return doors
}
