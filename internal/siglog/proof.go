package siglog

import (
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/record"
)

const gapDomain = "waybill log gap\x00"

// ErrNoFork is the error of a fork proof whose seals agree.
var ErrNoFork = errors.New("the two seals do not contradict each other")

// Gap is a holder's signed word that it has trimmed a log up to and including Last. The producer's seal proves
// where the chain goes on. By says who answers for the loss: a gap from a relay does not mean that all lack the entries.
type Gap struct {
	Last      Seal
	By        Key
	Signature [ed25519.SignatureSize]byte
}

// SignGap makes the gap that ends with last.
func SignGap(holder ed25519.PrivateKey, last Seal) Gap {
	g := Gap{Last: last, By: KeyOf(holder)}
	copy(g.Signature[:], ed25519.Sign(holder, g.digest()))
	return g
}

func (g *Gap) digest() []byte {
	sum := sha256.Sum256(append([]byte(gapDomain), g.Last.Hash[:]...))
	return sum[:]
}

// Append appends the encoded gap to b.
func (g *Gap) Append(b []byte) []byte {
	return append(append(g.Last.Append(b), g.By[:]...), g.Signature[:]...)
}

// VerifyGap decodes a gap in log id and checks both of its signatures. The caller decides whether it trusts By.
func VerifyGap(id ID, raw []byte) (Gap, error) {
	r := record.NewReader(raw)
	g := Gap{Last: ReadSeal(&r, id)}
	copy(g.By[:], r.Take(ed25519.PublicKeySize))
	copy(g.Signature[:], r.Take(ed25519.SignatureSize))
	if r.End() != nil {
		return Gap{}, ErrMalformed
	}
	if g.Last.Verify(id) != nil || !ed25519.Verify(g.By[:], g.digest(), g.Signature[:]) {
		return Gap{}, ErrSignature
	}
	return g, nil
}

// Fork is proof that a producer signed two histories of one log: A and B give different hashes for entry A.Seq,
// B as its own or as that of the entry before. It is an error, for errors.As.
type Fork struct{ A, B Seal }

// FindFork returns the proof if two verified seals of one log contradict each other, and otherwise nil.
func FindFork(a, b Seal) *Fork {
	if a.Seq > b.Seq {
		a, b = b, a
	}
	if a.Seq > 0 && (a.Seq == b.Seq && a.Hash != b.Hash || a.Seq+1 == b.Seq && a.Hash != b.Prev) {
		return &Fork{A: a, B: b}
	}
	return nil
}

func (f *Fork) Error() string {
	return fmt.Sprintf("the producer of a signed log signed two different entries at position %d", f.A.Seq)
}

// Append appends the encoded proof to b.
func (f *Fork) Append(b []byte) []byte { return f.B.Append(f.A.Append(b)) }

// VerifyFork decodes a proof about log id, and checks it.
func VerifyFork(id ID, raw []byte) (*Fork, error) {
	r := record.NewReader(raw)
	a, b := ReadSeal(&r, id), ReadSeal(&r, id)
	if r.End() != nil {
		return nil, ErrMalformed
	}
	if a.Verify(id) != nil || b.Verify(id) != nil {
		return nil, ErrSignature
	}
	if fork := FindFork(a, b); fork != nil {
		return fork, nil
	}
	return nil, ErrNoFork
}
