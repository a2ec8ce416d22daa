package token

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/waybill-broker/waybill/internal/assert"
)

const issuer = "https://login.test"

type claimValues map[string]any

func payloadWith(changes claimValues) []byte {
	claims := claimValues{"iss": issuer, "aud": []string{"other", "plant"}, "sub": "ada", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	return assert.Must(json.Marshal(claims))
}

func sign(algorithm jose.SignatureAlgorithm, key any, keyID string, changes claimValues) string {
	signer := assert.Must(jose.NewSigner(jose.SigningKey{Algorithm: algorithm, Key: jose.JSONWebKey{Key: key, KeyID: keyID}}, nil))
	return assert.Must(assert.Must(signer.Sign(payloadWith(changes))).CompactSerialize())
}

func publicPEM(key any) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: assert.Must(x509.MarshalPKIXPublicKey(key))}))
}

func settingsWith(keyFile string) Settings {
	settings := Settings{Issuer: issuer, Audience: "plant", UserClaim: "sub", RolesClaim: "realm.roles"}
	if keyFile != "" {
		settings.FileKeys = assert.Must(ParseKeyFile(keyFile))
	}
	return settings
}

func TestWhichTokensAreAccepted(t *testing.T) {
	rsaKey, ecKey, edKey := assert.Must(rsa.GenerateKey(rand.Reader, 2048)), assert.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), assert.Key(1)
	rsaPEM := publicPEM(rsaKey.Public())
	v := NewVerifier(settingsWith(rsaPEM + strings.ReplaceAll(publicPEM(ecKey.Public()), "\n", "\r\n") + publicPEM(edKey.Public())))
	for _, text := range []string{
		sign(jose.RS256, rsaKey, "any", nil), sign(jose.PS384, rsaKey, "", nil), sign(jose.ES256, ecKey, "", nil) + "\n",
		sign(jose.EdDSA, edKey, "", claimValues{"aud": "plant", "nbf": time.Now().Add(30 * time.Second).Unix()}),
	} {
		assert.Equal(t, assert.Must(v.Verify(t.Context(), text)).User, "ada")
		assert.Equal(t, LooksLikeToken([]byte(text)), true)
	}
	for _, changes := range []claimValues{{"realm": claimValues{"roles": []string{"a", "b"}}}, {"realm.roles": "a b"}} {
		assert.DeepEqual(t, assert.Must(v.Verify(t.Context(), sign(jose.EdDSA, edKey, "", changes))).Roles, []string{"a", "b"})
	}

	encode, good := base64.RawURLEncoding.EncodeToString, strings.Split(sign(jose.EdDSA, edKey, "", nil), ".")
	for _, c := range []struct{ text, want string }{
		{sign(jose.EdDSA, edKey, "", claimValues{"exp": time.Now().Unix()}), "expired"},
		{sign(jose.EdDSA, edKey, "", claimValues{"exp": nil}), "no exp"},
		{sign(jose.EdDSA, edKey, "", claimValues{"exp": "never"}), "malformed"},
		{sign(jose.EdDSA, edKey, "", claimValues{"nbf": time.Now().Add(time.Hour).Unix()}), "not valid yet"},
		{sign(jose.EdDSA, edKey, "", claimValues{"aud": "other"}), "audience"},
		{sign(jose.EdDSA, edKey, "", claimValues{"aud": nil}), "audience"},
		{sign(jose.EdDSA, edKey, "", claimValues{"iss": issuer + "/x"}), "issuer"},
		{sign(jose.EdDSA, edKey, "", claimValues{"sub": nil}), "not a user name"},
		{sign(jose.EdDSA, edKey, "", claimValues{"sub": "a\nb"}), "not a user name"},
		{sign(jose.EdDSA, assert.Key(2), "", nil), "not signed by a key"},
		{sign(jose.HS256, []byte(rsaPEM), "", nil), "not signed by a key"},
		{sign(jose.HS256, []byte(edKey[32:]), "", nil), "not signed by a key"},
		{good[0] + "." + encode(payloadWith(claimValues{"sub": "root"})) + "." + good[2], "not signed by a key"},
		{good[0] + "." + good[1] + ".", "not signed by a key"},
		{encode([]byte(`{"alg":"none"}`)) + "." + good[1] + ".", "not a JSON Web Token"},
		{strings.Repeat("e", MaxSize+1), "over"},
	} {
		claims, err := v.Verify(t.Context(), c.text)
		assert.ErrorContains(t, err, c.want)
		assert.Equal(t, claims.User, "")
	}
}

func TestAPasswordWithTwoDotsIsNotTakenForAToken(t *testing.T) {
	for _, password := range []string{"eyes.wide.shut", "ewa.kowalska.1984", "MTIz.a.b", "..", "eyJhbGciOiJub25lIn0"} {
		if LooksLikeToken([]byte(password)) {
			t.Errorf("%q is taken for a token", password)
		}
	}
}

func TestKeyFiles(t *testing.T) {
	secret := []byte(strings.Repeat("s", 32))
	v := NewVerifier(settingsWith(fmt.Sprintf(` {"kty": "oct", "k": %q}`, base64.RawURLEncoding.EncodeToString(secret))))
	assert.Equal(t, assert.Must(v.Verify(t.Context(), sign(jose.HS256, secret, "", nil))).User, "ada")
	private := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY"}))
	for text, want := range map[string]string{
		"": "no key", string(secret): "a shared secret is", private: "give the public key", `{"kty": "oct", "k": "c2hvcnQ"}`: "32 bytes", `{"keys": []}`: "no key",
	} {
		_, err := ParseKeyFile(text)
		assert.ErrorContains(t, err, want)
	}
}

// fakeProvider answers in the test's own goroutines, so that the test's clock holds for it.
type fakeProvider struct {
	mu         sync.Mutex
	seeds      []byte // of the keys that it publishes
	down       bool
	keyFetches int
}

func (p *fakeProvider) RoundTrip(r *http.Request) (*http.Response, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.down {
		return nil, errors.New("down")
	}
	w := httptest.NewRecorder()
	if r.URL.Path != "/keys" {
		fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q}`, issuer, issuer+"/keys")
		return w.Result(), nil
	}
	p.keyFetches++
	keys := []any{claimValues{"kty": "future"}, jose.JSONWebKey{Key: make([]byte, 32), KeyID: "secret"}}
	for _, seed := range p.seeds {
		keys = append(keys, jose.JSONWebKey{Key: assert.Key(seed).Public(), KeyID: fmt.Sprint(seed)})
	}
	err := json.NewEncoder(w).Encode(claimValues{"keys": keys})
	return w.Result(), err
}

func TestKeysRotateAndAFloodDoesNotReachTheProvider(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		provider, v := &fakeProvider{down: true, seeds: []byte{1}}, NewVerifier(settingsWith(""))
		v.provider.client.Transport = provider
		check := func(seed byte) error {
			_, err := v.Verify(t.Context(), sign(jose.EdDSA, assert.Key(seed), fmt.Sprint(seed), nil))
			return err
		}
		assert.Equal(t, check(1), ErrProviderUnavailable)
		provider.down = false
		time.Sleep(minFetchInterval)
		v.RefreshIfDue(t.Context())
		assert.NoError(t, check(1))

		for _, text := range []string{
			sign(jose.EdDSA, assert.Key(9), "9", claimValues{"aud": "other"}), sign(jose.EdDSA, assert.Key(9), "1", nil),
			sign(jose.HS256, make([]byte, 32), "secret", nil),
		} {
			_, err := v.Verify(t.Context(), text)
			assert.ErrorContains(t, err, "the token")
		}
		assert.Equal(t, provider.keyFetches, 1)

		provider.seeds = []byte{1, 2}
		assert.NoError(t, check(2))
		for seed := range byte(200) {
			assert.ErrorContains(t, check(seed+10), "not signed by a key")
			time.Sleep(100 * time.Millisecond)
		}
		assert.Equal(t, provider.keyFetches, 3)

		provider.down, provider.seeds = true, []byte{2}
		time.Sleep(refreshInterval)
		v.RefreshIfDue(t.Context())
		assert.NoError(t, check(1))
		provider.down = false
		time.Sleep(minFetchInterval)
		v.RefreshIfDue(t.Context())
		assert.ErrorContains(t, check(1), "not signed by a key")
		assert.NoError(t, check(2))
	})
}

func FuzzTokensAndKeys(f *testing.F) {
	keyFile := publicPEM(assert.Key(1).Public())
	v := NewVerifier(settingsWith(keyFile))
	for _, seed := range []string{sign(jose.EdDSA, assert.Key(2), "", nil), keyFile, `{"keys": [{"kty": "oct", "k": "AA"}]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if claims, err := v.Verify(t.Context(), text); err == nil {
			t.Errorf("a token that the key never signed gave %+v", claims)
		}
		_, _ = ParseKeyFile(text)
		_, _ = parsePublishedKeys([]byte(text))
	})
}
