//go:build interop

package test

// This file tests how a browser logs in to the console, and out of it.

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func hostOf(address string) string {
	_, rest, _ := strings.Cut(address, "://")
	host, _, _ := strings.Cut(rest, "/")
	return host
}

func consoleLogsInOutAndInAgain(t *testing.T, chromium *browser) {
	n := startManaged(t, "auth.allow_anonymous=true", `auth.allowed_origins=["*"]`)
	assert.Equal(t, n.Do("PUT", "/v1/users/ada", `{"password": "lovelace"}`, nil), 200)
	harness.Dial(t, n.MQTT, harness.Login{ID: "forklift"})
	otherSite := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `<!doctype html><button onclick="fetch('%s/v1/clients/forklift/kick',
			{method: 'POST', mode: 'no-cors', credentials: 'include'}).catch(() => {})">Win</button>`, n.URL)
	}))
	defer otherSite.Close()
	b := chromium.newTab(t, hostOf(n.URL), hostOf(otherSite.URL))

	b.open(n.URL + "/#/clients")
	b.sees("anonymous", "Only admins")
	b.follow("Log in")
	b.enter("user", "root")
	b.enter("password", "wrong\r")
	b.sees("Not logged in")
	b.logIn("root", "secret")
	b.sees("forklift")

	b.open(otherSite.URL)
	b.follow("Win")
	n.WaitLog("path=/v1/clients/forklift/kick cause=unauthenticated")

	b.open(n.URL + "/#/messages")
	b.enter("filter", "#\r")
	b.sees("0 heard")
	b.enter("to", "for/root\r")
	b.sees("1 heard", "root (admin)")
	b.follow("Log out")
	b.sees("anonymous")
	b.follow("Log in")
	b.logIn("ada", "lovelace")
	b.follow("Messages")
	b.sees("Not subscribed", "Only admins")
	assert.NotContains(t, b.eval("document.documentElement.outerHTML"), "root")
	assert.NotContains(t, b.eval("document.documentElement.outerHTML"), "forklift")

	// A login that ends elsewhere leaves the page too.
	assert.Equal(t, n.Do("PUT", "/v1/users/ada", `{"disabled": true}`, nil), 200)
	b.sees("anonymous")
}

// startNginx serves a node over HTTPS on one of its spare ports, with the manual's configuration.
func startNginx(t *testing.T, n *harness.Node, port int) {
	certificate := harness.NewAuthority(t, "proxy").Issue("localhost")
	_, location, _ := strings.Cut(string(assert.Must(os.ReadFile("../docs/console.md"))), "```nginx\n")
	location, _, _ = strings.Cut(location, "```")
	assert.Contains(t, location, "http://127.0.0.1:8183")
	config := n.WriteFile("nginx.conf", fmt.Sprintf(`
		daemon off; master_process off; pid nginx.pid; error_log stderr notice;
		events {}
		http {
			access_log off;
			client_body_temp_path nginx; proxy_temp_path nginx; fastcgi_temp_path nginx; uwsgi_temp_path nginx; scgi_temp_path nginx;
			server { listen 127.0.0.1:%d ssl; ssl_certificate %s; ssl_certificate_key %s; %s }
		}`, port, n.WriteFile("proxy.pem", certificate.CertPEM), n.WriteFile("proxy.key", certificate.KeyPEM),
		strings.Replace(location, "http://127.0.0.1:8183", n.URL, 1)))
	startLogged(t, harness.Program(t, "nginx", "-p", n.Dir, "-c", config, "-e", "stderr"), "event method")
}

func consoleLogsInBySingleSignOnBehindNginx(t *testing.T, chromium *browser) {
	provider := assert.Must(mockoidc.NewServer(nil))
	assert.NoError(t, provider.Start(httptest.NewUnstartedServer(nil).Listener, nil))
	defer func() { assert.NoError(t, provider.Server.Close()) }()
	n := harness.New(t)
	site := fmt.Sprint("https://localhost:", n.Port+10) // To a browser that is another site than the provider's.
	n.WriteFile("secret", provider.ClientSecret)
	n.Set("auth.jwt.issuer="+provider.Issuer(), "auth.jwt.client_id="+provider.ClientID, "auth.jwt.client_secret_file=secret",
		"auth.jwt.user_claim=preferred_username", "auth.jwt.roles_claim=groups", "auth.jwt.scopes=[profile, groups]",
		"auth.allowed_origins=["+site+"]").Start()
	startNginx(t, n, n.Port+10)
	b := chromium.newTab(t, hostOf(site), hostOf(provider.Issuer()))

	provider.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: "grace", Groups: []string{"admin"}})
	b.open(site + "/#/users/bans")
	b.follow("Log in with single sign-on")
	b.sees("grace (admin)", "Nobody is banned")
	b.follow("Add ban")
	b.fill("kind", "user")
	b.enter("name", "eve\r")
	b.sees("Banned the user eve")
	b.follow("Messages")
	b.enter("filter", "#\r")
	b.sees("0 heard")
	b.follow("Publish")
	b.sees("1 heard")
	b.follow("Log out")

	provider.QueueUser(&mockoidc.MockUser{Subject: "2", PreferredUsername: "eve"})
	b.follow("Log in with single sign-on")
	b.sees("This user or address is banned")
	assert.NotContains(t, b.eval("document.documentElement.outerHTML"), "grace")
}
