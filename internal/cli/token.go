package cli

// This file logs a command in with a token from the environment.

import (
	"net/http"
	"os"
	"strings"
)

const tokenVariable = "WAYBILL_TOKEN"

// bearerTransport sends a token to one node, and not to another to which that redirects.
type bearerTransport struct {
	next          http.RoundTripper
	origin, token string
}

// useTokenIfSet has the endpoint log in with the token in the environment, if there is one.
func (e *endpoint) useTokenIfSet() {
	e.token = strings.TrimSpace(os.Getenv(tokenVariable))
	if e.token != "" {
		e.http.Transport = &bearerTransport{e.http.Transport, e.url, e.token}
	}
}

func (t *bearerTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.HasPrefix(request.URL.String(), t.origin+"/") {
		request = request.Clone(request.Context())
		request.Header.Set("Authorization", "Bearer "+t.token)
	}
	return t.next.RoundTrip(request)
}
