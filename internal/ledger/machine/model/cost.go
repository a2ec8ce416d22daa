package model

// This file bounds the cost of checking data against a schema.

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/pattern"
)

// bytesPerStep is how much text, or text times the size of a pattern, counts as one step.
const bytesPerStep = 64

// meter is a budget of steps. The validator cannot be interrupted, and a clock would differ between nodes, so the
// most that it could do is counted first. The count is a sum, and so does not depend on the order of maps.
type meter struct {
	left         int
	weighNumbers bool
	longest      int // the weight of the schema's longest number, which any number may be compared with
}

// spend takes off the cost of checking v against s. It stops early once the budget is below zero.
func (m *meter) spend(s *jsonschema.Schema, v canon.Value) {
	if s == nil || m.left < 0 {
		return
	}
	m.left -= m.ownCost(s, v)
	for _, part := range inPlace(s) {
		m.spend(part, v)
	}
	switch {
	case m.left < 0:
	case v.Kind == canon.Object:
		m.spendOnFields(s, v.Items)
	case v.Kind == canon.Array:
		m.spendOnItems(s, v.Items)
	}
}

func (m *meter) spendOnFields(s *jsonschema.Schema, fields []canon.Value) {
	parts, patterns := forAnyField(s), 0
	for expression := range s.PatternProperties {
		patterns += sizeOf(expression)
	}
	for _, field := range fields {
		m.left -= patterns * len(field.Name) / bytesPerStep
		m.spend(s.Properties[field.Name], field)
		m.spend(s.PropertyNames, canon.Value{Kind: canon.String, Text: field.Name})
		for i := 0; i < len(parts) && m.left >= 0; i++ {
			m.spend(parts[i], field)
		}
	}
}

func (m *meter) spendOnItems(s *jsonschema.Schema, items []canon.Value) {
	parts, first := forAnyItem(s), tuple(s)
	for i, item := range items {
		if i < len(first) {
			m.spend(first[i], item)
		}
		for _, part := range parts {
			m.spend(part, item)
		}
	}
}

func (m *meter) ownCost(s *jsonschema.Schema, v canon.Value) int {
	cost := 1 + len(v.Items) + len(v.Text)*(1+sizeOf(s.Pattern))/bytesPerStep
	if v.Kind == canon.Absent {
		return cost
	}
	cost += len(s.Required) + len(s.DependentRequired) + len(s.Dependencies)
	comparisons := 0
	if s.Enum != nil {
		comparisons += len(s.Enum.Values)
	}
	if s.Const != nil {
		comparisons++
	}
	if s.UniqueItems || len(s.Extensions) > 0 {
		comparisons += min(len(v.Items), 20) // more than uniqueItems takes, but it is what rules 1 charges
	}
	if comparisons > 0 {
		values, _ := measure(v)
		cost += comparisons * values
	}
	if m.weighNumbers && (comparisons > 0 || v.Kind == canon.Number) {
		cost += (1 + comparisons) * numberWeight(v, m.longest)
	}
	return cost
}

func sizeOf(expression jsonschema.Regexp) int {
	if p, ok := expression.(*pattern.Pattern); ok {
		return p.Size
	}
	return 0
}

// inPlace lists the parts of s that apply to the same value as s does. Like the lists below, it may hold nil.
func inPlace(s *jsonschema.Schema) []*jsonschema.Schema {
	parts := slices.Concat([]*jsonschema.Schema{s.Ref, s.Not, s.If, s.Then, s.Else}, s.AllOf, s.AnyOf, s.OneOf)
	for _, part := range s.DependentSchemas {
		parts = append(parts, part)
	}
	for _, dependency := range s.Dependencies {
		parts = append(parts, asSchema(dependency))
	}
	return parts
}

func forAnyField(s *jsonschema.Schema) []*jsonschema.Schema {
	parts := []*jsonschema.Schema{asSchema(s.AdditionalProperties), s.UnevaluatedProperties}
	for _, part := range s.PatternProperties {
		parts = append(parts, part)
	}
	return parts
}

func forAnyItem(s *jsonschema.Schema) []*jsonschema.Schema {
	return []*jsonschema.Schema{asSchema(s.Items), asSchema(s.AdditionalItems), s.Items2020, s.Contains, s.UnevaluatedItems}
}

func tuple(s *jsonschema.Schema) []*jsonschema.Schema {
	if parts, ok := s.Items.([]*jsonschema.Schema); ok {
		return parts
	}
	return s.PrefixItems
}

func asSchema(keyword any) *jsonschema.Schema {
	s, _ := keyword.(*jsonschema.Schema)
	return s
}
