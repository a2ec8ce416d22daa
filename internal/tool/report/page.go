// Package report writes the results of a tool as one HTML file that needs no script and no network.
package report

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"os"
)

//go:embed page.html
var pageTemplate string

// Page is a whole report. All its strings are text, never markup.
type Page struct {
	Title    string
	Lead     string
	Sections []Section
	Footer   string
}

// Section is shown in the order of its fields. Each may be empty.
type Section struct {
	Heading string
	Text    []string // paragraphs
	Charts  []Chart
	Table   *Table
}

// Chart is anything that can be drawn.
type Chart interface {
	Draw() Drawing
}

// Drawing is a chart laid out in the coordinates of an SVG view box that is Width wide.
type Drawing struct {
	Title  string
	Height float64
	Legend []string // the name of each colour, if there are several
	Rules  []Rule
	Boxes  []Box
	Paths  []Path
	Labels []Label
}

// Width is that of every Drawing.
const Width = 820

// Rule is a grid line.
type Rule struct{ X1, Y1, X2, Y2 float64 }

// Box is a filled rectangle. Tip is shown under the pointer.
type Box struct {
	X, Y, Width, Height float64
	Colour              int // an index into Legend
	Tip                 string
}

// Path is a line through several points.
type Path struct {
	Steps  string // SVG path data
	Colour int    // an index into Legend
}

// Label is text, centred vertically on Y.
type Label struct {
	X, Y   float64
	Anchor string // start, middle or end
	Text   string
	Faint  bool
}

// Write renders the page.
func (p Page) Write(w io.Writer) error {
	t, err := template.New("page").Funcs(template.FuncMap{
		"width": func() int { return Width },
		"px":    func(v float64) string { return fmt.Sprintf("%.1f", v) },
	}).Parse(pageTemplate)
	if err != nil {
		return fmt.Errorf("parse the report's template: %w", err)
	}
	return t.Execute(w, p)
}

// Save renders the page into a file.
func (p Page) Save(path string) error {
	var html bytes.Buffer
	if err := p.Write(&html); err != nil {
		return err
	}
	if err := os.WriteFile(path, html.Bytes(), 0o644); err != nil {
		return fmt.Errorf("save the report: %w", err)
	}
	return nil
}
