package op

import "encoding/json"

// Asset is a named thing with data, a state, a holder and a history.
type Asset struct {
	Asset    string          `json:"asset"`
	Type     string          `json:"type"`
	Version  uint64          `json:"version"`
	State    string          `json:"state"`
	Closed   bool            `json:"closed"`
	Holder   Actor           `json:"holder"` // an actor, the member or service that Body.As named, or a linked network
	Data     json.RawMessage `json:"data"`
	Location *Location       `json:"location"`
	Offer    *OpenOffer      `json:"offer"`
	Lease    *Lease          `json:"lease"`
	Pending  *WaitingUpdate  `json:"pending"`
	Created  Time            `json:"created"`
	Updated  Time            `json:"updated"`
	Model    uint64          `json:"model,omitempty"`    // the revision of its type's model that it was created under
	Parent   string          `json:"parent,omitempty"`   // the asset that it is packed in
	Contains uint64          `json:"contains,omitempty"` // how many assets have it as their Parent
	Private  PrivateSet      `json:"private,omitempty"`
	Files    PrivateSet      `json:"files,omitempty"`
	Export   *OpenExport     `json:"export,omitempty"`
	Origin   *Origin         `json:"origin,omitempty"`
	MovedTo  string          `json:"moved_to,omitempty"` // the network that it left for, or stayed in, when it was closed here
	// Aliases gives the actors behind the aliases in the asset. Only the nodes of their own member add it.
	Aliases map[Actor]Actor `json:"aliases,omitempty"`
}

// OpenOffer is an offer that no addressee has accepted yet.
type OpenOffer struct {
	To      []Addressee `json:"to"`
	Expires Time        `json:"expires,omitempty"`
	For     Duration    `json:"for,omitempty"` // how long it was opened for
	Lease   Duration    `json:"lease,omitempty"`
	Seq     uint64      `json:"seq"` // of the event that opened it
}

// Lease is a holder's time limit. When it runs out the asset returns to From, and is offered to To afresh.
type Lease struct {
	Expires  Time        `json:"expires"`
	Duration Duration    `json:"duration"` // each update moves Expires to this far ahead
	From     Actor       `json:"from"`
	To       []Addressee `json:"to"`
	OfferFor Duration    `json:"offer_for,omitempty"` // how long the fresh offer stays open
	State    string      `json:"state,omitempty"`     // the state that it returns to, if its model governs custody
}

// WaitingUpdate is an update that takes effect when it is confirmed.
type WaitingUpdate struct {
	ConfirmBy     Addressee       `json:"confirm_by"`
	Actor         Actor           `json:"actor"` // who asked
	Expires       Time            `json:"expires,omitempty"`
	Data          json.RawMessage `json:"data,omitempty"`
	State         string          `json:"state,omitempty"`
	Location      *Location       `json:"location,omitempty"`
	ClearLocation bool            `json:"clear_location,omitempty"`
	Seq           uint64          `json:"seq"` // of the event that asked
	Private       PrivateSet      `json:"private,omitempty"`
	Files         PrivateSet      `json:"files,omitempty"`
}

// Asks is who is asked to act on the asset, and the seq of the event that asked them.
func (a *Asset) Asks() (to []Addressee, seq uint64) {
	switch {
	case a.Offer != nil:
		return a.Offer.To, a.Offer.Seq
	case a.Pending != nil:
		return []Addressee{a.Pending.ConfirmBy}, a.Pending.Seq
	}
	return nil, 0
}

// What Event.SignedBy holds.
const (
	SignedByNode   = "node:" // and the node's name
	SignedByActor  = "actor"
	SignedByLedger = "ledger" // an expiry, whose Actor is also this word, or an event with a Cause
)

// Event is an op that was committed and took effect.
type Event struct {
	Seq      uint64          `json:"seq"`
	Height   int64           `json:"height"`
	Time     Time            `json:"time"`
	Hash     Hash            `json:"hash"`
	Op       Name            `json:"op"`
	OpID     string          `json:"op_id,omitempty"`
	Asset    string          `json:"asset"`
	Version  uint64          `json:"version"`
	Actor    Actor           `json:"actor"`
	SignedBy string          `json:"signed_by"`
	Body     json.RawMessage `json:"body"` // the op's body, less its op_id

	// These describe the asset as the event left it. A node adds them to an event that rules 1 committed, whose hash
	// and receipt do not cover them.
	Type           string `json:"type,omitempty"`
	State          string `json:"state,omitempty"`
	Holder         Actor  `json:"holder,omitempty"`
	PreviousHolder Actor  `json:"previous_holder,omitempty"` // only if the event changed the holder

	// From rules 2 on, the event of an op that its actor signed has the op as a compact JWS, and the actor's key.
	Signature string     `json:"signature,omitempty"`
	Key       *PublicKey `json:"key,omitempty"`

	// What the op wrote or erased. The hash and the receipt do not cover what a node adds for one caller: an entry's
	// Value and Missing, the Erased of one that was erased later, and Aliases, which is as in an Asset.
	Private PrivateSet      `json:"private,omitempty"`
	Files   PrivateSet      `json:"files,omitempty"`
	Aliases map[Actor]Actor `json:"aliases,omitempty"`
}

// Cause is the body of a Packed, Unpacked or Carried event. It names the event of the container that brought it about.
type Cause struct {
	Asset string `json:"asset"`
	Op    Name   `json:"op"`
	Seq   uint64 `json:"seq"`
	// Network is the destination, if that event is an Export.
	Network string `json:"network,omitempty"`
}
