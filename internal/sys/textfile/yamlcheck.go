package textfile

// This file refuses YAML that a decoder would read only in part, or that would exhaust its memory.

import (
	"fmt"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/parser"
)

const (
	// MaxYAMLDepth is several times that of a GeoJSON multipolygon. The parser's cost grows with the square of the depth.
	MaxYAMLDepth = 32
	// maxYAMLBytes limits the approximate size of a file once its aliases are expanded.
	maxYAMLBytes = 4 << 20
	// dashesPerLevel leaves room for a row of dashes in a text.
	dashesPerLevel = 8
)

// CheckYAMLDepth refuses deep nesting, and returns the line on which it found it. Call it before parsing.
func CheckYAMLDepth(text string) (line int, err error) {
	brackets := 0
	for number, content := range Lines(text) {
		dashes := 0
		for _, char := range content {
			switch char {
			case '[', '{':
				brackets++
			case ']', '}':
				brackets = max(0, brackets-1)
			case '-', '?':
				dashes++
			case ' ':
			default:
				dashes = 0
			}
			if brackets+dashes/dashesPerLevel > MaxYAMLDepth {
				return number, fmt.Errorf("values are nested too deeply, past %d levels: close the brackets", MaxYAMLDepth)
			}
		}
	}
	return 0, nil
}

// CheckYAML refuses deep nesting, a second document, aliases that multiply, and tags, on some of which the decoder
// panics. It leaves bad syntax to the decoder.
func CheckYAML(text string) error {
	if line, err := CheckYAMLDepth(text); err != nil {
		return fmt.Errorf("line %d: %w", line, err)
	}
	file, _ := parser.ParseBytes([]byte(text), 0)
	if file == nil {
		return nil
	}
	size := sizeCounter{anchors: map[string]int{}}
	for _, doc := range file.Docs {
		if doc.Body == nil || doc.Body.Type() == ast.DirectiveType {
			continue
		}
		if size.bytes > 0 {
			return fmt.Errorf("line %d: a second document starts here, and a file holds one: join them, or split the file", doc.Body.GetToken().Position.Line)
		}
		ast.Walk(&size, doc.Body)
		if size.tagLine > 0 {
			return fmt.Errorf("line %d: YAML takes a leading ! for a tag, and tags mean nothing here: remove it, or put the value in quotes", size.tagLine)
		}
		if size.bytes > maxYAMLBytes {
			return fmt.Errorf("with its aliases written out it has over %d MiB: look for aliases of aliases", maxYAMLBytes>>20)
		}
	}
	return nil
}

// sizeCounter adds up a document's size with its aliases expanded. It stops past the limit, so that the sum cannot overflow.
type sizeCounter struct {
	bytes   int
	anchors map[string]int // the expanded size of each anchor
	tagLine int            // of the last tag, or 0
}

func (e *sizeCounter) Visit(node ast.Node) ast.Visitor {
	if node == nil || node.GetToken() == nil || e.bytes > maxYAMLBytes {
		return nil
	}
	e.bytes += 1 + len(node.GetToken().Value)
	switch node := node.(type) {
	case *ast.TagNode:
		e.tagLine = max(1, node.GetToken().Position.Line)
		return nil
	case *ast.AliasNode:
		e.bytes += e.anchors[node.Value.GetToken().Value]
		return nil
	case *ast.AnchorNode:
		name, before := node.Name.GetToken().Value, e.bytes
		e.anchors[name] = maxYAMLBytes // An alias inside its own anchor never ends.
		ast.Walk(e, node.Value)
		e.anchors[name] = e.bytes - before
		return nil
	}
	return e
}
