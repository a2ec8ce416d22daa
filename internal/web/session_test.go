package web

import (
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func TestASessionThatAwaitsRenewalEndsWhenItsUserIsBanned(t *testing.T) {
	s, idle := New(Options{}), &session{user: "ada", started: time.Now()}
	banned := false
	idle.setGrant(mqtt.Grant{User: "ada", Token: &mqtt.Token{}, Expires: time.Now().Add(-time.Minute), Valid: func() bool { return !banned }})
	cookie, _ := s.sessions.add(idle)
	s.Reauthorize()
	assert.Equal(t, s.sessions.find(cookie), idle)
	banned = true
	s.Reauthorize()
	assert.Equal(t, s.sessions.find(cookie), nil)
}
