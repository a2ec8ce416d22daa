package row

// Assets and events are hashed, so their JSON is written here in canonical form and not left to encoding/json.
// Data and Body must be canonical already.

import (
	"bytes"
	"encoding/hex"
	"strconv"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// object is a JSON object that has been opened and not closed.
type object []byte

func (o object) name(name string) object {
	if o[len(o)-1] != '{' {
		o = append(o, ',')
	}
	return append(append(append(o, '"'), name...), '"', ':')
}

func (o object) raw(name string, value []byte) object { return append(o.name(name), value...) }
func (o object) text(name, value string) object       { return canon.AppendString(o.name(name), value) }
func (o object) number(name string, n uint64) object  { return strconv.AppendUint(o.name(name), n, 10) }
func (o object) flag(name string, set bool) object    { return strconv.AppendBool(o.name(name), set) }
func (o object) open() object                         { return append(o, '{') }
func (o object) close() object                        { return append(o, '}') }

// optional leaves out an empty string.
func (o object) optional(name, value string) object {
	if value == "" {
		return o
	}
	return o.text(name, value)
}

// time leaves out a zero.
func (o object) time(name string, t op.Time) object {
	if t == 0 {
		return o
	}
	text, _ := t.AppendText(append(o.name(name), '"')) // It never fails.
	return append(text, '"')
}

// duration leaves out a zero.
func (o object) duration(name string, d op.Duration) object {
	if d == 0 {
		return o
	}
	return o.text(name, d.String())
}

func (o object) addressees(name string, list []op.Addressee) object {
	o = append(o.name(name), '[')
	for i, to := range list {
		if i > 0 {
			o = append(o, ',')
		}
		o = canon.AppendString(o, to)
	}
	return append(o, ']')
}

func nullable[T any](o object, name string, value *T, write func(T, []byte) []byte) object {
	if value == nil {
		return append(o.name(name), "null"...)
	}
	return write(*value, o.name(name))
}

// AssetJSON is the asset as the ledger stores and proves it.
func AssetJSON(a *op.Asset) []byte {
	o := make(object, 0, 320+len(a.Data)).open().text("asset", a.Asset).text("type", a.Type).number("version", a.Version).
		text("state", a.State).flag("closed", a.Closed).text("holder", string(a.Holder)).raw("data", a.Data)
	o = nullable(o, "location", a.Location, appendPlace)
	o = nullable(o, "offer", a.Offer, appendOffer)
	o = nullable(o, "lease", a.Lease, appendLease)
	o = nullable(o, "pending", a.Pending, appendPending)
	o = o.time("created", a.Created).time("updated", a.Updated)
	if a.Model != 0 {
		o = o.number("model", a.Model)
	}
	o = o.optional("parent", a.Parent)
	if a.Contains != 0 {
		o = o.number("contains", a.Contains)
	}
	return o.private(op.PrivateField, a.Private).private(op.FilesField, a.Files).crossing(a).close()
}

func appendPlace(l op.Location, b []byte) []byte {
	text, _ := l.MarshalJSON() // It never fails.
	return append(b, text...)
}

func appendOffer(f op.OpenOffer, b []byte) []byte {
	return object(b).open().addressees("to", f.To).time("expires", f.Expires).duration("for", f.For).
		duration("lease", f.Lease).number("seq", f.Seq).close()
}

func appendLease(l op.Lease, b []byte) []byte {
	return object(b).open().time("expires", l.Expires).duration("duration", l.Duration).text("from", string(l.From)).
		addressees("to", l.To).duration("offer_for", l.OfferFor).optional("state", l.State).close()
}

func appendPending(w op.WaitingUpdate, b []byte) []byte {
	o := object(b).open().text("confirm_by", string(w.ConfirmBy)).text("actor", string(w.Actor)).time("expires", w.Expires)
	if w.Data != nil {
		o = o.raw("data", w.Data)
	}
	if w.State != "" {
		o = o.text("state", w.State)
	}
	if w.Location != nil {
		o = appendPlace(*w.Location, o.name("location"))
	}
	if w.ClearLocation {
		o = o.flag("clear_location", true)
	}
	return o.number("seq", w.Seq).private(op.PrivateField, w.Private).private(op.FilesField, w.Files).close()
}

// HashOfEvent reads the hash in what SealEvent wrote, without parsing the rest.
func HashOfEvent(event []byte) (hash op.Hash, err error) {
	_, rest, _ := bytes.Cut(event, []byte(`"hash":"`))
	err = hash.UnmarshalText(rest[:min(len(rest), 2*len(hash))])
	return hash, err
}

// SealEvent sets the event's Hash and returns the event as the ledger stores and proves it. The hash covers the
// network's name and that JSON with a hash of zeros.
func SealEvent(e *op.Event, network string) []byte {
	o := make(object, 0, 400+len(e.Body)+len(e.Signature)).open().number("seq", e.Seq).number("height", uint64(e.Height)).time("time", e.Time)
	o = append(o.name("hash"), '"')
	at := len(o)
	o = append(append(o, bytes.Repeat([]byte{'0'}, 2*len(e.Hash))...), '"').text("op", string(e.Op))
	if e.OpID != "" {
		o = o.text("op_id", e.OpID)
	}
	o = o.text("asset", e.Asset).number("version", e.Version).text("actor", string(e.Actor)).text("signed_by", e.SignedBy)
	if e.Holder != "" {
		o = o.summary(e.Type, e.State, e.Holder, e.PreviousHolder)
	}
	if e.Key != nil {
		o = o.text("signature", e.Signature).text("key", e.Key.String())
	}
	o = o.raw("body", e.Body).private(op.PrivateField, e.Private).private(op.FilesField, e.Files).close()
	e.Hash = canon.Digest("waybill/event/1", []byte(network), o)
	hex.Encode(o[at:], e.Hash[:])
	return o
}
