package link

// The packets. Numbers are unsigned varints, and strings stand behind their length.
//
//	packet:  kind (1 byte) | asset | seq | deadline | body
//	offer:   count | addressee... | message | count | item...          the body of the Part packets and their Export
//	item:    id | type | state | version | holder | data | location | parent | crossings | count | stop... | set | set
//	stop:    network | id
//	set:     count | (name | digest (32 bytes) | writer | size | type | erased (1 byte) | count | reader...)...
//	answer:  code | id | holder                                        the body of an Answer

import (
	"encoding/binary"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/record"
)

// An offer is cut into packets, so that a full pallet can cross in proofs that each fit a block.
const (
	PartBytes     = 32 << 10
	MaxParts      = 512
	MaxOfferBytes = MaxParts * PartBytes
)

// Kind says what a packet is.
type Kind byte

// The kinds. A network passes over one that it does not know.
const (
	Part   Kind = 'p' // a piece of the offer in the next Export
	Export Kind = 'x' // the last piece of an offer
	Answer Kind = 'a' // what became of an Export
)

// Packet is what one network says to another.
type Packet struct {
	Kind     Kind
	Asset    string  // the exported asset's id at the source
	Seq      uint64  // of its export event there
	Deadline op.Time // of an Export
	Body     []byte
}

// ChainStart is the hash chain before the first packet. It binds every packet to the genesis hashes of both networks, which
// no header shows. A network that has linked the wrong genesis file would store its answers where the sender never looks,
// so it must not be able to take a packet.
func ChainStart(sender, receiver op.Hash) op.Hash {
	return canon.Digest("waybill/link/1", sender[:], receiver[:])
}

// Chain adds a packet to a hash chain.
func Chain(before op.Hash, packet []byte) op.Hash {
	return canon.Digest("waybill/packet/1", before[:], packet)
}

// Split encodes the packet, behind as many Parts as its body needs.
func (p Packet) Split() (packets [][]byte) {
	for ; len(p.Body) > PartBytes; p.Body = p.Body[PartBytes:] {
		packets = append(packets, Packet{Kind: Part, Body: p.Body[:PartBytes]}.encode())
	}
	return append(packets, p.encode())
}

func (p Packet) encode() []byte {
	b := record.AppendBytes(append(make([]byte, 0, 24+len(p.Asset)+len(p.Body)), byte(p.Kind)), p.Asset)
	return append(binary.AppendUvarint(binary.AppendUvarint(b, p.Seq), uint64(p.Deadline)), p.Body...)
}

// ParsePacket reads one that Split wrote. A malformed one has no Kind.
func ParsePacket(b []byte) Packet {
	in := record.NewReader(b)
	p := Packet{Kind: Kind(in.Byte()), Asset: in.Text(), Seq: in.Uvarint(), Deadline: op.Time(in.Uvarint()), Body: in.Rest()}
	if in.Err() != nil || len(p.Body) > PartBytes || len(p.Asset) > op.MaxIDBytes {
		return Packet{}
	}
	return p
}

// AnswerTo is the packet that tells the source what became of the export with that seq.
func AnswerTo(asset string, seq uint64, result op.ExportResult) Packet {
	body := record.AppendBytes(record.AppendBytes(record.AppendBytes(nil, result.Code), result.Asset), result.Holder)
	return Packet{Kind: Answer, Asset: asset, Seq: seq, Body: body}
}

// ParseAnswer reads the body of an Answer from a network.
func ParseAnswer(network string, body []byte) (result op.ExportResult, ok bool) {
	in := record.NewReader(body)
	result = op.ExportResult{Network: network, Code: op.Code(in.Text()), Asset: in.Text(), Holder: op.Actor(in.Text())}
	if result.Code != "" {
		return op.ExportResult{Network: network, Code: result.Code}, in.End() == nil && op.CheckLabel("code", string(result.Code)) == nil
	}
	return result, in.End() == nil && op.CheckID(result.Asset) == nil && op.Addressee(result.Holder).Check() == nil
}

// Offer is an exported asset with all that is packed in it.
type Offer struct {
	To      []op.Addressee
	Message []byte // JSON, or empty
	Items   []Item // the outermost first, and each after its container
}

// Item is an asset as it crosses.
type Item struct {
	ID, Type, State string
	Version         uint64
	Holder          op.Actor
	Data            []byte
	Location        *op.Location
	Parent          uint64 // the index of its container in Items; 0 for the outermost too
	Crossings       uint64 // before this one
	Route           []op.Stop
	Private, Files  op.PrivateSet // digests, writers and readers
}

func appendList[T any](b []byte, list []T, appendOne func([]byte, T) []byte) []byte {
	b = binary.AppendUvarint(b, uint64(len(list)))
	for _, item := range list {
		b = appendOne(b, item)
	}
	return b
}

func readList[T any](in *record.Reader, most int, readOne func(*record.Reader) T) (list []T) {
	count := in.Uvarint()
	if count > uint64(most) {
		in.Fail()
	}
	for ; count > 0 && in.Err() == nil; count-- {
		list = append(list, readOne(in))
	}
	return list
}

// Encode is the body of the offer's packet.
func (o *Offer) Encode() []byte {
	b := appendList(make([]byte, 0, 512), o.To, record.AppendBytes[op.Addressee])
	return appendList(record.AppendBytes(b, o.Message), o.Items, appendItem)
}

func appendItem(b []byte, it Item) []byte {
	b = binary.AppendUvarint(record.AppendBytes(record.AppendBytes(record.AppendBytes(b, it.ID), it.Type), it.State), it.Version)
	b = row.AppendLocation(record.AppendBytes(record.AppendBytes(b, it.Holder), it.Data), it.Location)
	b = binary.AppendUvarint(binary.AppendUvarint(b, it.Parent), it.Crossings)
	b = appendList(b, it.Route, func(b []byte, s op.Stop) []byte { return record.AppendBytes(record.AppendBytes(b, s.Network), s.Asset) })
	return appendSet(appendSet(b, it.Private), it.Files)
}

func appendSet(b []byte, set op.PrivateSet) []byte {
	return appendList(b, set.Names(), func(b []byte, name string) []byte {
		p, erased := set[name], byte(0)
		if p.Erased {
			erased = 1
		}
		b = record.AppendBytes(append(record.AppendBytes(b, name), p.Digest[:]...), p.Writer)
		b = append(record.AppendBytes(binary.AppendUvarint(b, uint64(p.Size)), p.Type), erased)
		return appendList(b, p.Readers, record.AppendBytes[string])
	})
}

// ParseOffer reads what Encode wrote. It trusts nothing, since one faulty network must not harm another's ledger: what it
// returns is within the limits of an asset, and its JSON is canonical.
func ParseOffer(body []byte) (o Offer, ok bool) {
	in := record.NewReader(body)
	o.To = readList(&in, op.MaxAddressees, func(in *record.Reader) op.Addressee {
		to := op.Addressee(in.Text())
		failUnless(in, to.Check() == nil)
		return to
	})
	if o.Message = in.Bytes(); len(o.Message) > 0 {
		o.Message = canonical(&in, o.Message, op.MaxBodyBytes)
	}
	o.Items = readList(&in, 1+op.MaxContents, readItem)
	for i, it := range o.Items {
		failUnless(&in, it.Parent < uint64(max(1, i)))
	}
	return o, in.End() == nil && len(o.To) > 0 && len(o.Items) > 0
}

func failUnless(in *record.Reader, holds bool) {
	if !holds {
		in.Fail()
	}
}

func canonical(in *record.Reader, text []byte, most int) []byte {
	value, err := canon.Parse(text, op.MaxDepth)
	if err != nil {
		in.Fail()
		return nil
	}
	text = value.JSON()
	failUnless(in, len(text) <= most)
	return text
}

func isLabel(text string) bool { return op.CheckLabel("", text) == nil }

func readItem(in *record.Reader) Item {
	it := Item{
		ID: in.Text(), Type: in.Text(), State: in.Text(), Version: in.Uvarint(), Holder: op.Actor(in.Text()),
		Data: canonical(in, in.Bytes(), op.MaxDataBytes), Location: row.ReadLocation(in), Parent: in.Uvarint(), Crossings: in.Uvarint(),
	}
	it.Route = readList(in, op.MaxRoute, func(in *record.Reader) op.Stop {
		stop := op.Stop{Network: in.Text(), Asset: in.Text()}
		failUnless(in, op.CheckName("network", stop.Network) == nil && op.CheckID(stop.Asset) == nil)
		return stop
	})
	it.Private, it.Files = readSet(in), readSet(in)
	failUnless(in, op.CheckID(it.ID) == nil && op.Addressee(it.Holder).Check() == nil)
	failUnless(in, (it.Type == "" || isLabel(it.Type)) && (it.State == "" || isLabel(it.State)))
	return it
}

func readSet(in *record.Reader) (set op.PrivateSet) {
	readList(in, op.MaxPrivateNames, func(in *record.Reader) string {
		name, p := in.Text(), op.Private{}
		copy(p.Digest[:], in.Take(uint64(len(p.Digest))))
		p.Writer, p.Size, p.Type, p.Erased = in.Text(), int64(in.Uvarint()), in.Text(), in.Byte() == 1
		p.Readers = readList(in, op.MaxReaders+1, (*record.Reader).Text)
		failUnless(in, op.CheckPrivateName(name) == nil && 0 <= p.Size && p.Size <= op.MaxFileBytes && (p.Type == "" || isLabel(p.Type)))
		failUnless(in, slices.Contains(p.Readers, p.Writer) && !slices.ContainsFunc(p.Readers, func(reader string) bool { return !isLabel(reader) }))
		if set == nil {
			set = op.PrivateSet{}
		}
		set[name] = p
		return name
	})
	return set
}
