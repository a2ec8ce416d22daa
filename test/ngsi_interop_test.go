//go:build interop

package test

import (
	"os"
	"strconv"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// FIWARE's own libraries use the node as they would Orion. The scripts make the checks.
func TestInteropFIWARELibraries(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	assert.NoError(t, os.CopyFS(dir, os.DirFS("testdata/fiware")))
	harness.Finish(t, harness.Program(t, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund")).Expect(t, 0)
	n := harness.New(t)
	c := withNGSI(t, n)
	n.Start()
	for _, script := range [][]string{{"agent.js", "legacy"}, {"agent.js", "notification"}, {"ngsijs.js"}} {
		cmd := harness.Program(t, "node", append([]string{script[0], c.url, strconv.Itoa(harness.Ports(t))}, script[1:]...)...)
		cmd.Dir = dir
		harness.Finish(t, cmd).Expect(t, 0, "all checks passed")
	}
}
