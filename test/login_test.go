package test

// This file tests the console's sessions, as a browser uses them.

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/eclipse/paho.golang/paho"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/test/harness"
)

// startManaged starts a node with managed users, whose calls are those of the admin "root" of its password file.
func startManaged(t *testing.T, sets ...string) *harness.Node {
	return withManagedUsers(harness.New(t)).Set(sets...).Start()
}

func withManagedUsers(n *harness.Node) *harness.Node {
	n.WriteFile("passwords", "root:"+assert.Must(auth.HashPBKDF2("secret"))+"\n")
	n.User, n.Password = "root", "secret"
	return n.Set("auth.managed_users=true", "auth.password_file=passwords", "auth.admins=[root]")
}

// cookieClient keeps cookies and follows redirects, as a browser does.
type cookieClient struct {
	*http.Client
	t   *testing.T
	url string
}

func newCookieClient(t *testing.T, address string) *cookieClient {
	return &cookieClient{&http.Client{Jar: assert.Must(cookiejar.New(nil))}, t, address}
}

type httpAnswer struct {
	status int
	header http.Header
	url    *url.URL // after all redirects
	body   string
}

// send takes headers as "Name: value".
func (c *cookieClient) send(method, path, body string, headers ...string) httpAnswer {
	c.t.Helper()
	request := assert.Must(http.NewRequest(method, c.url+path, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := c.Do(request)
	assert.NoError(c.t, err)
	defer response.Body.Close()
	return httpAnswer{response.StatusCode, response.Header, response.Request.URL, string(assert.Must(io.ReadAll(response.Body)))}
}

// user is whom the node takes the client for, or "".
func (c *cookieClient) user(headers ...string) string {
	c.t.Helper()
	var me struct{ User string }
	assert.NoError(c.t, json.Unmarshal([]byte(c.send("GET", "/v1/me", "", headers...).body), &me))
	return me.User
}

func TestABrowserLogsInAndOutBesideAnonymousCallers(t *testing.T) {
	t.Parallel()
	n := startManaged(t, "auth.allow_anonymous=true", `auth.allowed_origins=["*"]`)
	assert.Equal(t, n.Do("PUT", "/v1/users/ada", `{"password": "lovelace"}`, nil), 200)
	b := newCookieClient(t, n.URL)
	assert.Equal(t, b.send("GET", "/v1/login", "").body, `{"password":true,"oidc":false,"anonymous":true,"user":""}`+"\n")
	wrong := b.send("POST", "/v1/login", `{"user": "root", "password": "wrong"}`)
	assert.Equal(t, wrong.status, 401)
	assert.NotContains(t, wrong.header.Get("WWW-Authenticate"), "Basic")
	assert.Contains(t, b.send("GET", "/v1/users", "").header.Get("WWW-Authenticate"), "Basic")
	assert.NotContains(t, b.send("GET", "/v1/users", "", "X-Requested-With: fetch").header.Get("WWW-Authenticate"), "Basic")

	const asRoot = `{"user": "root", "password": "secret"}`
	assert.Equal(t, b.send("POST", "/v1/login", asRoot, "Origin: https://other.example").status, 403)
	assert.Contains(t, b.send("POST", "/v1/login", asRoot, "Origin: "+n.URL).header.Get("Set-Cookie"), "HttpOnly; SameSite=Strict")
	assert.Equal(t, b.user("Sec-Fetch-Site: same-origin"), "root")
	for _, foreign := range []string{"Origin: http://127.0.0.1:1", "Origin: null", "Sec-Fetch-Site: same-site", "Sec-Fetch-Site: cross-site"} {
		assert.Equal(t, b.user(foreign), "")
		assert.Equal(t, b.send("POST", "/v1/reload", "", foreign).status, 401)
		assert.Equal(t, b.send("POST", "/v1/logout", "", foreign).status, 403)
	}

	socket, _, err := websocket.Dial(t.Context(), n.URL+"/mqtt", &websocket.DialOptions{HTTPClient: b.Client}) //nolint:bodyclose // Dial does.
	assert.NoError(t, err)
	tryOut := paho.NewClient(paho.ClientConfig{Conn: websocket.NetConn(t.Context(), socket, websocket.MessageBinary)})
	_, err = tryOut.Connect(t.Context(), &paho.Connect{ClientID: "try", CleanStart: true, Username: "root", UsernameFlag: true})
	assert.NoError(t, err)
	copied := "Cookie: " + b.Jar.Cookies(assert.Must(url.Parse(n.URL)))[0].String()
	assert.Equal(t, b.send("POST", "/v1/logout", "").status, 204)
	<-tryOut.Done()
	assert.Equal(t, b.user(copied), "")

	assert.Equal(t, b.send("POST", "/v1/login", `{"user": "ada", "password": "lovelace"}`).status, 200)
	assert.Equal(t, b.user(), "ada")
	assert.Equal(t, b.send("GET", "/v1/users", "").status, 403)
	assert.Equal(t, n.Do("PUT", "/v1/users/ada", `{"disabled": true}`, nil), 200)
	assert.Equal(t, n.Do("PUT", "/v1/users/ada", `{"disabled": false}`, nil), 200)
	assert.Equal(t, b.user(), "")
}

func TestSingleSignOnOverHTTPSBehindAProxy(t *testing.T) {
	t.Parallel()
	provider := assert.Must(mockoidc.NewServer(nil))
	provider.AccessTTL = 20 * time.Second // So that the session is renewed at once.
	renewed := make(chan struct{}, 100)
	assert.NoError(t, provider.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == mockoidc.AuthorizationEndpoint && r.FormValue("code_challenge_method") != "S256" {
				t.Errorf("%s has no PKCE", r.URL)
			}
			next.ServeHTTP(w, r)
			if r.FormValue("refresh_token") != "" && r.FormValue("client_secret") != "" {
				renewed <- struct{}{}
			}
		})
	}))
	assert.NoError(t, provider.Start(httptest.NewUnstartedServer(nil).Listener, nil))
	defer func() { assert.NoError(t, provider.Shutdown()) }()

	n := harness.New(t)
	proxy := httptest.NewTLSServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(assert.Must(url.Parse(n.URL)))
		r.SetXForwarded()
	}})
	defer proxy.Close()
	n.WriteFile("secret", provider.ClientSecret+"\r\n")
	n.Set("auth.jwt.issuer="+provider.Issuer(), "auth.jwt.client_id="+provider.ClientID, "auth.jwt.client_secret_file=secret",
		"auth.jwt.user_claim=preferred_username", "auth.jwt.roles_claim=groups", "auth.jwt.scopes=[profile, groups]",
		"auth.allowed_origins=["+proxy.URL+"]").Start()
	b := newCookieClient(t, proxy.URL)
	b.Transport = proxy.Client().Transport
	assert.Equal(t, b.send("GET", "/v1/login", "").body, `{"password":false,"oidc":true,"anonymous":false,"user":""}`+"\n")
	assert.Equal(t, b.send("GET", "/v1/clients", "").status, 401)

	var callback string
	b.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if strings.HasSuffix(next.URL.Path, "/callback") {
			callback = next.URL.RequestURI()
		} else if next.URL.Fragment != "" {
			assert.Contains(t, strings.Join(next.Response.Header.Values("Set-Cookie"), "\n"), "HttpOnly; Secure; SameSite=Strict")
		}
		return nil
	}
	provider.QueueUser(&mockoidc.MockUser{Subject: "1", PreferredUsername: "grace", Groups: []string{"admin"}})
	assert.Equal(t, b.send("GET", "/v1/login/oidc?return=/clients", "").url.String(), proxy.URL+"/#/clients")
	assert.Equal(t, b.user(), "grace")
	assert.Equal(t, len(renewed) > 0, true)
	assert.Equal(t, b.send("POST", "/v1/bans", `{"user": "eve"}`, "Origin: "+proxy.URL).status, 200)
	assert.Equal(t, b.send("POST", "/v1/logout", "", "Origin: "+proxy.URL).status, 204)

	assert.Equal(t, b.send("GET", callback, "").url.RawQuery, "login_error=unauthenticated")
	provider.QueueUser(&mockoidc.MockUser{Subject: "2", PreferredUsername: "eve"})
	assert.Equal(t, b.send("GET", "/v1/login/oidc", "").url.RawQuery, "login_error=forbidden")
	assert.Equal(t, b.user(), "")
}
