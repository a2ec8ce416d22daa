package auth

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// These begin the client ids of the node's own bridges and webhooks, and the user names of those that have no other.
const (
	BridgePrefix  = "$bridge/"
	WebhookPrefix = "$webhook/"
)

// NGSIUser is the user under which the node publishes and copies entities. It also begins the client ids of mirrors.
const NGSIUser = "$ngsi"

// IsReserved reports whether a client id or a user name is one that no client may log in with.
func IsReserved(name string) bool {
	return strings.HasPrefix(name, BridgePrefix) || strings.HasPrefix(name, WebhookPrefix) || strings.HasPrefix(name, NGSIUser)
}

// checkReserved keeps a client from taking over the session of a bridge, a webhook or a mirror, or passing for one.
func checkReserved(clientID, user string) *mqtt.Refusal {
	if IsReserved(clientID) || IsReserved(user) {
		return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden,
			"client ids and user names that start with %s, %s or %s are the node's own; use another", BridgePrefix, WebhookPrefix, NGSIUser)
	}
	return nil
}
