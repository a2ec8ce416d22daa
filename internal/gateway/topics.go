package gateway

// This file names the ledger's topics, and says on which of them an event appears.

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

	// anyUser is the last level of the inbox topic on which a subscriber with a wildcard at that level receives an
	// event that asks a whole member to act.
	anyUser = "*"
)

// eventsTopic carries an asset's events.
func eventsTopic(asset string) string { return assetRoot + "/" + asset + "/events" }

// stateTopic carries an asset's state.
func stateTopic(asset string) string { return assetRoot + "/" + asset + "/state" }

// privateTopic carries one of an asset's private values. The right to read it also covers a file of that name.
func privateTopic(asset, name string) string { return assetRoot + "/" + asset + "/private/" + name }

// opTopic is where a client publishes an op.
func opTopic(asset string, name op.Name) string { return assetRoot + "/" + asset + "/" + string(name) }

func inboxTopic(member, user string) string { return inboxRoot + "/" + member + "/" + user }

// splitTopic splits a topic or a filter into its first level, its second, and the rest.
func splitTopic(s string) (root, second, rest string) {
	root, s, _ = topic.Next(s)
	second, rest, _ = topic.Next(s)
	return root, second, rest
}

// isLiteral reports whether a part of a filter is exactly one level, without a wildcard.
func isLiteral(part string) bool { return part != "" && !strings.ContainsAny(part, "+#/") }

// askTopic returns the topic on which an addressee is asked to act. For a whole member, that is the given user's inbox.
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
	_, _, user := splitTopic(filter)
	if !isLiteral(user) {
		user = anyUser
	}
	for _, to := range asked {
		if name := askTopic(to, user); topic.Matches(filter, name) && !slices.Contains(topics, name) {
			topics = append(topics, name)
		}
	}
	return topics
}

// messagesFor returns the messages that a subscription with this filter receives for one event.
func messagesFor(filter string, r *query.Record) (messages []*mqtt.Message) {
	if name := eventsTopic(r.Asset); topic.Matches(filter, name) {
		messages = append(messages, assetMessage(r, name, r.Event))
	}
	if name := stateTopic(r.Asset); topic.Matches(filter, name) {
		messages = append(messages, assetMessage(r, name, r.State))
	}
	for _, name := range askTopics(filter, r.Asks) {
		messages = append(messages, assetMessage(r, name, r.Event))
	}
	return messages
}

// assetMessage makes a message about an asset. It has QoS 2, so that each subscription's own QoS applies.
func assetMessage(r *query.Record, name string, payload []byte) *mqtt.Message {
	return &mqtt.Message{Topic: name, Payload: payload, QoS: 2, Place: query.Place(r)}
}
