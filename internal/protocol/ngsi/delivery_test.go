package ngsi_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi"
)

const toPeer = `"httpCustom":{"url":"$PEER","payload":"${n}"}`

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func (r *rig) write(from, to int) {
	for n := from; n <= to; n++ {
		r.upsert(fmt.Sprintf(`{"id":"E","n":%d}`, n))
	}
}

// expectInOrder takes the notifications from one number to another. Any that came before may come again.
func (r *rig) expectInOrder(from, to int) {
	r.t.Helper()
	for want := from; want <= to; {
		got := assert.Must(strconv.Atoi(r.next().body))
		if got > want {
			r.t.Fatalf("got notification %d before %d", got, want)
		}
		want = max(want, got+1)
	}
}

func (r *rig) awaitText(target, text string) {
	r.t.Helper()
	assert.Eventually(r.t, target+" has "+text, func() bool { return strings.Contains(r.get(target), text) })
}

func TestNotificationsWaitOutAFailureAndACrash(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.answerWith(hangUp)
	subscription := r.subscribe(toPeer)
	r.write(1, 600)
	r.awaitText(subscription, `"failsCounter":600`)
	assert.Contains(t, r.get(subscription), `"timesSent":600`, `"lastFailureReason"`)
	r.crash()
	r.answer.Store(nil)
	r.write(601, 601)
	r.expectInOrder(1, 601)
	r.awaitEmptyQueues()
	assert.Contains(t, r.get(subscription), `"timesSent":601`, `"lastSuccessCode":200`)
	assert.NotContains(t, r.get(subscription), "failsCounter")
}

func TestMaxFailsLimitCountsNotificationsAndKeepsThem(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.answerWith(hangUp)
	subscription := r.subscribe(toPeer + `,"maxFailsLimit":2`)
	r.write(1, 2)
	assert.Eventually(t, "it is retried", func() bool { return r.server.Stats().Failed > 3 })
	assert.Contains(t, r.get(subscription), `"failsCounter":2`, `"active"`)
	r.write(3, 3)
	r.awaitText(subscription, `"inactive"`)
	r.write(4, 4)
	assert.Equal(t, r.server.Stats().Total().Queued, 3)
	r.answer.Store(nil)
	r.must(204, "PATCH", subscription, `{"status":"active"}`)
	r.expectInOrder(1, 3)
}

func TestAReceiverThatHangsDelaysNoOther(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	silent := httptest.NewUnstartedServer(nil) // It listens, and never answers.
	defer silent.Close()
	stuck := r.subscribe(`"httpCustom":{"url":"http://` + silent.Listener.Addr().String() + `","timeout":1800000}`)
	r.subscribe(toPeer)
	r.write(1, 50)
	r.expectInOrder(1, 50)

	// What waits goes to the corrected address.
	assert.Eventually(t, "only the one queue is left", func() bool { return r.server.Stats().Total().Queued == 50 })
	r.must(204, "PATCH", stuck, `{"notification":{`+toPeer+`}}`)
	r.expectInOrder(1, 50)
}

func TestReceiversThatCloseOrAskForARetryLoseNothing(t *testing.T) {
	t.Parallel()
	for name, trouble := range map[string]http.HandlerFunc{
		"close":  func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") },
		"hangUp": hangUp,
		"503":    func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
	} {
		r := newRig(t)
		var calls atomic.Int32
		release := make(chan struct{})
		r.answerWith(func(w http.ResponseWriter, request *http.Request) {
			if <-release; calls.Add(1) == 20 {
				trouble(w, request)
			}
		})
		r.subscribe(toPeer)
		r.write(1, 40)
		close(release)
		r.expectInOrder(1, 40)
		r.awaitEmptyQueues()
		if name != "close" && calls.Load() <= 40 {
			t.Errorf("%s: the receiver was called %d times, so the notification that it refused was not sent again", name, calls.Load())
		}
	}
}

// holdBacklog has the peer answer nothing until release is called, and then pass the number of each call to answer.
func (r *rig) holdBacklog(answer func(w http.ResponseWriter, call int32)) (release func()) {
	var calls atomic.Int32
	released := make(chan struct{})
	r.answerWith(func(w http.ResponseWriter, _ *http.Request) {
		<-released
		answer(w, calls.Add(1))
	})
	return func() { close(released) }
}

func TestADeadServiceDelaysNoOtherAtItsAddress(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	live, ended := make(chan struct{}, 2), make(chan struct{})
	defer close(ended)
	r.answerWith(func(_ http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/live" {
			live <- struct{}{}
		} else {
			<-ended
		}
	})
	for range 300 {
		r.subscribe(`"http":{"url":"$PEER/dead","timeout":1800000}`)
	}
	r.write(1, 1)
	r.next()
	r.subscribe(`"http":{"url":"$PEER/live"}`)
	r.write(2, 3)
	assert.Eventually(t, "the live service is notified", func() bool { return len(live) == 2 })
}

func TestOneBrokenConnectionIsOneFailureWhateverTheBacklog(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	release := r.holdBacklog(func(w http.ResponseWriter, call int32) {
		if w.Header().Set("Connection", "close"); call == 2 {
			hangUp(w, nil)
		}
	})
	subscription := r.subscribe(toPeer + `,"maxFailsLimit":3`)
	r.write(1, 1)
	r.next()
	r.write(2, 20)
	release()
	r.expectInOrder(2, 20)
	r.awaitEmptyQueues()
	assert.Contains(t, r.get(subscription), `"status":"active"`, `"timesSent":20`, `"lastFailure"`)
}

func TestAnOverloadedReceiverGetsOneRequestAtATime(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	release := r.holdBacklog(func(w http.ResponseWriter, call int32) {
		if call <= 3 {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
	r.subscribe(toPeer)
	r.write(1, 20)
	release()
	for _, want := range []string{"1", "1", "1", "1", "2"} {
		assert.Equal(t, r.next().body, want)
	}
}

func TestAFullQueueDropsAndCounts(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *ngsi.Options) { o.QueueBytes = 2000 })
	r.answerWith(hangUp)
	r.subscribe(toPeer)
	r.write(1, 50)
	stats := r.server.Stats()
	if total := stats.Total(); total.QueuedBytes > 2000 || stats.Dropped == 0 || total.Queued+int64(stats.Dropped) != 50 {
		t.Errorf("%+v", stats)
	}
}

func TestOnlyAllowedTargetsAreDialled(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var calls atomic.Int32
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer other.Close()
	r.server.SetTargets(targets(r.peer.Listener.Addr().String()))

	for target, body := range map[string]string{
		"/v2/subscriptions": `{"subject":{"entities":[{"id":"E"}]},"notification":{"http":{"url":"%s"}}}`,
		"/v2/registrations": `{"dataProvided":{"entities":[{"id":"E"}]},"provider":{"http":{"url":"%s"}}}`,
	} {
		assert.Contains(t, r.must(403, "POST", target, fmt.Sprintf(body, other.URL)).Body.String(), "ngsi.allowed_targets")
	}

	// An address from an attribute is checked when it is dialled, by name too, and a redirect is not followed.
	r.answerWith(func(w http.ResponseWriter, request *http.Request) {
		http.Redirect(w, request, other.URL, http.StatusTemporaryRedirect)
	})
	subscription := r.subscribe(`"httpCustom":{"url":"${to}/x","payload":"${n}"}`)
	r.upsert(`{"id":"E","n":1,"to":"` + strings.Replace(other.URL, "127.0.0.1", "localhost", 1) + `"}`)
	r.upsert(`{"id":"E","n":2,"to":"$PEER"}`)
	assert.Equal(t, r.next().body, "2")
	r.awaitEmptyQueues()
	assert.Contains(t, r.get(subscription), "ngsi.allowed_targets")
	r.must(201, "POST", "/v2/registrations", `{"dataProvided":{"entities":[{"id":"P"}]},"provider":{"http":{"url":"$PEER"}}}`)
	r.must(404, "GET", "/v2/entities/P", "")
	r.next()

	// A connection that is open does not outlive its permission.
	r.server.SetTargets(nil)
	r.upsert(`{"id":"E","n":3}`)
	r.awaitEmptyQueues()
	r.must(404, "GET", "/v2/entities/P", "")
	assert.Equal(t, len(r.received)+int(calls.Load()), 0)
}

func TestABusyConnectionToAProviderDoesNotOutliveItsPermission(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.must(201, "POST", "/v2/registrations", `{"dataProvided":{"entities":[{"id":"P"}]},"provider":{"http":{"url":"$PEER"}}}`)
	release, answered := r.holdBacklog(func(http.ResponseWriter, int32) {}), make(chan int)
	go func() { answered <- r.do("GET", "/v2/entities/P", "").Code }()
	r.next()
	r.server.SetTargets(nil)
	r.must(404, "GET", "/v2/entities/P", "")
	release()
	assert.Equal(t, <-answered, 404)
	r.must(404, "GET", "/v2/entities/P", "")
	assert.Equal(t, len(r.received), 0)
}

func TestABodyMayStartWithAByteOrderMark(t *testing.T) {
	t.Parallel()
	newRig(t).upsert("\ufeff{\r\n\t\"id\": \"E\"\r\n}\r\n")
}

func TestATransientEntityIsDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.upsert(`{"id":"kept","dateExpires":"2999-01-01"}`)
	r.upsert(`{"id":"gone","dateExpires":"2001-01-01"}`)
	r.crash()
	assert.Eventually(t, "it is deleted", func() bool { return r.get("/v2/entities") == `[{"id":"kept","type":"Thing"}]` })
	assert.Equal(t, r.get("/v2/entities?attrs=dateExpires&options=values"), `[["2999-01-01T00:00:00.000Z"]]`)
}

func TestInputPastALimitIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *ngsi.Options) { o.MaxBytes = 1 << 20 })
	refusal := func(status int, value string) string {
		return r.must(status, "POST", "/v2/entities?options=keyValues", `{"id":"E","a":`+value+`}`).Body.String()
	}
	assert.Contains(t, refusal(413, `"`+strings.Repeat("x", 1<<20)+`"`), "RequestEntityTooLarge")
	assert.Contains(t, refusal(400, strings.Repeat("[", 50)+strings.Repeat("]", 50)), "ParseError")
	assert.Contains(t, refusal(400, strings.Repeat("[", 1_000_000)), "ParseError")
	assert.Contains(t, refusal(400, "1e999"), "ParseError")
	r.upsert(`{"id":"big","a":"` + strings.Repeat("x", 600_000) + `"}`)
	assert.Contains(t, refusal(413, `"`+strings.Repeat("x", 600_000)+`"`), "ngsi.max_size")

	// A template cannot multiply a value without bound.
	subscription := r.subscribe(`"httpCustom":{"url":"$PEER","payload":"` + strings.Repeat("${a}", 20_000) + `"}`)
	r.upsert(`{"id":"big","b":1}`)
	r.awaitText(subscription, "larger than 8 MiB")
	r.must(204, "DELETE", "/v2/entities/big", "")
	refusal(201, `"`+strings.Repeat("x", 600_000)+`"`)
}

func TestAMirrorFollowsThePublishedTenant(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	home, mirror := "Fiware-Service: home", "Fiware-Service: copy"
	r.upsert(`{"id":"early+1%","type":"T","n":1}`, home, "Fiware-ServicePath: /a/b")
	r.opt.Tenants = map[string]ngsi.Tenant{"home": {Publish: "ngsi/home"}, "copy": {Mirror: "ngsi/home"}}
	r.crash()
	r.upsert(`{"id":"late","type":"T","n":2}`, home)
	awaitMirror := func(want string) {
		assert.Eventually(t, "the mirror has "+want, func() bool {
			return r.get("/v2/entities?options=values&attrs=n,servicePath&orderBy=id", mirror) == want
		})
	}
	awaitMirror(`[[1,"/a/b"],[2,"/"]]`)
	r.must(403, "DELETE", "/v2/entities/late", "", mirror)
	r.must(204, "DELETE", "/v2/entities/late", "", home)
	r.crash()
	awaitMirror(`[[1,"/a/b"]]`)
	r.opt.Tenants = map[string]ngsi.Tenant{"copy": {Mirror: "ngsi/home"}}
	r.crash()
	awaitMirror(`[]`)
}

func TestAUsersSubscriptionsAndRegistrationsCanBeDeleted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	kept := r.subscribe(toPeer)
	r.must(201, "POST", "/v2/subscriptions", `{"subject":{"entities":[{"id":"E"}]},"notification":{`+toPeer+`}}`, "User: ada")
	r.must(201, "POST", "/v2/registrations", `{"dataProvided":{"entities":[{"id":"E"}]},"provider":{"http":{"url":"$PEER"}}}`, "User: ada")
	assert.Equal(t, assert.Must(r.server.DeleteOwnedBy(t.Context(), "ada")), 2)
	r.crash()
	r.get(kept)
	assert.Equal(t, r.get("/v2/subscriptions", "User: ada")+r.get("/v2/registrations", "User: ada"), "[][]")
}
