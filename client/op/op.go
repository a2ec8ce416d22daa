// Package op holds what the ledger and its clients exchange: ops and their results, events, assets, models, keys,
// signed ops, cards and the genesis file. It has no socket, disk or clock.
//
// Fields are named as they are in JSON, so an asset's id is Asset.Asset and what an op does is Op.Op. Later releases
// may add fields: name those that you set. Every Check returns nil or a *Refusal.
package op

import (
	"bytes"
	"encoding/json"
	"slices"
)

// Name says what an op or an event does.
type Name string

// The ops on an asset.
const (
	Create   Name = "create"   // makes version 1, which its actor holds
	Update   Name = "update"   // changes data, state or location, and renews a lease
	Offer    Name = "offer"    // asks others to take the asset over
	Accept   Name = "accept"   // takes an offer; the first to commit wins
	Decline  Name = "decline"  // drops out of an offer, or ends a waiting update
	Withdraw Name = "withdraw" // the holder ends an offer or a waiting update
	Confirm  Name = "confirm"  // applies a waiting update
	Reassign Name = "reassign" // an admin frees a stranded asset
	Close    Name = "close"    // is final
	Pack     Name = "pack"     // puts assets of the same holder into this one
	Unpack   Name = "unpack"   // takes them out
	Export   Name = "export"   // offers the asset to an addressee in a linked network
	Erase    Name = "erase"    // deletes private values and files from every node, even if the asset is closed
)

// The events that the ledger itself writes.
const (
	LeaseExpired   Name = "lease_expired"
	OfferExpired   Name = "offer_expired"
	ConfirmExpired Name = "confirm_expired"
)

// The events that the ledger writes for an asset when something happens to its container. Their body is a Cause.
const (
	Packed   Name = "packed"   // it was put into a container
	Unpacked Name = "unpacked" // it was taken out, or its container was closed
	Carried  Name = "carried"  // its holder, location or state changed with its container
)

// EventNames lists what the Op of an event can be.
func EventNames() []Name {
	return append(AssetOps(), LeaseExpired, OfferExpired, ConfirmExpired, Packed, Unpacked, Carried, Import, Moved, ExportFailed)
}

// AssetOps lists the ops on an asset.
func AssetOps() []Name {
	return []Name{Create, Update, Offer, Accept, Decline, Withdraw, Confirm, Reassign, Close, Pack, Unpack, Erase, Export}
}

// OnAsset reports whether n is an op on an asset.
func (n Name) OnAsset() bool { return slices.Contains(AssetOps(), n) }

// Fields lists what the body of an op on an asset may hold.
func (n Name) Fields() []string {
	switch n {
	case Create:
		return []string{"type", "data", "state", "location", "as", "private", "op_id", "if_version", "message"}
	case Update:
		return []string{"data", "state", "location", "confirm_by", "expires", "private", "files", "op_id", "if_version", "message"}
	case Offer:
		return []string{"to", "expires", "lease", "op_id", "if_version", "message"}
	case Export:
		return []string{"network", "to", "expires", "op_id", "if_version", "message"}
	case Accept:
		return []string{"as", "op_id", "if_version", "message"}
	case Pack, Unpack:
		return []string{"assets", "op_id", "if_version", "message"}
	case Erase:
		return []string{"private", "files", "op_id", "if_version", "message"}
	case Reassign:
		return []string{"to", "op_id", "if_version", "message"}
	default:
		return []string{"op_id", "if_version", "message"}
	}
}

// Body holds the fields of every op on an asset. Name.Fields says which op takes which.
type Body struct {
	// OpID makes a retry safe: for RetryTime, the same op from the same actor returns its first result.
	OpID string `json:"op_id,omitempty"`
	// IfVersion refuses the op, with VersionConflict, unless the asset has this version.
	IfVersion *uint64 `json:"if_version,omitempty"`
	// Message is any JSON. It is kept in the event only.
	Message json.RawMessage `json:"message,omitempty"`
	// Type names the asset's model, if there is one. It never changes.
	Type string `json:"type,omitempty"`
	// Data is any JSON for Create, and a merge patch (RFC 7396) for Update.
	Data json.RawMessage `json:"data,omitempty"`
	// State is a step in the asset's process. Empty leaves it as it is.
	State string `json:"state,omitempty"`
	// Location is JSON in any form that the node resolves, such as "52.52,13.405" with its quotes. null clears it.
	Location json.RawMessage `json:"location,omitempty"`
	// ConfirmBy makes an Update wait for this addressee.
	ConfirmBy Addressee `json:"confirm_by,omitempty"`
	// To is who may accept an Offer or an Export, or the one actor of a Reassign.
	To Addressees `json:"to,omitempty"`
	// Expires ends an Offer, or the wait for ConfirmBy. Zero is never, but for an Export it is DefaultExportTime.
	Expires Duration `json:"expires,omitempty"`
	// Lease is how long whoever accepts an Offer holds the asset after each update. Zero is for ever.
	Lease Duration `json:"lease,omitempty"`
	// As makes a member or a service, which must include the actor, the holder after Create or Accept.
	As Addressee `json:"as,omitempty"`
	// Network is the linked network that an Export goes to. A signed op has it as to_network.
	Network string `json:"network,omitempty"`
	// Assets are the ids of what Pack puts in, or Unpack takes out.
	Assets []string `json:"assets,omitempty"`
	// Private is the values that Create or Update writes, each with its readers, or those Named for Erase.
	Private PrivateSet `json:"private,omitempty"`
	// Files are those Named for Erase. Client.Attach writes one.
	Files PrivateSet `json:"files,omitempty"`
}

// Addressees is a list that may be written as a single string.
type Addressees []Addressee

// UnmarshalJSON reads a string or a list of them.
func (a *Addressees) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte(`"`)) {
		*a = make(Addressees, 1)
		return json.Unmarshal(data, &(*a)[0])
	}
	return json.Unmarshal(data, (*[]Addressee)(a))
}

// Op is a request to change an asset. As JSON it is an item of POST /v1/ops.
type Op struct {
	Op    Name   `json:"op"`
	Asset string `json:"asset"`
	Body
}
