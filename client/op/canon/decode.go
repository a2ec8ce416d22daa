package canon

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
)

// maxDecodeDepth leaves room for a receipt or a vote around the deepest op.
const maxDecodeDepth = 64

// Decode reads JSON into a struct, and refuses unknown and repeated fields.
func Decode[T any](data []byte) (T, error) {
	var into T
	value, err := Parse(data, maxDecodeDepth)
	if err != nil {
		return into, err
	}
	if value.Kind != Object {
		return into, errors.New("it must be a JSON object")
	}
	if name := repeatedField(value, reflect.TypeFor[T]()); name != "" {
		return into, errors.New("the field " + Quote(name) + " is repeated, in other letter case")
	}
	decoder := json.NewDecoder(bytes.NewReader(value.JSON()))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return into, errors.New(wrong.Field + " cannot be a JSON " + wrong.Value)
	}
	if err != nil {
		return into, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return into, nil
}

// repeatedField finds a field of t that v gives twice. encoding/json ignores case and keeps the last, so a file could
// otherwise show its reader one thing while another is checked.
func repeatedField(v Value, t reflect.Type) (name string) {
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return repeatedField(v, t.Elem())
	case kind == reflect.Slice:
		for _, item := range v.Items {
			name = cmp.Or(name, repeatedField(item, t.Elem()))
		}
	case kind == reflect.Struct && len(v.Items) > 0:
		for _, field := range reflect.VisibleFields(t) {
			tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			given := false
			for _, item := range v.Items {
				if !strings.EqualFold(item.Name, cmp.Or(tag, field.Name)) {
					continue
				}
				if given {
					return item.Name
				}
				given, name = true, cmp.Or(name, repeatedField(item, field.Type))
			}
		}
	}
	return name
}
