package test

// This file tests the routes for an asset's past, and for the assets on a map.

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/test/harness"
)

// commitOps submits a batch of ops that must all take effect. Each is a JSON object.
func commitOps(t *testing.T, n *harness.Node, ops ...string) {
	t.Helper()
	var results []op.Result
	assert.Equal(t, n.Do(http.MethodPost, "/v1/ops?wait=100s", "["+strings.Join(ops, ",")+"]", &results), http.StatusOK)
	for i, result := range results {
		if !result.OK {
			t.Fatalf("%s: %s", ops[i], result.Detail)
		}
	}
}

func TestAnAssetsVersionsStatesAndModelAreListed(t *testing.T) {
	t.Parallel()
	c := callerOf(t, harness.Start(t), "ann")
	c.expect("PUT /v1/models/door", `{"initial":"shut","transitions":[{"from":"shut","to":"open"},{"from":"open","to":"shut"}]}`, http.StatusOK)
	ops := []string{`{"op":"create","asset":"d","type":"door"}`}
	for _, body := range []string{`"data":{"n":1}`, `"state":"open"`, `"data":{"n":2}`, `"state":"shut"`, `"data":{"n":3}`} {
		ops = append(ops, `{"op":"update","asset":"d",`+body+`}`)
	}
	commitOps(t, c.Node, ops...)
	c.expect("PUT /v1/models/door", `{"initial":"new"}`, http.StatusOK)

	assert.Equal(t, c.pages("/v1/assets/d/versions?format=json"), "d@1 d@2 d@3 d@4 d@5 d@6")
	assert.Equal(t, c.pages("/v1/assets/d/events?after_version=3"), "d@4 d@5 d@6")
	var states []string
	for after := new("0"); after != nil; {
		page := fromJSON[call.List[query.StateChange]](t, c.expect("GET /v1/assets/d/states?limit=1&after="+*after, "", http.StatusOK))
		for _, change := range page.Items {
			states = append(states, fmt.Sprint(change.Version, " ", change.State, " ", change.Gap))
		}
		after = page.Next
	}
	assert.DeepEqual(t, states, []string{"1 shut false", "3 open false", "5 shut false"})

	c.expect("GET /v1/models/door", "", http.StatusOK, `"revision":2`, `"new"`)
	c.expect("GET /v1/models/door?revision=1", "", http.StatusOK, `"revision":1`, `"shut"`)
	c.expect("GET /v1/models/door?revision=3", "", http.StatusNotFound, "revision 3")
	c.expect("GET /v1/assets/d/versions?after=6", "", http.StatusOK, `"items":[]`)
	c.expect("GET /v1/assets/d/versions?after=x", "", http.StatusBadRequest, "must be a version")
	c.expect("GET /v1/assets/none/states", "", http.StatusNotFound)
}

func TestAssetsAreCountedInClustersByAreaAndLevelForThoseWhoMayReadThem(t *testing.T) {
	t.Parallel()
	n := harness.New(t).Set("auth.acl_file=acl", `geo.maps={ground: {origin: "51.5,7.4"}, upper: {origin: "51.5,7.4", level: 1}}`)
	n.WriteFile("acl", "user ann\ntopic readwrite $asset/#\nuser bob\ntopic read $asset/b/state\n")
	c := callerOf(t, n.Start(), "ann")
	var ops []string
	for _, asset := range []string{"a map:ground,1,1", "b map:ground,1,1", "c map:ground,1,1", "d map:ground,40,1", "e map:upper,1,1", "f 48,11"} {
		id, location, _ := strings.Cut(asset, " ")
		ops = append(ops, fmt.Sprintf(`{"op":"create","asset":%q,"location":%q}`, id, location))
	}
	commitOps(t, n, append(ops, `{"op":"close","asset":"c"}`)...)
	clusters := func(within string) (text string) {
		found := fromJSON[query.Clusters](t, c.expect("GET /v1/map/assets?spacing=5&within="+within, "", http.StatusOK))
		for _, list := range [][]query.Cluster{found.Open, found.Closed} {
			for _, cluster := range list {
				text += fmt.Sprint(cluster.Asset, cluster.Count, " ")
			}
			text += "|"
		}
		return text
	}
	assert.Equal(t, clusters("circle:51.5,7.4,100"), "a3 d1 |c1 |")
	assert.Equal(t, clusters("map:ground,0,0,10"), "a2 |c1 |")
	assert.Equal(t, clusters("map:upper,0,0,100"), "e1 ||")
	commitOps(t, n, `{"op":"update","asset":"a","location":"map:upper,1,1"}`)
	assert.Equal(t, clusters("map:upper,0,0,100"), "a2 ||")
	assert.Equal(t, clusters("map:ground,0,0,10"), "b1 |c1 |")
	c.expect("GET /v1/map/assets?spacing=5", "", http.StatusBadRequest, "within is missing")
	c.expect("GET /v1/map/assets?spacing=NaN&within=circle:0,0,1", "", http.StatusBadRequest, "spacing is")

	n.User = "bob"
	assert.Equal(t, clusters("circle:51.5,7.4,100"), "b1 ||")
	c.expect("GET /v1/assets/a/versions", "", http.StatusForbidden)
	c.expect("GET /v1/assets/a/states", "", http.StatusForbidden)
}
