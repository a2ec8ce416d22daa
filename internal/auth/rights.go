package auth

// This file decides what one client may do under an ACL. CanRead runs for every delivery, and does not allocate.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// locationTopic is the topic on which any client may report its location.
const locationTopic = "$geo/location"

// rights applies the rules in Mosquitto's order: the user's denies, the user's allows, pattern denies, pattern allows.
type rights struct {
	userRules *ruleNode
	patterns  *ruleNode
	client    placeholders
	inbox     string
}

func (a *ACL) rights(client *mqtt.Client, member string) *rights {
	r := &rights{
		userRules: a.byUser[client.User],
		client:    placeholders{clientID: client.ID, user: client.User},
		inbox:     "$inbox/" + string(mqtt.ActorOf(member, client.User)),
	}
	// A name with a wildcard or a separator would stretch a pattern over the topics of other clients.
	if !strings.ContainsAny(client.ID, "+#/") && !strings.ContainsAny(client.User, "+#/") {
		r.patterns = a.patterns
	}
	return r
}

func (r *rights) CanRead(name string) bool { return r.allows(name, readBit, r.inbox) }

func (r *rights) CanWrite(name string) bool { return r.allows(name, writeBit, locationTopic) }

// allows reports whether the client has the wanted access to a topic. allowedByDefault is the one topic that needs no rule.
func (r *rights) allows(name string, wanted accessBits, allowedByDefault string) bool {
	return r.decide(name, wanted).or(name == allowedByDefault)
}

func (r *rights) decide(name string, wanted accessBits) verdict {
	for _, rules := range [...]*ruleNode{r.userRules, r.patterns} {
		switch bits := rules.match(name, &r.client); {
		case bits&denyBit != 0:
			return denied
		case bits&wanted != 0:
			return allowed
		}
	}
	return undecided
}

// CanSubscribe reports whether some read rule overlaps the filter in a part that no single deny rule covers.
func (r *rights) CanSubscribe(filter string) bool {
	denies := func(rules *ruleNode, overlap string) bool { return rules.match(overlap, &r.client)&denyBit != 0 }
	userRuleAllows := func(ruleFilter string) bool {
		overlap, ok := topic.Intersect(ruleFilter, filter)
		return ok && !denies(r.userRules, overlap)
	}
	patternAllows := func(pattern string) bool {
		overlap, ok := r.client.overlap(pattern, filter)
		return ok && !denies(r.userRules, overlap) && !denies(r.patterns, overlap)
	}
	return r.userRules.anyReadRule(filter, true, userRuleAllows) ||
		r.patterns.anyReadRule(filter, true, patternAllows) ||
		topic.Matches(filter, r.inbox) && r.CanRead(r.inbox)
}
