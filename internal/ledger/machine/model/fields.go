package model

// Finding what an update changes, for fields and write_once. Both name data by JSON pointers (RFC 6901).

import (
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Limits of one list of pointers.
const (
	maxPointers     = 64
	maxPointerBytes = 256
)

var escapeToken = strings.NewReplacer("~", "~0", "/", "~1")

// Edit is some data before and after an update.
type Edit struct{ Before, After canon.Value }

func checkPointers(what string, pointers []string) error {
	if len(pointers) > maxPointers {
		return op.Refuse(op.TooLarge, "%s lists %d pointers and the limit is %d: name the objects that hold them", what, len(pointers), maxPointers)
	}
	for _, pointer := range pointers {
		escapes := strings.Count(pointer, "~0") + strings.Count(pointer, "~1")
		if !strings.HasPrefix(pointer, "/") || len(pointer) > maxPointerBytes || strings.Count(pointer, "~") != escapes {
			return op.Refuse(op.Invalid, "%s: %s is not a JSON pointer into the data, of at most %d bytes: write it as /weight or /note/hash",
				what, canon.Quote(pointer), maxPointerBytes)
		}
	}
	return nil
}

// ChangedOutside finds a place that an edit changes, and that is not at or below any of the pointers.
func ChangedOutside(pointers []string, edit Edit) (pointer string, found bool) {
	return edit.search("", func(at string, part Edit) (bool, bool) {
		listed := slices.Contains(pointers, at)
		if !listed && (at == "" || leadsTo(at, pointers)) && part.keepsShape() {
			return false, true
		}
		return !listed && !equal(part.Before, part.After), false
	})
}

// CheckWriteOnce refuses an edit that changes or removes a value which the model, if there is one, lets be set only once.
func (c *Compiled) CheckWriteOnce(edit Edit) *op.Refusal {
	if c == nil || len(c.WriteOnce) == 0 {
		return nil
	}
	pointer, found := edit.search("", func(at string, part Edit) (bool, bool) {
		isSet := part.Before.Kind != canon.Absent && part.Before.Kind != canon.Null
		if slices.Contains(c.WriteOnce, at) {
			return isSet && !equal(part.Before, part.After), false
		}
		return false, leadsTo(at, c.WriteOnce)
	})
	if found {
		return op.Refuse(op.ModelViolation, "%s of a %s is written once, and cannot be changed or removed", canon.Quote(pointer), c.Type)
	}
	return nil
}

// search walks an edit from the top, and returns the first place that judge finds at fault. It looks into a place only
// if judge says so.
func (e Edit) search(at string, judge func(at string, part Edit) (fault, descend bool)) (string, bool) {
	fault, descend := judge(at, e)
	if !descend {
		return at, fault
	}
	for _, part := range e.parts() {
		if pointer, found := part.search(at+"/"+escapeToken.Replace(part.token), judge); found {
			return pointer, true
		}
	}
	return "", false
}

// leadsTo reports whether any of the pointers is below a place.
func leadsTo(at string, pointers []string) bool {
	return slices.ContainsFunc(pointers, func(p string) bool { return len(p) > len(at) && p[len(at)] == '/' && p[:len(at)] == at })
}

// keepsShape reports whether the edit leaves an object an object and a list a list, if it does not make or remove one.
func (e Edit) keepsShape() bool {
	kind := max(e.Before.Kind, e.After.Kind)
	other := min(e.Before.Kind, e.After.Kind)
	return (kind == canon.Object || kind == canon.Array) && (other == kind || other == canon.Absent)
}

// part is the edit of one field of an object, or of one element of a list.
type part struct {
	token string
	Edit
}

func (e Edit) parts() []part {
	parts, places := make([]part, 0, len(e.Before.Items)), make(map[string]int, len(e.Before.Items))
	for i, item := range e.Before.Items {
		parts = append(parts, part{tokenOf(e.Before, i), Edit{Before: item}})
		places[parts[i].token] = i
	}
	for i, item := range e.After.Items {
		token := tokenOf(e.After, i)
		if place, found := places[token]; found {
			parts[place].After = item
		} else {
			parts = append(parts, part{token, Edit{After: item}})
		}
	}
	return parts
}

func tokenOf(v canon.Value, i int) string {
	if v.Kind == canon.Array {
		return strconv.Itoa(i)
	}
	return v.Items[i].Name
}

// equal ignores the order of fields. Numbers are equal if they are written alike.
func equal(a, b canon.Value) bool {
	if a.Kind != b.Kind || a.Text != b.Text || len(a.Items) != len(b.Items) {
		return false
	}
	return len(a.Items) == 0 || !slices.ContainsFunc(Edit{a, b}.parts(), func(p part) bool { return !equal(p.Before, p.After) })
}
