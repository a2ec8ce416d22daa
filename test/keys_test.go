//go:build unix

package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestKeysArePrivateAndAnExposedOneIsNamed(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	nodeKey, actorKey := filepath.Join(n.Dir, "node.key"), filepath.Join(t.TempDir(), "picker.key")
	harness.MustRun(t, "actor", "keygen", actorKey)
	for _, path := range []string{nodeKey, filepath.Join(n.Dir, "member.key"), actorKey} {
		info, err := os.Stat(path)
		assert.NoError(t, err)
		if info.Mode().Perm() != 0o600 {
			t.Errorf("%s has the mode %v, want 0600", path, info.Mode())
		}
		assert.NoError(t, os.Chmod(path, 0o640))
	}
	assert.NotContains(t, n.Log(), "chmod")
	const warning = " holds a secret, and its mode 640 opens it to other users of this machine: run chmod 600"
	n.Reload()
	n.WaitLog(nodeKey + warning)
	harness.Run(t, "config", "check", "--dir", n.Dir).Expect(t, 0, nodeKey+warning, "member.key"+warning)
	n.Run("asset", "create", "a", "--sign-with", actorKey).Expect(t, 1, actorKey+warning)
}
