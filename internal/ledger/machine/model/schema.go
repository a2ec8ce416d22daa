package model

// This file compiles the JSON Schema of a model, and checks data against it.

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/pattern"
)

// Limits that keep a schema from stalling every node.
const (
	maxSchemaValues = 4096    // JSON values in a schema
	maxPatternSize  = 2000    // instructions in one regular expression
	maxPatternTotal = 100_000 // and in all that are compiled for a schema
	maxExpansion    = 2000    // steps that a schema spends on a single value, through $ref, allOf and the like
	maxSteps        = 200_000 // steps to check one asset's data
	maxNumberBytes  = 100     // numbers are compared exactly, so their length and exponent cost time
	maxExponent     = 3       // digits
	maxProblemBytes = 400
)

const schemaURL = "waybill://model/schema"

type schema struct {
	root    *jsonschema.Schema
	longest int // the weight of its longest number
}

// noLoader refuses every reference that leaves the schema.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema may refer only to itself")
}

// patterns compiles the regular expressions of one schema.
type patterns struct{ total int }

func (p *patterns) compile(source string) (jsonschema.Regexp, error) {
	parsed, err := pattern.Parse(source)
	if err != nil {
		return nil, err
	}
	if p.total += parsed.Size; parsed.Size > maxPatternSize || p.total > maxPatternTotal {
		return nil, errors.New("the pattern is too costly to check")
	}
	return parsed, parsed.Compile()
}

func compileSchema(text []byte) (*schema, *op.Refusal) {
	source, err := canon.Parse(text, op.MaxDepth)
	if err != nil {
		return nil, op.Refuse(op.Invalid, "the schema: %v", err)
	}
	if values, plain := measure(source); values > maxSchemaValues || !plain {
		return nil, op.Refuse(op.Invalid, "the schema is too costly to check: it may have %d values, and no extreme numbers", maxSchemaValues)
	}
	if err := checkReferences(source); err != nil {
		return nil, op.Refuse(op.Invalid, "bad schema: %v", err)
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft2020)
	compiler.UseLoader(noLoader{})
	compiler.UseRegexpEngine(new(patterns).compile)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err == nil {
		err = compiler.AddResource(schemaURL, document)
	}
	s := &schema{longest: longestNumber(source)}
	if err == nil {
		s.root, err = compiler.Compile(schemaURL)
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		err = errors.New(describe("schema", invalid.Err))
	}
	if err == nil {
		err = confine(s.root, map[*jsonschema.Schema]bool{})
	}
	if err != nil {
		return nil, op.Refuse(op.Invalid, "bad schema: %s", shorten(strings.ReplaceAll(err.Error(), schemaURL, "")))
	}
	return s, nil
}

// confine checks every part of a schema, makes format an annotation in every draft, and replaces uniqueItems.
func confine(s *jsonschema.Schema, seen map[*jsonschema.Schema]bool) error {
	if seen[s] {
		return nil
	}
	seen[s], s.Format = true, nil
	if s.UniqueItems {
		s.UniqueItems, s.Extensions = false, []jsonschema.SchemaExt{uniqueItems{}}
	}
	budget := meter{left: maxExpansion}
	budget.spend(s, canon.Value{})
	switch {
	case !strings.HasPrefix(s.Location, schemaURL+"#"):
		return errors.New("a schema may refer only to itself")
	case s.MultipleOf != nil && s.MultipleOf.Sign() <= 0: // The validator would divide by it.
		return errors.New("multipleOf must be above zero")
	case budget.left < 0:
		return errors.New("it is too costly to check: its references loop or multiply")
	}
	parts := slices.Concat(inPlace(s), forAnyItem(s), tuple(s), forAnyField(s), []*jsonschema.Schema{s.PropertyNames})
	for _, part := range s.Properties {
		parts = append(parts, part)
	}
	for _, part := range parts {
		if part == nil {
			continue
		}
		if err := confine(part, seen); err != nil {
			return err
		}
	}
	return nil
}

func (s *schema) validate(data []byte, weighNumbers bool) (int, *op.Refusal) {
	value, err := canon.Parse(data, op.MaxDepth)
	if _, plain := measure(value); err != nil || !plain {
		return 0, op.Refuse(op.ModelViolation, "data: a number has over %d characters, or over %d in its exponent", maxNumberBytes, maxExponent)
	}
	budget := meter{left: maxSteps, weighNumbers: weighNumbers, longest: s.longest}
	if budget.spend(s.root, value); budget.left < 0 {
		return maxSteps, op.Refuse(op.TooLarge, "the data is too costly to check against its model: make it smaller, or the schema simpler")
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err == nil {
		err = s.root.Validate(document)
	}
	if err != nil {
		return maxSteps - budget.left, op.Refuse(op.ModelViolation, "%s", shorten(describe("data", err)))
	}
	return maxSteps - budget.left, nil
}

// describe names a field that is wrong, and why. Of several it takes the first in the alphabet, so that all
// nodes say the same.
func describe(root string, err error) string {
	failure, ok := errors.AsType[*jsonschema.ValidationError](err)
	if !ok {
		return err.Error()
	}
	if len(failure.Causes) > 0 {
		first := describe(root, failure.Causes[0])
		for _, cause := range failure.Causes[1:] {
			first = min(first, describe(root, cause))
		}
		return first
	}
	if extra, ok := failure.ErrorKind.(*kind.AdditionalProperties); ok {
		slices.Sort(extra.Properties)
	}
	problem := (&jsonschema.ValidationError{ErrorKind: failure.ErrorKind}).Error()
	return fmt.Sprintf("%s: %s", strings.Join(append([]string{root}, failure.InstanceLocation...), "."), strings.TrimPrefix(problem, "at '': "))
}

func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxProblemBytes)], "")
}

// measure counts the values in v, and reports whether all its numbers are cheap to compare.
func measure(v canon.Value) (values int, plain bool) {
	values, plain = 1, true
	if v.Kind == canon.Number {
		e := strings.IndexAny(v.Text, "eE")
		plain = len(v.Text) <= maxNumberBytes && (e < 0 || len(strings.TrimLeft(v.Text[e+1:], "+-")) <= maxExponent)
	}
	for _, item := range v.Items {
		n, ok := measure(item)
		values, plain = values+n, plain && ok
	}
	return values, plain
}
