package cli

import (
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/web/call"
)

// refusingServer has not been started. It refuses every request as unauthenticated.
func refusingServer(t *testing.T, detail string) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusUnauthorized)
		_ = json.NewEncoder(w).Encode(call.Refuse("unauthenticated", "%s", detail))
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func TestAFailureToConnectOrLogInNamesItsRemedy(t *testing.T) {
	t.Setenv(tokenVariable, "")
	t.Setenv(passwordVariable, "")
	assert.NoError(t, os.Unsetenv(passwordVariable))
	const wrong = "the user name or password is wrong"
	plain, secure, mutual := refusingServer(t, wrong), refusingServer(t, wrong), refusingServer(t, wrong)
	// In TLS 1.2, a missing certificate fails the handshake itself, so the client always reads the alert.
	mutual.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS12}
	plain.Start()
	secure.StartTLS()
	mutual.StartTLS()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	assert.NoError(t, os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw}), 0o600))

	for _, c := range []struct{ url, flag, says string }{
		{secure.URL, "--json", "name its certificate authority with --cacert"},
		{strings.Replace(secure.URL, "127.0.0.1", "localhost", 1), "--cacert=" + authority, "use a host name from the certificate"},
		{mutual.URL, "--cacert=" + authority, "give a valid one with --cert"},
		{strings.TrimPrefix(secure.URL, "https://"), "--json", "https://"},
		{strings.Replace(plain.URL, "http", "https", 1), "--json", checkURL},
		{plain.URL, "--json", "to log in, add --user"},
		{plain.URL, "--user=ada", "no password was sent"},
	} {
		for _, command := range []string{"status", "asset get x", "asset create x"} {
			status, output := runLine(t, "", append(strings.Fields(command), "--url", c.url, c.flag)...)
			if status != exitFailed || !strings.Contains(output, c.says) {
				t.Errorf("%s --url %s %s: status %d\n%s", command, c.url, c.flag, status, output)
			}
		}
	}
	unsigned := refusingServer(t, "its ops must be signed")
	unsigned.Start()
	_, output := runLine(t, "", "asset", "create", "x", "--url", unsigned.URL, "--user", "ada")
	assert.DeepEqual(t, output, "waybill: unauthenticated: its ops must be signed\n")
	t.Setenv(passwordVariable, "wrong")
	_, output = runLine(t, "", "status", "--url", plain.URL, "--user", "ada")
	assert.DeepEqual(t, output, "waybill: unauthenticated: "+wrong+"\n")
}

func TestConfigCheckWarnsOfListenersThatPartnersCannotReach(t *testing.T) {
	for host, warns := range map[string]bool{"hub.example": true, "127.0.0.1": false} {
		dir := t.TempDir()
		status, _ := runLine(t, "", "init", "--dir", dir, "--member", "acme", "--node", "hub", "--advertise", host)
		assert.DeepEqual(t, status, exitDone)
		if status, output := runLine(t, "", "config", "check", "--dir", dir); status != exitDone || strings.Contains(output, "warning") {
			t.Errorf("%s, with the config that init wrote: status %d\n%s", host, status, output)
		}
		assert.NoError(t, os.Remove(filepath.Join(dir, "waybill.yaml")))
		status, output := runLine(t, "", "config", "check", "--dir", dir)
		for _, remedy := range []string{"set listen.mesh to 0.0.0.0:7883", "set listen.consensus to 0.0.0.0:7884"} {
			if status != exitDone || strings.Contains(output, remedy) != warns {
				t.Errorf("%s, with the default config: status %d\n%s", host, status, output)
			}
		}
	}
}
