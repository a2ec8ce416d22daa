package test

// These tests show a whole node damaged files, a disk that fails, and the steps around a rekey and a restore.

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestADamagedManifestInAnyStoreStopsTheStartAndChangesNothing(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	client := harness.Dial(t, n.MQTT, harness.Login{})
	for i := range 300 {
		client.Retain(fmt.Sprint("t/", i), "kept")
	}
	for range 2 {
		n.Stop()
		n.Start()
	}
	n.Stop()
	for _, store := range []string{"broker", "ledger/state", "audit"} {
		manifests := assert.Must(filepath.Glob(filepath.Join(n.Dir, store, "MANIFEST-*")))
		manifest := manifests[len(manifests)-1]
		flip := func() {
			content := contentOf(t, manifest)
			content[len(content)-3] ^= 1
			assert.NoError(t, os.WriteFile(manifest, content, 0o600))
		}
		flip()
		before := treeOf(t, n.Dir)
		harness.Run(t, n.Serve()...).Expect(t, 1, manifest, "is damaged", "restore a backup")
		assert.DeepEqual(t, treeOf(t, n.Dir), before)
		flip()
	}
	n.Start().Run("status").Expect(t, 0, "300 retained")
}

func TestAFatalErrorInPebbleEndsTheNodeWithStatusOne(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	for number := range 100 { // A directory that is not empty takes the name of each write-ahead log to come.
		_ = os.MkdirAll(filepath.Join(n.Dir, "broker", fmt.Sprintf("%06d.log", number), "occupied"), 0o700)
	}
	client := harness.Dial(t, n.MQTT, harness.Login{})
	assert.Eventually(t, "the node needs its next log", func() bool {
		reason, err := client.Send(&paho.Publish{Topic: "large", Payload: make([]byte, 100_000), QoS: 1, Retain: true})
		return err != nil || reason >= 0x80
	})
	assert.Equal(t, n.Wait(), 1)
	assert.Contains(t, n.Log(), "cannot write to "+filepath.Join(n.Dir, "broker"), "free or repair the disk")
}

func TestStatusAsksForARestartAfterARekey(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	card := initNode(t, n, "local", "local", "--new-key")
	n.Run("network", "rekey", card, "--member-key", memberKeyOf(n)).Expect(t, 0)
	if status := n.Run("status").Expect(t, 0, "if you have rekeyed it, restart it").Stdout; strings.Contains(status, "admitted") {
		t.Error(status)
	}
}

func TestRestorePrintsEachErrorInTheConfigOnItsOwnLine(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	file := takeBackup(t, n)
	n.Stop()
	n.WriteFile("waybill.yaml", "auth: {password_file: missing}\nlimits: {cache: 1KiB}\n")
	warnings := harness.Run(t, "restore", file, "--dir", n.Dir, "--keys-from", n.Dir, "--accept-history-loss").Expect(t, 0, "missing", "2MiB").Stderr
	if strings.Contains(warnings, `\n`) || strings.Count(warnings, "\n") != 2 {
		t.Error(warnings)
	}
}
