package broker_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/eclipse/paho.golang/packets"
)

func TestNoAcknowledgementLeavesBeforeTheSync(t *testing.T) {
	timed(t, func(t *testing.T, r *rig) {
		bystander := r.connect("bystander").subscribe("live", 1)
		r.connect("away", persistent).subscribe("kept", 1).disconnect()
		// afterSync sends a packet while the disk hangs, and returns the answer that comes once it works again.
		afterSync := func(p *peer, send packets.Packet) packets.Packet {
			t.Helper()
			r.sync()
			r.fs.pauseSyncs()
			defer r.fs.resumeSyncs()
			p.send(send)
			p.expectSilence(time.Second)
			r.connect("other").publish("live", "needs no disk", 1)
			bystander.take("live", "needs no disk")
			r.fs.resumeSyncs()
			return expect[packets.Packet](p)
		}
		pub := r.connect("pub")
		afterSync(pub, pub.message("kept", "x", 1))
		afterSync(pub, pub.message("t", "x", 1, retained))
		afterSync(pub, pub.message("$once/1/t", "x", 1))
		afterSync(r.dial(), connectPacket("will", withWill("w", "x", 0)))

		p := r.dial()
		afterSync(p, connectPacket("p", persistent))
		afterSync(p, &packets.Subscribe{PacketID: 1, Subscriptions: []packets.SubOptions{{Topic: "in", QoS: 2}}})
		afterSync(p, &packets.Publish{Topic: "out", QoS: 2, PacketID: 1, Properties: &packets.Properties{}})
		afterSync(p, &packets.Pubrel{PacketID: 1})
		r.sync()
		r.fs.pauseSyncs()
		pub.send(pub.message("in", "x", 2))
		p.expectSilence(time.Second)
		r.fs.resumeSyncs()
		afterSync(p, &packets.Pubrec{PacketID: p.hear("in", "x").PacketID})
		afterSync(p, &packets.Unsubscribe{PacketID: 2, Topics: []string{"in"}, Properties: &packets.Properties{}})
	})
}

// outage orders the clients' steps around a power cut: a packet that is read after the cut never arrived.
type outage struct {
	sync.Mutex
	cut   bool
	steps int // until the cut
	now   func()
}

// step runs f for a packet that arrived in time.
func (o *outage) step(f func()) (powered bool) {
	o.Lock()
	defer o.Unlock()
	if o.cut {
		return false
	}
	f()
	if o.steps--; o.steps == 0 {
		o.cut = true
		o.now()
	}
	return true
}

// sender publishes numbered messages, and takes up the unfinished ones on each connection as a real client does.
type sender struct {
	qos          byte
	topic        string
	next, acked  int
	open         []*packets.Publish // in order
	released     map[uint16]bool
	windowLength int
}

func (s *sender) fill(until int) (out []packets.Packet) {
	for ; len(s.open) < s.windowLength && s.next < until; s.next++ {
		m := &packets.Publish{Topic: s.topic, QoS: s.qos, PacketID: uint16(s.next%50 + 1), Payload: fmt.Append(nil, s.next), Properties: &packets.Properties{}}
		s.open, out = append(s.open, m), append(out, m)
	}
	return out
}

func (s *sender) resume() (out []packets.Packet) {
	for _, m := range s.open {
		if m.Duplicate = true; s.released[m.PacketID] {
			out = append(out, &packets.Pubrel{PacketID: m.PacketID})
		} else {
			out = append(out, m)
		}
	}
	return out
}

func (s *sender) answer(packet packets.Packet) []packets.Packet {
	if rec, ok := packet.(*packets.Pubrec); ok {
		s.released[rec.PacketID] = true
		s.acked++
		return []packets.Packet{&packets.Pubrel{PacketID: rec.PacketID}}
	}
	if s.qos == 1 {
		s.acked++
	}
	delete(s.released, s.open[0].PacketID)
	s.open = s.open[1:]
	return nil
}

// receiver checks each topic's numbers: none skipped, and at QoS 2 none twice.
type receiver struct {
	t    *testing.T
	next map[string]int
	held map[uint16]bool
}

func (r *receiver) answer(packet packets.Packet) []packets.Packet {
	if rel, ok := packet.(*packets.Pubrel); ok {
		delete(r.held, rel.PacketID)
		return []packets.Packet{&packets.Pubcomp{PacketID: rel.PacketID}}
	}
	m := packet.(*packets.Publish)
	if m.QoS == 1 || !r.held[m.PacketID] {
		n, _ := strconv.Atoi(string(m.Payload))
		if want := r.next[m.Topic]; n > want || n < want && m.QoS == 2 {
			r.t.Errorf("%s: got message %d, want %d", m.Topic, n, want)
		}
		r.next[m.Topic] = max(r.next[m.Topic], n+1)
	}
	if m.QoS == 1 {
		return []packets.Packet{&packets.Puback{PacketID: m.PacketID}}
	}
	r.held[m.PacketID] = true
	return []packets.Packet{&packets.Pubrec{PacketID: m.PacketID}}
}

// converse answers packets until the power goes.
func converse(p *peer, o *outage, first []packets.Packet, answer func(packets.Packet) []packets.Packet) {
	for out := first; p.trySend(out...) == nil; {
		packet, err := p.read(patience)
		if err != nil || !o.step(func() { out = answer(packet) }) {
			return
		}
	}
}

func TestPowerCutsLoseNothingAcknowledgedAndRepeatNoQoS2(t *testing.T) {
	const cuts = 25
	random := rand.New(rand.NewPCG(2026, 12))
	r := newRig(t)
	senders := []*sender{{qos: 1, topic: "t/a"}, {qos: 2, topic: "t/b"}, {qos: 2, topic: "t/c"}}
	for _, s := range senders {
		s.released, s.windowLength = map[uint16]bool{}, 1+random.IntN(30)
	}
	var receivers []*receiver
	for i := range 2 {
		receivers = append(receivers, &receiver{t: t, next: map[string]int{}, held: map[uint16]bool{}})
		r.connect(fmt.Sprint("sub", i), persistent).subscribe("t/#", 2).disconnect()
	}

	for round := 0; round <= cuts; round++ {
		last, done := round == cuts, make(chan *vfs.MemFS, 1)
		// Some of what was written but not synced survives, as on a real disk.
		damage := vfs.CrashCloneCfg{UnsyncedDataPercent: random.IntN(3) * 50, RNG: rand.New(rand.NewPCG(random.Uint64(), 0))}
		o := &outage{steps: 1 + random.IntN(600), now: func() { done <- r.fs.CrashClone(damage) }}
		var talks []func()
		for _, s := range senders {
			p, until := r.connect(s.topic, persistent), 1<<30
			if last {
				o.steps, until = -1, s.next
			}
			first := append(s.resume(), s.fill(until)...)
			talks = append(talks, func() {
				converse(p, o, first, func(packet packets.Packet) []packets.Packet { return append(s.answer(packet), s.fill(until)...) })
			})
		}
		for i, rec := range receivers {
			if i == 0 || last || random.IntN(3) == 0 { // The second is mostly away, and builds up a backlog.
				p := r.connect(fmt.Sprint("sub", i), persistent, receiveMaximum(uint16(1+random.IntN(50))))
				talks = append(talks, func() { converse(p, o, nil, rec.answer) })
			}
		}
		var clients sync.WaitGroup
		for _, talk := range talks {
			clients.Go(talk)
		}
		if last {
			r.await("every message at every subscriber", func() (all bool) {
				o.step(func() {
					all = true
					for _, s := range senders {
						all = all && len(s.open) == 0 && receivers[0].next[s.topic] == s.next && receivers[1].next[s.topic] == s.next
					}
				})
				return all && r.Stats().Queued == 0 || t.Failed()
			})
			o.steps = 1
			o.step(func() {})
		}
		r.restartOn(<-done)
		clients.Wait()
	}
	for _, s := range senders {
		if s.acked != s.next || s.acked == 0 {
			t.Errorf("%s: %d of %d acknowledged", s.topic, s.acked, s.next)
		}
	}
}
