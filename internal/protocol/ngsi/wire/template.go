package wire

// This file holds the templates of custom notifications, in which ${name} stands for a value.

import (
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/entity/value"
)

// maxNotificationBytes bounds the body of a notification, and any other text that a template makes.
const maxNotificationBytes = 8 << 20

var (
	errTooLarge   = errors.New("the notification would be larger than 8 MiB")
	plainName     = regexp.MustCompile(`^[A-Za-z_$@][\w$@:-]*$`)
	percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)
)

// template is literal texts and macros, in order.
type template []templatePart

type templatePart struct {
	text    string
	isMacro bool
}

type pairTemplate struct{ name, value template }

func parseTemplate(text string) (t template, err error) {
	for {
		literal, rest, _ := strings.Cut(text, "${")
		name, rest, isMacro := strings.Cut(rest, "}")
		if !isMacro {
			return append(t, templatePart{text: text}), nil
		}
		if name = strings.TrimSpace(name); !plainName.MatchString(name) {
			return nil, Errorf(NotImplemented, "JEXL is not supported, so a macro must be a plain name, and %.60q is not", name)
		}
		t, text = append(t, templatePart{text: literal}, templatePart{text: name, isMacro: true}), rest
	}
}

// decodeLiterals undoes the percent-encoding by which a template gets past the ban on some characters.
func (t template) decodeLiterals() {
	for i := range t {
		t[i].text = percentEscape.ReplaceAllStringFunc(t[i].text, func(escape string) string {
			decoded, _ := url.PathUnescape(escape) // It is well formed.
			return decoded
		})
	}
}

func checkMacros(v value.Value) error {
	if v.Kind == value.String {
		_, err := parseTemplate(v.Text)
		return err
	}
	inner := slices.Collect(v.Items())
	for _, member := range v.Members() {
		inner = append(inner, member)
	}
	for _, item := range inner {
		if err := checkMacros(item); err != nil {
			return err
		}
	}
	return nil
}

// expander fills in templates for one event. Once it has made too much, it makes nothing more.
type expander struct {
	event  *model.Event
	tenant string
	made   int // bytes
}

func (x *expander) err() error {
	if x.made > maxNotificationBytes {
		return errTooLarge
	}
	return nil
}

// lookup gives null for an unknown name.
func (x *expander) lookup(name string) (found value.Value) {
	e := &x.event.Entity
	switch a := e.Attr(name); {
	case x.err() != nil:
		return value.OfNull()
	case a != nil:
		found = a.Value
	case name == "id":
		found = value.OfString(e.ID)
	case name == "type":
		found = value.OfString(e.Type)
	case name == "service" && x.tenant == DefaultTenant:
		found = value.OfString("")
	case name == "service":
		found = value.OfString(x.tenant)
	case name == "authToken":
		found = value.OfString(x.event.Token)
	default:
		if found = e.Builtin(name); found.Kind == value.Absent {
			found = value.OfNull()
		}
	}
	x.made += len(found.Text)
	return found
}

// text fills in a template. escape, unless it is nil, is applied to each value.
func (x *expander) text(t template, escape func(string) string) string {
	var b strings.Builder
	for _, part := range t {
		text := part.text
		if part.isMacro {
			text = x.lookup(text).String()
		}
		if part.isMacro && escape != nil {
			text = escape(text)
		}
		b.WriteString(text)
	}
	return b.String()
}

// value fills in each string of a value. A string that is one whole macro takes the type of what it stands for.
func (x *expander) value(v value.Value) value.Value {
	switch {
	case !strings.Contains(v.Text, "${"):
		return v
	case v.Kind == value.String:
		t, _ := parseTemplate(v.Text) // checkMacros has passed it.
		if len(t) == 3 && t[0].text == "" && t[2].text == "" {
			return x.lookup(t[1].text)
		}
		return value.OfString(x.text(t, nil))
	case v.Kind == value.Array:
		var items []value.Value
		for item := range v.Items() {
			items = append(items, x.value(item))
		}
		return value.OfItems(items...)
	}
	var members []value.Member
	for name, member := range v.Members() {
		members = append(members, value.Member{Name: name, Value: x.value(member)})
	}
	return value.OfMembers(members...)
}

// entityPatch is laid over the entity of a notification. What is absent stays as it is.
type entityPatch struct {
	id, typeName value.Value
	attrs        []model.Attr // sorted
}

func parseEntityPatch(v value.Value) (*entityPatch, error) {
	patch := &entityPatch{id: v.Get("id"), typeName: v.Get("type")}
	for name, member := range v.Members() {
		if name == "id" || name == "type" {
			if member.Kind != value.String {
				return nil, Invalid("the %s in ngsi must be a string", name)
			}
			continue
		}
		if err := CheckAttrName(name); err != nil {
			return nil, err
		}
		var metadata []model.Metadatum
		typeName, content, err := Reader{}.typeAndValue(name, member, &metadata)
		switch {
		case err != nil:
			return nil, err
		case len(metadata) == 1 && metadata[0].Name == "evalPriority":
			return nil, Errorf(NotImplemented, "evalPriority is part of JEXL, which is not supported: each macro sees the entity as it was written")
		case len(metadata) > 0:
			return nil, Invalid("the attributes in ngsi cannot have metadata")
		}
		patch.attrs = append(patch.attrs, model.Attr{Name: name, Type: typeName, Value: content})
	}
	model.SortAttrs(patch.attrs)
	return patch, nil
}

// patched returns the event's change as if the write had also set what the patch does.
func (x *expander) patched(patch *entityPatch) *model.Change {
	change := x.event.Change
	e := &change.Entity
	if patch.id.Kind != value.Absent {
		e.ID = x.value(patch.id).String()
	}
	if patch.typeName.Kind != value.Absent {
		e.Type = x.value(patch.typeName).String()
	}
	isPatched := func(name string) bool { return model.FindAttr(patch.attrs, name) != nil }
	e.Attrs = slices.DeleteFunc(slices.Clone(e.Attrs), func(a model.Attr) bool { return isPatched(a.Name) })
	change.Touched = slices.DeleteFunc(slices.Clone(change.Touched), func(t model.Touch) bool { return isPatched(t.Name) })
	for _, a := range patch.attrs {
		a.Value = x.value(a.Value)
		e.Attrs, change.Touched = append(e.Attrs, a), append(change.Touched, model.Touch{Name: a.Name, Action: model.Added, ValueChanged: true})
	}
	model.SortAttrs(e.Attrs)
	slices.SortFunc(change.Touched, func(a, b model.Touch) int { return strings.Compare(a.Name, b.Name) })
	return &change
}
