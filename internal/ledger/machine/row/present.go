package row

// The values that keep the present state whole when history is pruned.

import (
	"bytes"
	"encoding/binary"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/record"
)

// Current is an asset as it is now. While the node has its last event, the row in Assets points to that event's record,
// so an op writes the state once. Otherwise the row holds a record itself, which has no Event.
//
//	seq (8 bytes) | creator
//	seq (8 bytes) | creator | 0 | record
//
// The seq is 0 if the asset came in a snapshot.
type Current struct {
	Record
	Creator string // a member
}

// CurrentAt is the value that points to an event's record.
func CurrentAt(seq uint64, creator string) []byte { return Key{}.Number(seq).Text(creator) }

// Detached is the value that needs no event.
func (c Current) Detached() []byte {
	c.Event, c.Asks = nil, nil
	return append(Key{}.Number(c.Seq).Name(c.Creator), c.Encode()...)
}

// CreatorOf reads only that from a value of Assets.
func CreatorOf(value []byte) string {
	creator, _, _ := bytes.Cut(value[min(len(value), 8):], []byte{0})
	return string(creator)
}

// GetCurrent reads an asset.
func GetCurrent(r Reader, id string) (Current, bool) {
	value := r.Get(Assets.Key().Text(id))
	if value == nil {
		return Current{}, false
	}
	return DecodeCurrent(r, id, value), true
}

// DecodeCurrent reads a value of Assets, and the record that it may point to. The result may point into value.
func DecodeCurrent(r Reader, id string, value []byte) Current {
	c := Current{Creator: CreatorOf(value)}
	end := 8 + len(c.Creator)
	if len(value) <= end {
		c.Record = GetRecord(r, Number(value))
		return c
	}
	var err error
	if c.Record, err = DecodeRecord(Number(value), value[end+1:]); err != nil {
		r.Fail(Assets.Key().Text(id), err)
	}
	c.Event = nil
	return c
}

// AppendCreator adds an asset to a value of Creators.
//
//	(id | member)...
func AppendCreator(list []byte, id, member string) []byte {
	return record.AppendBytes(record.AppendBytes(list, id), member)
}

// EachCreator visits the assets in a value of Creators.
func EachCreator(list []byte, visit func(id, member string)) error {
	in := record.NewReader(list)
	for in.Len() > 0 {
		visit(in.Text(), in.Text())
	}
	return in.Err()
}

// AppendListed adds the retry to a value of RetryLists. It leaves out the detail, whose wording may differ between
// releases, and the op_id, which whoever asks for it knows.
//
//	(RetryKey | until | digest (32 bytes) | seq | code)...
func (r Retry) AppendListed(list []byte, key Key) []byte {
	list = append(binary.AppendUvarint(append(list, key...), uint64(r.Until)), r.Digest[:]...)
	return record.AppendBytes(binary.AppendUvarint(list, r.Seq), r.Code)
}

// EachListed visits the retries in a value of RetryLists, in the order in which they were written.
func EachListed(list []byte, visit func(Key, Retry)) error {
	in := record.NewReader(list)
	for in.Len() > 0 {
		key, retry := in.Take(RetryKeySize), Retry{Until: op.Time(in.Uvarint())}
		copy(retry.Digest[:], in.Take(uint64(len(retry.Digest))))
		retry.Seq, retry.Code = in.Uvarint(), op.Code(in.Text())
		if in.Err() != nil || Table(key[0]) != Retries {
			return record.ErrMalformed
		}
		visit(key, retry)
	}
	return nil
}
