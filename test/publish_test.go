package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestPublishOverHTTPAndFromTheCommandLine(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set("auth.password_file=passwords", "auth.acl_file=acl", "limits.max_packet_size=1KiB")
	setPassword(t, n, "dora", "secret")
	n.WriteFile("acl", "user dora\ntopic readwrite dock/#\n")
	n.Start()
	assert.Equal(t, n.Do(http.MethodPost, "/v1/publish?topic=dock/1", "x", nil), http.StatusUnauthorized)
	n.User, n.Password = "dora", "secret"
	away := harness.Login{ID: "away", User: "dora", Password: "secret", Persistent: true}
	harness.Dial(t, n.MQTT, away).Subscribe("dock/1", 1).Close()

	for _, c := range []struct {
		query, body string
		status      int
	}{
		{"topic=$once/a/dock/1", "first", 204}, {"topic=$once/a/dock/1", "repeat", 204}, {"topic=dock/1&qos=2", "second", 204},
		{"", "", 400}, {"topic=dock/%23", "", 400}, {"topic=dock/%0D%0A", "", 400}, {"topic=dock/1&qos=3", "", 400},
		{"topic=dock/1&retain=maybe", "", 400}, {"topic=dock/1&retian=1", "", 400},
		{"topic=yard/1", "", 403}, {"topic=$SYS/broker/version", "", 403}, {"topic=dock/1", strings.Repeat("x", 1024), 413},
	} {
		if status := n.Do(http.MethodPost, "/v1/publish?"+c.query, c.body, nil); status != c.status {
			t.Errorf("%s: got status %d, want %d", c.query, status, c.status)
		}
	}
	n.Kill()
	c := harness.Dial(t, n.Start().MQTT, away)
	c.Expect("dock/1", "first")
	c.Expect("dock/1", "second")

	n.Run("pub", "dock/2", "a&b\x1b[2J\xff", "--retain", "--qos", "2").Expect(t, 0)
	n.Run("sub", "dock/#", "--count", "1", "--qos", "2").Expect(t, 0, `dock/2 a&b\x1b[2J\xff`+"\n")
	n.Run("sub", "dock/#", "--count", "1", "--raw").Expect(t, 0, "a&b\x1b[2J\xff")
	n.Run("sub", "dock/#", "--count", "1", "--json").Expect(t, 0, `{"topic":"dock/2","payload_base64":"YSZiG1sySv8=","qos":1,"retain":true}`)
	n.Run("sub", "dock/3", "--count", "1", "--timeout", "500ms").Expect(t, 1)
	n.Run("sub", "yard/#").Expect(t, 1, "refused yard/#", "no read access")
	n.Run("sub", "a#").Expect(t, 2, "wildcard")
	n.Run("pub", "yard/1", "x").Expect(t, 1, "no write access")
	n.Password = "wrong"
	n.Run("sub", "dock/#").Expect(t, 1, "refused the login")
}
