package value

// This file reads and writes values as JSON.

import (
	"bytes"
	"fmt"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	// MaxDepth is how deeply objects and arrays may nest.
	MaxDepth = 50
	// shownDecimals is the precision of AppendRounded.
	shownDecimals = 9
	// exactDigits is how many digits always survive the conversion to a double.
	exactDigits = 15
)

// Parse reads one JSON value. It overwrites text, and does not keep it.
func Parse(text []byte) (Value, error) {
	compact := jsontext.Value(text)
	if err := compact.Format(); err != nil {
		return Value{}, err
	}
	var buffer [512]byte
	normalized, err := rewriteNumbers(buffer[:0], []byte(compact), false)
	if err != nil {
		return Value{}, err
	}
	return ofCompact(string(normalized)), nil
}

// rewriteNumbers copies valid, compact JSON with each number in its shortest form. It checks the depth on its way.
func rewriteNumbers[T string | []byte](b []byte, text T, round bool) ([]byte, error) {
	copied := 0
	for i, depth := 0, 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i += stringEnd(text[i:]) - 1
		case c == '{' || c == '[':
			depth++
			if depth > MaxDepth && !round {
				return nil, fmt.Errorf("objects and arrays nest more than %d deep", MaxDepth)
			}
		case c == '}' || c == ']':
			depth--
		case c == '-' || '0' <= c && c <= '9':
			length, shortest := scanNumber(text[i:])
			if !shortest {
				n, err := strconv.ParseFloat(string(text[i:i+length]), 64)
				if err != nil {
					return nil, fmt.Errorf("a number is beyond ±%g", math.MaxFloat64)
				}
				b, copied = appendNumber(append(b, text[copied:i]...), n, round), i+length
			}
			i += length - 1
		}
	}
	return append(b, text[copied:]...), nil
}

// scanNumber returns the length of the number at the front of text, and whether it is sure to be written back as it is.
func scanNumber[T string | []byte](text T) (length int, shortest bool) {
	point, hasExponent := 0, false
	for ; length < len(text) && text[length] != ',' && text[length] != '}' && text[length] != ']'; length++ {
		switch text[length] {
		case '.':
			point = length
		case 'e', 'E':
			hasExponent = true
		}
	}
	switch {
	case hasExponent || length > exactDigits:
		return length, false
	case point > 0:
		return length, text[length-1] != '0' && length-point-1 <= shownDecimals
	default:
		return length, text[0] != '-' || text[1] != '0'
	}
}

func appendNumber(b []byte, n float64, round bool) []byte {
	size := math.Abs(n)
	switch {
	case n == 0 || round && size < 0.5e-9:
		return append(b, '0')
	case size >= 1e21 || !round && size < 1e-9:
		return strconv.AppendFloat(b, n, 'e', -1, 64)
	}
	start := len(b)
	b = strconv.AppendFloat(b, n, 'f', -1, 64)
	point := bytes.IndexByte(b[start:], '.')
	if round && point >= 0 && len(b)-start-point-1 > shownDecimals {
		b = strconv.AppendFloat(b[:start], n, 'f', shownDecimals, 64)
		b = bytes.TrimSuffix(bytes.TrimRight(b, "0"), []byte("."))
	}
	return b
}

// Append appends v as JSON that Parse reads back exactly. A date becomes a string, and an absent value null.
func (v Value) Append(b []byte) []byte {
	switch v.Kind {
	case Number:
		return appendNumber(b, v.Num, false)
	case Date:
		return append(AppendDate(append(b, '"'), int64(v.Num)), '"')
	case String:
		return AppendString(b, v.Text)
	case Object, Array:
		return append(b, v.Text...)
	case Bool:
		return strconv.AppendBool(b, v.IsTrue())
	default:
		return append(b, "null"...)
	}
}

// AppendRounded is Append with every number rounded to nine decimals.
func (v Value) AppendRounded(b []byte) []byte {
	switch v.Kind {
	case Number:
		return appendNumber(b, v.Num, true)
	case Object, Array:
		b, _ = rewriteNumbers(b, v.Text, true) // Parse has checked the numbers.
		return b
	default:
		return v.Append(b)
	}
}

// String is the text of a string or a date without quotes, and the rounded JSON of any other value.
func (v Value) String() string {
	switch v.Kind {
	case String:
		return v.Text
	case Date:
		return string(AppendDate(nil, int64(v.Num)))
	default:
		return string(v.AppendRounded(nil))
	}
}

// AppendString appends a JSON string.
func AppendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // Bytes that are not UTF-8 are replaced.
	return b
}

// AppendComma appends a comma, unless b ends where an object or an array starts.
func AppendComma(b []byte) []byte {
	if last := b[len(b)-1]; last == '{' || last == '[' {
		return b
	}
	return append(b, ',')
}

// AppendName starts the next member of the object that b ends in.
func AppendName(b []byte, name string) []byte { return append(AppendString(AppendComma(b), name), ':') }
