package op

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"reflect"
	"strings"
	"testing"
	"time"
)

func testKey(n byte) ed25519.PrivateKey { return ed25519.NewKeyFromSeed(bytes.Repeat([]byte{n}, 32)) }

func TestParseRefuses(t *testing.T) {
	for _, c := range []struct {
		name     Name
		id, body string
		want     Code
	}{
		{"paint", "a", "", Invalid},
		{Create, "..", "", Invalid},
		{Create, "a+b", "", Invalid},
		{Create, "a\u0085", "", Invalid},
		{Create, strings.Repeat("a", MaxIDBytes+1), "", Invalid},
		{Create, "a", "[]", Invalid},
		{Create, "a", `{"Type":"t"}`, Invalid},
		{Create, "a", `{"type":1}`, Invalid},
		{Create, "a", `{"data":` + strings.Repeat("[", MaxDepth) + strings.Repeat("]", MaxDepth) + "}", Invalid},
		{Create, "a", strings.Repeat(" ", MaxBodyBytes+1), TooLarge},
		{Update, "a", `{"if_version":1.0}`, Invalid},
		{Update, "a", `{"if_version":"1"}`, Invalid},
		{Offer, "a", `{"to":[]}`, Invalid},
		{Offer, "a", `{"to":"service:m1"}`, Invalid},
		{Offer, "a", `{"to":"m1","lease":30}`, Invalid},
		{Offer, "a", `{"to":"m1","lease":"-1s"}`, Invalid},
		{Offer, "a", `{"to":["m1"` + strings.Repeat(`,"m1"`, MaxAddressees) + `]}`, TooLarge},
		{Reassign, "a", `{"to":"m1"}`, Invalid},
		{Accept, "a", `{"data":{}}`, Invalid},
	} {
		if _, refusal := Parse(c.name, c.id, []byte(c.body)); refusal == nil || refusal.Code != c.want {
			t.Errorf("%s %.20s %.40s: got %v, want %s", c.name, c.id, c.body, refusal, c.want)
		}
	}
	if o, refusal := Parse(Close, "a", []byte(`{"bad":1,"op_id":"x"}`)); refusal == nil || o.OpID != "x" {
		t.Errorf("a refusal lost its op_id: %+v", o)
	}
}

// FuzzParse checks that whatever is accepted can be written by a client and read again as the same op.
func FuzzParse(f *testing.F) {
	f.Add("create", "a", []byte(`{"type":"t","data":{"a":"<"},"location":"1,2","message":null}`))
	f.Add("offer", "é", []byte(`{"to":["m","service:m/s"],"lease":"1.5s","if_version":3,"op_id":"x"}`))
	f.Fuzz(func(t *testing.T, name, id string, body []byte) {
		o, refusal := Parse(Name(name), id, body)
		if refusal != nil {
			return
		}
		item, err := json.Marshal(o)
		if err != nil || len(item) > MaxBodyBytes {
			t.Skip(err)
		}
		name2, id2, body2, _ := Split(item)
		if again, refusal := Parse(name2, id2, body2); refusal != nil || !reflect.DeepEqual(o, again) {
			t.Fatalf("%+v came back as %+v, %v", o, again, refusal)
		}
	})
}

func signedOp(t testing.TB) string {
	token, err := Signer{"m1/ann", testKey(1), "net"}.Sign(Op{Op: Close, Asset: "a", Body: Body{OpID: "x"}}, time.Unix(1767600000, 0))
	if err != nil {
		t.Fatal(err)
	}
	return token
}

func TestSignedOpIsAPlainJWS(t *testing.T) {
	token, encode := signedOp(t), base64.RawURLEncoding.EncodeToString
	input := encode([]byte(`{"alg":"EdDSA","kid":"m1/ann"}`)) + "." + encode([]byte(`{"op":"close","asset":"a","op_id":"x","network":"net","exp":1767600000}`))
	if token != input+"."+encode(ed25519.Sign(testKey(1), []byte(input))) {
		t.Errorf("got %s", token)
	}
	s, refusal := ParseSigned([]byte(token + "\r\n"))
	if refusal != nil || s.Actor != "m1/ann" || s.Expires != 1767600000_000 || !PublicKeyOf(testKey(1)).Verify(s.Input, s.Signature) {
		t.Errorf("got %+v, %v", s, refusal)
	}
	_, rest, _ := strings.Cut(token, ".")
	if _, refusal := ParseSigned([]byte(encode([]byte(`{"alg":"none","kid":"m1/ann"}`)) + "." + rest)); refusal == nil || refusal.Code != Unauthenticated {
		t.Errorf("alg none: %v", refusal)
	}
}

func testGenesis(t testing.TB) Genesis {
	g, err := NewGenesis([]Card{Card{Member: "m", Node: "n", Mesh: "a.example:1"}.Sign(testKey(1), testKey(2))}, time.Unix(1767600000, 0))
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// FuzzFiles checks that the other readers survive anything, and accept only what was signed.
func FuzzFiles(f *testing.F) {
	g := testGenesis(f)
	for _, seed := range [][]byte{[]byte(signedOp(f)), g.File(), g.Cards[0].File(), EncodePrivateKey(testKey(1))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		_, _ = ParseSigned(file)
		_, _ = ParseGenesis(file)
		_, _ = ParsePrivateKey(file)
		if card, err := ParseCard(file); err == nil && !bytes.Equal(card.Message(), g.Cards[0].Message()) {
			t.Fatalf("an altered card passed: %s", file)
		}
	})
}

func TestGenesisAndCards(t *testing.T) {
	g := testGenesis(t)
	if g.Network != "waybill-e823f0f7f7f3b9ea" {
		t.Errorf("the hash of a card or a genesis file has changed: %s", g.Network)
	}
	saved := "\xef\xbb\xbf" + strings.NewReplacer("\n", "\r\n", "  ", "\t").Replace(string(g.File()))
	if again, err := ParseGenesis([]byte(saved)); err != nil || again.Hash() != g.Hash() {
		t.Errorf("as Windows saves it: %v", err)
	}
	if _, err := ParseGenesis(bytes.Replace(g.File(), []byte("a.example"), []byte("b.example"), 1)); err == nil {
		t.Error("a changed address passed")
	}
	twin := Card{Member: "m", Node: "other"}.Sign(testKey(3), testKey(4))
	if _, err := NewGenesis(append(g.Cards, twin), time.Now()); err == nil {
		t.Error("two member keys for one member passed")
	}
}

func TestKeysAreReadInEveryCommonForm(t *testing.T) {
	want := PublicKeyOf(testKey(1))
	der, _ := x509.MarshalPKIXPublicKey(testKey(1).Public())
	for _, text := range []string{
		want.String(), base64.StdEncoding.EncodeToString(want[:]), hex.EncodeToString(want[:]) + "\r\n",
		string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})),
	} {
		var got PublicKey
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: %v", text, err)
		}
	}
	if new(PublicKey).UnmarshalText(EncodePrivateKey(testKey(1))) == nil {
		t.Error("a private key passed for a public one")
	}
}
