package bridge

// This file says which topics cross a bridge, and what they are called on the other side.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// Rule lets the topics that match LocalPrefix+Filter here and RemotePrefix+Filter there cross a bridge.
type Rule struct {
	Filter, LocalPrefix, RemotePrefix string
	In, Out                           bool
	QoS                               byte
}

// route is a rule in one direction.
type route struct {
	subscription string // what the source broker is asked for
	qos          byte
	from, to     side
}

// options keep a message from coming straight back, and a retained one retained. A shared subscription cannot have
// No Local [MQTT-3.8.3-4].
func (r route) options(qos byte) packet.Options {
	options := packet.Options(qos) | packet.OptionRetainAsPublished
	if strings.HasPrefix(r.subscription, prefix.ShareLevel+"/") {
		return options
	}
	return options | packet.OptionNoLocal
}

// side is a rule as one broker names its topics.
type side struct{ filter, prefix string }

// sideOf leaves out $share/GROUP/, which belongs to a subscription and not to its topics.
func sideOf(topicPrefix, filter string) side {
	s := side{topicPrefix + filter, topicPrefix}
	if levels := strings.SplitN(s.filter, "/", 3); len(levels) == 3 && levels[0] == prefix.ShareLevel {
		shareLength := len(s.filter) - len(levels[2])
		s.filter, s.prefix = levels[2], topicPrefix[min(shareLength, len(topicPrefix)):]
	}
	return s
}

// routes are those of one direction, in the order of their rules.
type routes []route

func routesOf(rules []Rule) (in, out routes) {
	for _, r := range rules {
		local, remote := sideOf(r.LocalPrefix, r.Filter), sideOf(r.RemotePrefix, r.Filter)
		if r.In {
			in = append(in, route{r.RemotePrefix + r.Filter, r.QoS, remote, local})
		}
		if r.Out {
			out = append(out, route{r.LocalPrefix + r.Filter, r.QoS, local, remote})
		}
	}
	return in, out
}

// rename maps a topic by the first route that fits it. The new name must match the route's filter too, so that
// "site/$x" cannot cross by "#" and become "$x".
func (rs routes) rename(name string) (renamed string, found bool) {
	for _, r := range rs {
		if !topic.Matches(r.from.filter, name) {
			continue
		}
		switch rest, hasPrefix := strings.CutPrefix(name, r.from.prefix); {
		case r.from.prefix == r.to.prefix:
			return name, true
		case hasPrefix:
			renamed = r.to.prefix + rest
		default: // The filter "a/#" also matches "a".
			renamed = strings.TrimSuffix(r.to.prefix, "/")
		}
		if renamed != "" && len(renamed) <= topic.MaxLength && topic.Matches(r.to.filter, renamed) {
			return renamed, true
		}
	}
	return "", false
}

// subscriptions returns each subscription once, with the highest QoS of its routes.
func (rs routes) subscriptions() (distinct routes) {
	positions := map[string]int{}
	for _, r := range rs {
		if i, ok := positions[r.subscription]; ok {
			distinct[i].qos = max(distinct[i].qos, r.qos)
		} else {
			positions[r.subscription], distinct = len(distinct), append(distinct, r)
		}
	}
	return distinct
}
