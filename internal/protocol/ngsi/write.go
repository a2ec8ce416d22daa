package ngsi

// This file holds the routes that write entities.

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

func (q *request) reader() wire.Reader { return wire.Reader{KeyValues: q.has(optionKeyValues)} }

func (q *request) createEntity() error {
	body, err := q.readJSON()
	if err != nil {
		return err
	}
	key, attrs, err := q.reader().Entity(body)
	if err != nil {
		return err
	}
	key.Type = cmp.Or(key.Type, wire.DefaultEntityType)
	mode, status := model.Create, http.StatusCreated
	if q.has(optionUpsert) {
		mode, status = model.Upsert, http.StatusNoContent
	}
	if err := q.update(&tally{}, &model.Mutation{Key: key, Mode: mode, Attrs: attrs}); err != nil {
		return err
	}
	q.w.Header()["Location"] = []string{"/v2/entities/" + escapeLocation(key.ID) + "?type=" + escapeLocation(key.Type)}
	return q.acknowledge(status)
}

// escapeLocation leaves an identifier as it is, as clients expect, unless it would be read back as another.
func escapeLocation(name string) string {
	if strings.ContainsAny(name, "%+") {
		return url.QueryEscape(name)
	}
	return name
}

// updateOne applies a write to the entity that the path names, and answers.
func (q *request) updateOne(mode model.Mode, attrs []model.Attr) error {
	typeName, err := q.entityType()
	if err != nil {
		return err
	}
	var result tally
	if err := q.update(&result, &model.Mutation{Key: model.Key{ID: q.id, Type: typeName}, Mode: mode, Attrs: attrs}); err != nil {
		return err
	}
	if q.attr != "" && result.found && !result.applied && !result.providerFailed {
		return errNoAttr(q.attr)
	}
	if err := result.err(); err != nil {
		return err
	}
	return q.acknowledge(http.StatusNoContent)
}

func (q *request) deleteEntity() error { return q.updateOne(model.Delete, nil) }

func (q *request) deleteAttr() error {
	return q.updateOne(model.RemoveAttrs, []model.Attr{{Name: q.attr}})
}

func (q *request) writeAttrs() error {
	body, err := q.readJSON()
	if err != nil {
		return err
	}
	attrs, err := q.reader().Attrs(body)
	switch {
	case err != nil:
		return err
	case q.r.Method == http.MethodPut:
		return q.updateOne(model.Replace, attrs)
	case len(attrs) == 0:
		return wire.Invalid("the body names no attribute")
	case q.r.Method == http.MethodPatch:
		return q.updateOne(model.Update, attrs)
	case q.has(optionAppend):
		return q.updateOne(model.AppendStrict, attrs)
	default:
		return q.updateOne(model.Append, attrs)
	}
}

func (q *request) putAttr() error {
	body, err := q.readJSON()
	if err != nil {
		return err
	}
	attrs, err := wire.Reader{}.Attr(q.attr, body)
	if err != nil {
		return err
	}
	return q.updateOne(model.Update, attrs)
}

func (q *request) putValue() error {
	content, err := q.readValue()
	if err != nil {
		return err
	}
	if refusal := wire.CheckValue(&model.Attr{Name: q.attr}, content); refusal != nil {
		// The stored attribute may be of a type that allows every character.
		q.options |= optionSkipForwarding
		if stored, err := q.findAttr(); err != nil || wire.CheckValue(stored, content) != nil {
			return refusal
		}
	}
	return q.updateOne(model.UpdateValue, []model.Attr{{Name: q.attr, Value: content}})
}

// readValue reads an object or an array as JSON, and any other value as text.
func (q *request) readValue() (value.Value, error) {
	if mediaType(q.header("Content-Type")) == jsonType {
		content, err := q.readJSON()
		if err == nil && !content.IsCompound() {
			err = wire.Invalid("a value that is neither an object nor an array must be sent as %s", textType)
		}
		return content, err
	}
	body, err := q.readBody()
	text := strings.TrimSpace(string(body))
	number, isNumber := wire.ParseNumber(text)
	switch {
	case isNumber:
		return value.OfNumber(number), nil
	case text == "true" || text == "false":
		return value.OfBool(text == "true"), nil
	case text == "null":
		return value.OfNull(), nil
	case len(text) >= 2 && text[0] == '"' && text[len(text)-1] == '"' && utf8.ValidString(text):
		return value.OfString(text[1 : len(text)-1]), nil
	default:
		return value.Value{}, cmp.Or(err, wire.Invalid("the value must be a string in double quotes, a number, true, false or null"))
	}
}

func (q *request) batchUpdate() error {
	body, err := q.readJSON()
	if err != nil {
		return err
	}
	var mode model.Mode
	switch strings.ToLower(strings.ReplaceAll(body.Get("actionType").Text, "_", "")) {
	case "append":
		mode = model.Upsert
	case "appendstrict":
		mode = model.UpsertStrict
	case "update":
		mode = model.Update
	case "replace":
		mode = model.Replace
	case "delete":
		mode = model.RemoveAttrs
	default:
		return wire.Invalid("actionType must be append, appendStrict, update, replace or delete")
	}
	if err := q.updateAll(mode, body.Get("entities")); err != nil {
		return err
	}
	return q.acknowledge(http.StatusNoContent)
}

func (q *request) batchNotify() error {
	body, err := q.readJSON()
	if err != nil {
		return err
	}
	if body.Get("subscriptionId").Kind != value.String {
		return wire.Invalid("a notification must have a subscriptionId")
	}
	if err := q.updateAll(model.Upsert, body.Get("data")); err != nil {
		return err
	}
	return q.acknowledge(http.StatusOK)
}

// updateAll reads a whole list of entities, and then writes one after another.
func (q *request) updateAll(mode model.Mode, list value.Value) error {
	reader := q.reader()
	if mode == model.RemoveAttrs {
		reader = wire.Reader{KeyValues: true, Unrestricted: true} // Only the names matter.
	}
	var mutations []model.Mutation
	for item := range list.Items() {
		if item.Get("idPattern").Kind == value.String || item.Get("typePattern").Kind == value.String {
			return wire.Errorf(wire.NotImplemented, "an update cannot name its entities by a pattern")
		}
		key, attrs, err := reader.Entity(item)
		if err != nil {
			return err
		}
		m := model.Mutation{Key: key, Mode: mode, Attrs: attrs}
		if mode == model.RemoveAttrs && len(attrs) == 0 {
			m.Mode = model.Delete
		}
		mutations = append(mutations, m)
	}
	if len(mutations) == 0 {
		return wire.Invalid("the body must have an array of at least one entity")
	}
	result := tally{isBatch: true}
	for i := range mutations {
		if err := cmp.Or(q.ctx.Err(), q.update(&result, &mutations[i])); err != nil {
			return err
		}
	}
	return result.err()
}
