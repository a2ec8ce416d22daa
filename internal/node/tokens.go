package node

// This file wires the verifier of tokens.

import (
	"bytes"
	"context"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/auth/token"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

const keyCheckInterval = time.Second

// readTokenSettings returns nil if the config accepts no tokens.
func readTokenSettings(cfg *config.Config) (*token.Verifier, error) {
	jwt := cfg.Auth.JWT
	if !jwt.Enabled() {
		return nil, nil
	}
	settings := token.Settings{
		Issuer: jwt.Issuer, JWKSURL: jwt.JWKSURL, Audience: jwt.Audience, UserClaim: jwt.UserClaim, RolesClaim: jwt.RolesClaim,
		ClientID: jwt.ClientID, Scopes: jwt.Scopes,
	}
	if jwt.KeyFile != "" {
		text, err := textfile.Read(cfg.Path(jwt.KeyFile), maxPEMSize)
		if err == nil {
			settings.FileKeys, err = token.ParseKeyFile(text)
		}
		if err != nil {
			return nil, cfg.Errorf("auth.jwt.key_file", "%w", err)
		}
	}
	if jwt.ClientSecretFile != "" {
		text, err := textfile.Read(cfg.Path(jwt.ClientSecretFile), maxPEMSize)
		if err != nil {
			return nil, cfg.Errorf("auth.jwt.client_secret_file", "%w", err)
		}
		settings.ClientSecret = strings.TrimSpace(text)
	}
	return token.NewVerifier(settings), nil
}

// startVerifier comes before a verifier is used. It may be nil.
func (n *Node) startVerifier(verifier *token.Verifier) {
	if verifier != nil {
		verifier.Start(storedKeys{n.store}, n.log)
	}
}

func (n *Node) refreshTokenKeys(ctx context.Context) {
	for {
		if verifier := n.auth.Tokens(); verifier != nil {
			verifier.RefreshIfDue(ctx)
		}
		select {
		case <-clock.NextTick(keyCheckInterval):
		case <-ctx.Done():
			return
		}
	}
}

// storedKeys lets tokens work after a restart while the identity provider is down.
//
//	'a' 'k'  ->  source(bytes)  the key set as it was fetched
type storedKeys struct{ store *store.Store }

func (s storedKeys) Load(source string) []byte {
	value, _, _ := s.store.Get(store.Accounts.Key("k")) // Keys that cannot be read are fetched again.
	r := record.NewReader(value)
	if r.Text() != source {
		return nil
	}
	return r.Rest()
}

func (s storedKeys) Save(source string, keySet []byte) {
	if !bytes.Equal(s.Load(source), keySet) {
		s.store.Update(func(batch *store.Batch) {
			batch.Set(store.Accounts.Key("k"), append(record.AppendBytes(nil, source), keySet...))
		})
	}
}
