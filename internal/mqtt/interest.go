package mqtt

import (
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Interest is a subscription, as far as other parts of the node need to know it.
type Interest struct {
	Client *Client
	Filter string // plain, without prefixes
	// Group names a shared subscription: "$share/NAME/" and the plain filter. Otherwise "".
	Group string
	// From is the first record to replay, if HasFrom is set.
	From    uint64
	HasFrom bool
	// Fence is where publishers must be. If it moves, the broker replaces it, under the lock, as the client moves.
	Fence *geo.Fence
}

// Matches makes the three checks, for a subscriber at a place: topic, publisher's place and subscriber's place.
func (i *Interest) Matches(m *Message, subscriber *geo.Place) bool {
	return topic.Matches(i.Filter, m.Topic) && geo.Passes(m.Place, m.Fence, subscriber, i.Fence)
}

// Route is the plan for one message from a client of this node. The broker lends it to the forwarder to complete.
type Route struct {
	// Will is set for a will, which is taken even when the disk is low: nobody is there to try again.
	Will bool
	// Groups are this node's shared subscriptions that match. The forwarder marks those that it gave to a peer.
	Groups []GroupRoute
	// Hops are appended by the forwarder.
	Hops []Hop
	// Full is appended by the forwarder: the acknowledgement waits until these gauges stop holding.
	Full []*Gauge
}

// GroupRoute is one shared subscription in a Route.
type GroupRoute struct {
	Group     string
	Online    bool // a member is connected to this node
	Elsewhere bool // a peer's member takes this message, so ours do not
}
