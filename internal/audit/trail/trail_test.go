package trail

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
)

func newCodec(t testing.TB) *Codec {
	t.Helper()
	codec, err := NewCodec()
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

func newKey(t testing.TB, secret string) *DigestKey {
	t.Helper()
	key, err := NewDigestKey([]byte(secret))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func TestDigestDependsOnTheKeyTheLengthAndEveryByte(t *testing.T) {
	seen := map[string]bool{}
	for _, key := range []*DigestKey{newKey(t, "a"), newKey(t, "b")} {
		for size := range 200 {
			for changed := -1; changed < size; changed += 1 + size/64 {
				payload := make([]byte, size)
				if changed >= 0 {
					payload[size-1-changed] = 0x80
				}
				digest := key.Digest(payload)
				if seen[digest] {
					t.Fatalf("%d bytes, changed at %d from the end, have the digest of another payload", size, changed)
				}
				seen[digest] = true
			}
		}
	}
}

// plainly is the naive twin of building and decoding.
func plainly(a *mqtt.Action, seq uint64, key *DigestKey) Record {
	r := Record{
		Seq: seq, Time: a.Time.Time(), Node: "n1", Action: actionOf(a.Kind), Outcome: Done, Reason: a.Cause, Detail: a.Detail,
		Topic: a.Topic, QoS: a.QoS, Count: uint64(a.Discarded),
	}
	if a.Refused {
		r.Outcome = Refused
	}
	if a.Client != nil {
		r.Client, r.User = a.Client.ID, a.Client.User
	}
	if a.Conn != nil {
		r.Listener, r.Address = a.Conn.Listener, a.Conn.Remote.String()
	}
	if m := a.Message; m != nil {
		r.ID, r.Message, r.Recipients = m.ID, m.ID.String(), []Recipient{}
		if a.Kind != mqtt.Progress {
			r.Origin, r.Retain, r.Size, r.Digest = m.Origin, m.Retain, uint64(len(m.Payload)), key.Digest(m.Payload)
			r.ShortDigest = r.Digest
		}
	}
	for _, to := range a.Recipients {
		outcome := []Outcome{Queued, Sent, Acknowledged, Dropped}[to.Outcome-1]
		r.Recipients = append(r.Recipients, Recipient{
			"n1", to.Client.ID, to.Client.User, to.Group, to.QoS, outcome, to.Cause, outcome == Sent || outcome == Acknowledged,
		})
	}
	for _, hop := range a.Hops {
		r.Hops = append(r.Hops, Hop{hop.Node, map[bool]Outcome{true: Forwarded, false: Withheld}[hop.Cause == ""], hop.Cause})
	}
	return r
}

// change alters one thing about an action, so that each differs from the last in as little as can be.
func change(t *rapid.T, a *mqtt.Action, m *mqtt.Message, clients []*mqtt.Client) {
	text := rapid.SampledFrom([]string{"", "a", "b", "x/u/\xff a"}).Draw(t, "text")
	client, n := rapid.SampledFrom(clients).Draw(t, "client"), rapid.IntRange(0, 2).Draw(t, "n")
	to := &mqtt.Recipient{}
	if a.Recipients = slices.Clone(a.Recipients); n < len(a.Recipients) {
		to = &a.Recipients[n]
	}
	m.ID.N++
	rapid.SampledFrom([]func(){
		func() { a.Kind = []mqtt.ActionKind{mqtt.Publish, mqtt.Progress, mqtt.Will}[n] },
		func() { a.Recipients = append(a.Recipients, mqtt.Recipient{Client: client, Outcome: mqtt.Sent}) },
		func() { a.Recipients = a.Recipients[:min(n, len(a.Recipients))] },
		func() { a.Hops = []mqtt.Hop{{Node: text}, {Node: "n2", Cause: mqtt.Cause(text)}}[:n] },
		func() {
			a.Conn = []*mqtt.ConnInfo{nil, nil, {Listener: text, Remote: netip.MustParseAddrPort("[::1]:5")}}[n]
		},
		func() { a.Client = []*mqtt.Client{nil, client, client}[n] },
		func() { a.Time += mqtt.Millis(n - 1) }, func() { a.Refused = !a.Refused }, func() { a.Cause = mqtt.Cause(text) },
		func() { a.Detail = text }, func() { a.Topic = text }, func() { a.QoS = byte(n) }, func() { a.Discarded = n },
		func() { m.ID.Run = uint64(n + 1) }, func() { m.ID.N += uint64(n-1) * 900 }, func() { m.Payload = []byte(text) },
		func() { m.Origin = text }, func() { m.Retain = !m.Retain }, func() { to.Client = client }, func() { to.Group = text },
		func() { to.Cause = mqtt.Cause(text) }, func() { to.QoS = byte(n) }, func() { to.Outcome = mqtt.Outcome(n + 2) }, func() {},
	}).Draw(t, "change")()
}

func TestBlockGivesBackEveryAction(t *testing.T) {
	codec, key := newCodec(t), newKey(t, "k")
	clients := []*mqtt.Client{{ID: "a", User: "u"}, {ID: "b"}, {ID: "c\n\"", User: "\x1b"}}
	rapid.Check(t, func(t *rapid.T) {
		b, m := NewBuilder(key), &mqtt.Message{ID: mqtt.MessageID{Run: 1, N: 1 << 20}}
		a := &mqtt.Action{Kind: mqtt.Publish, Time: 1000, Message: m}
		for range 2 { // The builder is reused.
			var want []Record
			for i := range rapid.IntRange(1, 80).Draw(t, "records") {
				change(t, a, m, clients)
				b.Add(a)
				want = append(want, plainly(a, uint64(10+i), key))
			}
			done := b.Finish(codec, "n1")
			block, err := codec.Decode(done.Body, 10, 9+done.Records)
			if err != nil {
				t.Fatal(err)
			}
			for i, got := range records(block) {
				if !reflect.DeepEqual(got, want[i]) {
					t.Fatalf("got  %+v\nwant %+v", got, want[i])
				}
				terms := []Term{MessageTerm(got.ID), ActionTerm(got.Action)}
				for _, to := range got.Recipients {
					terms = append(terms, RecipientTerm(to.Client))
				}
				if at := mqtt.MillisOf(got.Time); at < done.Earliest || at > done.Latest ||
					slices.ContainsFunc(terms, func(term Term) bool { return !slices.Contains(done.Terms, term) }) {
					t.Fatalf("the index would not find %+v", got)
				}
			}
		}
	})
}

func records(b *Block) (all []Record) {
	for i := range b.Runs {
		for j := range b.Runs[i].Len {
			all = append(all, b.Record(&b.Runs[i], j))
		}
	}
	return all
}

func sample(t testing.TB, codec *Codec) Finished {
	t.Helper()
	b, from, to := NewBuilder(newKey(t, "k")), &mqtt.Client{ID: "pub", User: "ann"}, &mqtt.Client{ID: "sub"}
	b.Add(&mqtt.Action{Kind: mqtt.Connect, Time: 1000, Client: from, Conn: &mqtt.ConnInfo{Listener: "mqtt"}})
	for n := range uint64(2) {
		b.Add(&mqtt.Action{
			Kind: mqtt.Publish, Time: 1001, Client: from, Topic: "t", QoS: 1, Hops: []mqtt.Hop{{Node: "n2"}},
			Message:    &mqtt.Message{ID: mqtt.MessageID{Run: 9, N: n + 1}, Payload: []byte("secret")},
			Recipients: []mqtt.Recipient{{Client: to, Outcome: mqtt.Sent, QoS: 1}},
		})
	}
	return b.Finish(codec, "n1")
}

// unpacked is a body with its Zstandard undone, since a newer encoder may pack the same bytes otherwise.
func unpacked(t testing.TB, codec *Codec, body []byte) (plain, digests []byte) {
	t.Helper()
	r := record.NewReader(body[1:])
	plain, err := codec.decoder.DecodeAll(r.Bytes(), nil)
	if err != nil {
		t.Fatal(err)
	}
	return plain, r.Rest()
}

// The sample in each version, unpacked. Version 2 has a secret and a seed of zeros.
const (
	goldenVersion1 = "01026e310d0370756203616e6e03737562002b0100000100000000000000000000000000046d71747400050401010000" +
		"00000000000009000001740000000d000001020201000001026e32000b0000d00f000101010202020206064705915c69" +
		"9f2b8e4705915c699f2b8e"
	goldenVersion2 = "02026e313e21ff1f4ad1f258101700da8876c6703434efafa0517ba0dc3e585c657fd82fd0076616ff144ad1f258101700da" +
		"8876c6703434efafa0517ba003737562002b0100000100000000000000000000000000046d71747400050401010000000000" +
		"00000009000001740000000d000001020201000001026e32000b0000d00f0001010102020202060600200000000000000000" +
		"0000000000000000000000000000000000000000000000004705915c699f2b8e4705915c699f2b8e"
	goldenRoot = "720cd361582ea6cb92d9d63182afd10332cb41fdb4b291e0cb564449afa1c89b"
)

func TestGoldenBytes(t *testing.T) {
	codec := newCodec(t)
	codec.People.Add(&Person{Name: "ann", Secret: make([]byte, SecretSize)})
	done := sample(t, codec)
	plain, digests := unpacked(t, codec, done.Body)
	clear(plain[len(plain)-seedSize:])
	assert.Equal(t, hex.EncodeToString(slices.Concat(done.Body[:1], plain, digests)), goldenVersion2)
	repack := func(golden string) []byte {
		b := assert.Must(hex.DecodeString(golden))
		end := len(b) - len(digests)
		return append(record.AppendBytes(b[:1:1], codec.encoder.EncodeAll(b[1:end], nil)), b[end:]...)
	}
	for _, golden := range []string{goldenVersion1, goldenVersion2} {
		assert.DeepEqual(t, records(assert.Must(codec.Decode(repack(golden), 1, 3))), records(assert.Must(codec.Decode(done.Body, 1, 3))))
		assert.Equal(t, codec.NamesInClear(repack(golden), "ann"), golden == goldenVersion1)
	}
	assert.Equal(t, fmt.Sprintf("%x", assert.Must(codec.Root(repack(goldenVersion2)))), goldenRoot)
	if got := fmt.Sprintf("%016x%016x", ClientTerm("pub"), MessageTerm(mqtt.MessageID{Run: 9, N: 1})); got != "af026b7783c1a682800eaff02cb74565" {
		t.Errorf("terms is %s", got)
	}
	if bytes.Contains(plain, []byte("secret")) {
		t.Error("the payload is in the block")
	}
}

func FuzzDecode(f *testing.F) {
	codec := newCodec(f)
	plain, digests := unpacked(f, codec, sample(f, codec).Body)
	f.Add(plain, digests, uint16(3))
	f.Fuzz(func(t *testing.T, plain, digests []byte, count uint16) {
		_, _ = codec.Decode(plain, 1, uint64(count))
		body := append(record.AppendBytes([]byte{version}, codec.encoder.EncodeAll(plain, nil)), digests...)
		_, _ = codec.Excerpts(body, mqtt.MessageID{Run: 9, N: 1}, 4)
		if block, err := codec.Decode(body, 1, uint64(count)); err == nil && len(records(block)) != int(count) {
			t.Fatalf("%d records, not %d", len(records(block)), count)
		}
	})
}
