package session

import (
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/session/state"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// NewTransient returns a session that is not in the set and has no queue. It serves only to check rights and fences for a
// client that reads retained messages without subscribing.
func (set *Set) NewTransient(clientID string, who *auth.Principal) *Session {
	s := &Session{Header: state.Header{Client: &mqtt.Client{ID: clientID, User: who.User}}, set: set}
	s.SetPrincipal(who)
	return s
}
