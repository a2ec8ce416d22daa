package model

// This file evaluates update operators: values such as {"$inc": 1}, which compute an attribute from its present value.

import (
	"math"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/value"
)

// IsOperator reports whether a written value is an update operator.
func IsOperator(v value.Value) bool {
	if v.Kind != value.Object || !strings.HasPrefix(v.Text, `{"$`) {
		return false
	}
	name, _ := firstMember(v)
	switch name {
	case "$inc", "$mul", "$min", "$max", "$push", "$addToSet", "$pull", "$pullAll", "$set", "$unset":
		return true
	default:
		return false
	}
}

func firstMember(v value.Value) (string, value.Value) {
	for name, member := range v.Members() {
		return name, member
	}
	return "", value.Value{}
}

// evaluate applies an operator to base, which is absent for a new attribute. The result is absent if the operator
// only removes, and there is nothing to remove from. isFresh is set if the write creates or replaces the whole entity.
func evaluate(base, operator value.Value, typeName string, isFresh bool) (value.Value, error) {
	name, operand := firstMember(operator)
	isObjectOperator := func(name string) bool { return name == "$set" || name == "$unset" }
	for other := range operator.Members() {
		if other != name && (!isObjectOperator(name) || !isObjectOperator(other)) {
			return base, Errorf(Invalid, "%s cannot stand beside %.40q: only $set and $unset can be combined", name, other)
		}
	}
	switch name {
	case "$inc", "$mul":
		return calculate(name, base, operand)
	case "$min", "$max":
		return bound(name, base, operand, typeName, isFresh)
	case "$set", "$unset":
		return editObject(base, operator.Get("$set"), operator.Get("$unset"))
	default:
		return editArray(name, base, operand)
	}
}

func calculate(name string, base, operand value.Value) (value.Value, error) {
	if operand.Kind != value.Number || base.Kind != value.Number && base.Kind != value.Absent {
		return base, Errorf(TypeMismatch, "%s takes a number, and applies only to a number", name)
	}
	result := base.Num + operand.Num
	if name == "$mul" {
		result = base.Num * operand.Num
	}
	if math.IsInf(result, 0) {
		return base, Errorf(TypeMismatch, "the result of %s is too large for a number", name)
	}
	return value.OfNumber(result), nil
}

// bound compares with zero in a fresh entity. An attribute that is added to another starts as the operand.
func bound(name string, base, operand value.Value, typeName string, isFresh bool) (value.Value, error) {
	operand, err := Typed(typeName, operand)
	if base.Kind == value.Absent {
		base = operand
		if isFresh && (operand.Kind == value.Number || operand.Kind == value.Date) {
			base.Num = 0
		}
	}
	if isLess := value.Compare(operand, base) < 0; isLess == (name == "$min") {
		return operand, err
	}
	return base, err
}

func editArray(name string, base, operand value.Value) (value.Value, error) {
	removes := name == "$pull" || name == "$pullAll"
	switch {
	case base.Kind == value.Absent && removes:
		return base, nil
	case base.Kind != value.Absent && base.Kind != value.Array:
		return base, Errorf(TypeMismatch, "%s applies only to an array", name)
	}
	items, operands := slices.Collect(base.Items()), []value.Value{operand}
	list := operand.Get("$each")
	if name == "$pullAll" {
		list = operand
	}
	if list.Kind != value.Absent {
		if list.Kind != value.Array {
			return base, Errorf(TypeMismatch, "$each and $pullAll take an array")
		}
		operands = slices.Collect(list.Items())
		for modifier := range operand.Members() {
			if modifier != "$each" && (modifier != "$position" || name != "$push") {
				return base, Errorf(Invalid, "%s does not support %.40q", name, modifier)
			}
		}
	}
	switch {
	case removes:
		unwanted := setOf(operands)
		items = slices.DeleteFunc(items, func(item value.Value) bool { return unwanted[item.Canonical()] })
	case name == "$addToSet":
		present := setOf(items)
		for _, item := range operands {
			if canonical := item.Canonical(); !present[canonical] {
				items, present[canonical] = append(items, item), true
			}
		}
	default:
		items = slices.Insert(items, insertPosition(operand, len(items)), operands...)
	}
	return value.OfItems(items...), nil
}

// insertPosition is where $push inserts. A negative $position counts from the end.
func insertPosition(operand value.Value, length int) int {
	position := operand.Get("$position")
	switch {
	case position.Kind != value.Number || operand.Get("$each").Kind == value.Absent:
		return length
	case position.Num < 0:
		return int(max(0, float64(length)+position.Num))
	default:
		return int(min(position.Num, float64(length)))
	}
}

func setOf(items []value.Value) map[value.Value]bool {
	set := make(map[value.Value]bool, len(items))
	for _, item := range items {
		set[item.Canonical()] = true
	}
	return set
}

func editObject(base, set, unset value.Value) (value.Value, error) {
	switch {
	case set.Kind != value.Absent && set.Kind != value.Object:
		return set, nil
	case set.Kind == value.Absent && base.Kind != value.Object:
		return base, nil
	case base.Kind != value.Absent && base.Kind != value.Object:
		return base, Errorf(TypeMismatch, "$set applies only to an object")
	}
	edits := map[string]value.Value{} // An absent value removes the member.
	for name := range unset.Members() {
		edits[name] = value.Value{}
	}
	for name, member := range set.Members() {
		if _, isUnset := edits[name]; isUnset {
			return base, Errorf(TypeMismatch, "%.40q is in both $set and $unset", name)
		}
		edits[name] = member
	}
	var members []value.Member
	for name, member := range base.Members() {
		if edit, isEdited := edits[name]; isEdited {
			member = edit
			delete(edits, name)
		}
		if member.Kind != value.Absent {
			members = append(members, value.Member{Name: name, Value: member})
		}
	}
	for name, member := range set.Members() {
		if _, isNew := edits[name]; isNew {
			members = append(members, value.Member{Name: name, Value: member})
		}
	}
	return value.OfMembers(members...), nil
}
