package route

import (
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/record"
)

// A Change is stored and sent as below. "bytes" stand behind their length; places and fences are as geo writes them.
//
//	head      1 byte     version << 1 | gone
//	id        16 bytes   the kind, then zeros (node), an S2 cell and zeros (cell, echo), or a hash
//
// and, unless the fact is gone, by its kind:
//
//	node      mode 1 byte, area bytes, a count of listeners 1 byte, and for each: listener bytes, address bytes
//	fallback  filter bytes
//	location  place bytes
//	interest  flags 1 byte, filter bytes, group bytes, [subscriber 16 bytes], fence bytes
const formatVersion = 1

const (
	flagOnline = 1 << iota
	flagExact
	flagSubscriber
	flagsEnd
)

// Append appends the encoded change to b. The encoding does not hold its own length.
func (c Change) Append(b []byte) []byte {
	f := c.fact
	b = append(append(b, formatVersion<<1|bitIf(c.Gone, 1)), f.id[:]...)
	if c.Gone {
		return b
	}
	switch c.Kind() {
	case KindNode:
		return appendListeners(record.AppendBytes(append(b, byte(f.mode)), fenceOf(f.area).Append(nil)), f.listeners)
	case KindFallback:
		return record.AppendBytes(b, f.filter)
	case KindLocation:
		return record.AppendBytes(b, f.place.Append(nil))
	case KindInterest:
		return f.appendInterest(b, bitIf(f.online, flagOnline), f.fence)
	default:
		return b
	}
}

func (f *fact) appendInterest(b []byte, flags byte, fence *geo.Fence) []byte {
	located := f.subscriber != id{}
	b = append(b, flags|bitIf(f.exact, flagExact)|bitIf(located, flagSubscriber))
	b = record.AppendBytes(record.AppendBytes(b, f.filter), f.group)
	if located {
		b = append(b, f.subscriber[:]...)
	}
	return record.AppendBytes(b, fence.Append(nil))
}

func bitIf(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// Decode reads what Change.Append wrote. It is safe on any input, and keeps no part of b.
func Decode(b []byte) (Change, error) {
	r := record.NewReader(b)
	head := r.Byte()
	if r.Err() == nil && head>>1 != formatVersion {
		return Change{}, fmt.Errorf("an announcement has format %d, and this release reads %d: upgrade the older node", head>>1, formatVersion)
	}
	c := Change{fact: &fact{id: readID(&r)}, Gone: head&1 != 0}
	var err error
	if !c.Gone && r.Err() == nil {
		err = c.fact.read(&r)
	}
	if malformed := r.End(); malformed != nil {
		err = malformed
	}
	if err != nil {
		return Change{}, fmt.Errorf("read an announcement: %w", err)
	}
	return c, nil
}

func readID(r *record.Reader) (i id) {
	copy(i[:], r.Take(uint64(len(i))))
	var valid bool
	switch i.kind() {
	case KindNode:
		valid = i == id{byte(KindNode)}
	case KindCell, KindEcho:
		valid = i.cell().IsValid() && i.cell().Level() == cellLevel && i == cellID(i.kind(), i.cell())
	case KindFallback, KindLocation, KindInterest:
		valid = true
	}
	if !valid {
		r.Fail()
	}
	return i
}

func (f *fact) read(r *record.Reader) (err error) {
	switch f.id.kind() {
	case KindNode:
		f.mode = Mode(r.Byte())
		if f.mode > Subscriptions {
			r.Fail()
		}
		var area *geo.Fence
		if area, err = geo.DecodeFence(r.Bytes()); area != nil {
			f.area = area
		}
		f.listeners = readListeners(r)
	case KindFallback:
		err = f.readFilter(r)
	case KindLocation:
		f.place, err = geo.DecodePlace(r.Bytes())
	case KindInterest:
		err = f.readInterest(r)
	case KindCell, KindEcho: // The id says it all.
	}
	return err
}

func (f *fact) readFilter(r *record.Reader) error {
	f.filter = r.Text()
	if topic.Reserved(f.filter) {
		return errors.New("a peer cannot ask for topics that start with $")
	}
	return topic.CheckFilter(f.filter)
}

func (f *fact) readInterest(r *record.Reader) (err error) {
	flags := r.Byte()
	f.online, f.exact = flags&flagOnline != 0, flags&flagExact != 0
	badFilter := f.readFilter(r)
	f.group = r.Text()
	if flags >= flagsEnd || len(f.group) > topic.MaxLength {
		r.Fail()
	}
	if flags&flagSubscriber != 0 {
		f.subscriber = readID(r)
		if f.subscriber.kind() != KindLocation {
			r.Fail()
		}
	}
	f.fence, err = geo.DecodeFence(r.Bytes())
	return errors.Join(badFilter, err)
}
