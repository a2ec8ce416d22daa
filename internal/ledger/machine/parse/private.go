package parse

// Reading the fields private and files.

import (
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// PrivateValues reads the field private of a create or an update as a client sends it, with its values.
func PrivateValues(field canon.Value) (op.PrivateSet, *op.Refusal) {
	return clientSyntax.privateSet(op.Update, field)
}

func (s *Syntax) privateSet(name op.Name, field canon.Value) (op.PrivateSet, *op.Refusal) {
	switch {
	case len(field.Items) > op.MaxPrivateNames:
		return nil, op.Refuse(op.TooLarge, "%s has %d names and the limit is %d: put several values in one object", field.Name, len(field.Items), op.MaxPrivateNames)
	case name == op.Erase:
		return erasedNames(field)
	case field.Kind != canon.Object:
		return nil, op.Refuse(op.Invalid, `%s must be an object, such as {"price":{"value":120,"readers":["m2"]}}`, field.Name)
	}
	set := make(op.PrivateSet, len(field.Items))
	for _, item := range field.Items {
		if refusal := checkPrivateName(item.Name); refusal != nil {
			return nil, refusal
		}
		p, refusal := s.private(item, field.Name == op.FilesField)
		if refusal != nil {
			return nil, op.Refuse(refusal.Code, "%s.%s: %s", field.Name, item.Name, refusal.Detail)
		}
		set[item.Name] = p
	}
	return set, nil
}

func checkPrivateName(name string) *op.Refusal {
	if strings.ContainsFunc(name, isNonCharacter) {
		return op.Refuse(op.Invalid, "%s holds a Unicode non-character, such as U+FFFE: choose another name", canon.Quote(name))
	}
	return op.RefusalOf(op.CheckPrivateName(name))
}

func erasedNames(field canon.Value) (op.PrivateSet, *op.Refusal) {
	if field.Kind != canon.Array || slices.ContainsFunc(field.Items, func(item canon.Value) bool { return item.Kind != canon.String }) {
		return nil, op.Refuse(op.Invalid, `%s of an erase must be a list of names, such as ["price"]`, field.Name)
	}
	set := op.PrivateSet{}
	for _, item := range field.Items {
		if refusal := checkPrivateName(item.Text); refusal != nil {
			return nil, refusal
		}
		set[item.Text] = op.Private{}
	}
	return set, nil
}

// private reads one value or file. No refusal quotes a value, since refusals are logged and audited.
func (s *Syntax) private(item canon.Value, isFile bool) (p op.Private, refusal *op.Refusal) {
	const shape = `it must be {"value": JSON, "readers": [MEMBER]}; to remove a value, erase it`
	if item.Kind != canon.Object {
		return p, op.Refuse(op.Invalid, shape)
	}
	for _, field := range item.Items {
		switch isSecret := field.Name == "value" || field.Name == "salt"; {
		case field.Name == "readers":
			p.Readers, refusal = readers(field)
		case field.Name == "digest":
			refusal = fromText(field, &p.Digest)
		case isFile && field.Name == "size":
			p.Size, refusal = fileSize(field)
		case isFile && field.Name == "type":
			p.Type, refusal = label(field)
		case isFile:
			refusal = op.Refuse(op.Invalid, "send a file to PUT /v1/assets/ID/files/NAME")
		case isSecret && !s.PrivateValues:
			refusal = op.Refuse(op.Invalid, "a signed op goes into the ledger as it is: sign the digest, and send the value after %s", op.SecretsMark)
		case field.Name == "value":
			p.Value = field.JSON()
		case field.Name == "salt":
			refusal = fromText(field, &p.Salt)
		default:
			refusal = op.Refuse(op.Invalid, shape)
		}
		if refusal != nil {
			return p, refusal
		}
	}
	if p.Value == nil && p.Digest == (op.Hash{}) {
		return p, op.Refuse(op.Invalid, shape)
	}
	return p, nil
}

func readers(field canon.Value) (members []string, _ *op.Refusal) {
	if field.Kind != canon.Array && field.Kind != canon.Null {
		return nil, op.Refuse(op.Invalid, "readers must be a list of members")
	}
	if len(field.Items) > op.MaxReaders {
		return nil, op.Refuse(op.TooLarge, "it has %d readers and the limit is %d", len(field.Items), op.MaxReaders)
	}
	for _, item := range field.Items {
		if item.Kind != canon.String || op.CheckName("member", item.Text) != nil {
			return nil, op.Refuse(op.UnknownReader, "%s is not a member: readers are members, and not their users or services", canon.Quote(item.Text))
		}
		members = append(members, item.Text)
	}
	return members, nil
}

func fileSize(field canon.Value) (int64, *op.Refusal) {
	size, err := strconv.ParseUint(field.Text, 10, 63)
	switch {
	case field.Kind != canon.Number || err != nil:
		return 0, op.Refuse(op.Invalid, "size must be a whole number")
	case size > op.MaxFileBytes:
		return 0, op.Refuse(op.TooLarge, "it has %d bytes and the limit is %d: split it", size, op.MaxFileBytes)
	}
	return int64(size), nil
}
