package broker

import (
	"net/url"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// A setting is something that a client says with a topic prefix or, in MQTT 5, with a user property.
type setting int

const (
	settingOnce setting = iota
	settingTTL
	settingFrom
	settingAt
	settingIn
	settingCount
)

// spelling is how a setting is written, and where it may be.
type spelling struct {
	prefix, property   string
	example            string
	publish, subscribe bool
}

func (s setting) spelling() spelling {
	switch s {
	case settingOnce:
		return spelling{prefix: "$once", property: "message-id", example: "ID", publish: true}
	case settingTTL:
		return spelling{prefix: "$ttl", example: "SECONDS", publish: true}
	case settingFrom:
		return spelling{prefix: "$from", property: "from", example: "SEQ", subscribe: true}
	case settingAt:
		return spelling{prefix: "$geo/at", property: "location", example: "LOCATION", publish: true, subscribe: true}
	default:
		return spelling{prefix: "$geo/in", property: "fence", example: "FENCE", publish: true, subscribe: true}
	}
}

// settings has the decoded argument of each setting, or "".
type settings [settingCount]string

const shareLevel = "$share"

// readPrefixes takes the prefixes from the front of a topic name or filter, and returns the plain rest.
func (set *settings) readPrefixes(text string, subscribing bool) (plain string, refusal *mqtt.Refusal) {
	for topic.Reserved(text) {
		which, rest, found := cutPrefix(text)
		if !found {
			break
		}
		sp := which.spelling()
		raw, rest, _ := topic.Next(rest)
		argument, err := url.PathUnescape(raw)
		switch {
		case subscribing && !sp.subscribe:
			return "", refuseInvalid("%s/ is for publishing, not for a subscription", sp.prefix)
		case !subscribing && !sp.publish:
			return "", refuseInvalid("%s/ is for a subscription, not for publishing", sp.prefix)
		case raw == "" || rest == "" || raw == "+" || raw == "#":
			return "", refuseInvalid("write this prefix as %s/%s/TOPIC, with no wildcard for %[2]s", sp.prefix, sp.example)
		case err != nil:
			return "", refuseInvalid("the %s of %s/ is not percent-encoded correctly; write %% as %%25", sp.example, sp.prefix)
		case set[which] != "":
			return "", refuseInvalid("%s/ is given twice", sp.prefix)
		}
		set[which], text = argument, rest
	}
	if level, _, _ := topic.Next(text); level == shareLevel {
		return "", refuseInvalid("$share/GROUP/ can only begin a subscription; publish to the topic after it")
	}
	return text, nil
}

func cutPrefix(text string) (which setting, rest string, found bool) {
	for which = range settingCount {
		if rest, found = strings.CutPrefix(text, which.spelling().prefix); found && (rest == "" || rest[0] == '/') {
			return which, strings.TrimPrefix(rest, "/"), true
		}
	}
	return 0, "", false
}

// readProperties adds what the user properties say. It must agree with the prefixes.
func (set *settings) readProperties(props packet.Carried, subscribing bool) *mqtt.Refusal {
	for name, value := range props.Users() {
		for which := range settingCount {
			switch sp := which.spelling(); {
			case sp.property != string(name) || sp.property == "" || subscribing && !sp.subscribe || !subscribing && !sp.publish:
			case len(value) == 0:
				return refuseInvalid("the user property %s is empty; give it a value, or leave it out", sp.property)
			case set[which] != "" && set[which] != string(value):
				return refuseInvalid("the user property %s and %s/, or a second such property, disagree; give only one", sp.property, sp.prefix)
			default:
				set[which] = string(value)
			}
		}
	}
	return nil
}

// readPublishPrefixes makes m's topic plain and applies its settings. It returns the id for the repeat filter, or "".
func (b *Broker) readPublishPrefixes(m *mqtt.Message) (messageID string, refusal *mqtt.Refusal) {
	var set settings
	plain, refusal := set.readPrefixes(m.Topic, false)
	if refusal != nil {
		return "", refusal
	}
	m.Topic = plain
	if len(m.Props) > 0 {
		if refusal := set.readProperties(m.Props, false); refusal != nil {
			return "", refusal
		}
		m.Props = m.Props.WithoutUser(packet.OriginProperty)
	}
	if text := set[settingTTL]; text != "" {
		seconds, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return "", refuseInvalid("$ttl/ takes whole seconds from 0 to 4294967295, not %.40q", text)
		}
		if expires := b.after(uint32(seconds)); m.Expires == 0 || expires < m.Expires {
			m.Expires = expires
		}
	}
	return set[settingOnce], b.readMessageGeo(m, &set)
}

// refuseInvalid refuses a topic. In a SUBACK the reason becomes Topic Filter Invalid.
func refuseInvalid(format string, args ...any) *mqtt.Refusal {
	return mqtt.Refuse(packet.TopicNameInvalid, mqtt.CauseInvalid, format, args...)
}
