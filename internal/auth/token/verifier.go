// Package token verifies JSON Web Tokens, with keys from a file or from an identity provider, and logs a browser in at
// that provider by OpenID Connect.
package token

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const (
	// MaxSize is the length in bytes of the longest token.
	MaxSize = 32 << 10
	// clockSkew is how far the issuer's clock may be ahead of ours. A token's end has no such leeway.
	clockSkew = time.Minute
)

// ErrProviderUnavailable means that the identity provider was needed, and did not answer.
var ErrProviderUnavailable = errors.New("the identity provider cannot be reached: try again shortly; the node's log says why")

// Settings say which tokens are accepted. The keys are those of the file and those at JWKSURL. With neither, they are
// found by OpenID Connect discovery at the issuer.
type Settings struct {
	Issuer     string
	JWKSURL    string
	FileKeys   []jose.JSONWebKey
	Audience   string // If it is empty, ClientID is the audience. If both are, any audience is accepted.
	UserClaim  string
	RolesClaim string

	// These are for logins from a browser.
	ClientID     string
	ClientSecret string
	Scopes       []string
}

// Claims are what a verified token says.
type Claims struct {
	User    string
	Roles   []string
	Expires time.Time
	nonce   string
}

// Verifier is safe for concurrent use.
type Verifier struct {
	settings Settings
	provider *provider
}

// NewVerifier makes a Verifier. It makes no request.
func NewVerifier(settings Settings) *Verifier {
	return &Verifier{settings: settings, provider: newProvider(settings)}
}

// SameTrust reports whether two verifiers accept the same issuer and audience, and read the same claims.
func (v *Verifier) SameTrust(other *Verifier) bool {
	trust := func(s *Settings) [5]string {
		return [...]string{s.Issuer, s.Audience, s.ClientID, s.UserClaim, s.RolesClaim}
	}
	return other != nil && trust(&v.settings) == trust(&other.settings)
}

// LooksLikeToken reports whether a password has the shape of a signed token: three parts, of which the first encodes
// a JSON object.
func LooksLikeToken(password []byte) bool {
	if bytes.Count(password, []byte(".")) != 2 {
		return false
	}
	encoded, _, _ := bytes.Cut(bytes.TrimSpace(password), []byte("."))
	header, err := base64.RawURLEncoding.AppendDecode(nil, encoded)
	return err == nil && bytes.HasPrefix(header, []byte("{")) && json.Valid(header)
}

// Verify checks a token that a client presents. The error says why it is refused, and never quotes it.
func (v *Verifier) Verify(ctx context.Context, text string) (Claims, error) {
	return v.verify(ctx, text, cmp.Or(v.settings.Audience, v.settings.ClientID))
}

// verify checks the claims before the signature, so that a token which no key could save never asks for new keys.
func (v *Verifier) verify(ctx context.Context, text, audience string) (Claims, error) {
	if len(text) > MaxSize {
		return Claims{}, fmt.Errorf("the token is over %d bytes", MaxSize)
	}
	signed, err := jose.ParseSignedCompact(strings.TrimSpace(text), []jose.SignatureAlgorithm{
		jose.RS256, jose.RS384, jose.RS512, jose.PS256, jose.PS384, jose.PS512, jose.ES256, jose.ES384, jose.ES512, jose.EdDSA,
		jose.HS256, jose.HS384, jose.HS512,
	})
	if err != nil {
		return Claims{}, errors.New("the token is not a JSON Web Token with an RS, PS, ES, EdDSA or HS signature")
	}
	claims, err := v.readClaims(signed.UnsafePayloadWithoutVerification(), audience, time.Now())
	if err == nil {
		err = v.checkSignature(ctx, signed)
	}
	if err != nil {
		return Claims{}, err
	}
	return claims, nil
}

func (v *Verifier) checkSignature(ctx context.Context, signed *jose.JSONWebSignature) error {
	header, published := signed.Signatures[0].Header, v.provider.keys()
	if verifiesWithAny(signed, v.settings.FileKeys) || verifiesWithAny(signed, published) {
		return nil
	}
	isNamedKey := func(key jose.JSONWebKey) bool { return key.KeyID == header.KeyID }
	namesKnownKey := header.KeyID != "" && slices.ContainsFunc(published, isNamedKey)
	if v.provider.publishesKeys && !namesKnownKey && !strings.HasPrefix(header.Algorithm, "HS") {
		v.provider.fetchOnDemand(ctx)
		published = v.provider.keys()
		if verifiesWithAny(signed, published) {
			return nil
		}
		if len(published) == 0 {
			return ErrProviderUnavailable
		}
	}
	return errors.New("the token is not signed by a key that this node trusts")
}

// verifiesWithAny leaves it to the library to refuse an algorithm that does not fit the type of a key.
func verifiesWithAny(signed *jose.JSONWebSignature, keys []jose.JSONWebKey) bool {
	header := signed.Signatures[0].Header
	return slices.ContainsFunc(keys, func(key jose.JSONWebKey) bool {
		otherKey := key.KeyID != "" && header.KeyID != "" && key.KeyID != header.KeyID
		otherAlgorithm := key.Algorithm != "" && key.Algorithm != header.Algorithm
		if otherKey || otherAlgorithm {
			return false
		}
		_, err := signed.Verify(key.Key)
		return err == nil
	})
}

func (v *Verifier) readClaims(payload []byte, audience string, now time.Time) (Claims, error) {
	var registered jwt.Claims
	var all claimSet
	if json.Unmarshal(payload, &registered) != nil || json.Unmarshal(payload, &all) != nil {
		return Claims{}, errors.New("the token's claims are malformed")
	}
	claims := Claims{
		User: all.text(v.settings.UserClaim), Roles: all.list(v.settings.RolesClaim), Expires: registered.Expiry.Time(), nonce: all.text("nonce"),
	}
	switch {
	case v.settings.Issuer != "" && registered.Issuer != v.settings.Issuer:
		return claims, errors.New("the token is from another issuer than auth.jwt.issuer")
	case audience != "" && !registered.Audience.Contains(audience):
		return claims, errors.New("the token is for another audience than this node's")
	case registered.Expiry == nil:
		return claims, errors.New("the token has no exp claim: have the issuer set when it expires")
	case !now.Before(claims.Expires):
		return claims, fmt.Errorf("the token expired at %s: get a new one", claims.Expires.UTC().Format(time.RFC3339))
	case registered.NotBefore.Time().After(now.Add(clockSkew)):
		return claims, errors.New("the token is not valid yet: check the clocks of this node and of the issuer")
	case claims.User == "" || topic.CheckCharacters(claims.User) != nil:
		return claims, fmt.Errorf("the token's claim %q is not a user name: see auth.jwt.user_claim", v.settings.UserClaim)
	}
	return claims, nil
}

// claimSet is a token's payload, or an object in it.
type claimSet map[string]json.RawMessage

// find returns the claim with this name or else, for a name such as realm_access.roles, the one at that path.
func (c claimSet) find(name string) json.RawMessage {
	if value, ok := c[name]; ok {
		return value
	}
	outer, rest, isPath := strings.Cut(name, ".")
	var inner claimSet
	if !isPath || json.Unmarshal(c[outer], &inner) != nil {
		return nil
	}
	return inner.find(rest)
}

// text returns a claim that is a string, or "".
func (c claimSet) text(name string) (text string) {
	_ = json.Unmarshal(c.find(name), &text) // Any other value leaves it empty.
	return text
}

// list returns a claim that is a list of strings, or a string of words as the claim "scope" is.
func (c claimSet) list(name string) (list []string) {
	if json.Unmarshal(c.find(name), &list) != nil {
		return strings.Fields(c.text(name))
	}
	return list
}
