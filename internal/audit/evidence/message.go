package evidence

// This file checks the receipt of one message. Its chain has three links: each record is a row under the root in an
// entry's seal, the seals follow each other up to an anchor, and the ledger's receipt proves that anchor.

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// The format of a MessageReceipt, and its limits.
const (
	MessageFormat = 1
	MessageKind   = "message"

	MaxExcerpts = 64
	MaxSeals    = 100_000
)

// Why the receipt of a message proves nothing, or not what was asked.
var (
	ErrAltered      = errors.New("what the receipt says is not what the node anchored: it was altered")
	ErrNoEvidence   = errors.New("the receipt cannot prove a payload, because the message's topic was not in audit.evidence")
	ErrOtherPayload = errors.New("the message did not carry that payload")
)

// MessageReceipt proves a node's records of one message. Nothing in it can be believed until Verify has passed it.
type MessageReceipt struct {
	Format  int             `json:"format"`
	Kind    string          `json:"kind"`
	Message string          `json:"message"`
	Payload []byte          `json:"payload,omitzero"` // added by someone who has it
	Records []trail.Excerpt `json:"records"`
	Log     []byte          `json:"log"`    // a siglog.ID
	Seals   []byte          `json:"seals"`  // from the entry of the first record up to the anchor
	Anchor  json.RawMessage `json:"anchor"` // the ledger's receipt
}

// MessageReport is what a MessageReceipt proves.
type MessageReport struct {
	Proof
	Kind          string         `json:"kind"`
	Message       string         `json:"message"`
	Records       []trail.Record `json:"records"`
	PayloadProven bool           `json:"payload_proven"`
}

// IsMessageReceipt tells the file of a MessageReceipt from one of the ledger's receipts.
func IsMessageReceipt(file []byte) bool {
	var head struct{ Kind string }
	return json.Unmarshal(file, &head) == nil && head.Kind == MessageKind
}

// ParseMessageReceipt reads the file, and does not Verify it.
func ParseMessageReceipt(file []byte) (MessageReceipt, error) {
	return canon.DecodeFile[MessageReceipt](file, "the receipt", MessageFormat, "it is not the receipt of a message")
}

// Verify checks the receipt, and its Payload if it has one. prove checks the anchor's receipt against a genesis file.
func (m *MessageReceipt) Verify(prove func(receipt []byte) (Proof, error)) (*MessageReport, error) {
	if err := canon.CheckFormat("the receipt", m.Format, MessageFormat); err != nil {
		return nil, err
	}
	proof, err := prove(m.Anchor)
	if err != nil {
		return nil, err
	}
	roots, ok := m.anchoredRoots(proof)
	id, err := mqtt.ParseMessageID(m.Message)
	if !ok || err != nil || m.Kind != MessageKind || len(m.Records) == 0 || len(m.Records) > MaxExcerpts {
		return nil, ErrAltered
	}
	report := &MessageReport{Proof: proof, Kind: m.Kind, Message: id.String()}
	seen := map[string]bool{}
	for i := range m.Records {
		excerpt := &m.Records[i]
		r, root, err := excerpt.Open(id)
		if err != nil || !roots[root] || seen[string(excerpt.Leaf)] {
			return nil, fmt.Errorf("%w (record %d)", ErrAltered, i+1)
		}
		report.Records, seen[string(excerpt.Leaf)] = append(report.Records, r), true
	}
	if m.Payload != nil {
		if err := m.CheckPayload(); err != nil {
			return nil, err
		}
		report.PayloadProven = true
	}
	return report, nil
}

// CheckPayload compares the Payload with the digest in the first record, and checks nothing else.
func (m *MessageReceipt) CheckPayload() error {
	id, err := mqtt.ParseMessageID(m.Message)
	if err != nil || len(m.Records) == 0 {
		return ErrAltered
	}
	r, _, err := m.Records[0].Open(id)
	digest := trail.EvidenceDigest(m.Records[0].Salt, m.Payload)
	switch {
	case err != nil:
		return ErrAltered
	case r.Digest == "":
		return ErrNoEvidence
	case r.Digest != hex.EncodeToString(digest[:]):
		return ErrOtherPayload
	}
	return nil
}

// anchoredRoots follows the seals to the anchor, whose hash vouches for all of them.
func (m *MessageReceipt) anchoredRoots(proof Proof) (roots map[trail.Hash]bool, ok bool) {
	log, seals := record.NewReader(m.Log), record.NewReader(m.Seals)
	id := siglog.ReadID(&log)
	roots = map[trail.Hash]bool{}
	var last siglog.Seal
	for seals.Len() > 0 {
		seal := siglog.ReadSeal(&seals, id)
		if last.Seq != 0 && seal.Prev != last.Hash {
			return nil, false
		}
		if _, root := SplitMeta(seal.Meta); root != nil {
			roots[*root] = true
		}
		last = seal
	}
	anchor := proof.Anchor
	return roots, log.End() == nil && seals.Err() == nil && id.Network == proof.Network && op.PublicKey(id.Producer) == anchor.Key &&
		anchor.Anchor == op.Anchor{Epoch: id.Epoch, Seq: last.Seq, Hash: op.Hash(last.Hash)}
}
