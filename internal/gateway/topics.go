package gateway

// This file says on which topics an event appears. The relay and the replays share it.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const (
	assetRoot   = "$asset"
	inboxRoot   = "$inbox"
	serviceRoot = "$service"

	// anyUser stands for the user in an inbox topic, when a subscriber with a wildcard there hears of an event that
	// asks a whole member.
	anyUser = "*"
)

// EventsTopic carries an asset's events. Reading them through any door takes the right to read it.
func EventsTopic(asset string) string { return assetRoot + "/" + asset + "/events" }

// StateTopic carries an asset. Reading it through any door takes the right to read it.
func StateTopic(asset string) string { return assetRoot + "/" + asset + "/state" }

// OpTopic takes an op. Sending it through any door takes the right to write it.
func OpTopic(asset string, name op.Name) string { return assetRoot + "/" + asset + "/" + string(name) }

func inboxTopic(member, user string) string { return inboxRoot + "/" + member + "/" + user }

// levels splits a topic or a filter into its first level, its second, and the rest.
func levels(s string) (root, second, rest string) {
	root, s, _ = topic.Next(s)
	second, rest, _ = topic.Next(s)
	return root, second, rest
}

// literal reports whether a part of a filter names one thing.
func literal(part string) bool { return part != "" && !strings.ContainsAny(part, "+#/") }

// askTopic is where an addressee is asked to act. A whole member is asked in the inbox of the user given.
func askTopic(to op.Addressee, user string) string {
	member, named, service := to.Parts()
	switch {
	case service != "":
		return serviceRoot + "/" + member + "/" + service
	case named != "":
		return inboxTopic(member, named)
	}
	return inboxTopic(member, user)
}

// askTopics lists, once each, the topics on which these addressees are asked and that a filter matches.
func askTopics(filter string, asked []op.Addressee) (topics []string) {
	_, _, user := levels(filter)
	if !literal(user) {
		user = anyUser
	}
	for _, to := range asked {
		if name := askTopic(to, user); topic.Matches(filter, name) && !slices.Contains(topics, name) {
			topics = append(topics, name)
		}
	}
	return topics
}

// messagesFor is what the relay gives a subscription for one event.
func messagesFor(filter string, r *query.Record) (messages []*mqtt.Message) {
	if name := EventsTopic(r.Asset); topic.Matches(filter, name) {
		messages = append(messages, about(r, name, r.Event))
	}
	if name := StateTopic(r.Asset); topic.Matches(filter, name) {
		messages = append(messages, about(r, name, r.State))
	}
	for _, name := range askTopics(filter, r.Asks) {
		messages = append(messages, about(r, name, r.Event))
	}
	return messages
}

// about makes a message that concerns an asset. Its QoS is the highest, so that each subscription's own decides.
func about(r *query.Record, name string, payload []byte) *mqtt.Message {
	return &mqtt.Message{Topic: name, Payload: payload, QoS: 2, Place: query.Place(r)}
}
