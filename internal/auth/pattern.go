package auth

// This file substitutes %c and %u in the filters of pattern rules. As in Mosquitto 2.0, they may stand anywhere in a
// level, and the substituted text is not searched for further placeholders.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// placeholders holds what %c and %u stand for. A pattern that needs an empty one does not apply to the client.
type placeholders struct {
	clientID string
	user     string
}

func hasPlaceholder(text string) bool {
	return strings.Contains(text, "%c") || strings.Contains(text, "%u")
}

// next splits a non-empty template after its first placeholder or byte, and returns the text that this stands for.
func (p *placeholders) next(template string) (text, rest string) {
	switch {
	case strings.HasPrefix(template, "%c"):
		return p.clientID, template[2:]
	case strings.HasPrefix(template, "%u"):
		return p.user, template[2:]
	default:
		return template[:1], template[1:]
	}
}

// expand returns the template with its placeholders substituted. ok is false if one of them has no value.
func (p *placeholders) expand(template string) (expanded string, ok bool) {
	var out strings.Builder
	for template != "" {
		text, rest := p.next(template)
		if text == "" {
			return "", false
		}
		out.WriteString(text)
		template = rest
	}
	return out.String(), true
}

// overlap returns what a pattern and a filter both match. A name that starts with $ gives a pattern no $ topics.
func (p *placeholders) overlap(pattern, filter string) (overlap string, ok bool) {
	expanded, ok := p.expand(pattern)
	if !ok || topic.Reserved(expanded) != topic.Reserved(pattern) {
		return "", false
	}
	return topic.Intersect(expanded, filter)
}

// expandsTo reports whether expand would return want. It does not allocate.
func (p *placeholders) expandsTo(template, want string) bool {
	for template != "" {
		text, rest := p.next(template)
		if text == "" || !strings.HasPrefix(want, text) {
			return false
		}
		template, want = rest, want[len(text):]
	}
	return want == ""
}
