package test

// This file opens what each release has written into testdata/formats. See docs/formats.md.

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	fixtures = "testdata/formats"

	// The files of a fixture, beside those that its manifest lists as signed.
	manifestFile = "expected.json"
	genesisFile  = "genesis.json"
	backupFile   = "n1.backup"
	nodesFile    = "nodes-with-test-keys.zip"
)

// manifest says what a fixture holds. Its fields are in the order of the checks.
type manifest struct {
	Signed  map[string]json.RawMessage `json:"signed"`  // by file: what waybill verify finds
	Answers map[string]json.RawMessage `json:"answers"` // by path: what n1 answers
	Ops     []trialOp                  `json:"ops"`
	Publish []letter                   `json:"publish"` // to n1, so that stored subscriptions, fences and locations are tried
	Readers []reader                   `json:"readers"`
}

// trialOp is an op whose result depends on stored models, offers or holders.
type trialOp struct {
	User string  `json:"user"`
	Op   op.Op   `json:"op"`
	Code op.Code `json:"code"` // "" if it takes effect
}

// letter is an MQTT message.
type letter struct {
	Topic       string              `json:"topic"`
	Payload     string              `json:"payload"`
	QoS         byte                `json:"qos"`
	Retain      bool                `json:"retain,omitempty"`
	ContentType string              `json:"content_type,omitempty"`
	Properties  paho.UserProperties `json:"properties,omitempty"`
}

func (l letter) send(t *testing.T, c *harness.Client) {
	t.Helper()
	reason, err := c.Send(&paho.Publish{
		Topic: l.Topic, Payload: []byte(l.Payload), QoS: l.QoS, Retain: l.Retain,
		Properties: &paho.PublishProperties{ContentType: l.ContentType, User: l.Properties},
	})
	if err != nil || reason >= 0x80 {
		t.Fatalf("publishing %+v: reason code %#x, error %v", l, reason, err)
	}
}

// reader resumes a session or subscribes to a filter, and gets these messages and no other.
type reader struct {
	Node    string   `json:"node"`
	Session string   `json:"session,omitempty"`
	Filter  string   `json:"filter,omitempty"`
	Gets    []letter `json:"gets"`
}

func (r reader) check(t *testing.T, n *harness.Node) {
	t.Helper()
	c := harness.Dial(t, n.MQTT, harness.Login{ID: r.Session, Persistent: r.Session != ""})
	if c.Connack.SessionPresent != (r.Session != "") {
		t.Fatalf("the session of %s is gone", r.Session)
	}
	if r.Filter != "" {
		c.Subscribe(r.Filter, 2)
	}
	for _, want := range r.Gets {
		m := c.Next()
		assert.DeepEqual(t, letter{m.Topic, string(m.Payload), m.QoS, m.Retain, m.Properties.ContentType, append(paho.UserProperties(nil), m.Properties.User...)}, want)
	}
	expectSilence(c)
}

func TestEveryReleasesFilesStillOpen(t *testing.T) {
	t.Parallel()
	manifests, _ := filepath.Glob(filepath.Join(fixtures, "*", manifestFile))
	if len(manifests) == 0 {
		t.Fatalf("%s has no fixture", fixtures)
	}
	for _, path := range manifests {
		t.Run(filepath.Base(filepath.Dir(path)), func(t *testing.T) { checkFixture(t, filepath.Dir(path)) })
	}
}

func checkFixture(t *testing.T, dir string) {
	m := fromJSON[manifest](t, contentOf(t, dir, manifestFile))
	t.Run("signed", func(t *testing.T) {
		t.Parallel()
		for file, want := range m.Signed {
			mustHold(t, file, verified(t, dir, file), want)
		}
	})
	t.Run("directory", func(t *testing.T) {
		t.Parallel()
		n1 := unpackNode(t, dir, "n1")
		m.check(t, n1, unpackNode(t, dir, "n2"), memberKeyOf(n1))
	})
	t.Run("backup", func(t *testing.T) {
		t.Parallel()
		old, restored := unpackNode(t, dir, "n1"), harness.New(t)
		restore(t, filepath.Join(dir, backupFile), restored.Dir, old.Dir, acceptLoss).Expect(t, 0)
		m.check(t, restored, unpackNode(t, dir, "n2"), memberKeyOf(old))
	})
	if dir != filepath.Clean(firstFixture) {
		t.Run(featuresDir, func(t *testing.T) {
			t.Parallel()
			checkFeatures(t, filepath.Join(dir, featuresDir))
		})
	}
}

func verified(t *testing.T, dir, file string) json.RawMessage {
	t.Helper()
	return []byte(harness.MustRun(t, "verify", filepath.Join(dir, file), "--genesis", filepath.Join(dir, genesisFile), "--json"))
}

func (m manifest) check(t *testing.T, n1, n2 *harness.Node, memberKey string) {
	n1.Start()
	for path, want := range m.Answers {
		var got json.RawMessage
		n1.Get(path, &got)
		mustHold(t, path, got, want)
	}
	assert.Eventually(t, "a restored validator to vote", func() bool {
		restored := restoreOf(n1)
		return restored == nil || !restored.Holding
	})
	for _, trial := range m.Ops {
		result, err := actingAs(n1, trial.User).SubmitAll(patient(t), []op.Op{trial.Op})
		assert.NoError(t, err)
		assert.DeepEqual(t, result[0].Code, trial.Code)
	}
	publisher := harness.Dial(t, n1.MQTT, harness.Login{})
	for _, l := range m.Publish {
		l.send(t, publisher)
	}
	// No node of a fixture has an address, since any port might be another program's by now.
	changeFollower(t, n1, "rekey", initNode(t, n2, "m1", "n2", "--follower", "--member-key", memberKey), memberKey)
	nodes := map[string]*harness.Node{"n1": n1, "n2": n2.Start()}
	for _, r := range m.Readers {
		r.check(t, nodes[r.Node])
	}
	awaitAgreement(t, n1, n2)
	n1.Run("audit", "verify").Expect(t, 0, "records 1 to")
}

func changeFollower(t *testing.T, n1 *harness.Node, how, card, memberKey string) {
	t.Helper()
	n1.Run("network", how, card, "--member-key", memberKey, "--wait", harness.Patience.String()).Expect(t, 0)
}

// unpackNode returns a node with a copy of a fixture's directory, private to its owner.
func unpackNode(t *testing.T, dir, name string) *harness.Node {
	t.Helper()
	archive, err := zip.OpenReader(filepath.Join(dir, nodesFile))
	assert.NoError(t, err)
	defer archive.Close()
	files, err := fs.Sub(archive, name)
	assert.NoError(t, err)
	n := harness.New(t)
	assert.NoError(t, os.CopyFS(n.Dir, files))
	assert.NoError(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o600)
	}))
	return n
}

// mustHold compares JSON, and lets a later release add fields to an object.
func mustHold(t *testing.T, where string, got, want json.RawMessage) {
	t.Helper()
	got, want = bytes.TrimSpace(got), bytes.TrimSpace(want)
	switch {
	case len(got) == 0:
		t.Errorf("%s is missing", where)
	case want[0] == '{' && got[0] == '{':
		fields := fromJSON[map[string]json.RawMessage](t, got)
		for name, value := range fromJSON[map[string]json.RawMessage](t, want) {
			mustHold(t, where+"."+name, fields[name], value)
		}
	case want[0] == '[' && got[0] == '[':
		have, items := fromJSON[[]json.RawMessage](t, got), fromJSON[[]json.RawMessage](t, want)
		if len(have) != len(items) {
			t.Errorf("%s has %d items, not %d", where, len(have), len(items))
		}
		for i := range min(len(have), len(items)) {
			mustHold(t, fmt.Sprintf("%s[%d]", where, i), have[i], items[i])
		}
	case !bytes.Equal(got, want):
		t.Errorf("%s is %s, not %s", where, got, want)
	}
}
