package test

import (
	"crypto/ed25519"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func signToken(key ed25519.PrivateKey, user string, life time.Duration, roles ...string) string {
	claims := assert.Must(json.Marshal(map[string]any{"sub": user, "aud": "plant", "exp": time.Now().Add(life).Unix(), "roles": roles}))
	signer := assert.Must(jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: key}, nil))
	return assert.Must(assert.Must(signer.Sign(claims)).CompactSerialize())
}

func TestATokensSessionKeepsItsRightsAfterExpiryAndARestart(t *testing.T) {
	t.Parallel()
	key := assert.Key(1)
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}})
	}))
	defer provider.Close()
	n := harness.New(t).Set("auth.jwt.jwks_url="+provider.URL, "auth.jwt.audience=plant", "auth.managed_users=true", "auth.allow_anonymous=true").Start()
	api, asAdmin := newCookieClient(t, n.URL), "Authorization: Bearer "+signToken(key, "ada", time.Hour, "admin", "all")
	assert.Equal(t, api.send("GET", "/v1/clients", "").status, 401)
	assert.Equal(t, api.send("GET", "/v1/status", "", "Authorization: Bearer nonsense").status, 401)
	assert.Equal(t, api.send("GET", "/v1/clients", "", "Authorization: Bearer "+signToken(key, "eve", time.Hour, "auditor")).status, 403)
	assert.Equal(t, api.send("PUT", "/v1/roles/dock", `{"rules": [{"topic": "dock/%u/#", "access": "read"}]}`, asAdmin).status, 200)
	assert.Equal(t, api.send("PUT", "/v1/roles/all", `{"rules": [{"topic": "#"}]}`, asAdmin).status, 200)
	list := harness.Command(t, "role", "list", "--url", n.URL)
	list.Env = append(os.Environ(), "WAYBILL_TOKEN="+signToken(key, "ada", time.Hour, "admin"))
	harness.Finish(t, list).Expect(t, 0, "read dock/%u/#")
	harness.Dial(t, n.MQTT, harness.Login{Password: signToken(key, "erp", time.Hour, "all")}).Retain("dock/d9/door", "open")
	sub := harness.Command(t, "sub", "dock/d9/door", "--count", "1", "--url", n.URL)
	sub.Env = append(os.Environ(), "WAYBILL_TOKEN="+signToken(key, "d9", time.Hour, "dock"))
	harness.Finish(t, sub).Expect(t, 0, "dock/d9/door open")
	expectLoginRefused(t, n.MQTT, harness.Login{User: "d7"}, 0x86)
	expectLoginRefused(t, n.MQTT, harness.Login{Password: signToken(key, "d7", -time.Second)}, 0x86)

	device := harness.Login{ID: "d7", User: "ignored", Password: signToken(key, "d7", time.Hour, "dock"), Persistent: true}
	harness.Dial(t, n.MQTT, device).Subscribe("#", 1).Close()
	var c *harness.Client
	assert.Eventually(t, "a login before its token expires", func() bool {
		var err error
		device.Password = signToken(key, "d7", 2*time.Second, "dock")
		c, err = harness.TryDial(t, n.MQTT, device)
		return err == nil
	})
	c.WaitClosed()
	n.WaitLog("the login has expired")

	publish := func(payload string) {
		publisher := harness.Dial(t, n.MQTT, harness.Login{Password: signToken(key, "erp", time.Hour, "all")})
		publisher.Publish("dock/d8/job", payload, 1)
		publisher.Publish("dock/d7/job", payload, 1)
	}
	publish("while away")
	provider.Close()
	n.Kill()
	n.Start()
	publish("after the restart")
	device.Password = signToken(key, "d7", time.Hour, "all")
	c = harness.Dial(t, n.MQTT, device)
	c.Expect("dock/d7/job", "while away")
	c.Expect("dock/d7/job", "after the restart")
}
