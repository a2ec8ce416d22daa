package mqtt

// This file applies a listener's mount_point to topics and filters.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// mountPoint confines a client to the topics that start with it, and hides that from the client. It goes after
// prefixes such as $share/GROUP/ and $ttl/60/, which therefore keep their meaning. "" changes nothing.
type mountPoint string

func (m mountPoint) topic(name string) string {
	if m == "" || name == "" {
		return name
	}
	var none mqtt.Properties
	parsed, _ := prefix.ParseTopic(name, none) // The broker refuses what is malformed.
	return m.insert(name, parsed.Name)
}

func (m mountPoint) filter(text string) string {
	if m == "" || text == "" {
		return text
	}
	var none mqtt.Properties
	parsed, refusal := prefix.ParseFilter(text, none)
	if refusal != nil {
		return m.insert(text, text)
	}
	return m.insert(text, parsed.Filter)
}

// insert puts the mount point before plain, which is the end of text.
func (m mountPoint) insert(text, plain string) string {
	return strings.TrimSuffix(text, plain) + string(m) + plain
}

// strip returns a topic as the client knows it. One can be outside if the session was made on another listener.
func (m mountPoint) strip(name string) (rest string, inside bool) {
	rest, inside = strings.CutPrefix(name, string(m))
	return rest, inside && rest != ""
}
