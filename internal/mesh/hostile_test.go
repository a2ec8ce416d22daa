package mesh

import (
	"crypto/ed25519"
	"strings"
	"sync"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh/aop"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mesh/wantlog"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// rogue holds the key of n3, and writes its own frames to n1.
type rogue struct {
	t              *testing.T
	key            ed25519.PrivateKey
	conn           *link.Conn
	serial, offset uint64
	heard          chan aop.Body
}

// besiege starts n1 and n2, lets a rogue act, and then checks that the two still serve each other.
func besiege(t *testing.T, act func(r *rogue, victim *site)) {
	n := plan(t, "m1", "m2", "m3")
	a, b := n.nodes[0], n.nodes[1]
	a.options.Rules.Import = sharing("open/#", "$feed/#")
	a.start()
	b.start()
	sub := a.subscriber("open/steady", 1)
	steady := a.allPeers()["n2"].link.Load()

	r := &rogue{t: t, key: n.nodes[2].options.Key, heard: make(chan aop.Body, 1<<12)}
	identity, err := link.NewIdentity(r.key)
	assert.NoError(t, err)
	r.conn, err = identity.Dial(t.Context(), link.TCP, a.Addr().String(), link.Mesh, func(ed25519.PublicKey) bool { return true })
	assert.NoError(t, err)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer r.conn.Close("")
	reading.Go(r.read)
	r.send(&aop.Hello{Version: aop.Version, Network: "test"})
	await[*aop.Credit](r)
	act(r, a)

	b.client().Publish("open/steady", "undisturbed", 1)
	sub.Expect("open/steady", "undisturbed")
	if a.allPeers()["n2"].link.Load() != steady {
		t.Error("another link was disturbed")
	}
}

func (r *rogue) read() {
	defer close(r.heard)
	_ = r.conn.Receive(func(_ link.Lane, b []byte) error {
		frame, err := aop.Decode("test", b)
		r.heard <- frame.Body
		return err
	})
}

func await[B aop.Body](r *rogue) (none B) {
	for body := range r.heard {
		if b, ok := body.(B); ok {
			return b
		}
	}
	r.t.Fatal("the link has closed")
	return none
}

// send drops errors, since the victim may close the link at any moment.
func (r *rogue) send(bodies ...aop.Body) {
	for _, body := range bodies {
		if !(aop.Frame{Body: body}).IsData() {
			r.serial++
			_ = r.conn.Send(link.Control, aop.Encode(r.serial, body))
			continue
		}
		frame := aop.Encode(r.offset, body)
		r.offset += uint64(len(frame))
		_ = r.conn.Send(link.Data, frame)
	}
}

func (r *rogue) entry(name string, after siglog.Position, meta string, records ...[]byte) *aop.Entry {
	id := siglog.ID{Network: "test", Producer: siglog.KeyOf(r.key), Name: name, Epoch: 1}
	var body []byte
	for _, rec := range records {
		body = siglog.AppendRecord(body, rec)
	}
	return &aop.Entry{Log: id, Entry: siglog.Sign(r.key, id, after, meta, uint64(len(records)), body)}
}

// push offers a log, and sends its first entry once that is wanted.
func (r *rogue) push(first *aop.Entry) {
	r.send(&aop.Have{Log: first.Log, Head: first.Entry.Seal})
	await[*aop.Want](r)
	r.send(first)
}

func (r *rogue) mail(after siglog.Position, messages ...mqtt.Message) *aop.Entry {
	var records [][]byte
	for _, m := range messages {
		records = append(records, (&outbox.Envelope{Message: &m}).Append(nil))
	}
	return r.entry("outbox/n3/n1", after, "", records...)
}

func TestABreachOfTheProtocolClosesTheLink(t *testing.T) {
	t.Parallel()
	var start siglog.Position
	for reason, breach := range map[string]func(*rogue){
		"signature is wrong": func(r *rogue) {
			e := r.mail(start)
			e.Entry.Raw[len(e.Entry.Raw)-1]++
			r.push(e)
		},
		"does not follow": func(r *rogue) {
			first := r.mail(start)
			r.push(first)
			first.Entry.Bytes++
			r.send(r.mail(first.Entry.Position))
		},
		"an oversized frame": func(r *rogue) { _ = r.conn.Send(link.Control, make([]byte, link.MaxControlFrame+1)) },
		"more than its credit": func(r *rogue) {
			r.offset = linkWindow
			r.send(&aop.Datagram{Content: []byte{datagramMessages}})
		},
		"more than a node may": func(r *rogue) {
			var endless [][]byte
			for i := range 20 {
				filter := strings.Repeat("+/", 20_000+i) + "#"
				endless = append(endless, wantlog.Fact{Want: wantlog.Want{Kind: wantlog.Import, Text: filter}}.Append(nil))
			}
			r.push(r.entry("wants/n3/n1", start, "whole", endless...))
		},
		"not for this node": func(r *rogue) {
			e := r.entry("outbox/n2/n1", start, "")
			r.send(&aop.Have{Log: e.Log, Head: e.Entry.Seal})
		},
		"speaks for another key": func(r *rogue) {
			r.key = assert.Key(2)
			e := r.mail(start)
			r.send(&aop.Have{Log: e.Log, Head: e.Entry.Seal})
		},
		"above QoS 0":         func(r *rogue) { r.send(live(mqtt.Message{Topic: "open/x", QoS: 1})) },
		"record is malformed": func(r *rogue) { r.send(&aop.Datagram{Content: []byte{datagramMessages, 3, 9, 9, 9}}) },
	} {
		t.Run(reason, func(t *testing.T) {
			besiege(t, func(r *rogue, victim *site) {
				breach(r)
				victim.awaitLog("refused a peer, and closed its link")
				victim.awaitLog(reason)
			})
		})
	}
}

func TestForbiddenTopicsAndOriginsDoNotEnter(t *testing.T) {
	besiege(t, func(r *rogue, victim *site) {
		sub := victim.client()
		for _, filter := range []string{"open/door", "closed/#", "$other/#", "$feed/#"} {
			sub.Subscribe(filter, 0)
		}
		r.push(r.mail(siglog.Position{},
			mqtt.Message{Topic: "$other/x"}, mqtt.Message{Topic: "$feed/n1/a/1"}, mqtt.Message{Topic: "open/#"},
			mqtt.Message{Topic: "closed/x", Retain: true, Payload: []byte("x")}, mqtt.Message{Topic: "open/door", Props: []byte{0xff}},
			mqtt.Message{Topic: "open/door", Payload: []byte("fine"), Origin: "m2/n2", Props: packet.Carried(nil).WithUser("origin", "m2/n2")}))
		if origins := sub.Expect("open/door", "fine").Properties.User.GetAll("origin"); len(origins) != 1 || origins[0] != "m3/n3" {
			t.Errorf("the origin is %q", origins)
		}
		victim.awaitLog("the peer n3 sent")
		if victim.retained() != "" {
			t.Error("a refused message was retained")
		}
	})
}

func TestAForkIsQuarantinedWithItsProof(t *testing.T) {
	t.Parallel()
	for name, content := range map[string]func(payload string) []byte{
		"outbox/n3/n1": func(p string) []byte {
			return (&outbox.Envelope{Message: &mqtt.Message{Topic: "open/x", Payload: []byte(p)}}).Append(nil)
		},
		"$feed/n3/a": func(p string) []byte { return (&mqtt.Message{Payload: []byte(p)}).Append(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			besiege(t, func(r *rogue, victim *site) {
				sub, readers := victim.client().Subscribe("open/x", 0).Subscribe("$feed/#", 0), siglog.Readers([]string{"m1"})
				one := r.entry(name, siglog.Position{}, readers, content("one story"))
				r.push(one)
				sub.Next()
				r.send(r.entry(name, siglog.Position{}, readers, content("another")))
				await[*aop.Fork](r)
				victim.awaitLog("quarantined with the proof")
				r.send(&aop.Have{Log: one.Log, Head: one.Entry.Seal})
				assert.Eventually(t, "the proof to be stored", func() bool { return victim.logs.Find(one.Log).Durable().Fork != nil })
				if len(sub.Messages) > 0 {
					t.Error("both stories were delivered")
				}
			})
		})
	}
}

// A key of zeros takes signatures that anyone can make.
func TestAFeedOfANodeOutsideTheDirectoryIsNotWanted(t *testing.T) {
	besiege(t, func(r *rogue, victim *site) {
		sub, readers := victim.client().Subscribe("$feed/#", 0), siglog.Readers([]string{"m1"})
		id := siglog.ID{Network: "test", Name: "$feed/nobody/a", Epoch: 1}
		var forged siglog.Entry
		for n := byte(0); forged.Verify(id) != nil; n++ {
			forged = siglog.Sign(r.key, id, siglog.Position{}, readers, 1, []byte{1, n})
			forged.Signature = [ed25519.SignatureSize]byte{1}
		}
		genuine := r.entry("$feed/n3/a", siglog.Position{}, readers, (&mqtt.Message{Payload: []byte("x")}).Append(nil))
		r.send(&aop.Have{Log: id, Head: forged.Seal}, &aop.Have{Log: genuine.Log, Head: genuine.Entry.Seal})
		if want := await[*aop.Want](r); want.Log != genuine.Log {
			t.Fatalf("%s is wanted", want.Log.Name)
		}
		r.send(genuine)
		sub.Expect("$feed/n3/a/1", "x")
	})
}

func live(messages ...mqtt.Message) *aop.Datagram {
	content := []byte{datagramMessages}
	for _, m := range messages {
		content = record.AppendBytes(content, (&outbox.Envelope{Message: &m}).Append(nil))
	}
	return &aop.Datagram{Content: content}
}

func TestTheLiveLinkStoresNothingOnALowDisk(t *testing.T) {
	besiege(t, func(r *rogue, victim *site) {
		sub := victim.client().Subscribe("open/last", 0)
		victim.fillDisk(true)
		r.send(live(mqtt.Message{Topic: "open/x", Retain: true, Payload: []byte("x")}, mqtt.Message{Topic: "open/last", Payload: []byte("y")}))
		sub.Expect("open/last", "y")
		if victim.retained() != "" {
			t.Errorf("it retains %s", victim.retained())
		}
		victim.fillDisk(false)
	})
}
