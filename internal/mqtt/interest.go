package mqtt

import (
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// SubscriptionOptions are a subscription's QoS, No Local, Retain As Published and Retain Handling, as MQTT 5 encodes them.
type SubscriptionOptions = packet.Options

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
