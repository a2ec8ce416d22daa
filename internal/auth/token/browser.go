package token

// This file is the client's side of OpenID Connect's authorization code flow, with PKCE.

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
)

// Anyone can bring a code, and each must be shown to the provider. These limit how many are.
const (
	codeExchangesPerSecond = 5
	codeExchangeBurst      = 50
)

// Attempt is a login that has been sent to the provider. The browser keeps it until it comes back.
type Attempt struct {
	State       string `json:"state"`
	Nonce       string `json:"nonce"`
	Verifier    string `json:"verifier"`
	RedirectURL string `json:"redirect_url"`
}

// BrowserLogin is a login that the provider has confirmed.
type BrowserLogin struct {
	Claims
	RefreshToken string // empty if the provider gave none
}

// OffersBrowserLogin reports whether a client id is set. v may be nil.
func (v *Verifier) OffersBrowserLogin() bool { return v != nil && v.settings.ClientID != "" }

func (v *Verifier) oauthConfig(ctx context.Context, redirectURL string) (*oauth2.Config, error) {
	if v.provider.endpoint.Load() == nil {
		v.provider.fetchOnDemand(ctx)
	}
	endpoint := v.provider.endpoint.Load()
	if endpoint == nil {
		return nil, ErrProviderUnavailable
	}
	config := &oauth2.Config{
		ClientID: v.settings.ClientID, ClientSecret: v.settings.ClientSecret, Endpoint: *endpoint, RedirectURL: redirectURL,
		Scopes: append([]string{oidc.ScopeOpenID}, v.settings.Scopes...),
	}
	if config.ClientSecret == "" {
		config.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return config, nil
}

// BeginLogin returns the address at the provider to which the browser must go.
func (v *Verifier) BeginLogin(ctx context.Context, redirectURL string) (address string, attempt Attempt, err error) {
	config, err := v.oauthConfig(ctx, redirectURL)
	if err != nil {
		return "", attempt, err
	}
	attempt = Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier(), RedirectURL: redirectURL}
	return config.AuthCodeURL(attempt.State, oidc.Nonce(attempt.Nonce), oauth2.S256ChallengeOption(attempt.Verifier)), attempt, nil
}

// FinishLogin exchanges the code with which the browser came back, in the given state, for the user's claims.
func (v *Verifier) FinishLogin(ctx context.Context, attempt Attempt, state, code string) (BrowserLogin, error) {
	if attempt.State == "" || state != attempt.State {
		return BrowserLogin{}, errors.New("this browser did not start this login, or took too long: start again")
	}
	if !v.provider.codeExchanges.Allow() {
		return BrowserLogin{}, errors.New("too many logins are under way: try again shortly")
	}
	config, err := v.oauthConfig(ctx, attempt.RedirectURL)
	if err != nil {
		return BrowserLogin{}, err
	}
	tokens, err := config.Exchange(oidc.ClientContext(ctx, v.provider.client), code, oauth2.VerifierOption(attempt.Verifier))
	if err != nil {
		return BrowserLogin{}, fmt.Errorf("the identity provider did not confirm the login: %w", err)
	}
	login, err := v.readTokens(ctx, tokens)
	if err == nil && login.nonce != attempt.Nonce {
		return BrowserLogin{}, errors.New("the ID token belongs to another login")
	}
	return login, err
}

// RenewLogin asks the provider for the present claims of the same user.
func (v *Verifier) RenewLogin(ctx context.Context, old BrowserLogin) (BrowserLogin, error) {
	config, err := v.oauthConfig(ctx, "")
	if err != nil {
		return BrowserLogin{}, err
	}
	tokens, err := config.TokenSource(oidc.ClientContext(ctx, v.provider.client), &oauth2.Token{RefreshToken: old.RefreshToken}).Token()
	if err != nil {
		return BrowserLogin{}, fmt.Errorf("the identity provider did not renew the login: %w", err)
	}
	login, err := v.readTokens(ctx, tokens)
	if err == nil && login.User != old.User {
		return BrowserLogin{}, errors.New("the renewed ID token is another user's")
	}
	return login, err
}

func (v *Verifier) readTokens(ctx context.Context, tokens *oauth2.Token) (BrowserLogin, error) {
	idToken, _ := tokens.Extra("id_token").(string)
	claims, err := v.verify(ctx, idToken, v.settings.ClientID)
	if err != nil {
		return BrowserLogin{}, fmt.Errorf("the ID token is refused: %w", err)
	}
	return BrowserLogin{claims, tokens.RefreshToken}, nil
}
