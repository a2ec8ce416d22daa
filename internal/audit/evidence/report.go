package evidence

import (
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

// Proof is what a receipt for an anchor proves.
type Proof struct {
	Network string      `json:"network"`
	Anchor  op.Anchored `json:"anchor"`
	Signers []string    `json:"signers"` // the validators, as MEMBER/NODE
}

// Report says what an export proves, and what it does not.
type Report struct {
	Proof
	Epochs  []Epoch `json:"epochs"`
	Anchors int     `json:"anchors"` // that were checked against their entries
	// Records are numbered from 1. Those up to Trimmed are gone, and those after AnchoredTo rest on the node's word alone.
	Trimmed    uint64  `json:"trimmed"`
	AnchoredTo uint64  `json:"anchored_to"`
	Last       uint64  `json:"last"`
	Unanchored uint64  `json:"unanchored"`
	Crashes    []Crash `json:"crashes"`
	PushedOut  uint64  `json:"pushed_out"` // records that, by the notes still held, were trimmed before their age
}

// Epoch is the part of one epoch that is held.
type Epoch struct {
	Epoch   uint64    `json:"epoch,string"`
	Network string    `json:"network"`
	Key     string    `json:"key"`
	Records uint64    `json:"records"`
	Since   time.Time `json:"since,omitzero"`
	Until   time.Time `json:"until,omitzero"`
}

// Crash is a stretch of time whose records may be missing.
type Crash struct {
	Seq   uint64    `json:"seq"` // of the record that marks it
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until"`
	// Restored is true if the node came back from a backup, and so lacks all that it did in that time.
	Restored bool `json:"restored,omitempty"`
}
