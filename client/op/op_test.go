package op

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/pem"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestSignedOpIsAPlainJWS(t *testing.T) {
	token, err := Signer{"m1/ann", assert.Key(1), "net"}.Sign(Op{Op: Close, Asset: "a", Body: Body{OpID: "x"}}, time.Unix(1767600000, 0))
	if err != nil {
		t.Fatal(err)
	}
	encode := base64.RawURLEncoding.EncodeToString
	input := encode([]byte(`{"alg":"EdDSA","kid":"m1/ann"}`)) + "." + encode([]byte(`{"op":"close","asset":"a","op_id":"x","network":"net","exp":1767600000}`))
	if token != input+"."+encode(ed25519.Sign(assert.Key(1), []byte(input))) {
		t.Errorf("got %s", token)
	}
}

func testGenesis(t testing.TB) Genesis {
	g, err := NewGenesis([]Card{Card{Member: "m", Node: "n", Mesh: "a.example:1"}.Sign(assert.Key(1), assert.Key(2))}, time.Unix(1767600000, 0))
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// FuzzFiles checks that the other readers survive anything, and accept only what was signed.
func FuzzFiles(f *testing.F) {
	g := testGenesis(f)
	for _, seed := range [][]byte{g.File(), g.Cards[0].File(), EncodePrivateKey(assert.Key(1))} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		_, _ = ParseGenesis(file)
		_, _ = ParsePrivateKey(file)
		if card, err := ParseCard(file); err == nil && !bytes.Equal(card.Message(), g.Cards[0].Message()) {
			t.Fatalf("an altered card passed: %s", file)
		}
	})
}

func TestGenesisAndCards(t *testing.T) {
	g := testGenesis(t)
	unnamed := g
	unnamed.Network, unnamed.Rules = "", 1
	if hash := unnamed.Hash().String(); !strings.HasPrefix(hash, "e823f0f7f7f3b9ea") {
		t.Errorf("the hash of a card or a genesis file has changed: %s", hash)
	}
	saved := "\xef\xbb\xbf" + strings.NewReplacer("\n", "\r\n", "  ", "\t").Replace(string(g.File()))
	if again, err := ParseGenesis([]byte(saved)); err != nil || again.Hash() != g.Hash() {
		t.Errorf("as Windows saves it: %v", err)
	}
	if _, err := ParseGenesis(bytes.Replace(g.File(), []byte("a.example"), []byte("b.example"), 1)); err == nil {
		t.Error("a changed address passed")
	}
	twin := Card{Member: "m", Node: "other"}.Sign(assert.Key(3), assert.Key(4))
	if _, err := NewGenesis(append(g.Cards, twin), time.Now()); err == nil {
		t.Error("two member keys for one member passed")
	}
}

func TestKeysAreReadInEveryCommonForm(t *testing.T) {
	want := PublicKeyOf(assert.Key(1))
	der, _ := x509.MarshalPKIXPublicKey(assert.Key(1).Public())
	for _, text := range []string{
		want.String(), base64.StdEncoding.EncodeToString(want[:]), hex.EncodeToString(want[:]) + "\r\n",
		string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der})),
	} {
		var got PublicKey
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%q: %v", text, err)
		}
	}
	if new(PublicKey).UnmarshalText(EncodePrivateKey(assert.Key(1))) == nil {
		t.Error("a private key passed for a public one")
	}
}
