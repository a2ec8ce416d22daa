package test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestRotatingAMembersKey(t *testing.T) {
	t.Parallel()
	n := harness.Start(t)
	path := filepath.Join(n.Dir, "member.key")
	old := n.WriteFile("old.key", string(assert.Must(os.ReadFile(path))))
	n.Run("network", "rotate-key", "--member-key", path).Expect(t, 0, "new key")
	n.Run("network", "remove", "nobody", "--member-key", old).Expect(t, 1, "no member of this network has that key")
	n.Run("network", "remove", "nobody", "--member-key", path).Expect(t, 1, "there is no node")

	// A run that ended after the ledger had taken the new key is finished by the next.
	assert.NoError(t, os.Rename(path, old+".new"))
	n.Run("network", "rotate-key", "--member-key", old).Expect(t, 0, "new key")
	n.Run("network", "remove", "nobody", "--member-key", old).Expect(t, 1, "there is no node")
	n.Run("network", "expel", "nobody", "--member-key", old).Expect(t, 1, "there is no member")
	n.Run("network", "upgrade").Expect(t, 0, "has no newer")
}
