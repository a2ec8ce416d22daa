package feed

// This file replays feeds to a subscription with $from. Its cursor is
//
//	version  1 byte, 1
//	then, for each feed of which something was replayed: topic as bytes, epoch and next record as uvarints

import (
	"encoding/binary"
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

const cursorVersion = 1

// cursor says where the replay of each feed continues. The zero bookmark is the start.
type cursor map[string]bookmark

type bookmark struct{ epoch, next uint64 }

func (c cursor) encode() []byte {
	b := []byte{cursorVersion}
	for _, name := range slices.Sorted(maps.Keys(c)) {
		b = binary.AppendUvarint(binary.AppendUvarint(record.AppendBytes(b, name), c[name].epoch), c[name].next)
	}
	return b
}

func decodeCursor(b []byte) (cursor, error) {
	c, r := cursor{}, record.NewReader(b)
	if r.Byte() != cursorVersion {
		r.Fail()
	}
	for r.Len() > 0 {
		name := r.Text()
		c[name] = bookmark{r.Uvarint(), r.Uvarint()}
	}
	return c, r.Err()
}

// Subscribe refuses a filter that no record can match, and starts a replay if there is a $from.
func (fs *Feeds) Subscribe(interest *mqtt.Interest) ([]byte, *mqtt.Refusal) {
	switch {
	case !topic.Overlaps(interest.Filter, policy.FeedRoot+"/+/+/+"):
		return nil, mqtt.Refuse(reason.TopicFilterInvalid, mqtt.CauseInvalid,
			"a feed's records are delivered on $feed/NODE/NAME/SEQ; subscribe to $feed/NODE/NAME/#")
	case !interest.HasFrom:
		return nil, nil
	}
	return cursor{}.encode(), nil
}

// history is the part of one feed that has been delivered to subscribers.
type history struct {
	topic, origin string
	epochs        []*logstore.Log
	end           position
}

// unreplayed lists the feeds that have records which a subscription's replay has not reached.
func (fs *Feeds) unreplayed(interest *mqtt.Interest, c cursor) []history {
	filter, _ := policy.FeedFilter(interest.Filter)
	var missed []history
	for name, f := range fs.feeds {
		at, end := c[name], f.delivered
		if end.seq > 0 && topic.Matches(filter, name) && (at.epoch < end.epoch || at.epoch == end.epoch && at.next <= end.record) {
			missed = append(missed, history{name, fs.origin(f), f.epochs, end})
		}
	}
	return missed
}

// Position returns the cursor after all that was delivered, from which another node can go on.
func (fs *Feeds) Position(interest *mqtt.Interest) []byte {
	c := cursor{}
	for _, h := range fs.unreplayed(interest, nil) {
		c[h.topic] = bookmark{h.end.epoch, h.end.record + 1}
	}
	return c.encode()
}

// isAhead reports whether a cursor, which then comes from another node, is past what this node has of some feed.
func (fs *Feeds) isAhead(c cursor) bool {
	for name, at := range c {
		var end position
		if f := fs.feeds[name]; f != nil {
			end = f.delivered
		}
		if at.epoch > end.epoch || at.epoch == end.epoch && at.next > end.record+1 {
			return true
		}
	}
	return false
}

// CaughtUp reports whether a replay has reached all that was delivered, and no more.
func (fs *Feeds) CaughtUp(interest *mqtt.Interest, encoded []byte) bool {
	c, err := decodeCursor(encoded)
	return err == nil && len(fs.unreplayed(interest, c)) == 0 && !fs.isAhead(c)
}

// Replay returns about maxBytes of the records after a cursor. It runs without the lock.
func (fs *Feeds) Replay(interest *mqtt.Interest, encoded []byte, maxBytes int) ([]*mqtt.Message, []byte, error) {
	c, err := decodeCursor(encoded)
	if err != nil {
		return nil, nil, store.Damaged("the cursor of a replay", err)
	}
	var missed []history
	fs.opt.Store.Locked(func() { missed = fs.unreplayed(interest, c) })
	r := replay{interest: interest, room: maxBytes}
	for i := 0; i < len(missed) && r.room > 0; i++ {
		if c[missed[i].topic], err = r.read(&missed[i], c[missed[i].topic]); err != nil {
			return nil, nil, err
		}
	}
	return r.messages, c.encode(), nil
}

type replay struct {
	interest *mqtt.Interest
	room     int
	messages []*mqtt.Message
}

// read takes one step in one feed, and returns where the next starts.
func (r *replay) read(h *history, at bookmark) (bookmark, error) {
	for _, l := range h.epochs {
		epoch, durable := l.ID().Epoch, l.Durable()
		if epoch < at.epoch || epoch > h.end.epoch || durable.Fork != nil {
			continue
		}
		if epoch > at.epoch {
			at = bookmark{epoch, r.interest.From}
		}
		last := durable.Head.Records
		if epoch == h.end.epoch {
			last = h.end.record
		}
		at.next = max(at.next, durable.Base.Records+1)
		if at.next <= last {
			next, err := r.readEpoch(h, l, at.next, last)
			return bookmark{epoch, next}, err
		}
	}
	return bookmark{h.end.epoch, h.end.record + 1}, nil
}

func (r *replay) readEpoch(h *history, l *logstore.Log, next, last uint64) (uint64, error) {
	after, err := l.Before(next)
	if err != nil {
		return 0, err
	}
	entries, gap, err := l.Read(after, maxReadEntries, r.room)
	if gap != nil {
		return max(next, gap.Last.Records+1), nil
	}
	for i := range entries {
		r.room -= len(entries[i].Raw)
		messages, _ := decodeEntry(nil, h.topic, &entries[i]) // Bad records were logged when they were first delivered.
		for j := range messages {
			m := &messages[j]
			if m.Audience.Number >= next && m.Audience.Number <= last && topic.Matches(r.interest.Filter, m.Topic) {
				m.Origin = h.origin
				r.messages = append(r.messages, m)
			}
		}
		next = max(next, min(entries[i].Records, last)+1)
	}
	return next, err
}
