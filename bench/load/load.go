// Package load drives MQTT 3.1.1 traffic through brokers and counts what is delivered.
//
// The generator must never be the limit, so it is one thread on raw sockets with prebuilt
// packets and a parser of its own. It shares no code with the broker that it measures.
package load

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/internal/sys/netns"
)

// Defaults of a Spec.
const (
	DefaultPayload = 64
	DefaultWindow  = 200
)

// MaxWindow keeps the packet ids in flight distinct.
const MaxWindow = 65535

// Endpoint is one client.
type Endpoint struct {
	Host    *netns.Namespace // where it runs; nil means this machine
	Address string           // HOST:PORT, on loopback unless it has a Host
	Topics  []string         // a publisher uses them in turn; a subscriber subscribes to them all

	User, Password string // both or neither
}

// Group is a set of clients in which every subscriber must hear every publisher, once and in
// order, and nobody else. Subscribers in a group without publishers must hear nothing.
type Group struct {
	Publishers  []Endpoint
	Subscribers []Endpoint

	// Compose, if set, makes each message in place of the publishers' Topics. publisher indexes
	// Publishers, and n counts its messages from 0. What subscribers receive must hold stamp,
	// a short text that is safe inside a JSON string.
	Compose func(publisher int, n uint64, stamp string) (topic, payload string)
}

// Spec describes a load.
type Spec struct {
	Groups     []Group
	Transport  Transport
	QoS        byte // 0 or 1, for publishers and subscribers alike
	Persistent bool // subscribers have persistent sessions, which Close removes
	Payload    int  // bytes, at least 16; 0 means DefaultPayload
	Window     int  // how far a publisher may run ahead of its acknowledgements and its slowest subscriber; 0 means DefaultWindow
	Lockstep   bool // a publisher also waits for each acknowledgement
	Timed      bool // record the delay of each delivery
}

// Result is what one stretch of load delivered.
type Result struct {
	Delivered int64 // one message to two subscribers counts twice
	Elapsed   time.Duration
	P50, P99  time.Duration // from write to receipt, if the Spec is Timed
}

// Rate is deliveries a second.
func (r Result) Rate() float64 { return float64(r.Delivered) / r.Elapsed.Seconds() }

// Pair is one publisher and one subscriber on a topic, at one address or two.
func Pair(from, to, topic string) Group {
	return Group{
		Publishers:  []Endpoint{{Address: from, Topics: []string{topic}}},
		Subscribers: []Endpoint{{Address: to, Topics: []string{topic}}},
	}
}

// Pairs is n pairs, on the topics bench/0, bench/1 and so on.
func Pairs(from, to string, n int) []Group {
	groups := make([]Group, n)
	for i := range groups {
		groups[i] = Pair(from, to, fmt.Sprintf("bench/%d", i))
	}
	return groups
}

// Open connects and subscribes every client, and waits until each subscriber has heard each
// publisher of its group, so that subscriptions have had time to cross between nodes.
func Open(ctx context.Context, spec Spec) (*Generator, error) {
	if spec.Payload == 0 {
		spec.Payload = DefaultPayload
	}
	if spec.Window == 0 {
		spec.Window = DefaultWindow
	}
	if err := spec.check(); err != nil {
		return nil, err
	}
	g, err := newGenerator(spec)
	if err != nil {
		return nil, err
	}
	if err = g.connectAll(ctx); err == nil {
		err = g.prime(ctx)
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (s Spec) check() error {
	switch {
	case s.QoS > 1:
		return errors.New("a load has QoS 0 or 1")
	case s.Payload < stampSize:
		return fmt.Errorf("a payload needs at least %d bytes", stampSize)
	case s.Window < 1 || s.Window > MaxWindow:
		return fmt.Errorf("a window is 1 to %d messages", MaxWindow)
	}
	for _, group := range s.Groups {
		if len(group.Publishers) > 0 && len(group.Subscribers) == 0 {
			return errors.New("a group with publishers needs a subscriber, as only deliveries count")
		}
		for _, p := range group.Publishers {
			if len(p.Topics) == 0 && group.Compose == nil {
				return errors.New("a publisher needs a topic")
			}
		}
	}
	return nil
}
