package test

// The ledger through HTTP, on one node. Every answer is also held against /openapi.json.

import (
	"crypto/ed25519"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/test/harness"
)

type apiCaller struct {
	*harness.Node
	t        *testing.T
	document *apiDocument
}

func callerOf(t *testing.T, n *harness.Node, user string) apiCaller {
	n.User = user
	return apiCaller{n, t, fetchAPIDocument(t, n.URL)}
}

// expect sends a request such as "GET /v1/assets", and checks the answer's status and that it holds the texts.
func (c apiCaller) expect(request, body string, status int, texts ...string) []byte {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	var answer string
	if got := c.Do(method, path, body, &answer); got != status {
		c.t.Fatalf("%s: status %d, want %d: %s", request, got, status, answer)
	}
	assert.Contains(c.t, answer, texts...)
	c.document.check(c.t, method, path, status, answer)
	return []byte(answer)
}

// post is expect for an op, with time for a slow machine.
func (c apiCaller) post(path, body string, status int, texts ...string) []byte {
	c.t.Helper()
	return c.expect("POST "+path+"?wait=100s", body, status, texts...)
}

// pages follows a list two items at a time, and returns each item as ASSET@VERSION.
func (c apiCaller) pages(path string) string {
	c.t.Helper()
	var items []string
	for after := ""; ; {
		page := fromJSON[call.List[op.Asset]](c.t, c.expect("GET "+path+"&limit=2&after="+url.QueryEscape(after), "", http.StatusOK))
		for _, item := range page.Items {
			items = append(items, fmt.Sprintf("%s@%d", item.Asset, item.Version))
		}
		if page.Next == nil {
			return strings.Join(items, " ")
		}
		after = *page.Next
	}
}

func TestOpsByHTTP(t *testing.T) {
	t.Parallel()
	c := callerOf(t, harness.Start(t), "ann")
	c.post("/v1/assets/pal%20l%C3%A9%3F/create", "\ufeff{\"data\":{\"note\":\"<b>\"}}\r\n", 200, `"asset":"pal lé?"`, `"actor":"local/ann"`, `"<b>"`)
	first := c.post("/v1/assets/a/create", `{"op_id":"x/1"}`, 200)
	assert.DeepEqual(t, c.post("/v1/assets/a/create", `{"op_id":"x/1"}`, 200), first)
	c.expect("GET /v1/ops/x%2F1", "", 200, `"ok":true`, `"seq":2`)
	for _, bad := range []struct {
		path, body string
		status     int
		code       op.Code
	}{
		{"a/create", ``, 409, op.Exists},
		{"a/update", `{"op_id":"x/1"}`, 409, op.OpIDConflict},
		{"a/update", `{"if_version":9}`, 409, op.VersionConflict},
		{"a/accept", ``, 409, op.NoOffer},
		{"b/update", ``, 404, op.NotFound},
		{"a/update", `{"state":"x","state":"y"}`, 400, op.Invalid},
		{"a/update", `{"data":` + strings.Repeat("[", 1000), 400, op.Invalid},
		{"a/update", strings.Repeat(" ", op.MaxBodyBytes+1), 413, op.TooLarge},
		{"ann/revoke", ``, 400, op.Invalid},
		{"a%2Fb/create", ``, 400, op.Invalid},
	} {
		c.post("/v1/assets/"+bad.path, bad.body, bad.status, `"code":"`+string(bad.code))
	}
	c.expect("POST /v1/assets/a/close?wait=soon", "", 400)
	c.expect("GET /v1/ops/unknown", "", 404)
	assert.Equal(t, ledgerOf(c.Node).Seq, 2)

	_, key, err := ed25519.GenerateKey(nil)
	assert.NoError(t, err)
	c.expect("PUT /v1/actors/robot?wait=100s", fmt.Sprintf(`{"key":%q,"services":["haul"]}`, op.PublicKeyOf(key)), 200)
	c.expect("PUT /v1/models/crate?wait=100s", `{"type":"crate","schema":{"required":["weight"]}}`, 200)
	c.expect("GET /v1/network", "", 200, `"service":"service:local/haul"`, `"type":"crate"`)
	signer, err := actingAs(c.Node, "").Signer(patient(t), "local/robot", key)
	assert.NoError(t, err)
	expires := time.Now().Add(time.Hour)
	sign := func(name op.Name, opID string) string {
		expires = expires.Add(time.Minute)
		token, err := signer.Sign(op.Op{Op: name, Asset: "a", Body: op.Body{OpID: opID}}, expires)
		assert.NoError(t, err)
		return token
	}
	batch := fmt.Sprintf(`[{"op":"offer","asset":"a","to":"service:local/haul","lease":"1h"}, 7, %q, {"op":"close","asset":"a"},
		{"op":"create","asset":"c","type":"crate"}, {"op":"revoke","asset":"ann"}]`, sign(op.Accept, "s1"))
	var codes []op.Code
	for _, result := range fromJSON[[]op.Result](t, c.post("/v1/ops", batch, 200, `"signed_by":"actor"`, "weight")) {
		codes = append(codes, result.Code)
	}
	assert.DeepEqual(t, codes, []op.Code{"", op.Invalid, "", op.NotHolder, op.ModelViolation, op.Invalid})
	c.expect("GET /v1/ops/s1?actor=local/robot", "", 200, `"op":"accept"`)
	c.post("/v1/assets/a/accept", sign(op.Accept, "s1"), 200, `"version":3`) // A retry may be signed afresh.
	c.expect("GET /v1/assets/a", "", 200, `"holder":"local/robot"`)
	c.post("/v1/assets/a/close", sign(op.Update, "s2"), 400)
	c.expect("DELETE /v1/actors/robot?wait=100s", "", 200)
	if status := c.Do("POST", "/v1/assets/a/update?wait=100s", sign(op.Update, "s3"), nil); status != 401 && status != 403 {
		t.Fatalf("the op of a revoked actor got status %d", status)
	}

	c.post("/v1/ops", `[]`, 200, `[]`)
	for _, body := range []string{``, `{}`, `[{"op":"create","asset":"z"}`, `[{"op":"create","asset":"z"}]]`} {
		c.post("/v1/ops", body, 400)
	}
	c.post("/v1/ops", "["+strings.Repeat(`{"op":"create","asset":"z"},`, 1000)+"7]", 413)
	c.expect("GET /v1/assets/z", "", 404)
	c.expect("GET /v1/status", "", 200, `"seq":4`)
	c.expect("GET /v1/network/genesis", "", 200, signer.Network)
}

func TestQueriesByHTTP(t *testing.T) {
	t.Parallel()
	c := callerOf(t, harness.Start(t), "ann")
	for i, id := range []string{"e", "d", "c", "b", "a"} {
		commitOp(t, c.Node, "ann", op.Create, id, fmt.Sprintf(`{"type":"t%d","state":"new","data":{"box":{"size":%d}}}`, i%2, i/2))
	}
	offered := commitOp(t, c.Node, "ann", op.Offer, "c", `{"to":"local/bob"}`)
	var painted *op.Event
	assert.Eventually(t, "the ledger's time to move", func() bool {
		painted = commitOp(t, c.Node, "ann", op.Update, "b", `{"state":"painted"}`)
		return painted.Time > offered.Time
	})
	b := fmt.Sprint("b@", painted.Version)
	for path, want := range map[string]string{
		"/v1/assets?":                                        "a@1 " + b + " c@2 d@1 e@1",
		"/v1/assets?type=t0":                                 "a@1 c@2 e@1",
		"/v1/assets?type=t1&state=new":                       "d@1",
		"/v1/assets?holder=local/bob":                        "",
		"/v1/assets?offered_to=local/bob":                    "c@2",
		"/v1/assets?data.box.size=1":                         b + " c@2",
		"/v1/assets?hash=" + offered.Hash.String():           "c@2",
		"/v1/assets?within=circle:0,0,10":                    "",
		"/v1/assets/c/events?":                               "c@1 c@2",
		"/v1/events?type=t0":                                 "e@1 c@1 a@1 c@2",
		"/v1/events?asset=none":                              "",
		"/v1/events?since=" + painted.Time.String():          b,
		"/v1/assets/c/events?until=1970-01-01T00:00:00Z":     "",
		"/v1/assets/b/events?since=" + painted.Time.String(): b,
	} {
		if got := c.pages(path); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
	c.expect("GET /v1/assets/b?version=1", "", 200, `"state":"new"`)
	c.expect("GET /v1/assets/b?at="+painted.Time.String(), "", 200, `"state":"painted"`)
	c.expect("GET /v1/assets/c/receipt?wait=100s", "", 200, `"holder":"local/ann"`)
	c.expect("GET /v1/assets/none/receipt?wait=100s", "", 200, `"absence"`)
	for _, path := range []string{"none", "none/events", "c?version=3", "c?at=2001-01-01", "c/receipt?version=3"} {
		c.expect("GET /v1/assets/"+path, "", 404)
	}
	for _, path := range []string{
		"assets?hodler=x", "assets?type=a&type=b", "assets?type=%zz", "assets?limit=1001", "assets?within=near:5", "assets?within=",
		"assets?hash=abc", "assets/c?version=0", "assets/c?at=noon", "assets/c?version=1&at=2030-01-01", "events?after=-1",
	} {
		c.expect("GET /v1/"+path, "", 400, `"code":"invalid"`)
	}
}

func TestTheACLFiltersTheLedgerOverHTTP(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set("auth.acl_file=acl", "auth.password_file=passwords", "auth.admins=[ann]")
	n.WriteFile("acl", "user ann\ntopic $asset/#\nuser bob\ntopic read $asset/open/#\ntopic read $asset/seen/state\ntopic write $asset/own/create\ntopic write $asset/own/pack\ntopic #\n")
	n.Password = "secret"
	for _, user := range []string{"ann", "bob"} {
		setPassword(t, n, user, n.Password)
	}
	c := callerOf(t, n.Start(), "ann")
	for _, id := range []string{"hidden1", "hidden2", "hidden3", "open", "seen"} {
		c.post("/v1/assets/"+id+"/create", `{"op_id":"`+id+`"}`, 200)
	}
	c.User = "bob"
	assert.Equal(t, c.pages("/v1/assets?"), "open@1 seen@1")
	assert.Equal(t, c.pages("/v1/events?"), "open@1")
	for _, request := range []string{
		"GET /v1/assets/hidden1", "GET /v1/assets/none", "GET /v1/assets/hidden1/receipt", "GET /v1/assets/seen/events",
		"GET /v1/assets/seen/receipt?version=1", "GET /v1/events?asset=seen", "GET /v1/ops/hidden1?actor=local/ann",
		"POST /v1/assets/other/create", "PUT /v1/actors/bob", "DELETE /v1/actors/ann", "PUT /v1/models/t", "POST /v1/votes",
	} {
		c.expect(request, "", 403, `"code":"forbidden"`)
	}
	results := fromJSON[[]op.Result](t, c.post("/v1/ops", `[{"op":"create","asset":"other"},{"op":"create","asset":"own"}]`, 200))
	assert.DeepEqual(t, []op.Code{results[0].Code, results[1].Code}, []op.Code{op.Forbidden, ""})
	c.expect("POST /v1/assets/own/pack", `{"assets":["hidden1"]}`, 403, "$asset/hidden1/pack")

	c.User = "ann"
	c.post("/v1/assets/open/close", "", 200)
	var seen []uint64
	for event, err := range (&client.Client{URL: n.URL, User: "bob", Password: n.Password}).Watch(patient(t), client.WatchOptions{}) {
		assert.NoError(t, err)
		if seen = append(seen, event.Seq); event.Op == op.Close {
			break
		}
	}
	assert.DeepEqual(t, seen, []uint64{4, 7})
	for _, err := range (&client.Client{URL: n.URL, User: "bob", Password: "wrong"}).Watch(patient(t), client.WatchOptions{}) {
		assert.DeepEqual(t, client.Code(err), op.Unauthenticated)
	}

	// Only an admin may reassign, through either door.
	ann := harness.Dial(t, n.MQTT, harness.Login{ID: "ann", User: "ann", Password: n.Password}).Subscribe("$reply/ann", 1)
	ann.Publish("$asset/own/reassign", `{"to":"local/ann"}`, 1)
	expectResult(t, ann, "")
	c.post("/v1/assets/own/reassign", `{"to":"local/bob"}`, 200)
}

func TestAWatchMissesNothingThroughStallsAndCrashes(t *testing.T) {
	t.Parallel()
	const batches, each = 3, 150
	n := harness.Start(t)
	c, padding := actingAs(n, "ann"), []byte(`"`+strings.Repeat("x", 16<<10)+`"`) // more in all than sockets buffer
	commit := func(batch int) {
		var ops []op.Op
		for i := range each {
			ops = append(ops, op.Op{Op: op.Create, Asset: fmt.Sprint(batch, "-", i), Body: op.Body{Message: padding}})
		}
		_, err := c.SubmitAll(patient(t), ops)
		assert.NoError(t, err)
		awaitLedger(t, n, "the batch", func(s op.LedgerStatus) bool { return s.Seq == uint64((batch+1)*each) })
	}
	commit(0)
	next, retries := uint64(11), 0
	for event, err := range c.Watch(patient(t), client.WatchOptions{After: next - 1, OnRetry: func(error) { retries++ }}) {
		assert.NoError(t, err)
		assert.DeepEqual(t, event.Seq, next)
		if next++; event.Seq == 20 { // The consumer stalls, and the ledger goes on.
			commit(1)
			n.Kill()
			n.Start()
			commit(2)
		}
		if event.Seq == batches*each {
			break
		}
	}
	if retries == 0 {
		t.Fatal("the watch reconnected 0 times, want at least once")
	}
}
