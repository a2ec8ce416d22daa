package machine_test

// Two networks under random ops, crashes, partitions, changes of validators and drifting clocks, with relayers that drop,
// repeat, reorder and alter proofs.

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

// isLive reports whether an asset, which may be nil, can be worked on.
func isLive(a *op.Asset) bool { return a != nil && !a.Closed && a.Export == nil && !a.Arriving() }

type twoNetworks struct {
	random   *rand.Rand
	networks [2]*network
	ids      [][2]string            // of each asset, in each network
	inFlight [2][]receipt.LinkProof // to each network
	cut      [2]bool                // its relayers reach nobody
	seen     map[string]int         // what has happened, so that the test can tell that it is not idle
}

func newTwoNetworks(t *testing.T, seed uint64, seen map[string]int) *twoNetworks {
	a, b := linkedPair(t)
	w := &twoNetworks{random: rand.New(rand.NewPCG(seed, 22)), networks: [2]*network{a, b}, seen: seen}
	for i := range 4 {
		id := fmt.Sprint("p", i)
		ids := [2]string{id, id + "@a"}
		if i%2 == 1 {
			ids = [2]string{id + "@b", id}
		}
		w.ids = append(w.ids, ids)
		w.networks[i%2].expect("", "n1", op.Create, id, "")
	}
	return w
}

// check fails if an asset is live in both networks, or neither live nor locked in either. Once all is settled, it must be live.
func (w *twoNetworks) check(settled bool) error {
	for _, ids := range w.ids {
		live, locked := 0, 0
		for side, n := range w.networks {
			if a := n.asset(ids[side]); isLive(a) {
				live++
			} else if a != nil && a.Export != nil {
				locked++
			}
		}
		switch {
		case live > 1:
			return fmt.Errorf("%s is live in both networks", ids[0])
		case live+locked == 0 || settled && (live == 0 || locked > 0):
			return fmt.Errorf("%s is lost: it is live in %d networks and locked in %d", ids[0], live, locked)
		}
	}
	return nil
}

func (w *twoNetworks) step() error {
	side := w.random.IntN(2)
	n, other := w.networks[side], w.networks[1-side]
	id, second := w.ids[w.random.IntN(len(w.ids))][side], w.ids[w.random.IntN(len(w.ids))][side]
	switch roll := w.random.IntN(100); {
	case roll < 18:
		n.now = max(n.now, other.now.Add(op.Duration(-3*time.Second)))
		n.act("n1", op.Export, id, fmt.Sprintf(`{"network":%q,"to":"m1","expires":"%ds"}`, other.name, 1+w.random.IntN(8)))
	case roll < 36:
		w.answer(n, side)
	case roll < 42:
		wasLive := isLive(n.asset(id))
		if code := n.act("n1", op.Update, id, `{"state":"worked on"}`).Code; wasLive != (code == "") {
			return fmt.Errorf("an update of %s gave %q, and it was live: %v", id, code, wasLive)
		}
	case roll < 48:
		n.act("n1", []op.Name{op.Pack, op.Unpack, op.Unpack}[roll%3], id, `{"assets":["`+second+`"]}`)
	case roll < 66 && !w.cut[side]:
		w.inFlight[side] = append(w.inFlight[side], n.fetch(other)...)
		w.deliver(side)
	case roll < 86:
		w.deliver(side)
	case roll < 93:
		n.pass(time.Duration(1+w.random.IntN(2)) * time.Second)
	case roll < 96:
		w.cut[side] = !w.cut[side] && w.random.IntN(2) == 0
	case roll < 98:
		n.changeValidators()
	default:
		n.crash()
	}
	return w.check(false)
}

// answer accepts or declines an open offer, often within a millisecond of its deadline.
func (w *twoNetworks) answer(n *network, side int) {
	for _, ids := range w.ids {
		a := n.asset(ids[side])
		if a == nil || a.Offer == nil {
			continue
		}
		if w.random.IntN(3) == 0 {
			n.now = max(n.now, a.Offer.Expires-op.Time(w.random.IntN(2)))
		}
		name := []op.Name{op.Accept, op.Accept, op.Accept, op.Decline}[w.random.IntN(4)]
		w.seen[string(name)+" "+string(n.act("n1", name, a.Asset, "").Code)]++
		return
	}
}

func (w *twoNetworks) deliver(side int) {
	waiting := w.inFlight[side]
	if len(waiting) == 0 {
		return
	}
	i := w.random.IntN(len(waiting))
	proof := waiting[i]
	switch w.random.IntN(8) {
	case 0: // It stays, and comes again.
	case 1: // The relayer hides the packets, and calls every export overdue.
		proof.Packets, proof.Overdue = nil, nil
		for n := range w.networks[side].Head().Links[0].Sent {
			proof.Overdue = append(proof.Overdue, n+1)
		}
	case 2:
		proof.Received /= 2
	default:
		w.inFlight[side] = slices.Delete(waiting, i, i+1)
	}
	n, before := w.networks[side], w.networks[side].Head().Links[0]
	w.seen["proof "+string(n.submit(w.networks[1-side], proof))]++
	if after := n.Head().Links[0]; after.Outgoing < before.Outgoing && after.Received == before.Received {
		w.seen["freed by absence"]++
	}
}

func (w *twoNetworks) run(steps int) error {
	for i := range steps {
		if err := w.step(); err != nil {
			return fmt.Errorf("step %d: %w", i, err)
		}
	}
	for i := range 6 {
		w.networks[i%2].pass(time.Hour)
		for _, proof := range w.networks[i%2].fetch(w.networks[1-i%2]) {
			w.networks[i%2].submit(w.networks[1-i%2], proof)
		}
	}
	return w.check(true)
}

func TestAnAssetIsLiveInOneNetworkAtATime(t *testing.T) {
	seen := map[string]int{}
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) { assert.NoError(t, newTwoNetworks(t, seed, seen).run(400)) })
	}
	t.Log(seen)
	for _, what := range []string{
		"accept ", "accept closed", "decline ", "freed by absence", "proof ", "proof bad_proof", "proof replayed_proof", "proof proof_gap", "proof stale_proof",
	} {
		if seen[what] == 0 {
			t.Errorf("the seeds never led to %q: %v", what, seen)
		}
	}
}

func TestTheCheckerFailsWithoutTheLock(t *testing.T) {
	machine.RemoveExportLock(t)
	assert.ErrorContains(t, newTwoNetworks(t, 0, map[string]int{}).run(400), "is live in both networks")
}
