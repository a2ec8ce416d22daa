package test

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/protocol/outbound"
	"github.com/waybill-broker/waybill/test/harness"
)

type webhookRequest struct {
	header     http.Header
	path, body string
}

// webhookReceiver notes each request, and then answers with its status, or 204.
type webhookReceiver struct {
	*httptest.Server
	t        *testing.T
	requests chan webhookRequest
	status   atomic.Int32
}

func startReceiver(t *testing.T, buffer int) *webhookReceiver {
	r := &webhookReceiver{t: t, requests: make(chan webhookRequest, buffer)}
	r.start("127.0.0.1:0")
	return r
}

func (r *webhookReceiver) start(address string) {
	r.Server = &httptest.Server{Listener: assert.Must(net.Listen("tcp", address)), Config: &http.Server{Handler: r}}
	r.Start()
	r.t.Cleanup(r.Close)
}

func (r *webhookReceiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	status := cmp.Or(int(r.status.Load()), http.StatusNoContent)
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	select {
	case r.requests <- webhookRequest{request.Header, request.URL.Path, string(body)}:
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	case <-request.Context().Done():
	case <-r.t.Context().Done():
	}
}

func (r *webhookReceiver) next() webhookRequest {
	r.t.Helper()
	select {
	case request := <-r.requests:
		return request
	case <-time.After(harness.Patience):
		r.t.Fatal("gave up waiting for a request")
		return webhookRequest{}
	}
}

// nextOtherThan passes over the retries of one message.
func (r *webhookReceiver) nextOtherThan(body string) webhookRequest {
	for {
		if request := r.next(); request.body != body {
			return request
		}
	}
}

func webhookConfig(name, url, settings string) string {
	return fmt.Sprintf("- {name: %s, url: '%s', retry_min: 20ms, retry_max: 100ms, %s}\n", name, url, settings)
}

func TestWebhooksAreSignedRetriedAndIndependent(t *testing.T) {
	t.Parallel()
	secrets := []string{"whsec_" + strings.Repeat("b2xk", 8), "whsec_" + strings.Repeat("bmV3", 8)}
	erp, silent := startReceiver(t, 1000), startReceiver(t, 0)
	n := harness.New(t)
	n.WriteFile("secret", "\ufeff"+strings.Join(secrets, " \r\n"))
	n.WriteFile("waybill.yaml", "webhooks:\n"+webhookConfig("silent", silent.URL, `topics: "#"`)+
		webhookConfig("down", "http://u:url-secret@"+harness.Loopback(n.Port+9)+"/url-secret", `topics: "#"`)+
		webhookConfig("erp", erp.URL+"/hook", `topics: ["dock/#", "$asset/+/events"], secret_file: secret, headers: {x-site: north}, drop_on: 413`))
	c := harness.Dial(t, n.Start().MQTT, harness.Login{})

	const topic = "dock/tür 100% "
	c.Publish(topic, "\x00\xff", 1)
	request := erp.next()
	assert.Equal(t, request.body, "\x00\xff")
	assert.Equal(t, request.header.Get("Waybill-Topic"), "dock/t%C3%BCr 100%25%20")
	assert.Equal(t, assert.Must(url.PathUnescape(request.header.Get("Waybill-Topic"))), topic)
	assert.Equal(t, request.header.Get("X-Site")+" "+request.header.Get("Content-Type"), "north application/octet-stream")
	for _, secret := range secrets {
		verifier := assert.Must(standardwebhooks.NewWebhook(secret))
		assert.NoError(t, verifier.Verify([]byte(request.body), request.header))
		assert.ErrorContains(t, verifier.Verify([]byte("changed"), request.header), "signature")
	}
	assert.Equal(t, n.Do(http.MethodPost, "/v1/assets/crate/create", "{}", nil)/100, 2)
	event := erp.next()
	assert.Equal(t, event.header.Get("Waybill-Topic")+" "+event.header.Get("Content-Type"), "$asset/crate/events application/json")

	erp.status.Store(http.StatusTemporaryRedirect)
	c.Publish("dock/1", "first", 1)
	c.Publish("dock/1", "second", 1)
	attempt, retry := erp.next(), erp.next()
	assert.Equal(t, retry.path+" "+retry.body+" "+retry.header.Get("Webhook-Id"), "/hook first "+attempt.header.Get("Webhook-Id"))
	assert.Equal(t, awaitProblem(t, n, "erp", "redirects are not followed").Backlog, 2)
	erp.status.Store(0)
	second := erp.nextOtherThan("first")
	assert.Equal(t, second.body, "second")
	assert.NotContains(t, second.header.Get("Webhook-Id"), attempt.header.Get("Webhook-Id"))
	assert.Equal(t, awaitIdle(t, n, "erp").Problem, "")

	erp.status.Store(http.StatusRequestEntityTooLarge)
	c.Publish("dock/1", "dropped", 1)
	awaitConnector(t, n, "erp", "dropping", func(s outbound.Status) bool { return s.Dropped == 1 && s.Backlog == 0 })
	assert.Equal(t, erp.next().body, "dropped")
	erp.status.Store(http.StatusBadRequest)
	c.Publish("dock/1", "purged", 1)
	awaitProblem(t, n, "erp", `400 Bad Request to a message on "dock/1"`)
	assert.Equal(t, n.Do(http.MethodPost, "/v1/clients/"+url.PathEscape("$webhook/erp")+"/purge", "", nil), http.StatusOK)
	c.Publish("dock/1", "at most once", 0)
	assert.Equal(t, erp.nextOtherThan("purged").body, "at most once")

	assert.NotContains(t, awaitProblem(t, n, "down", "refused").Problem+n.Log(), "url-secret")
	n.WriteFile("secret", "plain-secret")
	assert.Equal(t, n.Reload(), false)
	assert.Contains(t, n.Log(), "webhooks[2].secret_file: secret: line 1 is not whsec_")
	assert.NotContains(t, n.Log(), "plain-secret")
}

func TestAWebhookLosesNothingWhenEitherEndIsKilled(t *testing.T) {
	t.Parallel()
	const count = 1500
	receiver := startReceiver(t, 0)
	config := "webhooks:\n" + webhookConfig("erp", receiver.URL, "topics: t")
	n := startWithConfig(t, config)
	publishNumbers(t, n.MQTT, "t", 1, 0, count)
	requests := 0
	expectNumbers(t, count, func() string {
		switch requests++; requests {
		case 200, 900:
			n.Kill()
			n.Start()
		case 500:
			_ = receiver.Config.Close()
			awaitProblem(t, n, "erp", "refused")
			receiver.start(receiver.Listener.Addr().String())
		case 700: // A start with the wrong config keeps the backlog.
			n.Kill()
			n.Start("--set", "webhooks=[]").Stop()
			n.Start()
		}
		return receiver.next().body
	})
	awaitIdle(t, n, "erp")
}
