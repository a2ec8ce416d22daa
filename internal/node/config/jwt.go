package config

import (
	"errors"
	"net/url"
)

// JWT says which tokens log a client in. Its paths go through Config.Path.
type JWT struct {
	// The required `iss`. OpenID Connect discovery finds the keys there, unless they are given.
	Issuer string `yaml:"issuer"`
	// The URL of the keys.
	JWKSURL string `yaml:"jwks_url"`
	// A file with the keys.
	KeyFile string `yaml:"key_file"`
	// The required `aud`. Default: `client_id`, or else any.
	Audience string `yaml:"audience"`
	// The claim with the user name.
	UserClaim string `yaml:"user_claim"`
	// The claim with the roles, such as `realm_access.roles`.
	RolesClaim string `yaml:"roles_claim"`

	// Turns on single sign-on for the console.
	ClientID string `yaml:"client_id"`
	// The secret of a confidential client.
	ClientSecretFile string `yaml:"client_secret_file"`
	// What single sign-on requests besides `openid`.
	Scopes []string `yaml:"scopes"`
}

func defaultJWT() JWT {
	return JWT{UserClaim: "sub", RolesClaim: "roles", Scopes: []string{"profile", "email"}}
}

// Enabled reports whether the config says where the keys of tokens are.
func (j *JWT) Enabled() bool { return j.Issuer != "" || j.JWKSURL != "" || j.KeyFile != "" }

// VerifiesNames reports whether there are passwords or tokens by which clients prove their names.
func (a *Auth) VerifiesNames() bool { return a.PasswordFile != "" || a.ManagedUsers || a.JWT.Enabled() }

func (c *Config) checkJWT() error {
	jwt := &c.Auth.JWT
	if !jwt.Enabled() {
		if jwt.Audience != "" || jwt.ClientID != "" {
			return c.Errorf("auth.jwt", "there are no keys to verify single sign-on tokens with: set issuer, jwks_url or key_file")
		}
		return nil
	}
	var errs []error
	if jwt.JWKSURL != "" && !isHTTPURL(jwt.JWKSURL) {
		errs = append(errs, c.Errorf("auth.jwt.jwks_url", "%q is not a URL: write it as https://login.example.com/keys", jwt.JWKSURL))
	}
	discovers := jwt.ClientID != "" || jwt.JWKSURL == "" && jwt.KeyFile == ""
	if discovers && !isHTTPURL(jwt.Issuer) {
		errs = append(errs, c.Errorf("auth.jwt.issuer", "OpenID Connect needs the provider's URL here, such as "+
			"https://login.example.com/realms/plant; without a provider, set jwks_url or key_file, and no client_id"))
	}
	if jwt.UserClaim == "" {
		errs = append(errs, c.Errorf("auth.jwt.user_claim", "this must name a claim: leave it out for sub"))
	}
	return errors.Join(errs...)
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
