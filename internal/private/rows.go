package private

// The rows in the broker's store, behind store.Private and eight bytes of a hash of the network's name:
//
//	'c'                           ->  the seq up to which the ledger has been followed (8 bytes)
//	'i' ref                       ->  item: a version that this member may read
//	's' ref ticket                ->  item: the content of an op that this node has not seen take effect
//	'u' writer                    ->  the bytes that this node holds of what that member wrote (8 bytes)
//	'w' kind writer 0 seq(8) ref  ->  nothing: the item lacks its content
//
//	ref    kind ('v' or 'f') asset 0 name 0 writer 0 digest(32)
//	item   seq, size, the number of readers (uvarints), each reader (bytes), [ salt(32) content ]
//
// The content is a value's JSON, or the name of a file in the vault's directory.

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	tableCursor = 'c'
	tableItems  = 'i'
	tableStaged = 's'
	tableUsage  = 'u'
	tableWants  = 'w'

	// itemOverhead and fileOverhead are counted beside the content, so that small items cannot pass the limit unseen.
	itemOverhead = 256
	fileOverhead = 4096
)

// Kind tells values from files.
type Kind byte

// The kinds.
const (
	Value Kind = 'v'
	File  Kind = 'f'
)

// Ref names one version of a value or a file. The writer is part of it, so a member that copies another's digest into an
// op of its own names content that no node has.
type Ref struct {
	Kind                Kind
	Asset, Name, Writer string
	Digest              op.Hash
}

// RefOf names an entry of an asset or an event.
func RefOf(kind Kind, asset, name string, p op.Private) Ref {
	return Ref{Kind: kind, Asset: asset, Name: name, Writer: p.Writer, Digest: p.Digest}
}

// Series names all the versions that the writer has written under the name.
func (r Ref) Series() row.PrivateSeries {
	w := row.PrivateSeries{Asset: r.Asset, Field: op.PrivateField, Name: r.Name, Writer: r.Writer}
	if r.Kind == File {
		w.Field = op.FilesField
	}
	return w
}

func (r Ref) appendSeries(b []byte) []byte {
	b = append(b, byte(r.Kind))
	for _, part := range [...]string{r.Asset, r.Name, r.Writer} {
		b = append(append(b, part...), 0)
	}
	return b
}

func (r Ref) append(b []byte) []byte { return append(r.appendSeries(b), r.Digest[:]...) }

func parseRef(b []byte) (r Ref, ok bool) {
	if len(b) == 0 {
		return r, false
	}
	parts := bytes.SplitN(b[1:], []byte{0}, 4)
	if len(parts) != 4 || len(parts[3]) != len(r.Digest) {
		return r, false
	}
	r = Ref{Kind(b[0]), string(parts[0]), string(parts[1]), string(parts[2]), op.Hash(parts[3])}
	return r, r.Kind == Value || r.Kind == File
}

// Item is a version that this node's member may read.
type Item struct {
	Ref
	Seq     uint64 // of the last event that wrote it
	Size    int64  // of a file
	Readers []string
	Salt    op.Hash
	Content []byte // a value's JSON, or a file's name in the vault; nil while the node lacks it
}

// HasContent reports whether the node has the content.
func (it *Item) HasContent() bool { return it != nil && it.Content != nil }

// cost is what the item counts against its writer's limit once it is held.
func (it *Item) cost() int64 {
	if it.Kind == File {
		return it.Size + fileOverhead
	}
	return int64(len(it.Content) + itemOverhead)
}

func (it *Item) encode() []byte {
	b := make([]byte, 0, 96+len(it.Content))
	b = binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(b, it.Seq), uint64(it.Size)), uint64(len(it.Readers)))
	for _, reader := range it.Readers {
		b = record.AppendBytes(b, reader)
	}
	if !it.HasContent() {
		return b
	}
	return append(append(b, it.Salt[:]...), it.Content...)
}

func decodeItem(ref, value []byte) (*Item, error) {
	in := record.NewReader(value)
	parsed, ok := parseRef(ref)
	it := &Item{Ref: parsed, Seq: in.Uvarint(), Size: int64(in.Uvarint())}
	for n := in.Uvarint(); n > 0 && in.Err() == nil; n-- {
		it.Readers = append(it.Readers, in.Text())
	}
	if in.Len() > 0 {
		copy(it.Salt[:], in.Take(uint64(len(it.Salt))))
		it.Content = bytes.Clone(in.Rest())
	}
	if !ok || in.Err() != nil {
		return nil, store.Damaged("a private value", record.ErrMalformed)
	}
	return it, nil
}

func (v *Vault) table(table byte) []byte {
	return append(append(make([]byte, 0, 160), v.prefix...), table)
}

func (v *Vault) wantsPrefix(q queueID) []byte {
	return append(append(append(v.table(tableWants), byte(q.kind)), q.writer...), 0)
}

func (v *Vault) wantKey(it *Item) []byte {
	return it.append(binary.BigEndian.AppendUint64(v.wantsPrefix(queueID{it.Kind, it.Writer}), it.Seq))
}

// item returns nil if there is no such row.
func (v *Vault) item(ref Ref) (*Item, error) {
	key := ref.append(v.table(tableItems))
	value, found, err := v.opt.Store.Get(key)
	if !found {
		return nil, err
	}
	return decodeItem(key[len(v.prefix)+1:], value)
}

// scan visits the items or the staged items whose refs start with from. A staged item's key ends with its ticket.
func (v *Vault) scan(table byte, from []byte, visit func(key []byte, it *Item) error) error {
	return v.opt.Store.ScanPrefix(append(v.table(table), from...), func(key, value []byte) (bool, error) {
		ref := key[len(v.prefix)+1:]
		if table == tableStaged {
			ref = ref[:max(0, len(ref)-ticketSize)]
		}
		it, err := decodeItem(ref, value)
		if err == nil {
			err = visit(slices.Clone(key), it)
		}
		return true, err
	})
}
