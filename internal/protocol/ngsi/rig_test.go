package ngsi_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi"
	"github.com/waybill-broker/waybill/internal/store"
)

// rig is a server on a real broker and a store in memory, and an HTTP server that plays receiver and provider.
type rig struct {
	t      testing.TB
	fs     *vfs.MemFS
	opt    ngsi.Options
	server *ngsi.Server
	stop   func()

	peer     *httptest.Server
	received chan received
	answer   atomic.Pointer[http.HandlerFunc] // nil answers 200
}

type received struct {
	*http.Request
	body string
}

func newRig(t testing.TB, change ...func(*ngsi.Options)) *rig {
	r := &rig{t: t, fs: vfs.NewCrashableMem(), received: make(chan received, 10_000)}
	r.peer = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		answer := r.answer.Load()
		r.received <- received{request, string(body)}
		if answer != nil {
			(*answer)(w, request)
		}
	}))
	t.Cleanup(r.peer.Close)
	r.opt = ngsi.Options{
		Targets: targets("127.0.0.1"), MaxBytes: 1 << 32, QueueBytes: 1 << 30,
		Principal: func(d *entity.Document) *auth.Principal { return &auth.Principal{User: d.Owner} },
	}
	for _, f := range change {
		f(&r.opt)
	}
	r.start()
	t.Cleanup(func() { r.stop() })
	return r
}

func targets(texts ...string) (list deliver.Targets) {
	for _, text := range texts {
		list = append(list, assert.Must(deliver.ParseTarget(text)))
	}
	return list
}

func (r *rig) start() {
	s := assert.Must(store.Open("broker", store.Options{FS: r.fs}))
	b := assert.Must(broker.Open(broker.Options{Store: s, Limits: broker.DefaultLimits()})).Start(broker.Hooks{})
	r.opt.Store, r.opt.Broker = s, b
	r.server = assert.Must(ngsi.Start(r.opt))
	r.stop = func() {
		r.server.Close()
		b.Close()
		assert.NoError(r.t, s.Close())
	}
}

// crash starts again from only what had been synced.
func (r *rig) crash() {
	synced := r.fs.CrashClone(vfs.CrashCloneCfg{})
	r.stop()
	r.fs = synced
	r.start()
}

func (r *rig) answerWith(answer http.HandlerFunc) { r.answer.Store(&answer) }

// do makes a call. Each of headers is NAME: VALUE, and $PEER in the body is the peer's URL.
func (r *rig) do(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(method, target, strings.NewReader(strings.ReplaceAll(body, "$PEER", r.peer.URL)))
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	for _, header := range headers {
		name, text, _ := strings.Cut(header, ":")
		request.Header.Set(name, strings.TrimSpace(text))
	}
	answer := httptest.NewRecorder()
	_ = r.server.Serve(answer, request, &auth.Principal{User: request.Header.Get("User")})
	return answer
}

func (r *rig) must(status int, method, target, body string, headers ...string) *httptest.ResponseRecorder {
	r.t.Helper()
	answer := r.do(method, target, body, headers...)
	if answer.Code != status {
		r.t.Fatalf("%s %.100s: got %d %s, want %d", method, target, answer.Code, answer.Body, status)
	}
	return answer
}

func (r *rig) get(target string, headers ...string) string {
	r.t.Helper()
	return r.must(200, "GET", target, "", headers...).Body.String()
}

func (r *rig) upsert(entity string, headers ...string) {
	r.t.Helper()
	r.must(204, "POST", "/v2/entities?options=upsert,keyValues", entity, headers...)
}

// subscribe watches every entity, and returns the subscription's path. notification has the members of that object.
func (r *rig) subscribe(notification string) string {
	r.t.Helper()
	body := `{"subject":{"entities":[{"idPattern":".*"}]},"notification":{` + notification + `}}`
	return r.must(201, "POST", "/v2/subscriptions", body).Header().Get("Location")
}

func (r *rig) next() (next received) {
	r.t.Helper()
	select {
	case next = <-r.received:
	case <-time.After(assert.Timeout):
		r.t.Fatal("the peer was not called")
	}
	return next
}

func (r *rig) awaitEmptyQueues() {
	r.t.Helper()
	assert.Eventually(r.t, "the queues are empty", func() bool { return r.server.Stats().Total().Queued == 0 })
}
