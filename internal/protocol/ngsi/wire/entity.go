package wire

// This file reads entities and attributes.

import (
	"bytes"
	"cmp"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// DefaultEntityType is the type of an entity that was given none.
const DefaultEntityType = "Thing"

const textUnrestricted = "TextUnrestricted"

// Reader reads entities. Its zero value reads the normalized form, as clients write it.
type Reader struct {
	KeyValues bool
	// Unrestricted lets values have any character. It is for entities that another broker has accepted.
	Unrestricted bool
}

// ParseJSON reads a body, and overwrites it.
func ParseJSON(body []byte) (value.Value, error) {
	v, err := value.Parse(bytes.TrimPrefix(body, []byte("\ufeff"))) // Editors put a byte order mark in files that curl sends.
	if err != nil {
		return v, Errorf(ParseError, "the body is not valid JSON: %v", err)
	}
	return v, nil
}

// Entity reads an entity. The type in its key is empty if it has none, and the path is left empty.
func (r Reader) Entity(v value.Value) (key model.Key, attrs []model.Attr, err error) {
	if v.Kind != value.Object {
		return key, nil, Invalid("an entity must be a JSON object")
	}
	for name, member := range v.Members() {
		switch name {
		case "id":
			key.ID, err = identifierOf("the id of an entity", member)
		case "type":
			key.Type, err = identifierOf("the type of an entity", member)
		default:
			attrs, err = r.appendAttr(attrs, name, member)
		}
		if err != nil {
			return key, nil, err
		}
	}
	if key.ID == "" {
		return key, nil, Invalid("an entity must have an id")
	}
	model.SortAttrs(attrs)
	return key, attrs, nil
}

// Attrs reads an object of attributes.
func (r Reader) Attrs(v value.Value) (attrs []model.Attr, err error) {
	if v.Kind != value.Object {
		return nil, Invalid("the attributes must be a JSON object")
	}
	for name, member := range v.Members() {
		if attrs, err = r.appendAttr(attrs, name, member); err != nil {
			return nil, err
		}
	}
	model.SortAttrs(attrs)
	return attrs, nil
}

// Attr reads one attribute, and returns it as a list.
func (r Reader) Attr(name string, v value.Value) ([]model.Attr, error) {
	attrs, err := r.appendAttr(nil, name, v)
	model.SortAttrs(attrs)
	return attrs, err
}

func (r Reader) appendAttr(attrs []model.Attr, name string, v value.Value) (_ []model.Attr, err error) {
	if err := CheckAttrName(name); err != nil {
		return nil, err
	}
	a := model.Attr{Name: name, Value: v}
	if !r.KeyValues {
		if a.Type, a.Value, err = r.typeAndValue(name, v, &a.Metadata); err != nil {
			return nil, err
		}
	}
	if !r.Unrestricted {
		err = CheckValue(&a, a.Value)
	}
	if err == nil && !model.IsOperator(a.Value) {
		a.Value, err = model.Typed(a.Type, a.Value)
	}
	return append(attrs, a), err
}

// typeAndValue reads a normalized attribute or, if metadata is nil, an item of metadata.
func (r Reader) typeAndValue(name string, v value.Value, metadata *[]model.Metadatum) (typeName string, content value.Value, err error) {
	if v.Kind != value.Object {
		return "", content, Invalid(`%s must be a JSON object such as {"value": 1}; for bare values, use options=keyValues`, name)
	}
	content = value.OfNull()
	for field, member := range v.Members() {
		switch {
		case field == "value":
			content = member
		case field == "type":
			typeName, err = identifierOf("the type of an attribute or of metadata", member)
		case field == "metadata" && metadata != nil:
			*metadata, err = r.metadata(member)
		default:
			err = Invalid("%s has the unknown field %.40q", name, field)
		}
		if err != nil {
			break
		}
	}
	return typeName, content, err
}

func (r Reader) metadata(v value.Value) (list []model.Metadatum, err error) {
	if v.Kind != value.Object {
		return nil, Invalid("metadata must be a JSON object")
	}
	for name, member := range v.Members() {
		if name == "*" {
			return nil, Invalid("metadata cannot be named *")
		}
		if err := CheckIdentifier("the name of metadata", name); err != nil {
			return nil, err
		}
		m := model.Metadatum{Name: name}
		if m.Type, m.Value, err = r.typeAndValue(name, member, nil); err != nil {
			return nil, err
		}
		m.Type = cmp.Or(m.Type, model.DefaultType(m.Value))
		if !r.Unrestricted && m.Type != textUnrestricted && hasForbidden(m.Value) {
			return nil, Invalid("the metadata %s may have none of the characters %s", name, forbiddenCharacters)
		}
		if m.Value, err = model.Typed(m.Type, m.Value); err != nil {
			return nil, err
		}
		list = append(list, m)
	}
	return list, nil
}

// CheckValue checks that an attribute, whose metadata need not be sorted, may have the characters of a value.
func CheckValue(a *model.Attr, v value.Value) error {
	if a.Type == textUnrestricted || !hasForbidden(v) {
		return nil
	}
	for _, m := range a.Metadata {
		if m.Name == textUnrestricted && m.Value.IsTrue() {
			return nil
		}
	}
	return Invalid("the value of %s may have none of the characters %s, unless its type is %s", a.Name, forbiddenCharacters, textUnrestricted)
}
