// Package parse reads ops as clients send them, in JSON or as a JWS. What it takes and refuses is part of the rules.
package parse

import (
	"bytes"
	"encoding"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Object reads the body of any op. An empty one means {}.
func (s *Syntax) Object(body []byte) (canon.Value, *op.Refusal) {
	if len(body) > s.MaxBodyBytes {
		return canon.Value{}, op.Refuse(op.TooLarge, "the op has %d bytes and the limit is %d: keep large content elsewhere and record its hash",
			len(body), s.MaxBodyBytes)
	}
	if len(canon.Trim(body)) == 0 {
		return canon.Value{Kind: canon.Object}, nil
	}
	object, err := canon.Parse(body, s.MaxDepth)
	if err != nil {
		return object, op.Refuse(op.Invalid, "%v", err)
	}
	if object.Kind != canon.Object {
		return canon.Value{}, op.Refuse(op.Invalid, "the body must be a JSON object")
	}
	return object, nil
}

// Op reads an op on an asset from its Object, and checks all that can be checked without the ledger.
// With a refusal, the op_id is still set if it could be read.
func (s *Syntax) Op(name op.Name, asset string, object canon.Value) (op.Op, *op.Refusal) {
	o := op.Op{Op: name, Asset: asset}
	var refusal *op.Refusal
	if o.OpID, refusal = OpID(object); refusal != nil {
		return o, refusal
	}
	allowed, known := s.Ops[name]
	if !known {
		return o, op.Refuse(op.Invalid, "%s is not an op: use one of %v", canon.Quote(name), s.names())
	}
	if refusal := op.RefusalOf(op.CheckID(asset)); refusal != nil {
		return o, refusal
	}
	if s.NoNonCharacters && name == op.Create && HasNonCharacter(asset) {
		return o, op.Refuse(op.Invalid, "%s holds a Unicode non-character, such as U+FFFE: choose another id", canon.Quote(asset))
	}
	for _, field := range object.Items {
		if !slices.Contains(allowed, field.Name) {
			return o, op.Refuse(op.Invalid, "%s has no field %s: it takes %s", name, canon.Quote(field.Name), strings.Join(allowed, ", "))
		}
		if refusal := s.set(&o, field); refusal != nil {
			return o, refusal
		}
	}
	return o, checkWhole(&o)
}

// HasNonCharacter reports whether text holds one of Unicode's, such as U+FFFE.
func HasNonCharacter(text string) bool { return strings.ContainsFunc(text, isNonCharacter) }

func isNonCharacter(r rune) bool { return 0xfdd0 <= r && r <= 0xfdef || r&0xfffe == 0xfffe }

// OpID is the op_id in a body, or "" if it has none.
func OpID(object canon.Value) (string, *op.Refusal) {
	field := object.Field("op_id")
	if field.Kind == canon.Absent || field.Kind == canon.Null {
		return "", nil
	}
	return label(field)
}

func (s *Syntax) set(o *op.Op, field canon.Value) (refusal *op.Refusal) {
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
	case field.Name == "as":
		o.As, refusal = addressee(field)
	case field.Name == "assets":
		o.Assets, refusal = assetIDs(field)
	case field.Name == op.PrivateField:
		o.Private, refusal = s.privateSet(o.Op, field)
	case field.Name == op.FilesField:
		o.Files, refusal = s.privateSet(o.Op, field)
	case field.Name == "network" || field.Name == SignedNetworkField:
		o.Network, refusal = networkName(o.Network, field)
	case field.Name == "to":
		o.To, refusal = s.addressees(field)
	case field.Name == "expires":
		refusal = fromText(field, &o.Expires)
	case field.Name == "lease":
		refusal = fromText(field, &o.Lease)
	case field.Name == "if_version":
		version, err := strconv.ParseUint(field.Text, 10, 64)
		if field.Kind != canon.Number || err != nil {
			return op.Refuse(op.Invalid, "if_version must be a whole number")
		}
		o.IfVersion = &version
	}
	return refusal
}

func checkWhole(o *op.Op) *op.Refusal {
	switch {
	case o.Op == op.Offer && len(o.To) == 0:
		return op.Refuse(op.Invalid, "offer needs to: one or a list of MEMBER/USER, MEMBER or service:MEMBER/NAME")
	case o.Op == op.Export && (o.Network == "" || len(o.To) == 0):
		return op.Refuse(op.Invalid, "export needs network, the name of a linked one (%s in a signed op), and to: who may accept it there", SignedNetworkField)
	case o.Op == op.Reassign && (len(o.To) != 1 || op.Actor(o.To[0]).Check() != nil):
		return op.Refuse(op.Invalid, "reassign needs to: one MEMBER/USER")
	case (o.Op == op.Pack || o.Op == op.Unpack) && len(o.Assets) == 0:
		return op.Refuse(op.Invalid, "%s needs assets: a list of asset ids", o.Op)
	case o.Op == op.Erase && len(o.Private)+len(o.Files) == 0:
		return op.Refuse(op.Invalid, "erase needs private or files: a list of names")
	}
	return nil
}

func label(field canon.Value) (string, *op.Refusal) {
	if field.Kind != canon.String {
		field.Text = ""
	}
	if refusal := op.RefusalOf(op.CheckLabel(field.Name, field.Text)); refusal != nil {
		return "", refusal
	}
	return field.Text, nil
}

// SignedNetworkField stands for an export's network in a signed op, whose own network is the one that it is signed for.
const SignedNetworkField = "to_network"

func networkName(earlier string, field canon.Value) (string, *op.Refusal) {
	if earlier != "" || field.Kind != canon.String {
		return "", op.Refuse(op.Invalid, "give the name of one network, as a string")
	}
	return field.Text, op.RefusalOf(op.CheckName("network", field.Text))
}

func addressee(v canon.Value) (op.Addressee, *op.Refusal) {
	if v.Kind != canon.String {
		return "", op.Refuse(op.Invalid, "an addressee must be a string")
	}
	return op.Addressee(v.Text), op.RefusalOf(op.Addressee(v.Text).Check())
}

func (s *Syntax) addressees(field canon.Value) (op.Addressees, *op.Refusal) {
	items := []canon.Value{field}
	if field.Kind == canon.Array {
		items = field.Items
	}
	if len(items) > s.MaxAddressees {
		return nil, op.Refuse(op.TooLarge, "to has %d addressees and the limit is %d: offer it to a service", len(items), s.MaxAddressees)
	}
	var list op.Addressees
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

// assetIDs reads a list of ids, and drops repeats.
func assetIDs(field canon.Value) (ids []string, _ *op.Refusal) {
	isNotString := func(item canon.Value) bool { return item.Kind != canon.String }
	if field.Kind != canon.Array || slices.ContainsFunc(field.Items, isNotString) {
		return nil, op.Refuse(op.Invalid, `assets must be a list of strings, such as ["carton-1"]`)
	}
	seen := make(map[string]bool, len(field.Items))
	for _, item := range field.Items {
		if refusal := op.RefusalOf(op.CheckID(item.Text)); refusal != nil {
			return nil, refusal
		}
		if !seen[item.Text] {
			ids, seen[item.Text] = append(ids, item.Text), true
		}
	}
	return ids, nil
}

func fromText(field canon.Value, into encoding.TextUnmarshaler) *op.Refusal {
	if err := into.UnmarshalText([]byte(field.Text)); err != nil {
		return op.Refuse(op.Invalid, "%s: %v", field.Name, err)
	}
	return nil
}

// Item takes apart an item of POST /v1/ops: a body with op and asset, or a JWS in a string. For a JWS it returns
// only the body.
func Item(item []byte) (name op.Name, asset string, body []byte, refusal *op.Refusal) {
	var token string
	if bytes.HasPrefix(canon.Trim(item), []byte(`"`)) && json.Unmarshal(item, &token) == nil && IsJWS([]byte(token)) {
		return "", "", []byte(token), nil
	}
	object, refusal := Object(item)
	if refusal != nil {
		return "", "", nil, refusal
	}
	name, asset, refusal = clientSyntax.target(object)
	return name, asset, object.Without("op", "asset").JSON(), refusal
}

func (s *Syntax) target(object canon.Value) (op.Name, string, *op.Refusal) {
	name, asset := object.Field("op"), object.Field("asset")
	if name.Kind != canon.String || asset.Kind != canon.String || s.Ops[op.Name(name.Text)] == nil {
		return "", "", op.Refuse(op.Invalid, "it needs the strings asset and op, one of %v", s.names())
	}
	return op.Name(name.Text), asset.Text, nil
}

// WithOpID gives a body this op_id unless it has one. A JWS, or a body that cannot be read, is returned as it is.
func WithOpID(body []byte, opID string) []byte {
	object, refusal := Object(body)
	if kind := object.Field("op_id").Kind; refusal != nil || kind != canon.Absent && kind != canon.Null {
		return body
	}
	return object.With("op_id", opID).JSON()
}
