// Package console serves the web console: plain ES modules that are embedded in the binary, and that use the same
// API, login and permissions as any other caller.
package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/web/call"
)

//go:embed static
var static embed.FS

// Console is what the page needs beyond the rest of the API.
type Console struct {
	Tiles  Tiles
	Atlas  *geo.Atlas
	Maps   []IndoorMap
	Areas  func() []broker.NamedFence // of this node and its peers
	Places func() broker.Places
}

// Tiles is a source of map images. The zero value is none.
type Tiles struct {
	url, origin, attribution string
}

// plainHost cannot end a source in a Content-Security-Policy.
var plainHost = regexp.MustCompile(`^[A-Za-z0-9.:-]+$`)

// NewTiles checks the address of a tile server. It may be "".
func NewTiles(template, attribution string) (Tiles, error) {
	if template == "" {
		return Tiles{}, nil
	}
	u, err := url.Parse(template)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !plainHost.MatchString(u.Host) ||
		!strings.Contains(template, "{z}") || !strings.Contains(template, "{x}") || !strings.Contains(template, "{y}") {
		return Tiles{}, errors.New("write one host and the three places of a tile, as in https://tiles.example.com/{z}/{x}/{y}.png")
	}
	return Tiles{template, u.Scheme + "://" + u.Host, attribution}, nil
}

// Routes lists the page, its files, and the routes that only it needs. The files hold no data, and are public so that
// the page can ask for a login.
func (c *Console) Routes() []call.Route {
	return []call.Route{
		{Pattern: "GET /{$}", Access: call.Public, Handle: c.getFile},
		{Pattern: "GET /console/{file...}", Access: call.Public, Handle: c.getFile},
		{Pattern: "GET /v1/me", Handle: getMe},
		{Pattern: "GET /v1/map", Handle: c.getMap},
	}
}

func (c *Console) getFile(w http.ResponseWriter, r *http.Request, _ *call.Caller) error {
	name := r.PathValue("file")
	if r.URL.Path == "/" {
		name = "index.html"
	}
	content, err := static.ReadFile("static/" + name)
	if err != nil {
		return call.Refuse("not_found", "the console has no such file")
	}
	header := w.Header()
	header.Set("Content-Type", contentType(name))
	header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "+
		strings.TrimSpace("img-src 'self' "+c.Tiles.origin)+
		"; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'")
	header.Set("Referrer-Policy", "strict-origin")
	header.Set("Cache-Control", "private, no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
	return nil
}

// contentType does not ask the system, whose table may be wrong about modules.
func contentType(name string) string {
	switch path.Ext(name) {
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	default:
		return "text/html; charset=utf-8"
	}
}

// Me is the answer to GET /v1/me.
type Me struct {
	User    string `json:"user"`
	Admin   bool   `json:"admin"`
	Auditor bool   `json:"auditor"`
	// NeedsPassword is set for a caller who gave one, and so will need it for MQTT too.
	NeedsPassword bool `json:"needs_password"`
}

func getMe(w http.ResponseWriter, r *http.Request, caller *call.Caller) error {
	_, password, _ := r.BasicAuth()
	return call.JSON(w, http.StatusOK, Me{caller.User, caller.IsAdmin(), caller.IsAuditor(), password != ""})
}
