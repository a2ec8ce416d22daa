package parse

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

func read(name op.Name, asset string, body []byte) (op.Op, *op.Refusal) {
	object, refusal := Object(body)
	if refusal != nil {
		return op.Op{}, refusal
	}
	return Op(name, asset, object)
}

func TestParseRefuses(t *testing.T) {
	for _, c := range []struct {
		name     op.Name
		id, body string
		want     op.Code
	}{
		{"paint", "a", "", op.Invalid},
		{op.Create, "..", "", op.Invalid},
		{op.Create, "a\ufffe", "", op.Invalid},
		{op.Create, "a+b", "", op.Invalid},
		{op.Create, "a\u0085", "", op.Invalid},
		{op.Create, strings.Repeat("a", op.MaxIDBytes+1), "", op.Invalid},
		{op.Create, "a", "[]", op.Invalid},
		{op.Create, "a", `{"Type":"t"}`, op.Invalid},
		{op.Create, "a", `{"type":1}`, op.Invalid},
		{op.Create, "a", `{"data":` + strings.Repeat("[", op.MaxDepth) + strings.Repeat("]", op.MaxDepth) + "}", op.Invalid},
		{op.Create, "a", strings.Repeat(" ", op.MaxBodyBytes+1), op.TooLarge},
		{op.Update, "a", `{"if_version":1.0}`, op.Invalid},
		{op.Update, "a", `{"if_version":"1"}`, op.Invalid},
		{op.Offer, "a", `{"to":[]}`, op.Invalid},
		{op.Offer, "a", `{"to":"service:m1"}`, op.Invalid},
		{op.Offer, "a", `{"to":"m1","lease":30}`, op.Invalid},
		{op.Offer, "a", `{"to":"m1","lease":"-1s"}`, op.Invalid},
		{op.Offer, "a", `{"to":["m1"` + strings.Repeat(`,"m1"`, op.MaxAddressees) + `]}`, op.TooLarge},
		{op.Reassign, "a", `{"to":"m1"}`, op.Invalid},
		{op.Accept, "a", `{"data":{}}`, op.Invalid},
	} {
		if _, refusal := read(c.name, c.id, []byte(c.body)); refusal == nil || refusal.Code != c.want {
			t.Errorf("%s %.20s %.40s: got %v, want %s", c.name, c.id, c.body, refusal, c.want)
		}
	}
	if o, refusal := read(op.Close, "a", []byte(`{"bad":1,"op_id":"x"}`)); refusal == nil || o.OpID != "x" {
		t.Errorf("a refusal lost its op_id: %+v", o)
	}
}

// FuzzParse checks that whatever is accepted can be written by a client and read again as the same op.
func FuzzParse(f *testing.F) {
	f.Add("create", "a", []byte(`{"type":"t","data":{"a":"<"},"location":"1,2","message":null}`))
	f.Add("offer", "é", []byte(`{"to":["m","service:m/s"],"lease":"1.5s","if_version":3,"op_id":"x"}`))
	f.Fuzz(func(t *testing.T, name, id string, body []byte) {
		o, refusal := read(op.Name(name), id, body)
		if refusal != nil {
			return
		}
		item, err := json.Marshal(o)
		if err != nil || len(item) > op.MaxBodyBytes {
			t.Skip(err)
		}
		name2, id2, body2, _ := Item(item)
		if again, refusal := read(name2, id2, body2); refusal != nil || !reflect.DeepEqual(o, again) {
			t.Fatalf("%+v came back as %+v, %v", o, again, refusal)
		}
	})
}

func signedOp(t testing.TB) (string, op.PublicKey) {
	signer := op.Signer{Actor: "m1/ann", Key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)), Network: "net"}
	token, err := signer.Sign(op.Op{Op: op.Close, Asset: "a", Body: op.Body{OpID: "x"}}, time.Unix(1767600000, 0))
	if err != nil {
		t.Fatal(err)
	}
	return token, op.PublicKeyOf(signer.Key)
}

func TestJWS(t *testing.T) {
	token, key := signedOp(t)
	encode := base64.RawURLEncoding.EncodeToString
	s, refusal := clientSyntax.JWS([]byte(token + "\r\n"))
	if refusal != nil || s.Actor != "m1/ann" || s.Expires != 1767600000_000 || !key.Verify(s.Input, s.Signature) {
		t.Errorf("got %+v, %v", s, refusal)
	}
	_, rest, _ := strings.Cut(token, ".")
	if _, refusal := clientSyntax.JWS([]byte(encode([]byte(`{"alg":"none","kid":"m1/ann"}`)) + "." + rest)); refusal == nil || refusal.Code != op.Unauthenticated {
		t.Errorf("alg none: %v", refusal)
	}
}

// FuzzJWS checks that no token but the one that was signed passes for that key's.
func FuzzJWS(f *testing.F) {
	token, key := signedOp(f)
	f.Add([]byte(token))
	f.Fuzz(func(t *testing.T, text []byte) {
		if s, refusal := clientSyntax.JWS(text); refusal == nil && key.Verify(s.Input, s.Signature) && (s.Op.Op != op.Close || s.Asset != "a") {
			t.Fatalf("%s passed as %+v", text, s.Op)
		}
	})
}

func TestJWSTakesClaimsAsJWTLibrariesWriteThem(t *testing.T) {
	encode := base64.RawURLEncoding.EncodeToString
	read := func(syntax *Syntax, claims string) (Signed, *op.Refusal) {
		payload := `{"op":"close","asset":"a","op_id":"x","network":"net",` + claims + "}"
		return syntax.JWS([]byte(encode([]byte(`{"alg":"EdDSA","typ":"JWT","kid":"m1/ann"}`)) + "." + encode([]byte(payload)) + ".AA"))
	}
	for _, claims := range []string{
		`"exp":1.798217385E9`, `"exp":1798217385.9`, `"exp":17982173850e-1`, `"exp":1798217385,"iat":1.7e9,"nbf":1.7e9,"iss":"i","sub":"s","jti":"j"`,
	} {
		if s, refusal := read(clientSyntax, claims); refusal != nil || s.Expires != 1798217385_000 || string(s.Object.JSON()) != `{"op_id":"x"}` {
			t.Errorf("%s: got %+v, %v", claims, s, refusal)
		}
	}
	for _, claims := range []string{`"exp":-1`, `"exp":1e15`, `"exp":1e999999999`, `"exp":"1798217385"`, `"exp":1,"nbf":"now"`} {
		if _, refusal := read(clientSyntax, claims); refusal == nil {
			t.Errorf("%s was taken", claims)
		}
	}
	rules1 := *clientSyntax
	rules1.JWTClaims = false
	s, _ := read(&rules1, `"exp":1.798217385E9`)
	if _, refusal := read(&rules1, `"exp":1798217385,"iat":1`); s.Expires != 1000 || refusal == nil {
		t.Errorf("rules 1 has changed: it read the time as %d, and gave %v for iat", s.Expires, refusal)
	}
}
