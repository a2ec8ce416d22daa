//go:build interop && linux

package test

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

// terminal is a shell in an empty directory, with a loopback, mounts and processes of its own. So default ports are
// free in it, and all that it started ends with the test. $CHECKOUT is the project's root.
type terminal struct {
	t      *testing.T
	keys   io.Writer
	screen string // the file that takes its output
	seen   int    // where the output of the latest line starts
}

func newTerminal(t *testing.T) *terminal {
	if os.Geteuid() != 0 {
		t.Skip("namespaces need root")
	}
	checkout, err := filepath.Abs("..")
	assert.NoError(t, err)
	screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	assert.NoError(t, err)
	defer screen.Close()
	shell := harness.Program(t, "unshare", "--net", "--pid", "--mount-proc", "--kill-child", "bash", "--norc")
	shell.Dir, shell.Stdout, shell.Stderr = t.TempDir(), screen, screen
	shell.Env = append(shell.Environ(), "CHECKOUT="+checkout, "LC_ALL=C")
	keys, err := shell.StdinPipe()
	assert.NoError(t, err)
	assert.NoError(t, shell.Start())
	term := &terminal{t: t, keys: keys, screen: screen.Name()}
	t.Cleanup(func() {
		_, _ = shell.Process.Kill(), shell.Wait()
		if term.seen = 0; t.Failed() {
			t.Log("the terminal shows:\n" + term.output())
		}
	})
	term.run(`set -o pipefail; ip link set lo up && mount -t tmpfs home "$PWD" && cd "$PWD" && mkdir tmp && export TMPDIR=$PWD/tmp`)
	return term
}

// output is all that was printed since the latest line was typed.
func (term *terminal) output() string {
	text, err := os.ReadFile(term.screen)
	assert.NoError(term.t, err)
	return string(text[term.seen:])
}

// run types a line, which must succeed, and waits until it has printed each of the texts.
func (term *terminal) run(line string, texts ...string) {
	term.t.Helper()
	term.seen += len(term.output())
	_, err := fmt.Fprintf(term.keys, "eval '%s' </dev/null; echo \"[status $?]\"\n", strings.ReplaceAll(line, "'", `'\''`))
	assert.NoError(term.t, err)
	var status []string
	ended := regexp.MustCompile(`\[status (\d+)\]`)
	assert.Eventually(term.t, line, func() bool {
		status = ended.FindStringSubmatch(term.output())
		return status != nil
	})
	if status[1] != "0" {
		term.t.Fatalf("%s\nended with status %s", line, status[1])
	}
	for _, text := range texts {
		assert.Eventually(term.t, line+" to print "+text, func() bool { return strings.Contains(term.output(), text) })
	}
}
