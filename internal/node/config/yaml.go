package config

// This file converts YAML's syntax tree to scalars, lists and mappings that carry their position in the file.

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// maxValues limits the number of values in a file, with each alias counted as all that it stands for.
const maxValues = 2_000_000

type valueKind int

const (
	null valueKind = iota
	scalar
	list
	mapping
)

type value struct {
	kind     valueKind
	position string // FILE:LINE, or --set
	text     string // a scalar as it was written, so that the user 007 keeps its zeros
	number   bool
	unquoted bool // The scalar was written on one line, without quotes.
	items    []*value
	entries  []entry
	partial  bool // The mapping is one level of a --set key, so the keys that it lacks keep their values.
}

type entry struct {
	name     string
	position string
	value    *value
}

type converter struct {
	position func(line int) string
	anchors  map[string]ast.Node
	values   int
}

func parseYAML(text string, position func(line int) string) (*value, error) {
	text, err := prepare(text, position)
	if err != nil {
		return nil, err
	}
	file, err := parser.ParseBytes([]byte(text), 0)
	var syntax yaml.Error
	if errors.As(err, &syntax) && syntax.GetToken() != nil {
		return nil, fmt.Errorf("%s: this is not valid YAML (%s): check the indentation, and put quotes around "+
			"values that start with [, * or # or hold \": \"", position(syntax.GetToken().Position.Line), syntax.GetMessage())
	}
	if err != nil {
		return nil, fmt.Errorf("%s: this is not valid YAML: %w", position(1), err)
	}
	c := converter{position: position, anchors: map[string]ast.Node{}}
	root := &value{}
	for _, doc := range file.Docs {
		v, err := c.convert(doc.Body, 0)
		switch {
		case err != nil:
			return nil, err
		case v.kind != null && root.kind != null:
			return nil, fmt.Errorf("%s: a second document starts here: remove the --- before it", v.position)
		case v.kind != null:
			root = v
		}
	}
	return root, nil
}

// prepare normalizes white space and blanks comment lines. It refuses nesting that would make the parser slow.
func prepare(text string, position func(line int) string) (string, error) {
	var out strings.Builder
	text = textfile.YAMLSpaces(text)
	if line, err := textfile.CheckYAMLDepth(text); err != nil {
		return "", fmt.Errorf("%s: %w", position(line), err)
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
			return "", fmt.Errorf("%s: this is not UTF-8: save the file as UTF-8", position(number))
		}
		out.WriteString(line)
	}
	return out.String(), nil
}

func (c *converter) convert(node ast.Node, depth int) (*value, error) {
	if node == nil || node.GetToken() == nil {
		return &value{}, nil
	}
	v := &value{position: c.position(node.GetToken().Position.Line)}
	c.values++
	if depth > textfile.MaxYAMLDepth || c.values > maxValues {
		return nil, fmt.Errorf("%s: values nest too deeply or are too many: look for a YAML alias that refers to itself", v.position)
	}
	switch node := node.(type) {
	case *ast.NullNode, *ast.CommentGroupNode, *ast.DirectiveNode:
	case *ast.AnchorNode:
		c.anchors[node.Name.String()] = node.Value
		return c.convert(node.Value, depth+1)
	case *ast.AliasNode:
		target, ok := c.anchors[node.Value.String()]
		if !ok {
			return nil, fmt.Errorf("%s: %s names no anchor: if it is text, put it in quotes", v.position, node)
		}
		return c.convert(target, depth+1)
	case *ast.TagNode:
		return c.convert(node.Value, depth+1)
	case *ast.LiteralNode:
		v.kind, v.text = scalar, strings.TrimSpace(node.Value.Value)
	case *ast.IntegerNode, *ast.FloatNode:
		v.kind, v.text, v.number = scalar, node.GetToken().Value, true
		v.unquoted = true
	case *ast.SequenceNode:
		v.kind = list
		for _, child := range node.Values {
			item, err := c.convert(child, depth+1)
			if err != nil {
				return nil, err
			}
			v.items = append(v.items, item)
		}
	case ast.MapNode:
		v.kind = mapping
		for pairs := node.MapRange(); pairs.Next(); {
			child, err := c.convert(pairs.Value(), depth+1)
			if err != nil {
				return nil, err
			}
			key := pairs.Key().GetToken()
			v.entries = append(v.entries, entry{key.Value, c.position(key.Position.Line), child})
		}
	default:
		v.kind, v.text = scalar, node.GetToken().Value
		tokenType := node.GetToken().Type
		v.unquoted = (tokenType == token.StringType || tokenType == token.BoolType) && !strings.Contains(v.text, "\n")
	}
	return v, nil
}

func quoteJSON(s string) string {
	quoted, _ := json.Marshal(s) // A string always marshals.
	return string(quoted)
}

// json returns the value as JSON.
func (v *value) json() string {
	var parts []string
	switch v.kind {
	case list:
		for _, item := range v.items {
			parts = append(parts, item.json())
		}
		return "[" + strings.Join(parts, ",") + "]"
	case mapping:
		for _, e := range v.entries {
			parts = append(parts, quoteJSON(e.name)+":"+e.value.json())
		}
		return "{" + strings.Join(parts, ",") + "}"
	case scalar:
		if v.number {
			return v.text
		}
		return quoteJSON(v.text)
	default:
		return "null"
	}
}
