package auth

// This file keeps out the clients that have proved who they are, but are banned or disabled.

import (
	"net/netip"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// admit checks an authenticated login against the directory, and makes its Grant last only while that would pass.
func (g *Guard) admit(login *mqtt.Login, grant mqtt.Grant) (mqtt.Grant, *mqtt.Refusal) {
	if refusal := checkReserved(login.ClientID, grant.User); refusal != nil {
		return mqtt.Grant{}, refusal
	}
	login.Password = nil
	authorities := g.policyOn(login.Conn).settings.ClientCAs
	check := func() *mqtt.Refusal {
		policy := g.policyOn(login.Conn)
		if cert := login.Conn.Certificate; cert != nil && !policy.stillTrusts(cert, authorities) {
			return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "the client's certificate is revoked, or its authority is not trusted")
		}
		if refusal := g.checkBans(login, grant); refusal != nil {
			return refusal
		}
		return g.checkManagedUser(policy, login.ClientID, grant.User)
	}
	if refusal := check(); refusal != nil {
		return mqtt.Grant{}, refusal
	}
	admitted := grant
	admitted.Valid = func() bool { return grant.Valid() && check() == nil }
	return admitted, nil
}

// StillAdmits is false for a user who once logged in by a method, and has since been banned, disabled or removed. It
// is for what goes on in a user's name without a connection.
func (g *Guard) StillAdmits(user string, method Method) bool {
	policy := g.Policy()
	if managed := g.managedUser(policy, user); managed != nil && managed.Disabled {
		return false
	}
	isRemoved := method == MethodPassword && policy.VerifiesNames() && g.accountOf(policy, user) == nil
	return !isRemoved && g.directory.FindBan("", user, netip.Addr{}) == nil
}

// checkBans spares an admin's HTTP requests the ban of an address, since nobody could lift one that covers all admins.
func (g *Guard) checkBans(login *mqtt.Login, grant mqtt.Grant) *mqtt.Refusal {
	addr := login.Conn.Remote.Addr()
	ban := g.directory.FindBan(login.ClientID, grant.User, addr)
	if ban != nil && login.HTTP && g.Principal("", grant, login.Conn, addr.IsLoopback()).IsAdmin() {
		ban = g.directory.FindBan("", grant.User, netip.Addr{})
	}
	switch {
	case ban == nil:
		return nil
	case ban.Until.IsZero():
		return mqtt.Refuse(reason.Banned, mqtt.CauseForbidden, "an admin has banned the %s", ban.Subject())
	default:
		return mqtt.Refuse(reason.Banned, mqtt.CauseForbidden, "an admin has banned the %s until %s", ban.Subject(), ban.Until.UTC().Format(time.RFC3339))
	}
}

// checkManagedUser holds for every way in which the name was proved.
func (g *Guard) checkManagedUser(policy *Policy, clientID, name string) *mqtt.Refusal {
	switch user := g.managedUser(policy, name); {
	case user == nil:
		return nil
	case user.Disabled:
		return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "an admin has disabled this user")
	case user.ClientID != "" && user.ClientID != clientID:
		return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseUnauthenticated, "this user may log in only with the client id that an admin has set for it")
	default:
		return nil
	}
}
