// Package prefix reads what a client says about a message or a subscription with topic prefixes, such as
// $ttl/60/TOPIC, or with the MQTT 5 user properties that mean the same. It is pure.
package prefix

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const (
	// ShareLevel is the first level of a shared subscription.
	ShareLevel = "$share"
	// LocationProperty is the user property that gives a location, also in a CONNECT.
	LocationProperty = "location"
	fenceProperty    = "fence"
)

// Topic is what the topic and the properties of a published message say.
type Topic struct {
	Name     string // without its prefixes
	OnceID   string // the id by which a repeat is known, or ""
	TTL      uint32 // seconds, if HasTTL
	HasTTL   bool
	Location string // as the client wrote it, or ""
	Fence    string // likewise
}

// Filter is what the filter and the properties of a subscription say.
type Filter struct {
	Filter   string // without its prefixes
	Prefix   string // what deliveries carry before their topic
	Group    string // "$share/NAME/" and Filter, or "" if the subscription is not shared
	From     uint64 // the first record to replay, if HasFrom
	HasFrom  bool
	Location string // as the client wrote it, or ""
	Fence    string // likewise
}

// ParseTopic reads a published message. If it refuses, Name is the topic to report.
func ParseTopic(name string, props mqtt.Properties) (Topic, *mqtt.Refusal) {
	var args arguments
	plain, refusal := args.readPrefixes(name, publishing)
	if refusal != nil {
		return Topic{Name: name}, refusal
	}
	if refusal := args.readProperties(props, publishing); refusal != nil {
		return Topic{Name: plain}, refusal
	}
	t := Topic{Name: plain, OnceID: args[optionOnce], Location: args[optionAt], Fence: args[optionIn]}
	if text := args[optionTTL]; text != "" {
		seconds, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return t, Invalid("$ttl/ takes whole seconds from 0 to 4294967295, not %.40q", text)
		}
		t.TTL, t.HasTTL = uint32(seconds), true
	}
	return t, nil
}

// WithoutGeo removes the user properties that give a location or a fence.
func WithoutGeo(props mqtt.Properties) mqtt.Properties {
	return props.WithoutUser(LocationProperty).WithoutUser(fenceProperty)
}

// ParseFilter reads a subscription.
func ParseFilter(text string, props mqtt.Properties) (Filter, *mqtt.Refusal) {
	if err := topic.CheckFilter(text); err != nil {
		return Filter{}, Invalid("%v", err)
	}
	var share string
	if level, rest, _ := topic.Next(text); level == ShareLevel {
		name, filter, _ := topic.Next(rest)
		if name == "" || name == "+" || filter == "" { // [MQTT-4.8.2-1, -2]
			return Filter{}, Invalid("write a shared subscription as $share/GROUP/FILTER, with no wildcard for GROUP")
		}
		share, text = strings.TrimSuffix(text, filter), filter
	}
	var args arguments
	plain, refusal := args.readPrefixes(text, subscribing)
	if refusal == nil {
		refusal = args.readProperties(props, subscribing)
	}
	if refusal != nil {
		return Filter{}, refusal
	}
	f := Filter{Filter: plain, Prefix: strings.TrimSuffix(text, plain), Location: args[optionAt], Fence: args[optionIn]}
	if share != "" {
		f.Group = share + plain // Its members may each have a location and a fence of their own.
	}
	if text := args[optionFrom]; text != "" {
		from, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			return Filter{}, Invalid("$from/ takes the number of the first record to replay, not %.40q", text)
		}
		f.From, f.HasFrom = from, true
	}
	return f, nil
}

// Invalid refuses a topic or a filter. In a SUBACK its reason becomes Topic Filter Invalid.
func Invalid(format string, args ...any) *mqtt.Refusal {
	return mqtt.Refuse(reason.TopicNameInvalid, mqtt.CauseInvalid, format, args...)
}

// option is one thing that a prefix or a user property can say.
type option int

const (
	optionOnce option = iota
	optionTTL
	optionFrom
	optionAt
	optionIn
	optionCount
)

// use is a set of the places where an option may stand.
type use byte

const (
	publishing use = 1 << iota
	subscribing
)

// syntax is how an option is written.
type syntax struct {
	prefix, property string
	placeholder      string // stands for the argument in messages
	allowed          use
}

func (o option) syntax() syntax {
	switch o {
	case optionOnce:
		return syntax{"$once", "message-id", "ID", publishing}
	case optionTTL:
		return syntax{"$ttl", "", "SECONDS", publishing}
	case optionFrom:
		return syntax{"$from", "from", "SEQ", subscribing}
	case optionAt:
		return syntax{"$geo/at", LocationProperty, "LOCATION", publishing | subscribing}
	default:
		return syntax{"$geo/in", fenceProperty, "FENCE", publishing | subscribing}
	}
}

// arguments has the decoded argument of each option, or "".
type arguments [optionCount]string

// readPrefixes takes the prefixes from the front of a topic name or filter, and returns the rest.
func (args *arguments) readPrefixes(text string, in use) (plain string, refusal *mqtt.Refusal) {
	for topic.Reserved(text) {
		which, rest, found := cutPrefix(text)
		if !found {
			break
		}
		s := which.syntax()
		raw, rest, _ := topic.Next(rest)
		argument, err := url.PathUnescape(raw)
		switch {
		case s.allowed&in == 0 && in == subscribing:
			return "", Invalid("%s/ is for publishing, not for a subscription", s.prefix)
		case s.allowed&in == 0:
			return "", Invalid("%s/ is for a subscription, not for publishing", s.prefix)
		case raw == "" || rest == "" || raw == "+" || raw == "#":
			return "", Invalid("write this prefix as %s/%s/TOPIC, with no wildcard for %[2]s", s.prefix, s.placeholder)
		case err != nil:
			return "", Invalid("the %s of %s/ is not percent-encoded correctly; write %% as %%25", s.placeholder, s.prefix)
		case args[which] != "":
			return "", Invalid("%s/ is given twice", s.prefix)
		}
		args[which], text = argument, rest
	}
	if level, _, _ := topic.Next(text); level == ShareLevel {
		return "", Invalid("$share/GROUP/ can only begin a subscription; publish to the topic after it")
	}
	return text, nil
}

func cutPrefix(text string) (which option, rest string, found bool) {
	for which = range optionCount {
		rest, found = strings.CutPrefix(text, which.syntax().prefix)
		if found && (rest == "" || rest[0] == '/') {
			return which, strings.TrimPrefix(rest, "/"), true
		}
	}
	return 0, "", false
}

// readProperties adds what the user properties say. It must agree with the prefixes.
func (args *arguments) readProperties(props mqtt.Properties, in use) *mqtt.Refusal {
	for name, value := range props.Users() {
		for which := range optionCount {
			s := which.syntax()
			switch {
			case s.property == "" || s.property != string(name) || s.allowed&in == 0:
			case len(value) == 0:
				return Invalid("the user property %s is empty; give it a value, or leave it out", s.property)
			case args[which] != "" && args[which] != string(value):
				return Invalid("the user property %s and %s/, or a second such property, disagree; give only one", s.property, s.prefix)
			default:
				args[which] = string(value)
			}
		}
	}
	return nil
}
