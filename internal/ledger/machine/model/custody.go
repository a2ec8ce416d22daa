package model

// The parts of a model that govern custody: custody, write_once and close_in.

import (
	"cmp"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// GovernsCustody reports whether the model, which may be nil, limits handovers.
func (c *Compiled) GovernsCustody() bool { return c != nil && c.Custody != nil }

// CustodySize is how many addressees the custody rules of the model, which may be nil, name.
func (c *Compiled) CustodySize() int {
	if c == nil {
		return 0
	}
	return handoverAddressees(c.Custody)
}

func handoverAddressees(custody []op.Handover) (n int) {
	for _, h := range custody {
		n += len(h.From) + len(h.To)
	}
	return n
}

func checkGovernance(m op.Model) *op.Refusal {
	for i, h := range m.Custody {
		if refusal := checkHandover(h); refusal != nil {
			return op.Refuse(refusal.Code, "custody %d: %s", i+1, refusal.Detail)
		}
	}
	err := checkPointers("write_once", m.WriteOnce)
	for _, state := range m.CloseIn {
		err = cmp.Or(err, op.CheckLabel("each state in close_in", state))
	}
	return cmp.Or(op.RefusalOf(err), checkKnownStates(m))
}

func checkHandover(h op.Handover) *op.Refusal {
	if len(h.From) == 0 || len(h.To) == 0 {
		return op.Refuse(op.Invalid, "a handover needs from and to, each an addressee or a list of them")
	}
	var err error
	for _, addressee := range slices.Concat(h.From, h.To) {
		if network, isNetwork := strings.CutPrefix(string(addressee), op.NetworkPrefix); isNetwork {
			err = cmp.Or(err, op.CheckName("network", network))
		} else {
			err = cmp.Or(err, addressee.Check())
		}
	}
	if h.State != "" {
		err = cmp.Or(err, op.CheckLabel("state", h.State))
	}
	if h.Sets != "" {
		err = cmp.Or(err, op.CheckLabel("sets", h.Sets))
	}
	return op.RefusalOf(err)
}

// checkKnownStates refuses a condition on a state that no asset can be in. Without transitions, an asset can be in any.
func checkKnownStates(m op.Model) *op.Refusal {
	if len(m.Transitions) == 0 {
		return nil
	}
	known, wanted := map[string]bool{"": true, m.Initial: true}, slices.Clone(m.CloseIn)
	for _, t := range m.Transitions {
		known[t.To] = true
	}
	for _, h := range m.Custody {
		known[h.Sets], wanted = true, append(wanted, h.State)
	}
	for _, state := range wanted {
		if !known[state] {
			return op.Refuse(op.Invalid, "custody or close_in names the state %s, which nothing leads to: add a transition, or mend the spelling",
				canon.Quote(state))
		}
	}
	return nil
}
