// Package model checks process models, and checks assets against them.
package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Compiled is a model that has passed its checks.
type Compiled struct {
	op.ModelInfo
	Work   int     // what compiling it costs
	schema *schema // nil takes any data
}

// Read reads a model's file, in JSON or YAML. It does not Check it.
func Read(file []byte) (op.Model, error) {
	if len(file) > 4*op.MaxBodyBytes {
		return op.Model{}, fmt.Errorf("the model has %d bytes, and as JSON it may have %d", len(file), op.MaxBodyBytes)
	}
	file = bytes.ReplaceAll(bytes.TrimPrefix(file, []byte(canon.ByteOrderMark)), []byte("\r\n"), []byte("\n"))
	if !bytes.HasPrefix(bytes.TrimSpace(file), []byte("{")) {
		var err error
		if file, err = yaml.YAMLToJSON(file); err != nil {
			return op.Model{}, errors.New("bad YAML: " + yaml.FormatError(err, false, false))
		}
	}
	m, err := canon.Decode[op.Model](file)
	if err != nil {
		return m, fmt.Errorf("it is not a model, which has type, schema, initial, transitions, custody, write_once and close_in: %w", err)
	}
	return m, nil
}

// Check finds what the ledger would refuse in a model. Its error is an *op.Refusal.
func Check(m op.Model) error {
	if body, err := json.Marshal(m); err != nil || len(body) > op.MaxBodyBytes {
		return op.Refuse(op.TooLarge, "a model may have %d bytes as JSON", op.MaxBodyBytes)
	}
	if _, refusal := CheckWork(m, MaxWork); refusal != nil {
		return refusal
	}
	if _, refusal := Compile(op.ModelInfo{Model: m}); refusal != nil {
		return refusal
	}
	return nil
}

// Compile checks a model and makes it ready for use.
func Compile(info op.ModelInfo) (*Compiled, *op.Refusal) {
	if refusal := op.RefusalOf(op.CheckLabel("the model's type", info.Type)); refusal != nil {
		return nil, refusal
	}
	if refusal := cmp.Or(checkGovernance(info.Model), checkStates(info.Model)); refusal != nil {
		return nil, refusal
	}
	c := &Compiled{ModelInfo: info, Work: compileWork(info.Model)}
	if len(info.Schema) == 0 || string(info.Schema) == "null" {
		return c, nil
	}
	var refusal *op.Refusal
	c.schema, refusal = compileSchema(info.Schema)
	return c, refusal
}

func checkStates(m op.Model) *op.Refusal {
	if m.Initial == "" && len(m.Transitions) == 0 {
		return nil
	}
	if refusal := op.RefusalOf(op.CheckLabel("initial, the state of a new asset,", m.Initial)); refusal != nil {
		return refusal
	}
	next := map[string][]string{}
	for i, t := range m.Transitions {
		if refusal := checkTransition(t); refusal != nil {
			return op.Refuse(refusal.Code, "transition %d: %s", i+1, refusal.Detail)
		}
		next[t.From] = append(next[t.From], t.To)
	}
	for _, h := range m.Custody {
		if from := cmp.Or(h.State, m.Initial); h.Sets != "" && len(m.Transitions) > 0 {
			next[from] = append(next[from], h.Sets)
		}
	}
	for reached := []string{m.Initial}; len(reached) > 0; reached = reached[1:] {
		reached = append(reached, next[reached[0]]...)
		delete(next, reached[0])
	}
	var unreachable []string
	for state := range next {
		unreachable = append(unreachable, canon.Quote(state))
	}
	if slices.Sort(unreachable); len(unreachable) > 0 {
		return op.Refuse(op.Invalid, "unreachable from the initial state %s: %s; add a transition that leads there, or mend the spelling",
			canon.Quote(m.Initial), strings.Join(unreachable[:min(len(unreachable), 10)], ", "))
	}
	return nil
}

func checkTransition(t op.Transition) *op.Refusal {
	err := cmp.Or(op.CheckLabel("from", t.From), op.CheckLabel("to", t.To))
	for _, by := range t.By {
		err = cmp.Or(err, by.Check())
	}
	if t.ConfirmBy != "" {
		err = cmp.Or(err, t.ConfirmBy.Check())
	}
	if t.Holder != "" {
		err = cmp.Or(err, t.Holder.Check())
	}
	if t.Holder != "" && len(t.By) > 0 {
		return op.Refuse(op.Invalid, "it has both by and holder: write one transition for each")
	}
	pointers := slices.DeleteFunc(slices.Clone(t.Fields), func(field string) bool {
		return field == op.LocationField || field == op.PrivateField || field == op.FilesField
	})
	return op.RefusalOf(cmp.Or(err, checkPointers("fields", pointers)))
}

// TransitionsBetween lists the transitions between two states. free is true if the change needs none: the model has no
// transitions at all, or the state stays as it is and no transition speaks of that.
func (c *Compiled) TransitionsBetween(from, to string) (transitions []op.Transition, free bool) {
	if c == nil || to == "" {
		return nil, true
	}
	for _, t := range c.Transitions {
		if t.From == from && t.To == to {
			transitions = append(transitions, t)
		}
	}
	return transitions, len(c.Transitions) == 0 || from == to && len(transitions) == 0
}

// Validate checks an asset's data, and says how many steps that may have taken. With weighNumbers, a long number
// counts for more steps than a short one.
func (c *Compiled) Validate(data []byte, weighNumbers bool) (steps int, refusal *op.Refusal) {
	if c == nil || c.schema == nil {
		return 0, nil
	}
	return c.schema.validate(data, weighNumbers)
}
