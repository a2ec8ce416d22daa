package test

// The context broker on whole nodes. Its API is tested in internal/protocol/ngsi.

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/harness"
)

// ngsiClient calls a node's NGSI listener.
type ngsiClient struct {
	t                  *testing.T
	url                string
	tenant, path, user string // a user's password is its name
	http               *http.Client
}

// withNGSI gives a node that has not started an NGSI listener, and lets it dial loopback.
func withNGSI(t *testing.T, n *harness.Node) ngsiClient {
	address := harness.Loopback(harness.Ports(t))
	n.Set("listen.ngsi="+address, "ngsi.allowed_targets=[127.0.0.1]")
	return ngsiClient{t: t, url: "http://" + address, http: http.DefaultClient}
}

func (c ngsiClient) in(tenant string) ngsiClient {
	c.tenant = tenant
	return c
}

// try returns status 0 if there is no answer.
func (c ngsiClient) try(method, target, body string) (status int, answer string) {
	request := assert.Must(http.NewRequest(method, c.url+target, strings.NewReader(body)))
	request.Header = http.Header{"Fiware-Service": {c.tenant}, "Fiware-Servicepath": {c.path}}
	if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.user != "" {
		request.SetBasicAuth(c.user, c.user)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (c ngsiClient) must(want int, method, target, body string) string {
	c.t.Helper()
	status, answer := c.try(method, target, body)
	if status != want {
		c.t.Fatalf("%s %s: got %d %s, want %d", method, target, status, answer, want)
	}
	return answer
}

func (c ngsiClient) get(target string) string {
	c.t.Helper()
	return c.must(200, "GET", target, "")
}

func (c ngsiClient) upsert(entity string) {
	c.t.Helper()
	c.must(204, "POST", "/v2/entities?options=upsert,keyValues", entity)
}

func (c ngsiClient) subscribe(channel string) {
	c.t.Helper()
	c.must(201, "POST", "/v2/subscriptions", `{"subject":{"entities":[{"idPattern":".*"}]},"notification":{`+channel+`}}`)
}

// notifyMQTT is a channel that publishes each entity's n on notified/ID.
func notifyMQTT(n *harness.Node, login string) string {
	return `"mqttCustom":{"url":"mqtt://` + n.MQTT + `","topic":"notified/${id}","qos":1,"payload":"${n}"` + login + `}`
}

func TestAcknowledgedEntityUpdatesAndTheirNotificationsSurviveAKill(t *testing.T) {
	t.Parallel()
	const writers = 8
	var acknowledged, notified [writers]atomic.Int64
	var restarted atomic.Bool
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var writer, n int64
		_, err := fmt.Fscan(r.Body, &writer, &n)
		if n > 50 && !restarted.Load() { // The rest can then come only from the node's disk.
			panic(http.ErrAbortHandler)
		}
		if err == nil && n > notified[writer].Load() && notified[writer].Swap(n) != n-1 {
			t.Errorf("the notification before %d of writer %d is missing", n, writer)
		}
	}))
	defer receiver.Close()
	n := harness.New(t)
	c := withNGSI(t, n)
	n.Start()
	c.subscribe(`"httpCustom":{"url":"` + receiver.URL + `","payload":"${id} ${n}"}`)

	var load sync.WaitGroup
	for writer := range writers {
		load.Go(func() {
			for status := 204; status == 204; {
				status, _ = c.try("POST", "/v2/entities?options=upsert,keyValues", fmt.Sprintf(`{"id":"%d","n":{"$inc":1}}`, writer))
				if status == 204 {
					acknowledged[writer].Add(1)
				}
			}
		})
	}
	for writer := range writers {
		assert.Eventually(t, "updates are acknowledged", func() bool { return acknowledged[writer].Load() >= 100 })
	}
	n.Kill()
	load.Wait()
	n.Start()
	restarted.Store(true)
	for writer := range writers {
		stored := fromJSON[int64](t, []byte(c.get(fmt.Sprintf("/v2/entities/%d/attrs/n/value", writer))))
		if want := acknowledged[writer].Load(); stored < want || stored > want+1 {
			t.Errorf("writer %d had %d updates acknowledged, and %d are stored", writer, want, stored)
		}
		assert.Eventually(t, "each stored update is notified", func() bool { return notified[writer].Load() == stored })
	}
}

func TestAnEntityCrossesOnlyIfBothMembersShareIt(t *testing.T) {
	t.Parallel()
	a, b := twoMembers(t)
	home, mirror := withNGSI(t, a).in("plant"), withNGSI(t, b).in("acme")
	a.Set("ngsi.tenants.plant.publish=ngsi/plant", `mesh.export=[{topics: ["ngsi/plant/Both/#", "ngsi/plant/Offered/#"], members: [m2]}]`).Start()
	b.WriteFile("acl", "topic $ngsi/acme/#\n") // The mirror needs no rule, after a reload or while the node starts either.
	b.Set("auth.acl_file=acl", "ngsi.tenants.acme.mirror=acme/ngsi/plant", `mesh.import=[{topics: ["ngsi/plant/Both/#", "ngsi/plant/Wanted/#"], members: [m1], prefix: acme/}]`).Start()
	awaitOnlyPeer(t, a, "the link", func(p mesh.PeerStatus) bool { return p.Connected })
	assert.Equal(t, b.Reload(), true)
	fenced := harness.Dial(t, a.MQTT, harness.Login{}).Subscribe("$geo/in/circle:52.5,13.4,1000/ngsi/#", 1)

	home.upsert(`{"id":"1","type":"Offered"}`)
	home.upsert(`{"id":"2","type":"Wanted"}`)
	home.must(201, "POST", "/v2/entities", `{"id":"3","type":"Both","at":{"type":"geo:point","value":"52.5,13.4"}}`)
	entity := home.get("/v2/entities/3")
	fenced.Expect("$geo/in/circle:52.5,13.4,1000/ngsi/plant/Both/3", entity)
	assert.Eventually(t, "the mirror has an entity", func() bool { return mirror.get("/v2/entities") != "[]" })
	assert.Equal(t, mirror.get("/v2/entities"), "["+entity+"]")
	assert.Equal(t, mirror.get("/v2/entities?georel=near;maxDistance:1&geometry=point&coords=52.5,13.4"), "["+entity+"]")
	mirror.must(403, "DELETE", "/v2/entities/3", "")

	expectLoginRefused(t, b.MQTT, harness.Login{ID: "$ngsi/mirror/acme"}, 0x87)

	// The message is not its writer's, so forgetting the writer leaves the entity in the mirror.
	home.user = "dora"
	home.upsert(`{"id":"3","type":"Both","n":1}`)
	a.Run("forget", "dora").Expect(t, 0)
	harness.Dial(t, a.MQTT, harness.Login{}).Subscribe("ngsi/plant/Both/#", 1).Expect("ngsi/plant/Both/3", home.get("/v2/entities/3"))

	b.Kill()
	home.must(204, "DELETE", "/v2/entities/3", "")
	b.Start()
	assert.Eventually(t, "the deletion is mirrored", func() bool { return mirror.get("/v2/entities") == "[]" })
}

func TestAnAssetCreatedThroughNGSIHasAReceipt(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	c := withNGSI(t, n).in("ledger")
	n.Start()
	assert.Equal(t, n.Do("POST", "/v1/ops", `[{"op":"create","asset":"older","data":{"n":0,"state":"x"}}]`, nil), 200)
	listener := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("notified/#", 1)
	c.subscribe(notifyMQTT(n, ""))

	c.must(201, "POST", "/v2/entities?options=keyValues", `{"id":"p1","type":"Pallet","state":"packed","n":1,"size":{"w":8,"h":2},`+
		`"location":{"type":"Point","coordinates":[13.4,52.5]}}`)
	listener.Expect("notified/p1", "1")
	c.must(422, "POST", "/v2/entities", `{"id":"p1","type":"Pallet"}`)
	c.must(204, "PATCH", "/v2/entities/p1/attrs?options=keyValues", `{"n":{"$inc":1},"size":{"w":9}}`)
	listener.Expect("notified/p1", "2")
	c.must(422, "PUT", "/v2/entities/p1/attrs/holder", `{"value":"other/user"}`)
	c.must(403, "DELETE", "/v2/entities/p1", "")

	var asset struct{ Data json.RawMessage }
	n.Get("/v1/assets/p1", &asset)
	assert.Equal(t, string(asset.Data), `{"n":2,"size":{"w":9}}`)
	var receipt string
	n.Get("/v1/assets/p1/receipt", &receipt)
	harness.Run(t, "verify", n.WriteFile("receipt", receipt), "--genesis", filepath.Join(n.Dir, "genesis.json")).Expect(t, 0, `state "packed"`)

	n.Kill()
	n.Start()
	assert.Equal(t, c.get("/v2/entities?options=keyValues&q=version>1"), `[{"id":"p1","type":"Pallet","closed":false,"holder":"local/anonymous",`+
		`"location":{"type":"Point","coordinates":[13.4,52.5]},"n":2,"size":{"w":9},"state":"packed","version":2}]`)
	assert.Equal(t, c.get("/v2/entities/older?options=values&attrs=n,data:state"), `[0,"x"]`)
}

func TestEntitiesAreImportedBackedUpAndCounted(t *testing.T) {
	t.Parallel()
	source, n := harness.New(t), harness.New(t)
	from, to := withNGSI(t, source).in("plant"), withNGSI(t, n).in("plant")
	source.Start()
	n.Start()
	entities := make([]string, 1001)
	for i := range entities {
		entities[i] = fmt.Sprintf(`{"id":"e%d","n":{"value":%[1]d,"metadata":{"unit":{"value":"C"}}},"dateExpires":{"value":"2999-01-01"}}`, i)
	}
	deep := from
	deep.path = "/a/b"
	deep.must(204, "POST", "/v2/op/update", `{"actionType":"append","entities":[`+strings.Join(entities, ",")+`]}`)
	deep.must(201, "POST", "/v2/entities", `{"id":"own","dateCreated":{"type":"DateTime","value":"2001-01-01"},`+
		`"n":{"value":-1,"metadata":{"dateModified":{"type":"DateTime","value":"2002-01-01"}}}}`)
	deep.path = "/a/#"
	deep.subscribe(notifyMQTT(source, ""))
	from.must(201, "POST", "/v2/registrations", `{"dataProvided":{"entities":[{"id":"x"}]},"provider":{"http":{"url":"`+source.URL+`"},"supportedForwardingMode":"update"}}`)

	for range 2 {
		n.Run("ngsi", "import", from.url, "--tenant", "plant").Expect(t, 0, "plant: 1002 entities, 1 subscription, 1 registration")
	}
	n.Run("ngsi", "import", source.URL).Expect(t, 1, "check that it is an Orion")
	file := takeBackup(t, n)
	n.Stop()
	restore(t, file, n.Dir, loseAllButTheKey(t, n), acceptLoss).Expect(t, 0)
	n.Start()
	from.path, to.path = "/a/#", "/a/#"
	for _, target := range []string{
		"/v2/subscriptions", "/v2/entities/own", "/v2/entities?q=dateCreated<2002-01-01",
		"/v2/entities?offset=990&attrs=*,servicePath,dateCreated,dateExpires&metadata=*,dateModified",
	} {
		assert.Equal(t, to.get(target), from.get(target))
	}
	assert.Contains(t, to.get("/v2/subscriptions"), "mqttCustom")

	n.Run("status").Expect(t, 0, "tenant plant", "1002 entities, 1 subscription (0 failing), 0 notifications queued")
	var metrics, list string
	n.Get("/metrics", &metrics)
	n.Get("/v1/entities?tenant=plant&q=n==7&options=values", &list)
	assert.Contains(t, metrics+list, "waybill_ngsi_entities 1002", "[[7]]")
	harness.Run(t, n.Serve("--set", "ngsi.allowed_targets=[http://host]")...).Expect(t, 1, "ngsi.allowed_targets", "HOST:PORT")
}

func TestAnImportFailsIfOrionChangesMeanwhile(t *testing.T) {
	t.Parallel()
	orion := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		count, page := "1001", strings.Repeat(`{"id":"e"},`, 999)+`{"id":"e"}`
		if r.URL.Query().Get("offset") != "0" { // One has expired, so the last has moved to the page that was read already.
			count, page = "1000", ""
		}
		w.Header().Set("Fiware-Total-Count", count)
		fmt.Fprint(w, "["+page+"]")
	}))
	defer orion.Close()
	harness.Start(t).Run("ngsi", "import", orion.URL).Expect(t, 1, "run the import again")
}

func TestTheLedgerTenantFollowsTheNodeIntoANetwork(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	c := withNGSI(t, n).in("ledger")
	n.Start()
	for _, asset := range []string{`{"id":"left","n":1}`, `{"id":"both","n":1}`, `{"id":"both","n":2}`} {
		c.upsert(asset)
	}
	assert.Equal(t, c.get("/v2/entities?options=values&attrs=n"), "[[1],[2]]")
	n.Stop()
	genesis := n.WriteFile("founding.json", harness.MustRun(t, "network", "create", initNode(t, n, "acme", "hub")))
	harness.MustRun(t, "network", "join", "--dir", n.Dir, "--genesis", genesis)
	n.Start()
	c.upsert(`{"id":"both","n":3}`)
	assert.Equal(t, c.get("/v2/entities?options=keyValues&attrs=n,version"), `[{"id":"both","type":"Thing","n":3,"version":1}]`)
}

func TestEntitiesAndTheirQueuesFailOverToAStandby(t *testing.T) {
	t.Parallel()
	var failedOver, notified atomic.Bool
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if failedOver.Load() {
			notified.Store(true)
		} else {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer receiver.Close()
	group := harness.StartGroups(t, 1, 3, "--set", "listen.ngsi=127.0.0.1:0", "--set", "ngsi.allowed_targets=[127.0.0.1]")[0]
	clientOf := func(n *harness.Node) ngsiClient {
		var status node.Status
		n.Get("/v1/status", &status)
		last := status.Listeners[len(status.Listeners)-1]
		assert.Equal(t, last.Kind, "ngsi")
		return ngsiClient{t: t, url: "http://" + last.Address, http: http.DefaultClient}
	}
	active := awaitReplicas(t, group, 3)
	standby := clientOf(group.Without(active)[0])
	for _, target := range []string{"/v2/entities", "/metrics"} {
		assert.Contains(t, standby.must(503, "GET", target, ""), `"error":"ServiceUnavailable"`, "standby")
	}
	clientOf(active).subscribe(`"http":{"url":"` + receiver.URL + `"}`)
	clientOf(active).upsert(`{"id":"E","n":1}`)
	active.Kill()
	failedOver.Store(true)
	assert.Equal(t, clientOf(group.Active()).get("/v2/entities?options=values"), "[[1]]")
	assert.Eventually(t, "the notification arrives", notified.Load)
}
