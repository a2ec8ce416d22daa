package model

// What is allowed in a model, and is probably not what its author meant. None of this decides a verdict.

import (
	"fmt"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Warnings lists the doubts that need no knowledge of the network.
func Warnings(m op.Model) (warnings []string) {
	for i, t := range m.Transitions {
		if len(t.By) > 0 && t.Fields == nil {
			warnings = append(warnings, fmt.Sprintf("transition %d, from %s to %s, has by without fields, so %s may change all data and the location "+
				"without holding the asset: list what it may change, or write fields: []", i+1, canon.Quote(t.From), canon.Quote(t.To), t.By[0]))
		}
	}
	namesState := func(h op.Handover) bool { return h.State != "" }
	if len(m.Transitions) == 0 && (len(m.CloseIn) > 0 || slices.ContainsFunc(m.Custody, namesState)) {
		warnings = append(warnings, "custody or close_in depends on the state, and without transitions the holder may set any state: add transitions")
	}
	return warnings
}

// Addressees lists all that a model names.
func Addressees(m op.Model) (all []op.Addressee) {
	for _, t := range m.Transitions {
		all = append(append(all, t.By...), t.ConfirmBy, t.Holder)
	}
	for _, h := range m.Custody {
		all = append(append(all, h.From...), h.To...)
	}
	return slices.DeleteFunc(all, func(a op.Addressee) bool { return a == "" })
}
