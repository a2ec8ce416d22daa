package comet

import (
	"bytes"
	"crypto/ed25519"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/store"
)

type unobserved struct{}

func (unobserved) Applied(*state.Batch) error { return nil }
func (unobserved) Committed(*state.Batch)     {}

// twoEngines have not started. Each logs to the file log in its directory.
func twoEngines(t *testing.T) (engines [2]*Engine) {
	var keys [2]ed25519.PrivateKey
	var cards []op.Card
	for i, name := range []string{"a", "b"} {
		keys[i] = ed25519.NewKeyFromSeed(bytes.Repeat([]byte(name), ed25519.SeedSize))
		cards = append(cards, op.Card{Member: name, Node: name}.Sign(keys[i], keys[i]))
	}
	genesis, err := op.NewGenesis(cards, time.Now())
	assert.NoError(t, err)
	for i, key := range keys {
		engines[i] = newEngine(t, t.TempDir(), genesis, key)
	}
	return engines
}

func newEngine(t testing.TB, dir string, genesis op.Genesis, key ed25519.PrivateKey) *Engine {
	log := assert.Must(os.Create(filepath.Join(dir, "log")))
	s := assert.Must(state.Open(filepath.Join(dir, "state"), store.Options{}, genesis))
	e := New(Options{
		Dir: dir, Genesis: genesis, Key: key, Listen: "127.0.0.1:0", State: s, Observer: unobserved{}, Log: slog.New(slog.NewTextHandler(log, nil)),
	})
	t.Cleanup(func() { _, _, _ = e.Stop(), s.Close(), log.Close() })
	return e
}

func TestBothEndsSayWhyTheyCannotShareALedger(t *testing.T) {
	for reason, change := range map[string]func(*Engine){
		"of the consensus protocol": func(e *Engine) { e.info.ProtocolVersion.P2P++ },
		"of the ledger's rules":     func(e *Engine) { e.info.ProtocolVersion.App++ },
		"genesis file differs":      func(e *Engine) { e.info.Moniker = op.Hash{1}.String() },
		"different Block version":   func(e *Engine) { e.info.ProtocolVersion.Block++ },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			engines := twoEngines(t)
			change(engines[1])
			for _, e := range engines {
				assert.NoError(t, e.Start())
			}
			for i, e := range engines {
				other := engines[1-i]
				e.AddPeers([]Peer{{Key: op.PublicKeyOf(other.Key), Consensus: other.Addr()}})
			}
			for i, e := range engines {
				assert.Eventually(t, "the refusal", func() bool { return len(e.Incompatible()) > 0 })
				log, err := os.ReadFile(filepath.Join(e.Dir, "log"))
				assert.NoError(t, err)
				peer := e.Incompatible()[0]
				if peer.Node != []string{"b", "a"}[i] || !strings.Contains(peer.Reason, reason) || !bytes.Contains(log, []byte(reason)) || e.Peers() > 0 {
					t.Errorf("it has %d peers and says %+v, and its log:\n%s", e.Peers(), peer, log)
				}
			}
		})
	}
}
