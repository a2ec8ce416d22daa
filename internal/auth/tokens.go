package auth

// This file logs clients in by token.

import (
	"context"
	"errors"

	"github.com/waybill-broker/waybill/internal/auth/token"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// causeUnavailable is the code of HTTP's status 503.
const causeUnavailable mqtt.Cause = "unavailable"

// Tokens returns the present verifier of tokens, or nil if none are accepted.
func (g *Guard) Tokens() *token.Verifier { return g.policy.Load().Tokens() }

// presentsToken reports whether a login's password is a token. The user name beside a token is ignored, because
// MQTT 3.1.1 cannot send a password without one.
func (p *Policy) presentsToken(login mqtt.Login) bool {
	return p.settings.Tokens != nil && len(login.Password) > 0 && (login.User == "" || token.LooksLikeToken(login.Password))
}

func (g *Guard) loginWithToken(ctx context.Context, verifier *token.Verifier, text []byte) (mqtt.Grant, *mqtt.Refusal) {
	claims, err := verifier.Verify(ctx, string(text))
	if errors.Is(err, token.ErrProviderUnavailable) {
		return mqtt.Grant{}, mqtt.Refuse(reason.ServerUnavailable, causeUnavailable, "%v", err)
	}
	if err != nil {
		return mqtt.Grant{}, mqtt.Refuse(reason.BadUserNameOrPassword, mqtt.CauseUnauthenticated, "%v", err)
	}
	return g.GrantForClaims(verifier, claims), nil
}

// GrantForClaims returns the login of a token that verifier has accepted. It outlasts the key that signed the token,
// so that a rotation disconnects nobody. Bans apply to it once it is given to Login, as the connection's Session.
func (g *Guard) GrantForClaims(verifier *token.Verifier, claims token.Claims) mqtt.Grant {
	return mqtt.Grant{
		User: claims.User, Token: &mqtt.Token{Roles: claims.Roles}, Expires: claims.Expires,
		Valid: func() bool { return verifier.SameTrust(g.Tokens()) },
	}
}
