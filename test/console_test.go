package test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/tool/demo"
	"github.com/waybill-broker/waybill/internal/web/console"
	"github.com/waybill-broker/waybill/test/harness"
)

// fetch gets an address, which may hold a user and a password.
func fetch(t *testing.T, address string) (status int, policy, text string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	assert.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	assert.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	assert.NoError(t, err)
	return response.StatusCode, response.Header.Get("Content-Security-Policy"), string(body)
}

func TestTheConsoleNeedsALoginAndShowsClientsToAdminsOnly(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set("auth.password_file=passwords", "auth.admins=[boss]", `geo.zones={yard: "circle:51.5,7.4,100"}`)
	for _, user := range []string{"boss", "driver"} {
		passwd := harness.Command(t, "passwd", n.Dir+"/passwords", user)
		passwd.Env = append(os.Environ(), "WAYBILL_PASSWORD=secret")
		harness.Finish(t, passwd).Expect(t, 0)
	}
	n.Start()
	truck := harness.Dial(t, n.MQTT, harness.Login{ID: "truck", User: "driver", Password: "secret"})
	truck.Subscribe("$geo/at/51.5,7.4/$geo/in/near:50/news", 0).Retain("$geo/in/zone:yard/hazard", "oil")
	as := func(user string) string { return strings.Replace(n.URL, "//", "//"+user+":secret@", 1) }

	for _, path := range []string{"/v1/me", "/v1/status", "/v1/map"} {
		if status, _, _ := fetch(t, n.URL+path); status != http.StatusUnauthorized {
			t.Errorf("%s without a login: %d", path, status)
		}
	}
	_, policy, page := fetch(t, n.URL+"/")
	if !strings.HasPrefix(policy, "default-src 'none'") ||
		strings.Contains(policy, "unsafe") || !strings.Contains(page, "console/main.js") {
		t.Errorf("the page has the policy %q:\n%s", policy, page)
	}
	for address, want := range map[string]string{
		as("boss") + "/v1/map":                     "1 1 1 1",
		as("boss") + "/v1/map?within=circle:0,0,9": "0 0 0 0",
		as("driver") + "/v1/map":                   "1 0 0 0",
	} {
		var m console.Map
		_, _, body := fetch(t, address)
		assert.NoError(t, json.Unmarshal([]byte(body), &m))
		if got := fmt.Sprint(len(m.Zones), len(m.Clients), len(m.SubscriptionFences), len(m.MessageFences)); got != want {
			t.Errorf("%s has %s zones, clients and fences of each kind, want %s", address, got, want)
		}
	}
}

func TestTheDemoTakesAnOrderThroughItsMishaps(t *testing.T) {
	t.Parallel()
	scratch := t.TempDir()
	cmd := harness.Command(t, "demo", "--orders", "1", "--json", "--base-port", fmt.Sprint(harness.Ports(t)))
	cmd.Env = append(os.Environ(), "TMPDIR="+scratch)
	result := harness.Finish(t, cmd).Expect(t, 0, "loses power", "takes order-1 over", "has caught up", "Its receipt verifies",
		"the model has no such handover", "paintshop, haulier, carmaker.", `has {"paint_eur":1250}, and the haulier's only the digest`)
	var got demo.Summary
	assert.NoError(t, json.Unmarshal([]byte(result.Stdout), &got))
	if got.Completed != 1 || got.Takeovers == 0 || !got.ValidatorResumed || got.WarnedNear == 0 || got.WarnedFar != 0 {
		t.Errorf("%+v", got)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
	harness.Run(t, "demo", "--orders", "0").Expect(t, 2, "--orders must be 1 or more")
}
