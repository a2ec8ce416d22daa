package siglog

import (
	"bytes"
	"encoding/hex"
	"errors"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/record"
)

func testID() ID { return ID{Network: "net", Producer: KeyOf(assert.Key(1)), Name: "feed/a", Epoch: 7} }

func entryAfter(after Position, records ...string) Entry {
	var body []byte
	for _, rec := range records {
		body = AppendRecord(body, []byte(rec))
	}
	return Sign(assert.Key(1), testID(), after, Readers([]string{"m2"}), uint64(len(records)), body)
}

func TestGoldenBytes(t *testing.T) {
	e := entryAfter(Position{}, "a", "bc")
	gap := SignGap(assert.Key(2), e.Seal)
	for name, c := range map[string]struct {
		got  []byte
		want string
	}{
		"id": {testID().Append(nil), "036e65748a88e3dd7409f195fd52db2d3cba5d72ca6709bf1d94121bf3748801b40f6f5c06666565642f6107"},
		"entry": {e.Raw, "0101020298010000000000000000000000000000000000000000000000000000000000000000ea1cc672b17a5c99d273" +
			"503a298965ef39b3616dfc46fb44022907c44f4e34fa03026d3225f565085030daf05ffac53cbe5e779d3660722ef443" +
			"1dbe7ff5ced98750390d62c349a7664123111aab295e02286315a0b88ab28c620703180e6991a28f31040161026263"},
		"gap": {gap.Append(nil)[len(e.Raw)-len(e.Body):], "8139770ea87d175f56a35466c34c7ecccb8d8a91b4ee37a25df60f5b8fc9b394b14879446f614555aa7167c8bdd0eda2" +
			"3721456df39de53e20061c01cf7b1fc11d72cfc65d69e19cfdeb137dd656c6d00e8e17fb4dce57db9e8942b57fb2450b"},
	} {
		if got := hex.EncodeToString(c.got); got != c.want {
			t.Errorf("%s is %s", name, got)
		}
	}
}

func TestEveryFlippedBitIsRefused(t *testing.T) {
	e, other := entryAfter(Position{}, "a", "bc"), entryAfter(Position{}, "x")
	gap := SignGap(assert.Key(2), e.Seal)
	for name, c := range map[string]struct {
		raw    []byte
		verify func([]byte) error
	}{
		"entry": {e.Raw, func(b []byte) error { _, err := Verify(testID(), b); return err }},
		"gap":   {gap.Append(nil), func(b []byte) error { _, err := VerifyGap(testID(), b); return err }},
		"fork":  {FindFork(e.Seal, other.Seal).Append(nil), func(b []byte) error { _, err := VerifyFork(testID(), b); return err }},
	} {
		if err := c.verify(c.raw); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		for bit := range len(c.raw) * 8 {
			changed := bytes.Clone(c.raw)
			changed[bit/8] ^= 1 << (bit % 8)
			if c.verify(changed) == nil {
				t.Fatalf("%s passes with bit %d flipped", name, bit)
			}
		}
	}
}

func TestEntryBelongsToOneLog(t *testing.T) {
	e := entryAfter(Position{}, "a")
	for _, change := range []func(*ID){
		func(id *ID) { id.Network = "other" },
		func(id *ID) { id.Name = "feed/b" },
		func(id *ID) { id.Epoch++ },
		func(id *ID) { id.Producer = KeyOf(assert.Key(2)) },
	} {
		id := testID()
		change(&id)
		if _, err := Verify(id, e.Raw); !errors.Is(err, ErrSignature) {
			t.Errorf("in %+v: %v", id, err)
		}
	}
}

func TestChain(t *testing.T) {
	first := entryAfter(Position{Records: 10}, "a", "b")
	second := entryAfter(first.Position, "c")
	if err := errors.Join(first.Follows(Position{}), second.Follows(first.Position), second.CheckRecords()); err != nil {
		t.Fatal(err)
	}
	for n, rec := range second.All() {
		if n != 13 || string(rec) != "c" {
			t.Errorf("record %d is %q", n, rec)
		}
	}
	for _, change := range []func(*Position){
		func(p *Position) { p.Seq++ }, func(p *Position) { p.Records++ },
		func(p *Position) { p.Bytes-- }, func(p *Position) { p.Hash[0]++ },
	} {
		after := first.Position
		change(&after)
		if lie := entryAfter(after, "c"); lie.Follows(first.Position) == nil {
			t.Errorf("an entry after %+v follows", after)
		}
	}
	if miscounted := Sign(assert.Key(1), testID(), Position{}, "", 2, first.Body[:2]); miscounted.CheckRecords() == nil {
		t.Error("one record passes as two")
	}
}

func TestForks(t *testing.T) {
	a, b := entryAfter(Position{}, "a"), entryAfter(Position{}, "b")
	afterA := entryAfter(a.Position, "c")
	for _, c := range []struct {
		name string
		x, y Seal
		want bool
	}{
		{"two entries at one position", a.Seal, b.Seal, true},
		{"an entry and the successor of its rival", afterA.Seal, b.Seal, true},
		{"an entry and itself", a.Seal, a.Seal, false},
		{"an entry and its successor", a.Seal, afterA.Seal, false},
		{"an empty log and an entry", Seal{}, a.Seal, false},
	} {
		if got := FindFork(c.x, c.y) != nil; got != c.want {
			t.Errorf("%s: found a fork: %v, want %v", c.name, got, c.want)
		}
	}
	if _, err := VerifyFork(testID(), (&Fork{A: a.Seal, B: afterA.Seal}).Append(nil)); !errors.Is(err, ErrNoFork) {
		t.Errorf("a false proof: %v", err)
	}
}

func TestReaders(t *testing.T) {
	named, all, none := Seal{Meta: Readers([]string{"b", "a", "b"})}, Seal{Meta: Readers([]string{Everyone})}, Seal{}
	assert.Equal(t, named.Meta, "\x01a\x01b")
	assert.Equal(t, named.Allows("b"), true)
	assert.Equal(t, named.Allows("c"), false)
	assert.Equal(t, all.Allows("c"), true)
	assert.Equal(t, none.Allows(""), false)
}

func FuzzDecoders(f *testing.F) {
	e := entryAfter(Position{}, "a", "bc")
	gap := SignGap(assert.Key(2), e.Seal)
	f.Add(e.Raw)
	f.Add(gap.Append(nil))
	f.Add(testID().Append(nil))
	f.Add(append([]byte{1, 0x81, 0}, e.Raw[2:]...)) // a padded varint
	id := testID()
	f.Fuzz(func(t *testing.T, raw []byte) {
		r := record.NewReader(raw)
		ReadID(&r)
		_, _ = VerifyGap(id, raw)
		_, _ = VerifyFork(id, raw)
		e, err := Parse(id, raw)
		if err != nil {
			return
		}
		if again := append(e.Append(nil), e.Body...); !bytes.Equal(again, raw) {
			t.Fatalf("%x has a second encoding, %x", again, raw)
		}
		e.Allows("m")
		var count uint64
		for range e.All() {
			count++
		}
		if e.CheckRecords() == nil && count != e.Count {
			t.Fatalf("%d records of %d", count, e.Count)
		}
	})
}
