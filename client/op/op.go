// Package op holds what the ledger and its clients exchange: ops and their results, events, assets, models, keys,
// signed ops, cards and the genesis file. It has no socket, disk or clock.
package op

import (
	"bytes"
	"encoding"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Name says what an op or an event does.
type Name string

// The ops on an asset.
const (
	Create   Name = "create"
	Update   Name = "update"
	Offer    Name = "offer"
	Accept   Name = "accept"
	Decline  Name = "decline"
	Withdraw Name = "withdraw"
	Confirm  Name = "confirm"
	Reassign Name = "reassign"
	Close    Name = "close"
)

// The events that the ledger itself writes.
const (
	LeaseExpired   Name = "lease_expired"
	OfferExpired   Name = "offer_expired"
	ConfirmExpired Name = "confirm_expired"
)

// The ops on the directory. They make no event.
const (
	Register   Name = "register" // a Registration, for the user that is its subject
	Revoke     Name = "revoke"   // bars that user until it is registered again
	PutModel   Name = "model"    // a Model, for the type that is its subject
	CastVote   Name = "vote"     // a Vote
	ChangeNode Name = "node"     // a NodeChange
	AnchorLog  Name = "anchor"   // an Anchor
	Ready      Name = "ready"    // a new node says that it has caught up
)

// AssetOps lists the ops on an asset.
func AssetOps() []Name {
	return []Name{Create, Update, Offer, Accept, Decline, Withdraw, Confirm, Reassign, Close}
}

// OnAsset reports whether n is an op on an asset.
func (n Name) OnAsset() bool { return slices.Contains(AssetOps(), n) }

// Fields lists what the body of an op on an asset may hold.
func (n Name) Fields() []string {
	switch n {
	case Create:
		return []string{"type", "data", "state", "location", "op_id", "if_version", "message"}
	case Update:
		return []string{"data", "state", "location", "confirm_by", "expires", "op_id", "if_version", "message"}
	case Offer:
		return []string{"to", "expires", "lease", "op_id", "if_version", "message"}
	case Reassign:
		return []string{"to", "op_id", "if_version", "message"}
	default:
		return []string{"op_id", "if_version", "message"}
	}
}

// Body holds the fields of every op on an asset. Name.Fields says which op takes which.
type Body struct {
	OpID      string          `json:"op_id,omitempty"`
	IfVersion *uint64         `json:"if_version,omitempty"`
	Message   json.RawMessage `json:"message,omitempty"`
	Type      string          `json:"type,omitempty"`
	Data      json.RawMessage `json:"data,omitempty"`
	State     string          `json:"state,omitempty"`
	Location  json.RawMessage `json:"location,omitempty"` // in any form that the node resolves; null clears it
	ConfirmBy Addressee       `json:"confirm_by,omitempty"`
	To        Addressees      `json:"to,omitempty"`
	Expires   Duration        `json:"expires,omitempty"`
	Lease     Duration        `json:"lease,omitempty"`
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

// ParseObject reads the body of any op. An empty one means {}.
func ParseObject(body []byte) (canon.Value, *Refusal) {
	if len(body) > MaxBodyBytes {
		return canon.Value{}, Refuse(TooLarge, "the op has %d bytes and the limit is %d: keep large content elsewhere and record its hash",
			len(body), MaxBodyBytes)
	}
	if len(trim(body)) == 0 {
		return canon.Value{Kind: canon.Object}, nil
	}
	object, err := canon.Parse(body, MaxDepth)
	if err != nil {
		return object, Refuse(Invalid, "%v", err)
	}
	if object.Kind != canon.Object {
		return canon.Value{}, Refuse(Invalid, "the body must be a JSON object")
	}
	return object, nil
}

// trim drops a byte order mark and the white space around a text.
func trim(text []byte) []byte {
	return bytes.Trim(bytes.TrimPrefix(text, []byte(canon.ByteOrderMark)), " \t\r\n")
}

// Parse reads an op on an asset and checks all that can be checked without the ledger.
// With a refusal, the op_id is still set if it could be read.
func Parse(name Name, asset string, body []byte) (Op, *Refusal) {
	object, refusal := ParseObject(body)
	if refusal != nil {
		return Op{}, refusal
	}
	return FromObject(name, asset, object)
}

// FromObject is Parse for a body that ParseObject has read.
func FromObject(name Name, asset string, object canon.Value) (Op, *Refusal) {
	o := Op{Op: name, Asset: asset}
	var refusal *Refusal
	if o.OpID, refusal = OpIDOf(object); refusal != nil {
		return o, refusal
	}
	if !name.OnAsset() {
		return o, Refuse(Invalid, "%s is not an op: use one of %v", canon.Quote(name), AssetOps())
	}
	if refusal := CheckID(asset); refusal != nil {
		return o, refusal
	}
	allowed := name.Fields()
	for _, field := range object.Items {
		if !slices.Contains(allowed, field.Name) {
			return o, Refuse(Invalid, "%s has no field %s: it takes %s", name, canon.Quote(field.Name), strings.Join(allowed, ", "))
		}
		if refusal := o.set(field); refusal != nil {
			return o, refusal
		}
	}
	return o, o.checkWhole()
}

// OpIDOf is the op_id in a body, or "" if it has none.
func OpIDOf(object canon.Value) (string, *Refusal) {
	field := object.Field("op_id")
	if field.Kind == canon.Absent || field.Kind == canon.Null {
		return "", nil
	}
	return label(field)
}

func (o *Op) set(field canon.Value) (refusal *Refusal) {
	switch {
	case field.Name == "message":
		o.Message = field.JSON()
	case field.Name == "location":
		o.Location = field.JSON()
	case field.Kind == canon.Null: // as if it were left out
	case field.Name == "data":
		o.Data = field.JSON()
	case field.Name == "type":
		o.Type, refusal = label(field)
	case field.Name == "state":
		o.State, refusal = label(field)
	case field.Name == "confirm_by":
		o.ConfirmBy, refusal = addressee(field)
	case field.Name == "to":
		o.To, refusal = addressees(field)
	case field.Name == "expires":
		refusal = fromText(field, &o.Expires)
	case field.Name == "lease":
		refusal = fromText(field, &o.Lease)
	case field.Name == "if_version":
		version, err := strconv.ParseUint(field.Text, 10, 64)
		if field.Kind != canon.Number || err != nil {
			return Refuse(Invalid, "if_version must be a whole number")
		}
		o.IfVersion = &version
	}
	return refusal
}

func (o *Op) checkWhole() *Refusal {
	switch {
	case o.Op == Offer && len(o.To) == 0:
		return Refuse(Invalid, "offer needs to: one or a list of MEMBER/USER, MEMBER or service:MEMBER/NAME")
	case o.Op == Reassign && (len(o.To) != 1 || Actor(o.To[0]).Check() != nil):
		return Refuse(Invalid, "reassign needs to: one MEMBER/USER")
	}
	return nil
}

func label(field canon.Value) (string, *Refusal) {
	if field.Kind != canon.String {
		field.Text = ""
	}
	if refusal := CheckLabel(field.Name, field.Text); refusal != nil {
		return "", refusal
	}
	return field.Text, nil
}

func addressee(v canon.Value) (Addressee, *Refusal) {
	if v.Kind != canon.String {
		return "", Refuse(Invalid, "an addressee must be a string")
	}
	return Addressee(v.Text), Addressee(v.Text).Check()
}

func addressees(field canon.Value) (Addressees, *Refusal) {
	items := []canon.Value{field}
	if field.Kind == canon.Array {
		items = field.Items
	}
	if len(items) > MaxAddressees {
		return nil, Refuse(TooLarge, "to has %d addressees and the limit is %d: offer it to a service", len(items), MaxAddressees)
	}
	var list Addressees
	for _, item := range items {
		to, refusal := addressee(item)
		if refusal != nil {
			return nil, refusal
		}
		if !slices.Contains(list, to) {
			list = append(list, to)
		}
	}
	return list, nil
}

func fromText(field canon.Value, into encoding.TextUnmarshaler) *Refusal {
	if err := into.UnmarshalText([]byte(field.Text)); err != nil {
		return Refuse(Invalid, "%s: %v", field.Name, err)
	}
	return nil
}

// Split takes apart an item of POST /v1/ops: a body with op and asset, or a JWS in a string. For a JWS it returns
// only the body.
func Split(item []byte) (name Name, asset string, body []byte, refusal *Refusal) {
	var token string
	if bytes.HasPrefix(trim(item), []byte(`"`)) && json.Unmarshal(item, &token) == nil && IsSigned([]byte(token)) {
		return "", "", []byte(token), nil
	}
	object, refusal := ParseObject(item)
	if refusal != nil {
		return "", "", nil, refusal
	}
	name, asset, refusal = target(object)
	return name, asset, object.Without("op", "asset").JSON(), refusal
}

func target(object canon.Value) (Name, string, *Refusal) {
	name, asset := object.Field("op"), object.Field("asset")
	if name.Kind != canon.String || asset.Kind != canon.String || !Name(name.Text).OnAsset() {
		return "", "", Refuse(Invalid, "it needs the strings asset and op, one of %v", AssetOps())
	}
	return Name(name.Text), asset.Text, nil
}

// WithOpID gives a body this op_id unless it has one. A JWS, or a body that cannot be read, is returned as it is.
func WithOpID(body []byte, opID string) []byte {
	object, refusal := ParseObject(body)
	if kind := object.Field("op_id").Kind; refusal != nil || kind != canon.Absent && kind != canon.Null {
		return body
	}
	return object.With("op_id", opID).JSON()
}
