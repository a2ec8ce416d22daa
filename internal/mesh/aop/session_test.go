package aop

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/siglog"
)

const network = "net"

func logOf(seed byte) siglog.ID {
	return siglog.ID{Network: network, Producer: siglog.KeyOf(assert.Key(seed)), Name: "a", Epoch: 7}
}

func entryAfter(after siglog.Position, rec string) *Entry {
	return &Entry{logOf(1), siglog.Sign(assert.Key(1), logOf(1), after, "", 1, siglog.AppendRecord(nil, []byte(rec)))}
}

func samples() []Body {
	id, e := logOf(1), entryAfter(siglog.Position{}, "x").Entry
	return []Body{
		&Hello{Version, network}, &Port{[]string{"h:1", "[::1]:2"}}, &Credit{300, 2, 1},
		&Want{id, 1, 1, e.Hash, 64}, &Unwant{id}, &Have{Log: id}, &Have{id, 0, e.Seal},
		&Fork{id, siglog.FindFork(e.Seal, entryAfter(siglog.Position{}, "y").Entry.Seal)},
		&Entry{id, e}, &Gap{id, siglog.SignGap(assert.Key(2), e.Seal)}, &Excerpt{id, e.Seal, e.Body}, &Datagram{[]byte("hi")}, &mark{},
	}
}

// Long frames, whose seals have golden bytes of their own, are pinned by their digest.
func TestGoldenFrames(t *testing.T) {
	golden := []string{
		"010501036e6574",
		"020503683a31075b3a3a315d3a32",
		"0305ac020201",
		"2780bcae4ad1b91f",
		"0505008a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c016107",
		"0605008a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c016107",
		"c1fe212aaf29c734",
		"adc38e5fcf27db72",
		"2a82b397ac3c1eb5",
		"d79ba60062ce5813",
		"41efd67336b91c6f",
		"13056869",
		"1405",
	}
	for i, body := range samples() {
		frame := Encode(5, body)
		pinned := frame
		if digest := sha256.Sum256(frame); len(frame) > 48 {
			pinned = digest[:8]
		}
		if got := hex.EncodeToString(pinned); i >= len(golden) || got != golden[i] {
			t.Errorf("%T is %q,", body, got)
		}
		f, err := Decode(network, frame)
		assert.NoError(t, err)
		if again := Encode(f.Number, f.Body); !bytes.Equal(again, frame) {
			t.Errorf("%T is %x after decoding and encoding, want %x", body, again, frame)
		}
	}
}

// victim is a session that wants log 1 from the peer with key 1, and the peer's count of the bytes it has sent.
type victim struct {
	*Session
	offset uint64
}

func newVictim(t *testing.T, window uint64) *victim {
	t.Helper()
	v := &victim{Session: New(Config{Network: network, Peer: logOf(1).Producer, Window: window, LogWindow: 2})}
	if _, err := v.Receive(Frame{Number: 1, Body: &Hello{Version, network}}); err != nil {
		t.Fatal(err)
	}
	v.Want(logOf(1), siglog.Seal{})
	v.Control()
	return v
}

func (v *victim) send(bodies ...Body) (last Body, err error) {
	for _, body := range bodies {
		frame := Encode(v.offset, body)
		v.offset += uint64(len(frame))
		f, err := Decode(network, frame)
		if err != nil {
			return nil, err
		}
		if last, err = v.Receive(f); err != nil {
			return nil, err
		}
	}
	return last, nil
}

func TestBadPeersAreRefused(t *testing.T) {
	one := entryAfter(siglog.Position{}, "1")
	two := entryAfter(one.Entry.Position, "2")
	miscounted := one.Entry.Position
	miscounted.Records++
	forged := &Entry{logOf(1), siglog.Sign(assert.Key(2), logOf(1), siglog.Position{}, "", 0, nil)}
	altered := &Entry{logOf(1), one.Entry.Clone()}
	altered.Entry.Body[1]++
	big := &Datagram{make([]byte, 3000)}
	for name, c := range map[string]struct {
		bodies []Body
		want   error
	}{
		"a bad signature":   {[]Body{forged}, siglog.ErrSignature},
		"a forged head":     {[]Body{&Have{logOf(1), 0, forged.Entry.Seal}}, siglog.ErrSignature},
		"another body":      {[]Body{altered}, siglog.ErrBody},
		"a broken chain":    {[]Body{one, entryAfter(miscounted, "2")}, siglog.ErrChain},
		"the log's credit":  {[]Body{one, two, entryAfter(two.Entry.Position, "3")}, ErrCredit},
		"the link's credit": {[]Body{big, big}, ErrCredit},
		"another's gap":     {[]Body{&Gap{logOf(1), siglog.SignGap(assert.Key(2), two.Entry.Seal)}}, ErrForeign},
		"another network":   {[]Body{&Hello{Version, "other"}}, ErrHello},
		"another version":   {[]Body{&Hello{Version + 1, network}}, ErrHello},
	} {
		if _, err := newVictim(t, 2000).send(c.bodies...); !errors.Is(err, c.want) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAForkEndsTheWantAndIsProved(t *testing.T) {
	v := newVictim(t, 2000)
	found, err := v.send(entryAfter(siglog.Position{}, "x"), entryAfter(siglog.Position{}, "y"))
	if _, ok := found.(*Fork); !ok || err != nil || v.Wants(logOf(1)) {
		t.Fatalf("got %T, the error %v and Wants %v; want a *Fork, no error and false", found, err, v.Wants(logOf(1)))
	}
	frames := v.Control()
	if f, err := Decode(network, frames[len(frames)-1]); err != nil || f.Body.verb() != verbFork {
		t.Fatalf("the peer is sent %T, %v", f.Body, err)
	}
}

func TestNothingIsAcknowledgedBeforeItIsStored(t *testing.T) {
	v := newVictim(t, 1<<20)
	if _, err := v.send(entryAfter(siglog.Position{}, "x")); err != nil || v.ControlDue() {
		t.Fatalf("control is due early; %v", err)
	}
	v.Complete(true)
	f, err := Decode(network, v.Control()[0])
	if w, ok := f.Body.(*Want); err != nil || !ok || w.Seq != 1 {
		t.Fatalf("got %+v, %v", f.Body, err)
	}
}

func TestTheEndOfAnEpochIsOfferedBeforeTheNextEpoch(t *testing.T) {
	v := newVictim(t, 1<<20)
	old, next := logOf(2), logOf(2)
	next.Epoch++
	first := siglog.Sign(assert.Key(2), old, siglog.Position{}, "", 0, nil).Seal
	v.Offer(old, 0, first)
	v.Control()
	assert.Must(v.Receive(Frame{Number: 2, Body: &Want{old, 1, first.Seq, first.Hash, 64}}))

	v.Offer(old, 0, siglog.Sign(assert.Key(2), old, first.Position, "", 0, nil).Seal)
	v.Offer(next, 0, siglog.Sign(assert.Key(2), next, siglog.Position{}, "", 0, nil).Seal)
	var offered [][2]uint64
	for _, frame := range v.Control() {
		if have, ok := assert.Must(Decode(network, frame)).Body.(*Have); ok {
			offered = append(offered, [2]uint64{have.Log.Epoch, have.Head.Seq})
		}
	}
	assert.DeepEqual(t, offered, [][2]uint64{{old.Epoch, 2}, {next.Epoch, 1}})
}

func TestSilenceEndsALink(t *testing.T) {
	v := newVictim(t, 1)
	for range SilentTicks {
		if err := v.Tick(); err != nil {
			t.Fatal(err)
		}
	}
	if err := v.Tick(); !errors.Is(err, ErrSilent) {
		t.Fatal(err)
	}
}

func TestSources(t *testing.T) {
	var s Sources
	expect := func(why string, ticks int, have uint64, want string) {
		t.Helper()
		for range ticks {
			s.Tick(have)
		}
		if got := s.Pick(have); got != want {
			t.Fatalf("%s: picked %q, want %q", why, got, want)
		}
	}
	s.Announce("trimmed", false, 5, 9)
	expect("a gap is put off", 1, 0, "")
	s.Announce("mute", false, 0, 9)
	s.Announce("whole", false, 0, 8)
	expect("no gap, and the most", 0, 0, "mute")
	expect("it has a moment", 1, 0, "mute")
	expect("it stalled", 1, 0, "whole")
	s.Announce("producer", true, 0, 9)
	expect("the producer", 0, 4, "producer")
	for _, peer := range []string{"producer", "whole", "mute"} {
		s.Forget(peer)
	}
	expect("only a gap is left", 1+gapTicks, 4, "trimmed")
}

func FuzzFrames(f *testing.F) {
	for _, body := range samples() {
		f.Add(Encode(0, body))
		f.Add(Encode(2, body))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		frame, err := Decode(network, b)
		if err != nil {
			return
		}
		if _, err := Decode(network, Encode(frame.Number, frame.Body)); err != nil {
			t.Fatalf("what was decoded does not encode: %v", err)
		}
		v := newVictim(t, 2000)
		v.Offer(logOf(1), 0, entryAfter(siglog.Position{}, "x").Entry.Seal)
		_, _ = v.Receive(frame)
		v.Control()
		v.Next()
	})
}
