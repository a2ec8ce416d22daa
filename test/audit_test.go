package test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.mqtt.golang/packets"
	"github.com/klauspost/compress/zstd"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/evidence"
	"github.com/waybill-broker/waybill/internal/audit/query"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/web/call"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	hostileName = "x\"> <y\\ \u202e'"
	wardPolicy  = "rules:\n  - name: ward\n    topics: [\"patients/#\"]\n    users: [nurse]\n"
)

// askAudit runs an audit command that prints a list.
func askAudit[T any](t *testing.T, n *harness.Node, args ...string) []T {
	t.Helper()
	result := n.Run(slices.Concat([]string{"audit"}, args, []string{"--json"})...)
	if result.Stdout == "" {
		t.Fatalf("audit %v: %s", args, result.Stderr)
	}
	return fromJSON[call.List[T]](t, []byte(result.Stdout)).Items
}

// trailOf reads every page of the records that pass a filter.
func trailOf(n *harness.Node, filter string) (all []trail.Record) {
	for after := ""; ; {
		var page call.List[trail.Record]
		n.Get("/v1/audit/records?limit=10&"+filter+"&after="+after, &page)
		if all = append(all, page.Items...); page.Next == nil {
			return all
		}
		after = *page.Next
	}
}

// wardDay gives a node something for each of the questions.
func wardDay(t *testing.T) *harness.Node {
	t.Helper()
	n := harness.New(t).Set("auth.acl_file=acl")
	n.WriteFile("acl", "pattern readwrite patients/#\npattern readwrite /temp\npattern readwrite void/#\n")
	n.Start()
	silent, err := net.Dial("tcp", n.MQTT)
	assert.NoError(t, err)
	defer silent.Close()
	assert.NoError(t, (&packets.ConnectPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4,
		ClientIdentifier: "sleeper", CleanSession: true, Keepalive: 1,
	}).Write(silent))

	harness.Dial(t, n.MQTT, harness.Login{ID: "archive", User: "nurse", Persistent: true}).Subscribe("patients/#", 1).Close()
	assert.Eventually(t, "the archive to have gone", func() bool { return len(trailOf(n, "action=disconnect&client=archive")) == 1 })
	desk := harness.Dial(t, n.MQTT, harness.Login{ID: "desk", User: "nurse"}).Subscribe("patients/#", 1)
	kiosk := harness.Dial(t, n.MQTT, harness.Login{ID: hostileName, User: "guest"}).Subscribe("patients/+/pulse", 0)
	device2 := harness.Dial(t, n.MQTT, harness.Login{ID: "Device2", User: "lab"}).Subscribe("/temp", 0)
	device1 := harness.Dial(t, n.MQTT, harness.Login{ID: "Device1", User: "lab"})
	for range 3 {
		kiosk.TrySubscribe("billing/#", 0)
	}
	device1.Publish("patients/7/pulse", "71", 1)
	device1.Publish("patients/7/notes", "asleep", 1)
	device1.Publish("void/"+hostileName, "?", 1)
	device1.Publish("/temp", "21.5", 0)
	_, err = device1.Send(&paho.Publish{Topic: "billing/7", QoS: 1})
	assert.NoError(t, err)
	desk.Expect("patients/7/pulse", "71")
	kiosk.Expect("patients/7/pulse", "71")
	device2.Expect("/temp", "21.5")
	assert.Eventually(t, "the acknowledgements, and the timeout", func() bool {
		return len(trailOf(n, "action=delivery")) == 2 && len(trailOf(n, "reason=timeout")) == 1
	})
	return n
}

func tallies(rows []query.Tally) (text string) {
	for _, row := range rows {
		text += fmt.Sprint(row.Client, ":", row.Count, " ")
	}
	return text
}

func TestAuditAnswersThePapersQuestions(t *testing.T) {
	t.Parallel()
	n := wardDay(t)
	reading := trailOf(n, "action=publish&topic=/temp")[0]
	assert.Equal(t, reading.Client, "Device1")
	backwards := trailOf(n, "order=newest")
	slices.Reverse(backwards)
	assert.DeepEqual(t, backwards, trailOf(n, ""))
	assert.Equal(t, tallies(askAudit[query.Tally](t, n, "who", reading.Message)), "Device2:1 ")
	assert.DeepEqual(t, tallies(askAudit[query.Tally](t, n, "who", "patients/#", "--since", "1h")), "desk:2 "+hostileName+":1 ")
	assert.Equal(t, tallies(askAudit[query.Tally](t, n, "who", "--payload", n.WriteFile("payload", "asleep"))), "desk:1 ")
	assert.DeepEqual(t, tallies(askAudit[query.Tally](t, n, "denied")), hostileName+":3 Device1:1 ")
	assert.Equal(t, tallies(askAudit[query.Tally](t, n, "dropouts")), "sleeper:1 ")
	var why []query.Shortfall
	for _, r := range askAudit[trail.Record](t, n, "undelivered") {
		why = append(why, query.Shortfalls(&r)...)
	}
	assert.Equal(t, fmt.Sprint(why), "[{archive queued} {archive queued} { no_subscriber} { forbidden}]")

	policy := n.WriteFile("policy.yaml", wardPolicy)
	table := n.Run("audit", "check", "--policy", policy).Expect(t, 1, "guest", "ward", `\u202e`).Stdout
	if strings.Contains(table, "\u202e") || strings.Contains(table, "desk") {
		t.Errorf("the table is %q", table)
	}
	n.Run("audit", "check", "--policy", policy, "--topic", "patients/+/notes").Expect(t, 0, "No delivery broke")
	n.Run("audit", "trace", reading.Message).Expect(t, 0, "Device1", "Device2", "sent")
	n.Run("audit", "export", "--message", reading.Message).Expect(t, 0, `"/temp"`, "prov:hadMember", ":lab:Device2>")
	n.Run("audit", "plans", "--json").Expect(t, 0, n.Run("audit", "plans", "--format", "jsonld").Expect(t, 0, "m-plan:PingCP").Stdout)
	n.Run("audit", "records", "--action", "publsh").Expect(t, 1, "must be one of")
	assert.DeepEqual(t, n.Do(http.MethodGet, "/v1/audit/records?topik=a", "", nil), http.StatusBadRequest)
	assert.DeepEqual(t, n.Do(http.MethodGet, "/v1/audit/messages/"+strings.Repeat("1", 32), "", nil), http.StatusNotFound)
}

func TestAuditStreamsRecordsAsTheyHappen(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	c := harness.Dial(t, n.MQTT, harness.Login{ID: "c"})
	c.Publish("before", "", 1)
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, n.URL+"/v1/audit/stream?action=publish&after=0", nil) //nolint:bodyclose // The library closes it.
	assert.NoError(t, err)
	defer func() { _ = socket.CloseNow() }()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, n.URL+"/v1/audit/stream", nil)
	assert.NoError(t, err)
	lines, err := http.DefaultClient.Do(request)
	assert.NoError(t, err)
	defer lines.Body.Close()
	c.Publish("after", "", 1)
	var r trail.Record
	for _, want := range []string{"before", "after"} {
		assert.NoError(t, wsjson.Read(ctx, socket, &r))
		assert.DeepEqual(t, r.Topic, want)
	}
	assert.NoError(t, json.NewDecoder(lines.Body).Decode(&r))
	assert.Equal(t, r.Topic, "after")
	n.Stop()
}

func TestAuditIsForAuditorsAndHoldsNoSecret(t *testing.T) {
	t.Parallel()
	const password, wrong, payload = "pw-1b6f0c7a9e", "pw-wrong-55d1c3", "payload-93ad07e4b2"
	n := harness.New(t).Set("auth.password_file=passwords", "auth.admins=[ada]", "auth.auditors=[aud]")
	for _, user := range []string{"ada", "aud", "bob"} {
		cmd := harness.Command(t, "passwd", filepath.Join(n.Dir, "passwords"), user)
		cmd.Stdin = strings.NewReader(password + "\n")
		harness.Finish(t, cmd).Expect(t, 0)
	}
	n.Start()
	as := func(user, password, method, path string) (int, []trail.Record) {
		request, err := http.NewRequestWithContext(t.Context(), method, n.URL+path, nil)
		assert.NoError(t, err)
		request.SetBasicAuth(user, password)
		response, err := http.DefaultClient.Do(request)
		assert.NoError(t, err)
		defer response.Body.Close()
		var page call.List[trail.Record]
		_ = json.NewDecoder(response.Body).Decode(&page) // Not every answer is a list.
		return response.StatusCode, page.Items
	}
	if _, err := harness.TryDial(t, n.MQTT, harness.Login{ID: "guess", User: "bob", Password: wrong}); err == nil {
		t.Fatal("a wrong password was taken")
	}
	c := harness.Dial(t, n.MQTT, harness.Login{ID: "c", User: "bob", Password: password, Will: &paho.WillMessage{Topic: "gone", Payload: []byte(payload)}})
	c.Retain("t", payload)
	c.Subscribe("t", 1).Expect("t", payload)
	for _, step := range []struct {
		user, password, method, path string
		want                         int
	}{
		{"bob", password, http.MethodGet, "/v1/audit/records", http.StatusForbidden},
		{"aud", wrong, http.MethodGet, "/v1/audit/export", http.StatusUnauthorized},
		{"ada", password, http.MethodDelete, "/v1/clients/c", http.StatusNoContent},
	} {
		status, _ := as(step.user, step.password, step.method, step.path)
		assert.DeepEqual(t, status, step.want)
	}
	var got string
	assert.Eventually(t, "the admin's action", func() bool {
		_, records := as("aud", password, http.MethodGet, "/v1/audit/records")
		got = ""
		for _, r := range records {
			got += fmt.Sprintf("%s %s %s %s;", r.Action, r.User, r.Outcome, r.Reason)
		}
		return strings.Contains(got, "admin ada done")
	})
	for _, want := range []string{
		"connect bob refused unauthenticated;", "replay bob done", "http bob refused forbidden;", "http aud refused unauthenticated;", "disconnect bob done admin;",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("%q is not in %s", want, got)
		}
	}
	n.Stop()
	files := readUnpacked(t, filepath.Join(n.Dir, "audit"))
	for secret, want := range map[string]bool{"DELETE /v1/clients/": true, "/v1/clients/c": false, password: false, wrong: false, payload: false} {
		if bytes.Contains(files, []byte(secret)) != want {
			t.Errorf("%q in the trail's files: %v", secret, !want)
		}
	}
}

// readUnpacked joins the files in a directory, and all that Zstandard has packed in them.
func readUnpacked(t *testing.T, dir string) (all []byte) {
	t.Helper()
	decoder, err := zstd.NewReader(nil)
	assert.NoError(t, err)
	defer decoder.Close()
	files := os.DirFS(dir)
	assert.NoError(t, fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		all = append(all, data...)
		for i := range data {
			if bytes.HasPrefix(data[i:], []byte{0x28, 0xb5, 0x2f, 0xfd}) {
				all, _ = decoder.DecodeAll(data[i:], all) // It fails at what follows the frame.
			}
		}
		return err
	}))
	return all
}

func TestSignedTrailVerifiesOfflineAndShowsACrash(t *testing.T) {
	t.Parallel()
	n := harness.Start(t, "--set", "audit.anchor_interval=100ms")
	harness.Dial(t, n.MQTT, harness.Login{ID: "c"}).Publish("t", "", 1)
	n.Run("audit", "verify").Expect(t, 0, "verified", "local/local")
	n.Kill()
	n.Start()
	export := n.Run("audit", "export", "--format", "signed").Expect(t, 0).Stdout
	n.Stop()

	genesis := filepath.Join(n.Dir, "genesis.json")
	result := harness.Run(t, "verify", n.WriteFile("trail", export), "--genesis", genesis, "--json").Expect(t, 0)
	if report := fromJSON[evidence.Report](t, []byte(result.Stdout)); report.Anchors < 2 || len(report.Crashes) != 1 || report.AnchoredTo != report.Last {
		t.Errorf("%+v", report)
	}
	for _, at := range []int{100, len(export) - 200, len(export) - 1} {
		flipped := []byte(export)
		flipped[at] ^= 1
		harness.Run(t, "verify", n.WriteFile("flipped", string(flipped)), "--genesis", genesis).Expect(t, 1, "does not verify")
	}
	other, _ := twoMembers(t)
	harness.Run(t, "verify", filepath.Join(n.Dir, "trail"), "--genesis", filepath.Join(other.Dir, "..", "genesis.json")).Expect(t, 1, "does not verify")
}
