package config

// This file reduces YAML's syntax tree to scalars, lists and mappings that know where they stand.

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// maxValues counts through aliases.
const maxValues = 2_000_000

type valueKind int

const (
	null valueKind = iota
	scalar
	list
	mapping
)

type value struct {
	kind    valueKind
	place   string
	text    string // a scalar as it was written, so that the user 007 keeps its zeros
	number  bool
	items   []*value
	entries []entry
	partial bool // a step in the key of a --set: it leaves its siblings alone
}

type entry struct {
	name  string
	place string
	value *value
}

type reducer struct {
	place   func(line int) string
	anchors map[string]ast.Node
	values  int
}

func parseYAML(text string, place func(line int) string) (*value, error) {
	text, err := prepare(text, place)
	if err != nil {
		return nil, err
	}
	file, err := parser.ParseBytes([]byte(text), 0)
	if syntax := yaml.Error(nil); errors.As(err, &syntax) && syntax.GetToken() != nil {
		return nil, fmt.Errorf("%s: this is not valid YAML (%s): check the indentation, and put quotes around "+
			"values that start with [, * or # or hold \": \"", place(syntax.GetToken().Position.Line), syntax.GetMessage())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: this is not valid YAML: %w", place(1), err)
	}
	r := reducer{place: place, anchors: map[string]ast.Node{}}
	root := &value{}
	for _, doc := range file.Docs {
		v, err := r.reduce(doc.Body, 0)
		switch {
		case err != nil:
			return nil, err
		case v.kind != null && root.kind != null:
			return nil, fmt.Errorf("%s: a second document starts here: remove the --- before it", v.place)
		case v.kind != null:
			root = v
		}
	}
	return root, nil
}

// prepare mends stray spaces, and refuses nesting that would cost the parser dearly.
func prepare(text string, place func(line int) string) (string, error) {
	var out strings.Builder
	text = textfile.YAMLSpaces(text)
	if line, err := textfile.CheckYAMLDepth(text); err != nil {
		return "", fmt.Errorf("%s: %w", place(line), err)
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		body := strings.TrimLeft(line, " ")
		if strings.HasPrefix(body, "#") {
			out.WriteByte('\n')
			continue
		}
		if !utf8.ValidString(body) {
			return "", fmt.Errorf("%s: this is not UTF-8: save the file as UTF-8", place(number))
		}
		out.WriteString(line)
	}
	return out.String(), nil
}

func (r *reducer) reduce(node ast.Node, depth int) (*value, error) {
	if node == nil || node.GetToken() == nil {
		return &value{}, nil
	}
	v := &value{place: r.place(node.GetToken().Position.Line)}
	if r.values++; depth > textfile.MaxYAMLDepth || r.values > maxValues {
		return nil, fmt.Errorf("%s: values nest too deeply or are too many: look for an alias of itself", v.place)
	}
	switch node := node.(type) {
	case *ast.NullNode, *ast.CommentGroupNode, *ast.DirectiveNode:
	case *ast.AnchorNode:
		r.anchors[node.Name.String()] = node.Value
		return r.reduce(node.Value, depth+1)
	case *ast.AliasNode:
		target, ok := r.anchors[node.Value.String()]
		if !ok {
			return nil, fmt.Errorf("%s: %s names no anchor: if it is text, put it in quotes", v.place, node)
		}
		return r.reduce(target, depth+1)
	case *ast.TagNode:
		return r.reduce(node.Value, depth+1)
	case *ast.LiteralNode:
		v.kind, v.text = scalar, strings.TrimSpace(node.Value.Value)
	case *ast.IntegerNode, *ast.FloatNode:
		v.kind, v.text, v.number = scalar, node.GetToken().Value, true
	case *ast.SequenceNode:
		v.kind = list
		for _, child := range node.Values {
			item, err := r.reduce(child, depth+1)
			if err != nil {
				return nil, err
			}
			v.items = append(v.items, item)
		}
	case ast.MapNode:
		v.kind = mapping
		for pairs := node.MapRange(); pairs.Next(); {
			child, err := r.reduce(pairs.Value(), depth+1)
			if err != nil {
				return nil, err
			}
			key := pairs.Key().GetToken()
			v.entries = append(v.entries, entry{key.Value, r.place(key.Position.Line), child})
		}
	default:
		v.kind, v.text = scalar, node.GetToken().Value
	}
	return v, nil
}

// json writes the value as JSON.
func (v *value) json() string {
	quote := func(s string) string {
		quoted, _ := json.Marshal(s) // A string always marshals.
		return string(quoted)
	}
	var parts []string
	switch v.kind {
	case list:
		for _, item := range v.items {
			parts = append(parts, item.json())
		}
		return "[" + strings.Join(parts, ",") + "]"
	case mapping:
		for _, e := range v.entries {
			parts = append(parts, quote(e.name)+":"+e.value.json())
		}
		return "{" + strings.Join(parts, ",") + "}"
	case scalar:
		if v.number {
			return v.text
		}
		return quote(v.text)
	default:
		return "null"
	}
}
