// Package receipt checks the ledger's receipts offline, from the genesis file alone.
//
// A receipt is a chain of three links. The validators of the genesis file sign over to each later set. The last
// set signs a block, whose header holds the hash of a Commitment. A Merkle path leads from the proven JSON to one of
// that commitment's two roots.
//
// A program needs Parse and Verify, and reads what was proven from the Proven. The other names describe the format,
// which the node writes with them.
package receipt

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Format is the version of receipts.
const Format = 1

// MaxBytes is the size of the largest receipt that Parse reads.
const MaxBytes = 64 << 20

// Kind says what a receipt proves.
type Kind string

// The kinds.
const (
	OfEvent   Kind = "event"   // this event is in the ledger
	OfState   Kind = "state"   // the asset was so, just before the block
	OfAbsence Kind = "absence" // there was no such asset, just before the block
	OfAnchor  Kind = "anchor"  // a node anchored this head of its audit log
)

// Receipt is a proof. Nothing in it can be believed until Verify has passed it.
type Receipt struct {
	Format  int             `json:"format"`
	Network string          `json:"network"`
	Kind    Kind            `json:"kind"`
	Asset   string          `json:"asset,omitempty"`
	Event   json.RawMessage `json:"event,omitempty"`
	State   json.RawMessage `json:"state,omitempty"`
	Anchor  json.RawMessage `json:"anchor,omitempty"`

	Disclosed *Disclosure `json:"disclosed,omitempty"`

	Path       Path       `json:"path"`
	Commitment Commitment `json:"commitment"`
	Changes    []Block    `json:"changes"` // each block that names a new set of validators, oldest first
	Block      Block      `json:"block"`

	// Way has, for each crossing that brought the asset to this network, the receipts of its export and of its import,
	// oldest first. VerifyWay checks them, and Verify does not.
	Way []Receipt `json:"way,omitempty"`
}

// Parse reads a receipt's file, and refuses unknown and repeated fields. It does not Verify it.
func Parse(file []byte) (*Receipt, error) {
	if len(file) > MaxBytes {
		return nil, fmt.Errorf("it is not a receipt: it has more than %d bytes", MaxBytes)
	}
	r, err := canon.DecodeFile[Receipt](file, "the receipt", Format, "it is not a receipt")
	if err != nil {
		return nil, err
	}
	return &r, nil
}

// Trust is a point in the ledger that the verifier has from a source that it trusts: a height, with the hash of the
// validators at that height or of that block. It guards against validators who have left and still hold their keys.
type Trust struct {
	Height int64
	Hash   op.Hash
}

// ParseTrust reads HEIGHT:HASH.
func ParseTrust(text string) (Trust, error) {
	height, hash, _ := strings.Cut(strings.TrimSpace(text), ":")
	var t Trust
	var err error
	if t.Height, err = strconv.ParseInt(height, 10, 64); err != nil || t.Height < 1 || t.Hash.UnmarshalText([]byte(hash)) != nil {
		return Trust{}, errors.New("a trusted point is HEIGHT:HASH, with a hash of 64 hexadecimal digits")
	}
	return t, nil
}

// String is HEIGHT:HASH.
func (t Trust) String() string { return fmt.Sprintf("%d:%s", t.Height, t.Hash) }

// MarshalText implements encoding.TextMarshaler.
func (t Trust) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *Trust) UnmarshalText(text []byte) (err error) {
	*t, err = ParseTrust(string(text))
	return err
}

// Proven is what a receipt has been found to prove.
type Proven struct {
	Kind      Kind         `json:"kind"`
	Asset     string       `json:"asset,omitempty"`
	Event     *op.Event    `json:"event,omitempty"`
	State     *op.Asset    `json:"state,omitempty"`
	Anchor    *op.Anchored `json:"anchor,omitempty"`
	Height    int64        `json:"height"` // of the signed block
	Time      op.Time      `json:"time"`
	BlockHash op.Hash      `json:"block_hash"`
	Signers   []string     `json:"signers"` // MEMBER/NODE
	Trust     Trust        `json:"trust"`   // to hold later receipts against

	Way []Crossing `json:"way,omitempty"` // only from VerifyWay
	// Disclosed is a private value that matches its digest, or the salt with which VerifyFile checks a file.
	Disclosed *Disclosure `json:"disclosed,omitempty"`
}
