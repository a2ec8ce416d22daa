package mqtt

// ActionKind is what the broker was asked to do.
type ActionKind byte

// The kinds of Action, and the fields that each sets besides Time, Client, Refused, Cause and Detail.
const (
	Connect     ActionKind = iota + 1 // Conn
	Disconnect                        // Conn; Cause is always set
	Subscribe                         // Topic, the plain filter; QoS
	Unsubscribe                       // Topic
	Publish                           // Topic, Message, Recipients, Hops; Client is nil if a peer or this node sent it
	Will                              // as Publish
	// Progress is news of an earlier message: Message has only its ID, and Recipients say how far it has now got.
	Progress
	// Replay is a retained or replayed message going to a new subscription: Topic, Message, Recipients.
	Replay
	// SessionEnd loses whatever was still queued for Client, or for the group in Topic: Discarded. With CauseAdmin it
	// is a purge, after which the session goes on.
	SessionEnd
	// Forward is an earlier message going to a peer, or dropped on its way there: Topic, QoS, Message, Hops.
	// Where the messages are not at hand, it has only Hops and Discarded.
	Forward
)

// Action is one thing that the broker did or refused. It is on loan, as a Message is.
type Action struct {
	Kind       ActionKind
	Time       Millis
	Client     *Client
	Refused    bool
	Cause      Cause // also set for a message that was taken but went nowhere
	Detail     string
	Conn       *ConnInfo
	Topic      string
	QoS        byte
	Message    *Message
	Recipients []Recipient
	Hops       []Hop
	Discarded  int
}

// Reset makes the action the record of a new message, and keeps its buffers.
func (a *Action) Reset(kind ActionKind, m *Message) {
	a.Kind, a.Client, a.Topic, a.QoS, a.Message = kind, m.From, m.Topic, m.QoS, m
	a.Refused, a.Cause, a.Detail, a.Recipients, a.Hops = false, "", "", a.Recipients[:0], nil
}

// ActionBuffer takes the actions of one goroutine's transactions, while those of others run beside them. It keeps the
// order within each, and puts Progress after the action that it is news of.
type ActionBuffer interface {
	Begin()
	Observe(action *Action)
	End()
}

// Outcome is how far a message has got with one recipient.
type Outcome byte

// The outcomes, in the order in which they can happen.
const (
	Queued Outcome = iota + 1
	Sent
	Acknowledged
	Dropped
)

// Recipient is a session that a message matched.
type Recipient struct {
	Client  *Client // nil while the message waits in the queue of Group
	Group   string  // the shared subscription, if it matched one
	Cause   Cause   // why it was dropped
	Outcome Outcome
	QoS     byte
}

// Hop is a peer that a message was forwarded to or, if Cause is set, kept from.
type Hop struct {
	Node  string
	Cause Cause
}
