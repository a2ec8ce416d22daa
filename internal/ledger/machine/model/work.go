package model

// What compiling a model costs, in the machine's units of work. It follows from the model's text alone.

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// MaxWork is the most that a new model may cost under the newest rules.
const MaxWork = 16 << 20

const (
	workPerModel        = 4 << 10
	workPerTransition   = 128
	workPerSchemaValue  = 1 << 10
	workPerSchemaByte   = 4
	workPerPatternByte  = 256
	workPerInstruction  = 32       // of a pattern
	workPerUnicodeClass = 32 << 10 // and for each class that is folded
	workPerComparison   = 16
	workPerReference    = 8 << 10 // the steps that confine may spend on following it

	digitsPerStep = 32 // of a number, counting the zeros that its exponent stands for
)

// repeatCount finds the last number of each counted repetition.
var repeatCount = regexp.MustCompile(`([0-9]{1,4}),?\}`)

// CheckWork returns what compiling a model costs, and refuses one that costs more than limit.
func CheckWork(m op.Model, limit int) (int, *op.Refusal) {
	work := compileWork(m)
	if work > limit {
		return 0, op.Refuse(op.Invalid, "the schema is too costly to compile: use fewer patterns, references or nested values in enum")
	}
	return work, nil
}

func compileWork(m op.Model) int {
	source, _ := canon.Parse(m.Schema, op.MaxDepth) // Compile refuses a schema that cannot be read.
	entries := len(m.Transitions) + len(m.WriteOnce) + len(m.CloseIn) + handoverAddressees(m.Custody)
	for _, t := range m.Transitions {
		entries += len(t.Fields)
	}
	return workPerModel + workPerTransition*entries + schemaWork(source)
}

func schemaWork(v canon.Value) int {
	work := workPerSchemaValue + workPerSchemaByte*(len(v.Name)+len(v.Text))
	switch {
	case v.Name == "pattern" && v.Kind == canon.String:
		work += patternWork(v.Text)
	case v.Name == "$ref":
		work += workPerReference
	case v.Name == "patternProperties":
		for _, item := range v.Items {
			work += patternWork(item.Name)
		}
	case v.Kind == canon.Array && !slices.Contains([]string{"allOf", "anyOf", "oneOf", "items", "prefixItems", "examples"}, v.Name):
		// The validator checks that such a list has no repeats, and may compare each pair of nested items.
		values, _ := measure(v)
		for _, item := range v.Items {
			if len(item.Items) > 0 {
				work += workPerComparison * values * (1 + longestNumber(item))
			}
		}
	}
	for _, item := range v.Items {
		work += schemaWork(item)
	}
	return work
}

// patternWork errs on the high side, since it does not parse the pattern.
func patternWork(source string) int {
	classes := strings.Count(source, `\p`) + strings.Count(source, `\P`)
	if strings.Contains(source, "(?") && strings.Contains(source, "i") {
		classes += strings.Count(source, "[")
	}
	size := len(source)
	for _, match := range repeatCount.FindAllStringSubmatch(source, -1) {
		count, _ := strconv.Atoi(match[1]) // It has at most four digits.
		size = min(size*max(1, count), maxPatternSize)
	}
	return workPerPatternByte*len(source) + workPerUnicodeClass*classes + workPerInstruction*size
}

// numberWeight is the extra steps for the numbers in v, each of which counts for at least floor.
func numberWeight(v canon.Value, floor int) (weight int) {
	if v.Kind == canon.Number {
		mantissa, exponent := splitNumber(v.Text)
		return max(floor, (len(mantissa)+max(exponent, -exponent))/digitsPerStep)
	}
	for _, item := range v.Items {
		weight += numberWeight(item, floor)
	}
	return weight
}

func longestNumber(v canon.Value) (weight int) {
	if v.Kind == canon.Number {
		return numberWeight(v, 0)
	}
	for _, item := range v.Items {
		weight = max(weight, longestNumber(item))
	}
	return weight
}
