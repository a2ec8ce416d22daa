package op

// Links to other networks, and what an asset shows of its crossings.

import "time"

// The limits of links.
const (
	MaxLinks = 64 // networks that one network has ever linked
	MaxRoute = 16 // networks that an asset passes without coming back to one of them
	// TrustingPeriod is how long after a header of a linked network its validators are believed.
	TrustingPeriod = 14 * 24 * time.Hour
	// DefaultExportTime is how long an export stays open if it has no Expires.
	DefaultExportTime = 24 * time.Hour
)

// NetworkPrefix starts the name of a linked network as a holder, and in a model's custody rules.
const NetworkPrefix = "network:"

// LinkProposal is the network that a Vote would link. receipt.ProposeLink makes one.
type LinkProposal struct {
	Network string `json:"network"`
	Genesis Hash   `json:"genesis"` // the hash of its genesis file
	// Height and Trust are a receipt.Trust from which to follow its validators. Height 0 stands for the genesis file.
	Height int64 `json:"height"`
	Trust  Hash  `json:"trust"`
}

// LinkState says whether a link carries assets.
type LinkState string

// The states. A vote to link makes any of the others active again.
const (
	LinkActive   LinkState = "active"
	LinkFrozen   LinkState = "frozen"  // the other network's validators signed two headers that conflict
	LinkLapsed   LinkState = "expired" // no header came within the TrustingPeriod
	LinkUnlinked LinkState = "unlinked"
)

// Link is what the ledger keeps of another network: a light client, and the packets that have passed each way.
type Link struct {
	Network  string    `json:"network"`
	Genesis  Hash      `json:"genesis"`
	State    LinkState `json:"state"`
	Conflict int64     `json:"conflict,omitempty"` // the height of the header that froze the link

	// The latest header that the ledger has verified. Until there is one, only Height and NextValidators are set.
	Height         int64 `json:"height"`
	Time           Time  `json:"time,omitempty"`
	Block          Hash  `json:"block,omitzero"`
	Validators     Hash  `json:"validators,omitzero"`
	NextValidators Hash  `json:"next_validators"`
	Expires        Time  `json:"expires"`

	Sent          uint64 `json:"sent"`
	SentChain     Hash   `json:"sent_chain"`   // a hash chain over those packets
	Acknowledged  uint64 `json:"acknowledged"` // the sent packets up to this one have arrived, and have been deleted here
	Received      uint64 `json:"received"`
	ReceivedChain Hash   `json:"received_chain"`
	Parts         uint64 `json:"parts,omitempty"` // the last received packets that wait for the rest of their export

	Outgoing uint64 `json:"outgoing"` // exports that are locked here until that network answers
	Incoming uint64 `json:"incoming"` // its offers that are open here
}

// StateAt is the link's state at a time. The ledger stores a link that has expired as active.
func (l *Link) StateAt(now Time) LinkState {
	if l.State == LinkActive && l.Expires <= now {
		return LinkLapsed
	}
	return l.State
}

// LinkStatus is a link as one node sees it.
type LinkStatus struct {
	Link
	Via     []string        `json:"via"`               // where this node fetches proofs, without passwords; empty if it does not relay
	Problem string          `json:"problem,omitempty"` // why its last try failed
	Relayed uint64          `json:"relayed"`           // the proofs that it has committed since it started
	Refused map[Code]uint64 `json:"refused,omitempty"` // those that it or the ledger refused since then
}

// Via tells a node where to fetch a linked network's proofs. What it fetches is verified, so those nodes need no trust.
type Via struct {
	URLs []string `json:"urls"`         // of that network's nodes, tried in turn; each may hold USER:PASSWORD@
	CA   string   `json:"ca,omitempty"` // PEM certificates to trust for https, in place of the system's
}

// OpenExport is the lock on an asset that is offered to another network, or is packed in one that is.
type OpenExport struct {
	Network string      `json:"network"`
	To      []Addressee `json:"to,omitempty"` // only on the outermost asset
	Expires Time        `json:"expires"`      // by that network's clock
	Seq     uint64      `json:"seq"`          // of the Export event
}

// Origin is where an asset last came from.
type Origin struct {
	Network   string `json:"network"`
	Asset     string `json:"asset"`   // its id there
	Version   uint64 `json:"version"` // that the export gave it there
	Seq       uint64 `json:"seq"`     // of the Export event there
	Holder    Actor  `json:"holder"`  // there
	Arrived   uint64 `json:"arrived"` // the version that its Import event gave it here
	Crossings uint64 `json:"crossings"`
	// Route lists its ids in the networks that led it here, from the one that created it. It is empty in that one.
	Route   []Stop `json:"route,omitempty"`
	Offered bool   `json:"offered,omitempty"` // nobody has accepted it here yet, so it is still locked there
}

// Stop is an asset's id in one network.
type Stop struct {
	Network string `json:"network"`
	Asset   string `json:"asset"`
}

// Arrival is the body of an Import event.
type Arrival struct {
	Origin
	To      []Addressee `json:"to,omitempty"`
	Expires Time        `json:"expires,omitempty"`
}

// ExportResult is the body of a Moved or ExportFailed event.
type ExportResult struct {
	Network string `json:"network"`
	Asset   string `json:"asset,omitempty"`  // its id there, once it has moved
	Holder  Actor  `json:"holder,omitempty"` // who accepted it there
	Code    Code   `json:"code,omitempty"`   // Declined, Expired, or why that network could not take it
}

// The events that a crossing makes. Packed assets get an Import of their own, and otherwise a Carried.
const (
	Import       Name = "import"        // it is offered here by another network
	Moved        Name = "moved"         // it was accepted there, and is closed here
	ExportFailed Name = "export_failed" // it was not, and is free again here
)

// The codes of crossings and of their proofs.
const (
	Exported Code = "exported" // the asset is on its way between two networks
	Declined Code = "declined" // in an ExportResult: every addressee declined
	Expired  Code = "expired"  // in an ExportResult: nobody accepted in time

	NotLinked     Code = "not_linked"
	Frozen        Code = "link_frozen"
	Lapsed        Code = "link_expired"
	Unreachable   Code = "link_unreachable" // the other network did not give its part of a receipt
	BadProof      Code = "bad_proof"        // it is forged, altered or malformed
	ReplayedProof Code = "replayed_proof"   // the ledger has all that it proves
	ProofGap      Code = "proof_gap"        // packets or changes of validators before it are missing
	StaleProof    Code = "stale_proof"      // its header is too old to be believed
)

// Arriving reports whether the asset is only offered here, by the network in its Origin.
func (a *Asset) Arriving() bool { return a.Origin != nil && a.Origin.Offered }
