package feed

// This file reacts to changes that have reached the disk: it delivers new records to subscribers, offers them to
// peers, and trims old ones.

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"

	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

// A feed's turn ends after this much.
const (
	maxReadEntries = 1024
	maxReadBytes   = 256 << 10
)

// position is the end of an entry of a feed.
type position struct{ epoch, seq, record uint64 }

func positionKey(name string) []byte { return store.Mesh.Key("f", name) }

func (fs *Feeds) loadPositions() error {
	prefix := positionKey("")
	return fs.opt.Store.ScanPrefix(prefix, func(key, value []byte) (bool, error) {
		r := record.NewReader(value)
		delivered := position{r.Uvarint(), r.Uvarint(), r.Uvarint()}
		if err := r.End(); err != nil {
			return false, store.Damaged("the position in a feed", err)
		}
		if f := fs.feeds[string(key[len(prefix):])]; f != nil {
			f.delivered = delivered
		}
		return true, nil
	})
}

func (f *feed) setDelivered(batch *store.Batch, l *logstore.Log, seal *siglog.Seal) {
	f.delivered = position{l.ID().Epoch, seal.Seq, seal.Records}
	batch.Set(positionKey(f.topic), binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(nil, l.ID().Epoch), seal.Seq), seal.Records))
}

// Changed records that a change to a feed's log is on disk. It does not wait.
func (fs *Feeds) Changed(l *logstore.Log) {
	fs.mu.Lock()
	fs.changed[l.ID().Name] = struct{}{}
	fs.mu.Unlock()
	select {
	case fs.wake <- struct{}{}:
	default:
	}
}

// Inject gives a record to the subscribers of this node.
type Inject func(*store.Batch, *mqtt.Message)

// Run processes the feeds that change, one at a time, until ctx ends.
func (fs *Feeds) Run(ctx context.Context, inject Inject) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-fs.wake:
		}
		fs.mu.Lock()
		changed := fs.changed
		fs.changed = map[string]struct{}{}
		fs.mu.Unlock()
		for name := range changed {
			if err := fs.processChange(name, inject); err != nil && !errors.Is(err, logstore.ErrQuarantined) {
				fs.opt.Log.Error("cannot read a feed", "feed", name, "error", err)
			}
		}
	}
}

func (fs *Feeds) processChange(name string, inject Inject) error {
	var f *feed
	var l *logstore.Log
	var after uint64
	fs.opt.Store.Locked(func() {
		f = fs.feeds[name]
		if f == nil {
			return
		}
		for _, p := range fs.peers {
			fs.offer(f, p)
		}
		fs.updateWant(f)
		l, after = f.undelivered()
	})
	if f == nil {
		return nil
	}
	if l != nil {
		if err := fs.deliver(f, l, after, inject); err != nil {
			return err
		}
	}
	return fs.trim(f)
}

// undelivered returns the first epoch with entries that subscribers have not been given, or nil.
func (f *feed) undelivered() (l *logstore.Log, after uint64) {
	for _, l := range f.epochs {
		after = 0
		if l.ID().Epoch == f.delivered.epoch {
			after = f.delivered.seq
		}
		if durable := l.Durable(); l.ID().Epoch >= f.delivered.epoch && durable.Fork == nil && durable.Head.Seq > after {
			return l, after
		}
	}
	return nil, 0
}

func (fs *Feeds) deliver(f *feed, l *logstore.Log, after uint64, inject Inject) error {
	entries, gap, err := l.Read(after, maxReadEntries, maxReadBytes)
	if err != nil {
		return err
	}
	var messages []mqtt.Message
	for i := range entries {
		messages, err = decodeEntry(messages, f.topic, &entries[i])
		if err != nil {
			fs.opt.Log.Warn("refused a feed's record", "feed", f.topic, "error", err)
		}
	}
	fs.opt.Store.Throttle()
	fs.opt.Store.Update(func(batch *store.Batch) {
		origin := fs.origin(f)
		for i := range messages {
			messages[i].Origin = origin
			inject(batch, &messages[i])
		}
		if gap != nil {
			f.setDelivered(batch, l, &gap.Last)
		} else if n := len(entries); n > 0 {
			f.setDelivered(batch, l, &entries[n-1].Seal)
		}
		if next, _ := f.undelivered(); next != nil {
			fs.Changed(next)
		}
	})
	return nil
}

// origin returns the origin of a feed's messages, which is its producer whoever relayed them.
func (fs *Feeds) origin(f *feed) string {
	if f.node == fs.opt.Self.Node {
		return ""
	}
	return fs.directory[f.node].Member + "/" + f.node
}

// Origin returns the origin of the messages of the feed with this topic.
func (fs *Feeds) Origin(name string) string {
	node, _ := nodeOf(name)
	return fs.origin(&feed{node: node})
}

// decodeEntry appends the messages of an entry, which point into it and have no origin yet. It leaves out the records
// that cannot be read, and returns the error of the first. It parses fences, so call it without the lock.
func decodeEntry(messages []mqtt.Message, feed string, e *siglog.Entry) (_ []mqtt.Message, firstErr error) {
	fenceBytes := 0
	for number, rec := range e.All() {
		var m mqtt.Message
		fence, err := m.DecodeWithoutFence(rec)
		fenceBytes += len(fence)
		if len(fence) > 0 && fenceBytes > outbox.MaxFenceBytes {
			err = fmt.Errorf("the fences of its entry hold over %d bytes", outbox.MaxFenceBytes)
		}
		if err == nil {
			err = cmp.Or(m.Props.Check(), m.DecodeFence(fence))
		}
		if err != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("record %d: %w", number, err))
			continue
		}
		m.Topic, m.Audience.Number = feed+"/"+strconv.FormatUint(number, 10), number
		m.Props, m.Retain = m.Props.WithoutUser(packet.OriginProperty), false
		messages = append(messages, m)
	}
	return messages, firstErr
}

// trim cuts the oldest epoch of a feed that is over its limit, though never by what is yet to be delivered.
func (fs *Feeds) trim(f *feed) error {
	var oldest *logstore.Log
	var keep, delivered uint64
	fs.opt.Store.Update(func(batch *store.Batch) {
		excess := fs.excess(f)
		if excess == 0 {
			return
		}
		switch l, bytes := f.epochs[0], f.epochs[0].Bytes(); {
		case l.ID().Epoch == f.delivered.epoch:
			oldest, keep, delivered = l, bytes-min(bytes, excess), f.delivered.seq
		case l.ID().Epoch > f.delivered.epoch:
		case bytes > excess:
			oldest, keep, delivered = l, bytes-excess, l.Durable().Head.Seq
		default:
			fs.dropOldest(batch, f)
		}
	})
	if oldest == nil {
		return nil
	}
	through, err := oldest.TrimPoint(keep)
	if err == nil && through.Seq > delivered {
		through, err = oldest.Seal(max(delivered, oldest.Durable().Base.Seq))
	}
	if err == nil {
		fs.opt.Store.Update(func(batch *store.Batch) { oldest.Trim(batch, through) })
	}
	return err
}

// excess counts a feed's bytes, and says how many must go. It takes an eighth more, so that trims are rare.
func (fs *Feeds) excess(f *feed) uint64 {
	u, limit := fs.usage[f.node], uint64(fs.opt.Limit)
	u.bytes -= f.bytes
	f.bytes = 0
	for _, l := range f.epochs {
		f.bytes += l.Bytes()
	}
	u.bytes += f.bytes
	if u.bytes > producerShare*limit {
		limit = min(limit, producerShare*limit/uint64(max(u.feeds, 1)))
	}
	if f.bytes <= limit {
		return 0
	}
	return f.bytes - limit + limit/8
}
