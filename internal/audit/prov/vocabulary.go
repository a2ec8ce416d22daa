package prov

// vocabulary defines our own terms, for what MQTT-PLAN leaves out.
func (w *Writer) vocabulary() {
	const action = "m-plan:BrokerAction"
	for _, c := range [][3]name{
		{"wb:Node", "prov:SoftwareAgent", "A running broker."},
		{"wb:Client", "prov:Agent", "A client id and a user, on one node."},
		{"wb:Message", "prov:Entity", "An application message. It has the same name on every node."},
		{"wb:Delivery", "prov:Entity", "How far a message has got with one recipient."},
		{"wb:Hop", "prov:Entity", "Whether a message was forwarded to one peer."},
		{"wb:Event", "p-plan:Variable", "Something other than a control packet that starts an action."},
		{"wb:PublishWill", "m-plan:Publish", "Publishing the will of a client that has gone."},
		{"wb:Replay", "m-plan:Publish", "Giving a retained or stored message to a new subscription."},
		{"wb:Forward", "m-plan:Publish", "Giving a stored message to a peer, or dropping it on its way there."},
		{"wb:Deliver", action, "Sending a queued message, or hearing that it has arrived."},
		{"wb:EndSession", action, "Discarding what a session or a shared subscription was still owed."},
		{"wb:AnswerCall", action, "Answering an HTTP call."},
		{"wb:Administer", action, "Doing what an admin asks."},
		{"wb:KeepTrail", action, "Starting, stopping or trimming the audit trail, or marking a gap in it."},
	} {
		w.describe(c[0], is("rdfs:Class"), link("rdfs:subClassOf", c[1]), text("rdfs:comment", c[2]))
	}
	for _, p := range [][2]name{
		{"wb:starts", "From an event to the action that it starts."},
		{"wb:name", "A node's name."},
		{"wb:clientId", "A client's id."},
		{"wb:user", "A client's user; empty if it is anonymous."},
		{"wb:node", "The node that a client is on, or that a hop leads to."},
		{"wb:seq", "The number of an activity's record in its node's trail."},
		{"wb:count", "How many refusals, or lost messages or records, an activity stands for."},
		{"wb:detail", "More about an activity, in words."},
		{"wb:listener", "The kind of listener that a client came to."},
		{"wb:address", "The address that a client came from."},
		{"wb:qos", "The QoS of a message, a subscription or a delivery."},
		{"wb:retain", "Present if a message was to be retained."},
		{"wb:origin", "MEMBER/NODE of the peer that a message came from."},
		{"wb:size", "The bytes in a payload."},
		{"wb:digest", "A digest of a payload, under a key of the node's."},
		{"wb:delivery", "From a result to how far the message has got with one recipient."},
		{"wb:hop", "From a result to what was done about one peer."},
		{"wb:recipient", "The client of a delivery."},
		{"wb:group", "The shared subscription of a delivery."},
		{"wb:outcome", "Of a delivery: queued, sent, acknowledged or dropped. Of a hop: forwarded or withheld."},
		{"wb:reason", "Why a delivery was dropped or a hop withheld."},
	} {
		w.describe(p[0], is("rdf:Property"), text("rdfs:comment", p[1]))
	}
}
