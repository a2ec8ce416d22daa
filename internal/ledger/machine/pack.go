package machine

// The ledger's transactions. Numbers are unsigned varints, and strings stand behind their length.
//
//	tick:  1 | 't' | height
//	pack:  1 | 'p' | node | epoch | first | attempt | count | entry... | signature (64 bytes)
//	       1 | 'q' | node | epoch | first | attempt | switches | count | entry... | signature, if switches is not 0
//	entry: admin (1 byte) | op | subject | user | location | body

import (
	"crypto/ed25519"
	"encoding/binary"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/record"
)

// Limits of a pack.
const (
	MaxPackOps   = 1000
	MaxPackBytes = 512 << 10
)

const (
	txFormat = 1
	kindTick = 't'
	kindPack = 'p'

	kindPackWithSwitches = 'q' // from rules 2 on
)

// Tick is a transaction that asks for another block after its own, which will have a fresh time. The height only
// makes it differ from earlier ticks.
func Tick(height int64) []byte {
	return binary.AppendUvarint([]byte{txFormat, kindTick}, uint64(height))
}

// ParseTick reads what Tick wrote.
func ParseTick(tx []byte) (height int64, ok bool) {
	in := record.NewReader(tx)
	ok = in.Byte() == txFormat && in.Byte() == kindTick
	return int64(in.Uvarint()), ok && in.End() == nil
}

// Pack is a run of one node's ops under its signature.
type Pack struct {
	Node    string
	Epoch   uint64
	First   uint64 // the n of the first entry
	Attempt uint64 // makes a pack that is sent again differ, so that no mempool takes it for one that it has seen
	Entries [][]byte
	// Switches is that of its node's row.CurrentEpoch when the pack was made. See Superseded.
	Switches uint64

	signed, signature []byte
}

// Direct reports whether its node sends it to every validator itself, so that others need not. An odd Attempt says so.
func (p *Pack) Direct() bool { return p.Attempt%2 == 1 }

// End is the n after that of the last entry.
func (p *Pack) End() uint64 { return p.First + uint64(len(p.Entries)) }

// Superseded reports whether the ledger has switched to another epoch of the pack's node since the pack was made. Such
// a pack is never taken. Otherwise ops that a node lost in a restore, and that a peer still holds, could take effect
// after newer ones. Epochs are not compared as numbers, because they come from a clock that may have been wrong.
func (p *Pack) Superseded(current row.CurrentEpoch) bool {
	return !p.IsSignal() && p.Epoch != current.Epoch && p.Switches < current.Switches
}

// Sign returns the pack as a transaction.
func (p *Pack) Sign(network string, key ed25519.PrivateKey) []byte {
	size := len(p.Node) + 7*binary.MaxVarintLen64 + ed25519.SignatureSize
	for _, entry := range p.Entries {
		size += binary.MaxVarintLen32 + len(entry)
	}
	kind, numbers := byte(kindPack), []uint64{p.Epoch, p.First, p.Attempt}
	if p.Switches != 0 {
		kind, numbers = kindPackWithSwitches, append(numbers, p.Switches)
	}
	tx := record.AppendBytes(append(make([]byte, 0, size), txFormat, kind), p.Node)
	for _, n := range append(numbers, uint64(len(p.Entries))) {
		tx = binary.AppendUvarint(tx, n)
	}
	for _, entry := range p.Entries {
		tx = record.AppendBytes(tx, entry)
	}
	return append(tx, ed25519.Sign(key, packMessage(network, tx))...)
}

func packMessage(network string, signed []byte) []byte {
	return canon.Message("waybill/pack/1", []byte(network), signed)
}

// ParsePackHeader reads all of a pack but its entries, and so does not say whether those are well formed.
func ParsePackHeader(tx []byte) (p Pack, ok bool) {
	p, in := readPackHeader(tx)
	return p, in.Err() == nil
}

// readPackHeader returns a reader of what follows, which has failed if tx is no pack.
func readPackHeader(tx []byte) (p Pack, in record.Reader) {
	split := max(0, len(tx)-ed25519.SignatureSize)
	in = record.NewReader(tx[:split])
	format, kind := in.Byte(), in.Byte()
	if len(tx) > MaxPackBytes || format != txFormat || kind != kindPack && kind != kindPackWithSwitches {
		in.Fail()
		return p, in
	}
	p = Pack{Node: in.Text(), Epoch: in.Uvarint(), First: in.Uvarint(), Attempt: in.Uvarint(), signed: tx[:split], signature: tx[split:]}
	if kind == kindPackWithSwitches {
		p.Switches = in.Uvarint()
		if p.Switches == 0 {
			in.Fail()
		}
	}
	return p, in
}

// ParsePack reads a pack without checking its signature. The pack points into tx.
func ParsePack(tx []byte) (p Pack, ok bool) {
	p, in := readPackHeader(tx)
	count := in.Uvarint()
	if count > MaxPackOps {
		return p, false
	}
	p.Entries = make([][]byte, count)
	for i := range p.Entries {
		p.Entries[i] = in.Bytes()
	}
	return p, in.End() == nil && p.End() > p.First
}

// Sender is the node that signed the pack, or nil if no node in the directory did.
func (p *Pack) Sender(d *op.Directory) *op.Node {
	node := d.Node(p.Node)
	if node == nil || !node.Key.Verify(packMessage(d.Network, p.signed), p.signature) {
		return nil
	}
	return node
}

// Entry is an op as its node vouches for it.
type Entry struct {
	Admin    bool
	Op       op.Name // "" if Body is a JWS
	Subject  string
	User     string
	Location *op.Location // what the body's location resolves to
	Body     []byte
}

// Append appends the entry.
func (e *Entry) Append(b []byte) []byte {
	var admin byte
	if e.Admin {
		admin = 1
	}
	b = record.AppendBytes(record.AppendBytes(record.AppendBytes(append(b, admin), e.Op), e.Subject), e.User)
	return append(row.AppendLocation(b, e.Location), e.Body...)
}

func parseEntry(b []byte) (Entry, error) {
	in := record.NewReader(b)
	e := Entry{Admin: in.Byte() == 1, Op: op.Name(in.Text()), Subject: in.Text(), User: in.Text(), Location: row.ReadLocation(&in), Body: in.Rest()}
	return e, in.Err()
}
