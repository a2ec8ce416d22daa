package probe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/coder/websocket"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

// site is a Waybill broker in this process, behind each kind of listener.
type site struct {
	*broker.Broker
	urls  map[string]string // by scheme
	trust *tls.Config
}

func newSite(t *testing.T, adjust ...func(*mqttserver.Options)) *site {
	t.Helper()
	options := mqttserver.Options{Store: assert.Must(store.Open("db", store.Options{FS: vfs.NewMem()})), Limits: mqttserver.DefaultLimits()}
	options.Broker = assert.Must(broker.Open(broker.Options{Store: options.Store, Limits: broker.DefaultLimits()})).Start(broker.Hooks{})
	for _, f := range adjust {
		f(&options)
	}
	s, server := &site{Broker: options.Broker}, mqttserver.NewServer(options)

	upgrade := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/mqtt" {
			http.NotFound(w, r)
		} else if ws, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"mqtt"}}); err == nil {
			server.Serve(websocket.NetConn(context.Background(), ws, websocket.MessageBinary), mqtt.ConnInfo{})
		}
	})
	ws, wss := httptest.NewServer(upgrade), httptest.NewTLSServer(upgrade)
	s.trust = &tls.Config{RootCAs: x509.NewCertPool()}
	s.trust.RootCAs.AddCert(wss.Certificate())
	identity := &tls.Config{Certificates: wss.TLS.Certificates}
	s.urls = map[string]string{
		"mqtt":  "mqtt://" + listen(t, func(c net.Conn) { server.Serve(c, mqtt.ConnInfo{}) }),
		"mqtts": "mqtts://" + listen(t, func(c net.Conn) { server.Serve(tls.Server(c, identity), mqtt.ConnInfo{}) }),
		"ws":    strings.Replace(ws.URL, "http", "ws", 1),
		"wss":   strings.Replace(wss.URL, "http", "ws", 1),
	}
	t.Cleanup(func() {
		s.Close()
		server.Close()
		ws.Close()
		wss.Close()
		_ = options.Store.Close()
	})
	return s
}

// listen hands each connection to serve, and returns the address.
func listen(t *testing.T, serve func(net.Conn)) string {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	var workers sync.WaitGroup
	workers.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			workers.Go(func() { serve(conn) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		workers.Wait()
	})
	return listener.Addr().String()
}

// quick returns options for a short run of the paper's example.
func quick(url string) Options {
	o := Defaults()
	o.Broker, _, _ = transport.Parse(url)
	o.Topic, o.Sizes, o.Count, o.Rate, o.Remedies = "test_test", []int{10}, 20, maxRate, false
	o.Timeout, o.Reconnect = time.Minute, time.Millisecond
	return o
}

func (s *site) options(scheme string) Options {
	o := quick(s.urls[scheme])
	o.TLS = s.trust
	return o
}

func (s *site) wantNothingLeft(t *testing.T) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		stats := s.Stats()
		if stats.Sessions == 0 && stats.Retained == 0 {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d sessions and %d retained messages are left", stats.Sessions, stats.Retained)
		}
	}
}

func measure(t *testing.T, o Options) *Report {
	t.Helper()
	report, err := Run(t.Context(), o)
	assert.NoError(t, err)
	if len(report.Results) != len(o.QoS)*len(o.Sizes) {
		t.Fatalf("got the rows %+v", report.Results)
	}
	return report
}

// rules lets in one password, and keeps clients from the topics that start with what they may not do.
type rules struct{}

func (rules) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	if string(login.Password) != "secret" {
		return mqtt.Grant{}, mqtt.Refuse(reason.BadUserNameOrPassword, mqtt.CauseUnauthenticated, "wrong password")
	}
	return mqtt.Grant{User: login.User}, nil
}

func (r rules) SessionPrincipal(_ string, grant mqtt.Grant, _ mqtt.ConnInfo) *auth.Principal {
	return &auth.Principal{User: grant.User, Rights: r}
}

func (rules) CanWrite(topic string) bool        { return !strings.HasPrefix(topic, "nowrite") }
func (rules) CanRead(topic string) bool         { return !strings.HasPrefix(topic, "noread") }
func (r rules) CanSubscribe(filter string) bool { return r.CanRead(filter) }
