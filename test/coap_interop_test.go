//go:build interop

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropCoAPClient(t *testing.T) {
	t.Parallel()
	n, plain, secure := newCoAPNode(t)
	authority := harness.NewAuthority(t, "site")
	n.UseTLS(authority).Set("tls.client_ca=ca.pem").Start()
	valve := authority.Issue("valve")
	key := []string{"-u", "lamp", "-k", "key of the lamp"}
	certificate := []string{"-c", n.WriteFile("valve.pem", valve.CertPEM), "-j", n.WriteFile("valve.key", valve.KeyPEM), "-C", filepath.Join(n.Dir, "ca.pem")}

	for name, way := range map[string]struct {
		program, server, user string
		login                 []string
	}{
		"udp":                 {"coap-client-notls", "coap://" + plain, "", nil},
		"openssl-key":         {"coap-client-openssl", "coaps://" + secure, "lamp", key},
		"openssl-certificate": {"coap-client-openssl", "coaps://" + secure, "valve", certificate},
		"gnutls-key":          {"coap-client-gnutls", "coaps://" + secure, "lamp", key},
		"gnutls-certificate":  {"coap-client-gnutls", "coaps://" + secure, "valve", certificate},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			arguments := func(target string, flags ...string) []string {
				return slices.Concat(way.login, flags, []string{way.server + target})
			}
			run := func(target string, flags ...string) harness.Result {
				t.Helper()
				return harness.Finish(t, harness.Program(t, way.program, arguments(target, flags...)...))
			}
			var large strings.Builder
			for i := range 1000 {
				fmt.Fprint(&large, i, ",")
			}
			up, down := name+"/up", name+"/down"
			app := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe(up, 1)

			run("/ps/"+up+"?qos=1", "-m", "post", "-t", "json", "-e", "21.5").Expect(t, 0)
			assert.Equal(t, app.Expect(up, "21.5").Properties.ContentType, "application/json")
			run("/ps/"+up, "-m", "put", "-N", "-e", "unconfirmed").Expect(t, 0)
			assert.Equal(t, app.Expect(up, "unconfirmed").QoS, 0)
			run("/ps/"+up+"?retain=true", "-m", "put", "-b", "256", "-f", n.WriteFile(name, large.String())).Expect(t, 0)
			app.Expect(up, large.String())
			run("/ps/"+up).Expect(t, 0, large.String())
			run("/ps/"+up, "-b", "64").Expect(t, 0, large.String())
			run("/.well-known/core").Expect(t, 0, "</ps/"+up+">;obs")
			run("/ps/"+down).Expect(t, 0, "4.04")

			app.Retain(down, "first;")
			output := filepath.Join(t.TempDir(), "observed")
			observer := harness.Program(t, way.program, arguments("/ps/"+down+"?clientid="+name, "-s", "600", "-B", "600", "-o", output)...)
			assert.NoError(t, observer.Start())
			awaitOutput := func(want string) {
				t.Helper()
				assert.Eventually(t, fmt.Sprint("the observer has written ", len(want), " bytes"), func() bool {
					got, _ := os.ReadFile(output)
					return len(got) >= len(want)
				})
				assert.Equal(t, string(assert.Must(os.ReadFile(output))), want)
			}
			awaitOutput("first;")
			app.Publish(down, "second;", 0)
			app.Publish(down, large.String(), 1)
			app.Publish(down, large.String(), 1)
			app.Publish(down, "last", 1)
			awaitOutput("first;second;" + large.String() + large.String() + "last")

			var clients struct{ Items []node.Client }
			n.Get("/v1/clients?prefix="+name, &clients)
			assert.Equal(t, clients.Items[0].User, way.user)
			assert.NoError(t, observer.Process.Signal(os.Interrupt))
			_ = observer.Wait()
			assert.Eventually(t, "the observer has deregistered", func() bool {
				n.Get("/v1/clients?prefix="+name, &clients)
				return len(clients.Items) == 0 || clients.Items[0].SubscriptionCount == 0
			})
		})
	}
}
