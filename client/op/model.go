package op

import "encoding/json"

// Model is the process that assets of one type follow.
type Model struct {
	Type        string          `json:"type"`
	Schema      json.RawMessage `json:"schema,omitempty"` // a JSON Schema for data
	Initial     string          `json:"initial,omitempty"`
	Transitions []Transition    `json:"transitions,omitempty"`
}

// Transition is an allowed change of state.
type Transition struct {
	From      string     `json:"from"`
	To        string     `json:"to"`
	By        Addressees `json:"by,omitempty"`         // who makes it, in place of the holder
	ConfirmBy Addressee  `json:"confirm_by,omitempty"` // it waits for this addressee
}

// ModelInfo is one revision of a model.
type ModelInfo struct {
	Model
	Member   string `json:"member"` // only this one revises it
	Revision uint64 `json:"revision"`
}
