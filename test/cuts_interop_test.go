//go:build interop && linux

package test

// These tests interrupt a command at each of its writes, and then run it again, or start the node.

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/cli"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/durable"
	"github.com/waybill-broker/waybill/test/harness"
)

// forEachCut runs a command in which DIR stands for dir, and calls check with each state that a kill could leave.
// The function again runs the command once more on that state, and returns its standard error if it fails.
func forEachCut(t *testing.T, dir string, command []string, check func(t *testing.T, dir string, again func() string)) {
	in := func(dir string) (args []string) {
		for _, arg := range command {
			args = append(args, strings.Replace(arg, "DIR", dir, 1))
		}
		return args
	}
	cuts := harness.CutPoints(t, dir, in(dir)...)
	t.Log(len(cuts), "cut points")
	if len(cuts) < 3 {
		t.Fatal("the command was not traced")
	}
	for _, cut := range cuts {
		t.Run(filepath.Base(cut), func(t *testing.T) {
			check(t, cut, func() string {
				var stdout, stderr bytes.Buffer
				if cli.Run(t.Context(), in(cut), nil, &stdout, &stderr) == 0 {
					return ""
				}
				return stderr.String()
			})
			expectNoLeftovers(t, cut)
		})
	}
}

func expectNoLeftovers(t *testing.T, dir string) {
	assert.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		for _, part := range []string{".partial", ".unfinished", ".new", ".dbtmp", "write-file-atomic", node.RestoringDir} {
			if err == nil && path != dir && strings.Contains(entry.Name(), part) {
				t.Errorf("%s is left over", path)
			}
		}
		return err
	}))
}

// expectStarts starts a node in this process, and waits for its ledger.
func expectStarts(t *testing.T, dir string) (status node.Status) {
	t.Helper()
	cfg, err := config.Load(dir, []string{"listen.mqtt=127.0.0.1:0", "listen.http=127.0.0.1:0", "listen.mesh=127.0.0.1:0", "listen.consensus=127.0.0.1:0"})
	assert.NoError(t, err)
	n, err := node.Start(node.Options{Config: cfg})
	assert.NoError(t, err)
	assert.Eventually(t, "the ledger runs or fails", func() bool {
		status = n.Status()
		return status.Ledger.Quorum || status.Ledger.Failure != ""
	})
	assert.NoError(t, n.Stop())
	assert.Equal(t, status.Ledger.Failure, "")
	return status
}

func copyOfDir(t *testing.T, dir string) string {
	other := filepath.Join(t.TempDir(), "copy")
	assert.NoError(t, os.CopyFS(other, os.DirFS(dir)))
	return other
}

func initArgs(dir string, more ...string) []string {
	return append([]string{"init", "--dir", dir, "--member", "local", "--node", "local", "--advertise", "127.0.0.1"}, more...)
}

// nodeWithARetainedMessage is still running.
func nodeWithARetainedMessage(t *testing.T) *harness.Node {
	n := harness.Start(t)
	harness.Dial(t, n.MQTT, harness.Login{}).Retain("door", "open")
	return n
}

func TestInteropAFirstStartCanBeCutAtAnyWrite(t *testing.T) {
	t.Parallel()
	n := harness.New(t)
	forEachCut(t, n.Dir, n.Serve(), func(t *testing.T, dir string, _ func() string) { expectStarts(t, dir) })
}

func TestInteropALaterStartCanBeCutAtAnyWrite(t *testing.T) {
	t.Parallel()
	n := nodeWithARetainedMessage(t)
	n.Stop()
	forEachCut(t, n.Dir, n.Serve(), func(t *testing.T, dir string, _ func() string) {
		assert.Equal(t, expectStarts(t, dir).Retained, 1)
	})
}

func TestInteropInitCanBeCutAtAnyWrite(t *testing.T) {
	t.Parallel()
	forEachCut(t, t.TempDir(), initArgs("DIR"), func(t *testing.T, dir string, again func() string) {
		assert.Equal(t, again(), "")
		assert.Equal(t, assert.Must(ledger.ReadCard(dir)).Key, op.PublicKeyOf(assert.Must(ledger.ReadKey(filepath.Join(dir, ledger.NodeKeyFile)))))
		assert.Contains(t, string(contentOf(t, filepath.Join(dir, config.FileName))), "consensus: ")
	})
}

func TestInteropAChangeOfKeyCanBeCutAtAnyWrite(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	old := assert.Must(ledger.LoadIdentity(dir, "", "")).Key
	forEachCut(t, dir, initArgs("DIR", "--new-key"), func(t *testing.T, dir string, again func() string) {
		_, err := ledger.LoadIdentity(copyOfDir(t, dir), "", "")
		assert.NoError(t, err)
		current, _ := ledger.ReadKey(filepath.Join(dir, ledger.NodeKeyFile))
		if current == nil || current.Equal(old) {
			assert.Equal(t, again(), "")
		} else {
			assert.Must(ledger.Init(dir, assert.Must(ledger.ReadCard(dir)), nil))
		}
		assert.Equal(t, assert.Must(ledger.LoadIdentity(dir, "", "")).Key.Equal(old), false)
		retired := assert.Must(filepath.Glob(filepath.Join(dir, ledger.NodeKeyFile+".until-*")))
		assert.Equal(t, len(retired), 1)
		assert.DeepEqual(t, assert.Must(ledger.ReadKey(retired[0])), old)
	})
}

func TestInteropJoinCanBeCutAtAnyWrite(t *testing.T) {
	t.Parallel()
	// The node goes back to its first network, so that one ledger is archived and another is brought back.
	dir, genesis := t.TempDir(), filepath.Join(t.TempDir(), ledger.GenesisFile)
	markLedger := func() string {
		network := expectStarts(t, dir).Ledger.Network
		assert.NoError(t, os.WriteFile(filepath.Join(dir, ledger.DataDir, "mark"), []byte(network), 0o600))
		return network
	}
	first := markLedger()
	assert.NoError(t, os.WriteFile(genesis, contentOf(t, filepath.Join(dir, ledger.GenesisFile)), 0o600))
	second := assert.Must(op.NewGenesis([]op.Card{assert.Must(ledger.ReadCard(dir))}, time.Now().Add(-time.Hour)))
	assert.NoError(t, ledger.Join(dir, second, nil))
	markLedger()
	networkWithItsLedger := func(t *testing.T, dir string) string {
		network := expectStarts(t, dir).Ledger.Network
		assert.Equal(t, string(contentOf(t, filepath.Join(dir, ledger.DataDir, "mark"))), network)
		return network
	}
	forEachCut(t, dir, []string{"network", "join", "--dir", "DIR", "--genesis", genesis}, func(t *testing.T, dir string, again func() string) {
		networkWithItsLedger(t, copyOfDir(t, dir))
		assert.Equal(t, again(), "")
		assert.Equal(t, networkWithItsLedger(t, dir), first)
	})
}

func TestInteropTestnetCanBeCutAtAnyWrite(t *testing.T) {
	t.Parallel()
	forEachCut(t, t.TempDir(), []string{"testnet", "--dir", "DIR", "--nodes", "2"}, func(t *testing.T, dir string, again func() string) {
		if refusal := again(); refusal != "" { // It had finished.
			assert.Contains(t, refusal, "already holds")
		}
		for _, name := range []string{"n1", "n2"} {
			id := assert.Must(ledger.LoadIdentity(filepath.Join(dir, name), "", ""))
			assert.Equal(t, id.Genesis.Hash(), assert.Must(ledger.ReadGenesis(dir)).Hash())
		}
	})
}

func TestInteropBackupAndRestoreCanBeCutAtAnyWrite(t *testing.T) {
	t.Parallel()
	n, saved := nodeWithARetainedMessage(t), t.TempDir()
	t.Run("backup", func(t *testing.T) {
		forEachCut(t, saved, []string{"backup", "DIR/backup", "--url", n.URL}, func(t *testing.T, _ string, again func() string) {
			assert.Equal(t, again(), "")
		})
	})
	n.Stop()
	for name, c := range map[string]struct {
		dir, keys string
		setAside  int
	}{"elsewhere": {t.TempDir(), n.Dir, 0}, "in place": {copyOfDir(t, n.Dir), "DIR", 1}} {
		t.Run(name, func(t *testing.T) {
			restore := []string{"restore", filepath.Join(saved, "backup"), "--dir", "DIR", "--keys-from", c.keys, "--accept-history-loss"}
			forEachCut(t, c.dir, restore, func(t *testing.T, dir string, again func() string) {
				want := c.setAside
				if left, err := os.ReadDir(filepath.Join(dir, node.RestoringDir)); err == nil && len(left) == 0 && durable.Exists(dir, node.RestoreFile) {
					want++ // Only the last removal was left, so the second run replaces a complete directory.
				}
				if durable.Exists(dir, node.RestoringDir) || !durable.Exists(dir, node.RestoreFile) {
					assert.Equal(t, again(), "")
				}
				assert.Equal(t, expectStarts(t, dir).Retained, 1)
				assert.Equal(t, len(assert.Must(filepath.Glob(filepath.Join(dir, ledger.ArchiveDir, "*")))), want)
			})
		})
	}
}
