package mqtt

// Route says where one message of this node goes besides to its subscribers here. The broker lends it to the
// forwarders to complete.
type Route struct {
	// Will is set for a will, which is taken even when the disk is low: nobody is there to send it again.
	Will bool
	// RetainedStamp is, for a retained message, the Stamp of the value that it replaces, or 0.
	RetainedStamp uint64
	// Groups are this node's shared subscriptions that match. A forwarder marks those that it gives to a peer.
	Groups []GroupRoute

	// The forwarders add to the fields below.

	Hops []Hop
	// Stored is set once the message has been written to the open batch, which its acknowledgement then waits for.
	Stored bool
	// Full are the queues that the message has filled. Its acknowledgement waits while they throttle.
	Full []*Backpressure
}

// GroupRoute is one shared subscription in a Route.
type GroupRoute struct {
	Group     string
	Online    bool // a member is connected to this node
	Elsewhere bool // a peer's member takes this message, so ours do not
}

// Reset prepares the route for another message, and keeps its buffers.
func (r *Route) Reset(will bool) {
	r.Will, r.RetainedStamp, r.Stored = will, 0, false
	r.Groups, r.Hops, r.Full = r.Groups[:0], r.Hops[:0], r.Full[:0]
}
