package model

// This file replaces the keyword uniqueItems of the schema validator.

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// uniqueItems gives the verdicts of the validator's own keyword in linear time. The validator hashes items without
// their signs or their nesting, and compares each pair that collides.
type uniqueItems struct{}

func (uniqueItems) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	seen := make(map[string]int, len(items))
	for i, item := range items {
		key := string(appendIdentity(nil, item))
		if first, repeated := seen[key]; repeated {
			ctx.AddError(&kind.UniqueItems{Duplicates: [2]int{first, i}})
			return
		}
		seen[key] = i
	}
}

// appendIdentity appends bytes that two values share exactly if JSON Schema calls them equal.
func appendIdentity(b []byte, value any) []byte {
	switch v := value.(type) {
	case map[string]any:
		b = append(b, '{')
		for _, name := range slices.Sorted(maps.Keys(v)) {
			b = appendIdentity(appendIdentity(b, name), v[name])
		}
		return append(b, '}')
	case []any:
		b = append(b, '[')
		for _, item := range v {
			b = appendIdentity(b, item)
		}
		return append(b, ']')
	case string:
		return append(append(strconv.AppendInt(append(b, '"'), int64(len(v)), 10), ':'), v...)
	case json.Number:
		return append(appendNumber(append(b, '#'), string(v)), ';')
	case bool:
		return strconv.AppendBool(b, v)
	default:
		return append(b, "null"...)
	}
}

// appendNumber appends a number's sign, its significant digits and their exponent. Zero has none of them.
func appendNumber(b []byte, number string) []byte {
	mantissa, exponent := splitNumber(number)
	whole, fraction, _ := strings.Cut(strings.TrimPrefix(mantissa, "-"), ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	significant := strings.TrimRight(digits, "0")
	if significant == "" {
		return b
	}
	if mantissa[0] == '-' {
		b = append(b, '-')
	}
	exponent += len(digits) - len(significant) - len(fraction)
	return strconv.AppendInt(append(append(b, significant...), 'e'), int64(exponent), 10)
}

// splitNumber takes apart a JSON number. An exponent too long for a model counts as the longest allowed.
func splitNumber(number string) (mantissa string, exponent int) {
	const longest = 999
	e := strings.IndexAny(number, "eE")
	if e < 0 {
		return number, 0
	}
	exponent, _ = strconv.Atoi(number[e+1:]) // It is the nearest int if it is out of range.
	return number[:e], max(-longest, min(exponent, longest))
}
