package harness

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// ReleasedCommit is the first release, which has version 1 of every format and of the ledger's rules.
const ReleasedCommit = "e1e03e43764ad510685fbcb201ad7eeda647dcc3"

// releasedVariable names a binary that was built from ReleasedCommit, and saves building it.
const releasedVariable = "WAYBILL_RELEASED"

// Released returns the path of the first release's program, for Node.Executable or Program. It builds that from the
// repository's history, which a shallow clone lacks.
func Released(t testing.TB) string {
	t.Helper()
	if path := os.Getenv(releasedVariable); path != "" {
		return path
	}
	dir := t.TempDir()
	run := func(in, name string, args ...string) string {
		cmd := Program(t, name, args...)
		cmd.Dir = in
		output, err := cmd.CombinedOutput() // A cold build may take longer than Finish allows.
		if err != nil {
			t.Fatalf("cannot build the release: %v: %v\n%sFetch the whole history, or name a built one in %s", cmd.Args, err, output, releasedVariable)
		}
		return strings.TrimSpace(string(output))
	}
	archive, program := filepath.Join(dir, "source.tar"), filepath.Join(dir, "waybill")
	run(run(".", "git", "rev-parse", "--show-toplevel"), "git", "archive", "--output", archive, ReleasedCommit)
	run(dir, "tar", "-xf", archive)
	run(dir, "go", "build", "-buildvcs=false", "-o", program, "./cmd/waybill")
	return program
}
