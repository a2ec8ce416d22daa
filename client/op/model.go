package op

import "encoding/json"

// Model is the process that assets of one type follow.
type Model struct {
	Type        string          `json:"type"`
	Schema      json.RawMessage `json:"schema,omitempty"` // a JSON Schema for data
	Initial     string          `json:"initial,omitempty"`
	Transitions []Transition    `json:"transitions,omitempty"`

	Custody   []Handover `json:"custody,omitzero"`     // unless it is nil, the only handovers allowed
	WriteOnce []string   `json:"write_once,omitempty"` // JSON pointers to data that never changes once it is set
	CloseIn   []string   `json:"close_in,omitzero"`    // unless it is nil, the only states in which an asset can be closed
}

// Transition is an allowed change of state.
type Transition struct {
	From      string     `json:"from"`
	To        string     `json:"to"`
	By        Addressees `json:"by,omitempty"`         // who makes it, in place of the holder
	ConfirmBy Addressee  `json:"confirm_by,omitempty"` // it waits for this addressee
	Holder    Addressee  `json:"holder,omitempty"`     // only the holder makes it, who must be this addressee
	// Fields, unless it is nil, is all that the update may change besides the state: JSON pointers into the data,
	// and LocationField.
	Fields []string `json:"fields,omitzero"`
}

// LocationField stands for the asset's location in Transition.Fields.
const LocationField = "location"

// Handover is an allowed change of holder.
type Handover struct {
	From  Addressees `json:"from"`
	To    Addressees `json:"to"`
	State string     `json:"state,omitempty"` // the state that the asset must be in; empty allows any
	Sets  string     `json:"sets,omitempty"`  // the state that accepting puts it in
}

// ModelInfo is one revision of a model.
type ModelInfo struct {
	Model
	Member   string `json:"member"` // only this one revises it
	Revision uint64 `json:"revision"`
}
