//go:build interop

package test

import (
	"strconv"
	"testing"

	"github.com/waybill-broker/waybill/test/harness"
)

// FIWARE's own libraries use the node as they would Orion. The scripts make the checks.
func TestInteropFIWARELibraries(t *testing.T) {
	t.Parallel()
	dir := installNodeProject(t, "testdata/fiware")
	n := harness.New(t)
	c := withNGSI(t, n)
	n.Start()
	for _, script := range [][]string{{"agent.js", "legacy"}, {"agent.js", "notification"}, {"ngsijs.js"}} {
		cmd := harness.Program(t, "node", append([]string{script[0], c.url, strconv.Itoa(harness.Ports(t))}, script[1:]...)...)
		cmd.Dir = dir
		harness.Finish(t, cmd).Expect(t, 0, "all checks passed")
	}
}
