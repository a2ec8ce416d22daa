package test

import (
	"bytes"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/backupfile"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/harness"
)

const acceptLoss = "--accept-history-loss"

func takeBackup(t *testing.T, n *harness.Node) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "backup")
	n.Run("backup", path).Expect(t, 0, "holds no keys")
	return path
}

func restore(t *testing.T, file, dir, keysFrom string, more ...string) harness.Result {
	t.Helper()
	return harness.Run(t, append([]string{"restore", file, "--dir", dir, "--keys-from", keysFrom}, more...)...)
}

func contentOf(t *testing.T, parts ...string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(parts...))
	assert.NoError(t, err)
	return content
}

// treeOf is the digest of every file under dir.
func treeOf(t *testing.T, dir string) map[string][sha256.Size]byte {
	tree := map[string][sha256.Size]byte{}
	assert.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if tree[path] = [sha256.Size]byte{}; err == nil && !entry.IsDir() {
			tree[path] = sha256.Sum256(contentOf(t, path))
		}
		return err
	}))
	return tree
}

// loseAllButTheKey empties a stopped node's directory, and returns another that holds its key.
func loseAllButTheKey(t *testing.T, n *harness.Node) string {
	vault := t.TempDir()
	assert.NoError(t, os.Rename(filepath.Join(n.Dir, ledger.NodeKeyFile), filepath.Join(vault, ledger.NodeKeyFile)))
	assert.NoError(t, os.RemoveAll(n.Dir))
	return vault
}

func restoreOf(n *harness.Node) *node.RestoreStatus {
	var status node.Status
	n.Get("/v1/status", &status)
	return status.Restored
}

// publishExactly sends a QoS 2 message as packet 7 of a lasting session, and releases it only if asked to.
func publishExactly(t *testing.T, n *harness.Node, payload string, release bool) {
	conn, err := net.Dial("tcp", n.MQTT)
	assert.NoError(t, err)
	defer conn.Close()
	send := []packets.ControlPacket{
		&packets.ConnectPacket{
			FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4, ClientIdentifier: "exact",
			UsernameFlag: true, Username: n.User, PasswordFlag: true, Password: []byte(n.Password),
		},
		&packets.PublishPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: 2}, TopicName: "jobs", MessageID: 7, Payload: []byte(payload)},
	}
	if release {
		send = append(send, pubrel(7))
	}
	for _, p := range send {
		assert.NoError(t, p.Write(conn))
		_, err := packets.ReadPacket(conn)
		assert.NoError(t, err)
	}
}

func expectNoSecrets(t *testing.T, n *harness.Node, path string) {
	file := contentOf(t, path)
	backup, err := backupfile.NewReader(bytes.NewReader(file))
	assert.NoError(t, err)
	all := slices.Concat(backup.Header.Card, backup.Header.Genesis, backup.Header.Config)
	assert.NoError(t, backup.Sections(func(_ backupfile.Section, rows store.Rows) error {
		return rows(func(key, value []byte) error {
			all = append(append(all, key...), value...)
			return nil
		})
	}))
	if want := "before the backup"; !bytes.Contains(all, []byte(want)) {
		t.Fatalf("the %d bytes of the backup's rows lack %q", len(all), want)
	}
	secrets := [][]byte{[]byte(n.Password), bytes.Fields(contentOf(t, n.Dir, "passwords"))[0]}
	for _, name := range []string{ledger.NodeKeyFile, ledger.MemberKeyFile} {
		key, err := ledger.ReadKey(filepath.Join(n.Dir, name))
		assert.NoError(t, err)
		digestKey, err := hkdf.Key(sha256.New, key.Seed(), nil, "waybill audit digest", 32)
		assert.NoError(t, err)
		secrets = append(secrets, key.Seed(), digestKey, contentOf(t, n.Dir, name))
	}
	for i, secret := range secrets {
		if bytes.Contains(all, secret) {
			t.Errorf("the backup holds secret %d", i)
		}
	}
	if info, _ := os.Stat(path); runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the backup has the mode %v", info.Mode())
	}
}

func TestALoneNodeGoesOnFromItsBackup(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	n.WriteFile("waybill.yaml", "auth: {password_file: passwords, admins: [ada]}")
	setPassword(t, n, "ada", "ada's password")
	setPassword(t, n, "bob", "bob's password")
	n.Start()
	n.User, n.Password = "bob", "bob's password"
	refused := t.TempDir()
	n.Run("backup", filepath.Join(refused, "backup")).Expect(t, 1, "admin")
	assert.Equal(t, len(treeOf(t, refused)), 1)

	n.User, n.Password = "ada", "ada's password"
	worker := harness.Login{ID: "worker", User: n.User, Password: n.Password, Persistent: true}
	away := harness.Dial(t, n.MQTT, worker).Subscribe("jobs", 1).Subscribe("$asset/+/events", 1)
	away.Retain("sign", "before the backup")
	away.Close()
	publishExactly(t, n, "before the backup", false)
	n.Run("asset", "create", "kept").Expect(t, 0)
	file := takeBackup(t, n)
	expectNoSecrets(t, n, file)
	n.Run("asset", "create", "lost").Expect(t, 0)
	n.Kill()

	old := filepath.Join(t.TempDir(), "old")
	assert.NoError(t, os.Rename(n.Dir, old))
	before := treeOf(t, old)
	restore(t, file, n.Dir, old, acceptLoss).Expect(t, 0, "with 1 events", "node.key, member.key, waybill.yaml, passwords")
	assert.DeepEqual(t, treeOf(t, old), before)
	n.Start().WaitLog("restored from a backup")
	n.Run("status").Expect(t, 0, "from a backup of")
	n.Run("asset", "get", "lost").Expect(t, 1, "not_found")
	back := harness.Dial(t, n.MQTT, worker)
	back.Expect("jobs", "before the backup")
	expectVersion(t, back, "$asset/kept/events", "kept", 1)
	n.Run("asset", "update", "kept").Expect(t, 0)
	expectVersion(t, back, "$asset/kept/events", "kept", 2)
	publishExactly(t, n, "under the same packet id", true)
	back.Expect("jobs", "under the same packet id")
	back.Subscribe("sign", 1).Expect("sign", "before the backup")

	n.Kill() // The next start is no restore, and the ledger can sign on.
	n.Start().Run("asset", "update", "kept").Expect(t, 0)
	var noted []string
	for _, record := range trailOf(n, "") {
		if record.Reason == trail.Restored || strings.Contains(record.Detail, "backup") {
			noted = append(noted, fmt.Sprint(record.Action, " ", record.Outcome, " ", record.User))
		}
	}
	assert.DeepEqual(t, noted, []string{"admin refused bob", "admin done ada", "trail done "})
	n.Run("audit", "verify").Expect(t, 0, "restore gap")
}

func TestRestoreRefusesBeforeItWrites(t *testing.T) {
	t.Parallel()
	n, stranger := harness.Start(t), t.TempDir()
	harness.MustRun(t, "init", "--dir", stranger, "--member", "local", "--node", "local", "--advertise", "127.0.0.1")
	file, fresh := takeBackup(t, n), filepath.Join(t.TempDir(), "new")
	n.Run("backup", filepath.Join(n.Dir, ledger.NodeKeyFile)).Expect(t, 1, "is not a backup")
	n.Run("backup", file).Expect(t, 0)
	restore(t, file, fresh, n.Dir, acceptLoss).Expect(t, 1, "is running")
	restore(t, file, n.Dir, n.Dir, acceptLoss).Expect(t, 1, "is running")
	commitOp(t, n, "ann", op.Create, "late", "{}")
	n.Stop()

	before, whole := treeOf(t, n.Dir), contentOf(t, file)
	flipped := slices.Clone(whole)
	flipped[len(whole)/2] ^= 1
	for want, content := range map[string][]byte{
		"checksum":             flipped,
		"cut short":            whole[:len(whole)-1],
		"newer Waybill":        bytes.Replace(whole, []byte("backup 1"), []byte("backup 2"), 1),
		"not a Waybill backup": nil,
	} {
		bad := filepath.Join(t.TempDir(), "bad")
		assert.NoError(t, os.WriteFile(bad, content, 0o600))
		restore(t, bad, n.Dir, n.Dir, acceptLoss).Expect(t, 1, want)
	}
	restore(t, file, fresh, n.Dir).Expect(t, 1, "only validator", acceptLoss)
	restore(t, file, fresh, stranger, acceptLoss).Expect(t, 1, "belongs to another node")
	restore(t, file, fresh, t.TempDir(), acceptLoss).Expect(t, 1, "has no node.key")
	restore(t, file, stranger, n.Dir, acceptLoss).Expect(t, 1, "holds the key of another node")
	vault := t.TempDir()
	assert.NoError(t, os.WriteFile(filepath.Join(vault, ledger.NodeKeyFile), contentOf(t, n.Dir, ledger.NodeKeyFile), 0o600))
	restore(t, file, n.Dir, vault, acceptLoss).Expect(t, 1, "already holds a node's data")
	assert.DeepEqual(t, treeOf(t, n.Dir), before)
	assert.Equal(t, len(treeOf(t, filepath.Dir(fresh))), 1)

	// This is a restore in place that was cut short with one store set aside.
	work := filepath.Join(n.Dir, node.RestoringDir)
	assert.NoError(t, os.Mkdir(work, 0o700))
	assert.NoError(t, os.Rename(filepath.Join(n.Dir, ledger.DataDir), filepath.Join(work, ledger.DataDir)))
	harness.Run(t, n.Serve()...).Expect(t, 1, "run waybill restore again")
	restore(t, file, n.Dir, n.Dir, acceptLoss).Expect(t, 0, "replaced-")
	aside, _ := filepath.Glob(filepath.Join(n.Dir, ledger.ArchiveDir, "replaced-*", "*"))
	assert.Equal(t, len(aside), 3)
	assert.Equal(t, commitOp(t, n.Start(), "ann", op.Create, "late", "{}").Seq, 1)
}

func signerStateOf(t *testing.T, dir string) string {
	paths, _ := filepath.Glob(filepath.Join(dir, ledger.DataDir, "signed-*.json"))
	assert.Equal(t, len(paths), 1)
	return string(contentOf(t, paths[0]))
}

func TestARestoredValidatorRejoinsWithoutSigningTwice(t *testing.T) {
	t.Parallel()
	nodes := startValidators(t, 4)
	n1, n2 := nodes[0], nodes[1]
	far := dialAs(t, n2, "far").Subscribe("dock", 1).Subscribe("$feed/n1/log/#", 1)
	exchange := func(record int) {
		near := dialAs(t, n1, "near").Subscribe("yard", 1)
		for _, pair := range [][2]*harness.Node{{n1, n2}, {n2, n1}} {
			assert.Eventually(t, "the peer's interests", func() bool {
				var status node.Status
				pair[0].Get("/v1/status", &status)
				return status.Peers[0].Connected && status.Peers[0].Interests > 0
			})
		}
		text := strconv.Itoa(record)
		near.Publish("dock", text, 1)
		far.Expect("dock", text)
		near.Publish("$feed/n1/log", text, 1)
		far.Expect("$feed/n1/log/"+text, text)
		far.Publish("yard", text, 1)
		near.Expect("yard", text)
	}
	commitOp(t, n1, "ann", op.Create, "a", "{}")
	exchange(1)
	file := takeBackup(t, n1)
	for range 5 {
		commitOp(t, n1, "ann", op.Update, "a", "{}")
	}
	exchange(2)

	n1.Kill()
	signed := signerStateOf(t, n1.Dir)
	restore(t, file, n1.Dir, n1.Dir, acceptLoss).Expect(t, 0, "last signed at block", "has no effect")
	assert.DeepEqual(t, signerStateOf(t, n1.Dir), signed)
	nodes[3].Kill() // From here on no block commits without n1.
	n1.Start()
	assert.Equal(t, commitOp(t, n1, "ann", op.Update, "a", "{}").Version, 7)
	assert.Equal(t, restoreOf(n1).Holding, false)
	n1.WaitLog("holds more of our own feed")
	exchange(3)
	nodes[3].Start()
	assert.Equal(t, awaitAgreement(t, nodes...).Seq, 7)
	for _, n := range nodes {
		assert.Equal(t, len(ledgerOf(n).Evidence), 0)
		assert.NotContains(t, n.Log(), "quarantine")
	}
}

func TestARestoredValidatorOfTwoWaitsForItsPeerAndNoLonger(t *testing.T) {
	t.Parallel()
	nodes := startValidators(t, 2)
	n1, n2 := nodes[0], nodes[1]
	commitOp(t, n1, "ann", op.Create, "a", "{}")
	file := takeBackup(t, n1)
	commitOp(t, n1, "ann", op.Update, "a", "{}")
	awaitAgreement(t, nodes...)
	n1.Stop()
	n2.Stop()
	restore(t, file, n1.Dir, loseAllButTheKey(t, n1)).Expect(t, 0, "No record of its votes", "the one from the backup")
	n1.Start().Run("status").Expect(t, 0, "none until it has caught up")
	n1.Kill() // The hold outlasts a restart.
	assert.Equal(t, restoreOf(n1.Start()).Holding, true)
	n2.Start()
	assert.Equal(t, commitOp(t, n1, "ann", op.Update, "a", "{}").Version, 3)
	assert.Equal(t, len(awaitAgreement(t, nodes...).Evidence), 0)
}
