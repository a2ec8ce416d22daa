package receipt

import (
	"crypto/ed25519"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
)

// Even validators who all agree cannot put an op into an actor's mouth.
func TestAnActorsSignatureHoldsOnlyForItsOwnOp(t *testing.T) {
	signer := op.Signer{Actor: "m1/ann", Key: assert.Key(1), Network: "net"}
	key := op.PublicKeyOf(signer.Key)
	token := assert.Must(signer.Sign(op.Op{Op: op.Update, Asset: "a", Body: op.Body{OpID: "1", State: "<done>"}}, time.Now()))
	genuine := op.Event{Op: op.Update, Asset: "a", OpID: "1", Actor: "m1/ann", Body: []byte(`{"state":"<done>"}`), Signature: token, Key: &key}
	assert.NoError(t, verifyActor(&genuine, "net"))
	assert.Equal(t, verifyActor(&genuine, "other"), errNotSigned)

	otherKey := op.PublicKeyOf(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	for what, alter := range map[string]func(*op.Event){
		"op":        func(e *op.Event) { e.Op = op.Close },
		"asset":     func(e *op.Event) { e.Asset = "b" },
		"op_id":     func(e *op.Event) { e.OpID = "2" },
		"actor":     func(e *op.Event) { e.Actor = "m1/bob" },
		"body":      func(e *op.Event) { e.Body = []byte(`{"state":"lost"}`) },
		"key":       func(e *op.Event) { e.Key = &otherKey },
		"no key":    func(e *op.Event) { e.Key = nil },
		"signature": func(e *op.Event) { e.Signature = "" },
	} {
		altered := genuine
		alter(&altered)
		if verifyActor(&altered, "net") == nil {
			t.Errorf("an event with an altered %s passed", what)
		}
	}
}
