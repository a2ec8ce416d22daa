package config

// This file stores values in the fields of Config, and explains those that do not fit.
//
// The YAML library's strict decoder cannot do this job. It reads the user 007 as 7 and the count 1.9 as 1, gives no line
// for a bad size or duration, and stops at the first error. It also refuses forms that configs may use: a single value
// for a list, "no" for false, and keys in any letter case. Nor does it record positions, which Errorf needs later.

import (
	"encoding"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxKeys limits the errors for one mapping. No section has this many keys, so a longer mapping fails within them.
const maxKeys = 32

func (c *Config) decode(key string, v *value, field reflect.Value) error {
	fail := func(err error) error {
		if err == nil {
			return nil
		}
		return fmt.Errorf("%s: %w", strings.TrimSuffix(v.position+": "+key, ": "), err)
	}
	switch target := field.Addr().Interface().(type) {
	case *Listeners:
		if v.kind == scalar && v.text == "" {
			v = &value{}
		}
		if v.partial && len(*target) == 1 {
			return c.decode(key, v, field.Index(0))
		}
	case *Listener:
		if v.kind == scalar {
			target.Address = strings.TrimSpace(v.text)
			return nil
		}
	case *Fence:
		if v.kind == mapping {
			*target = Fence(v.json())
			return nil
		}
	}
	kind := field.Kind()
	switch {
	case v.kind == null:
		// An empty section or number keeps its default. Anything else is switched off.
		if kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map || kind == reflect.String {
			field.SetZero()
		}
		return nil
	case kind == reflect.Pointer:
		field.Set(reflect.New(field.Type().Elem()))
		return c.decode(key, v, field.Elem())
	case kind == reflect.Slice:
		return c.decodeList(key, v, field)
	case kind == reflect.Struct && v.kind == mapping:
		return c.decodeStruct(key, v, field)
	case kind == reflect.Map && v.kind == mapping:
		return c.decodeMap(key, v, field)
	case kind == reflect.Struct:
		return fail(fmt.Errorf("this takes keys, written as \"key: value\": %s", strings.Join(keyNames(field.Type()), ", ")))
	case kind == reflect.Map:
		return fail(errors.New("this takes entries, written as \"name: value\""))
	case v.kind != scalar:
		return fail(errors.New("this takes a single value: if that is what it is, put it in quotes"))
	}
	return fail(decodeScalar(strings.TrimSpace(v.text), field))
}

// decodeList accepts a single value as a list of one.
func (c *Config) decodeList(key string, v *value, field reflect.Value) error {
	items := v.items
	if v.kind != list {
		items = []*value{v}
	}
	field.Set(reflect.MakeSlice(field.Type(), len(items), len(items)))
	var errs []error
	for i, item := range items {
		c.positions[Item(key, i)] = item.position
		if item.kind == null {
			errs = append(errs, fmt.Errorf("%s: %s: an item is empty: remove it or, if it starts with #, put it in quotes", v.position, key))
		}
		errs = append(errs, c.decode(Item(key, i), item, field.Index(i)))
	}
	return errors.Join(errs...)
}

func (c *Config) decodeMap(key string, v *value, field reflect.Value) error {
	if !v.partial || field.IsNil() {
		field.Set(reflect.MakeMap(field.Type()))
	}
	var errs []error
	for _, e := range v.entries {
		name, element := reflect.ValueOf(e.name), reflect.New(field.Type().Elem()).Elem()
		if old := field.MapIndex(name); old.IsValid() && e.value.partial {
			element.Set(old)
		}
		c.positions[key+"."+e.name] = e.position
		errs = append(errs, c.decode(key+"."+e.name, e.value, element))
		field.SetMapIndex(name, element)
	}
	return errors.Join(errs...)
}

func (c *Config) decodeStruct(key string, v *value, field reflect.Value) error {
	var errs []error
	seen := map[string]bool{}
	for _, e := range v.entries[:min(len(v.entries), maxKeys)] {
		name := normalizeKey(e.name)
		child := strings.TrimPrefix(key+"."+name, ".")
		fields := reflect.VisibleFields(field.Type())
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return name != "" && f.Tag.Get("yaml") == name })
		switch {
		case i < 0:
			for inner := e.value; inner.partial; inner = inner.entries[0].value {
				name += "." + inner.entries[0].name
			}
			errs = append(errs, fmt.Errorf("%s: unknown key %q: %s",
				e.position, strings.TrimPrefix(key+"."+name, "."), suggestKeys(key, name, field.Type())))
			continue
		case seen[name]:
			errs = append(errs, fmt.Errorf("%s: %s is given twice: keep one", e.position, child))
			continue
		}
		seen[name] = true
		maps.DeleteFunc(c.positions, func(k, _ string) bool { return v.partial && !e.value.partial && strings.HasPrefix(k, child+"[") })
		c.positions[child] = e.position
		if choices := strings.Fields(fields[i].Tag.Get("oneof")); len(choices) > 0 {
			errs = append(errs, decodeChoice(child, e, choices, field.Field(i)))
		} else {
			errs = append(errs, c.decode(child, e.value, field.Field(i)))
		}
	}
	return errors.Join(errs...)
}

func normalizeKey(name string) string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimSpace(name)), "-", "_")
}

func decodeChoice(key string, e entry, choices []string, field reflect.Value) error {
	if e.value.kind == null {
		return nil
	}
	choice := strings.ToLower(strings.TrimSpace(e.value.text))
	if !slices.Contains(choices, choice) {
		return fmt.Errorf("%s: %s: %s is not one of %s", e.position, key, e.value.json(), strings.Join(choices, ", "))
	}
	field.SetString(choice)
	return nil
}

func decodeScalar(text string, field reflect.Value) error {
	switch target := field.Addr().Interface().(type) {
	case *slog.Level:
		if target.UnmarshalText([]byte(text)) != nil {
			return fmt.Errorf("%q is not one of debug, info, warn, error", text)
		}
		return nil
	case encoding.TextUnmarshaler:
		return target.UnmarshalText([]byte(text))
	case *time.Duration:
		d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(text, " ", "")))
		if err != nil || d < 0 {
			return fmt.Errorf("%q is not a duration: write it as 500ms, 30s, 10m or 720h", text)
		}
		*target = d
		return nil
	}
	switch {
	case field.Kind() == reflect.Bool:
		word := strings.ToLower(text)
		yes := slices.Contains([]string{"true", "yes", "on"}, word)
		if !yes && !slices.Contains([]string{"false", "no", "off"}, word) {
			return fmt.Errorf("%q is neither true nor false", text)
		}
		field.SetBool(yes)
	case field.CanInt():
		n, err := strconv.ParseInt(strings.ReplaceAll(text, "_", ""), 10, field.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number", text)
		}
		field.SetInt(n)
	case field.CanUint():
		n, err := strconv.ParseUint(strings.ReplaceAll(text, "_", ""), 10, field.Type().Bits())
		if err != nil {
			return fmt.Errorf("%q is not a whole number from 0 to %d", text, uint64(math.MaxUint64)>>(64-field.Type().Bits()))
		}
		field.SetUint(n)
	case field.CanFloat():
		n, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return fmt.Errorf("%q is not a number: write it as 12.5", text)
		}
		field.SetFloat(n)
	default:
		field.SetString(text)
	}
	return nil
}
