// Package prov renders an audit trail as RDF, in the terms of MQTT-PLAN, P-PLAN and PROV-O.
package prov

import (
	"bufio"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// Format is a syntax of RDF.
type Format string

// The formats.
const (
	Turtle Format = "turtle"
	JSONLD Format = "jsonld"
	NQuads Format = "nquads"
)

// Formats lists every format.
func Formats() []Format { return []Format{Turtle, JSONLD, NQuads} }

// MediaType is the format's, or "" if there is no such format.
func (f Format) MediaType() string {
	switch f {
	case Turtle:
		return "text/turtle; charset=utf-8"
	case JSONLD:
		return "application/ld+json"
	case NQuads:
		return "application/n-quads"
	}
	return ""
}

// prefixes are the short names that a name may start with, and what each stands for.
func prefixes() [][2]string {
	return [][2]string{
		{"wb", "urn:waybill:vocab:"}, {"plan", "urn:waybill:plan:"},
		{"m-plan", "http://w3id.org/mqtt-plan#"}, {"p-plan", "http://purl.org/net/p-plan#"}, {"prov", "http://www.w3.org/ns/prov#"},
		{"rdf", "http://www.w3.org/1999/02/22-rdf-syntax-ns#"}, {"rdfs", "http://www.w3.org/2000/01/rdf-schema#"},
		{"xsd", "http://www.w3.org/2001/XMLSchema#"},
	}
}

// name is a prefixed name, or a URN. Users' text gets into one only through escape.
type name string

func (n name) isURN() bool { return strings.HasPrefix(string(n), "urn:") }

// statement is a predicate with its object: a name if it has one, and otherwise a literal.
type statement struct {
	predicate, object name
	text              string
	datatype          name // "" is a string
}

func link(predicate, object name) statement { return statement{predicate: predicate, object: object} }

func text[T ~string](predicate name, value T) statement {
	return statement{predicate: predicate, text: string(value)}
}

func number(predicate name, value uint64) statement {
	return statement{predicate: predicate, text: fmt.Sprint(value), datatype: "xsd:integer"}
}

func is(class name) statement { return link("rdf:type", class) }

// Writer streams one document.
type Writer struct {
	out        *bufio.Writer
	format     Format
	namespaces map[string]string
	started    bool
	err        error
	network    string
	agents     map[name]struct{} // described lately
}

// NewWriter starts a document about the nodes of a network.
func NewWriter(out io.Writer, format Format, network string) *Writer {
	w := &Writer{
		out: bufio.NewWriterSize(out, 32<<10), format: format, network: escape(network),
		namespaces: map[string]string{}, agents: map[name]struct{}{},
	}
	var context []string
	for _, p := range prefixes() {
		w.namespaces[p[0]] = p[1]
		context = append(context, quote(p[0])+":"+quote(p[1]))
		if format == Turtle {
			w.write("@prefix ", p[0], ": <", p[1], "> .\n")
		}
	}
	if format == JSONLD {
		w.write(`{"@context":{`, strings.Join(context, ","), `},"@graph":[`)
	}
	return w
}

// Close ends the document.
func (w *Writer) Close() error {
	if w.format == JSONLD {
		w.write("\n]}\n")
	}
	return w.out.Flush()
}

func (w *Writer) write(parts ...string) {
	for _, part := range parts {
		_, w.err = w.out.WriteString(part) // The buffer keeps the first error.
	}
}

// describe writes some statements about a subject. Those with the same predicate must be next to each other.
func (w *Writer) describe(subject name, statements ...statement) {
	switch w.format {
	case Turtle:
		w.write("\n", w.term(subject))
		for i, s := range statements {
			if i > 0 {
				w.write(" ;\n ")
			}
			w.write(" ", w.term(s.predicate), " ", w.object(s))
		}
		w.write(" .\n")
	case NQuads:
		for _, s := range statements {
			w.write(w.term(subject), " ", w.term(s.predicate), " ", w.object(s), " .\n")
		}
	case JSONLD:
		w.describeJSON(subject, statements)
	}
}

func (w *Writer) term(n name) string {
	if n.isURN() {
		return "<" + string(n) + ">"
	}
	if w.format == Turtle {
		return string(n)
	}
	prefix, local, _ := strings.Cut(string(n), ":")
	return "<" + w.namespaces[prefix] + local + ">"
}

func (w *Writer) object(s statement) string {
	switch {
	case s.object != "":
		return w.term(s.object)
	case s.datatype != "":
		return quote(s.text) + "^^" + w.term(s.datatype)
	}
	return quote(s.text)
}

func (w *Writer) describeJSON(subject name, statements []statement) {
	if w.started {
		w.write(",")
	}
	w.started = true
	w.write("\n", `{"@id":`, quote(string(subject)))
	for i, s := range statements {
		if i > 0 && s.predicate == statements[i-1].predicate {
			w.write(",")
		} else {
			w.write(",", quote(string(s.predicate)), ":[")
		}
		switch {
		case s.object != "":
			w.write(`{"@id":`, quote(string(s.object)), "}")
		case s.datatype != "":
			w.write(`{"@value":`, quote(s.text), `,"@type":`, quote(string(s.datatype)), "}")
		default:
			w.write(quote(s.text))
		}
		if i+1 == len(statements) || s.predicate != statements[i+1].predicate {
			w.write("]")
		}
	}
	w.write("}")
}

// quote makes a string that means the same in all three formats, and cannot steer a terminal.
func quote(s string) string {
	var b strings.Builder
	b.Grow(len(s) + 2)
	b.WriteByte('"')
	for _, r := range s {
		switch {
		case r == '"' || r == '\\':
			b.WriteByte('\\')
			b.WriteRune(r)
		case r == 0 || r == 0xfffe || r == 0xffff: // No xsd:string holds these.
			b.WriteRune(unicode.ReplacementChar)
		case r < ' ' || r > '~' && unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			fmt.Fprintf(&b, `\u%04X`, r)
		default:
			b.WriteRune(r)
		}
	}
	b.WriteByte('"')
	return b.String()
}

// escape makes any text one part of a URN.
func escape(s string) string {
	var b strings.Builder
	for _, c := range []byte(s) {
		if 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9' || c == '-' || c == '_' {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String()
}
