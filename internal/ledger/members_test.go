package ledger

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
)

// change submits an order, signed with the member key that owner has.
func (s *site) change(owner *site, c op.NodeChange) {
	s.t.Helper()
	d, _ := s.Directory()
	c.Network, c.Member = d.Network, assert.Must(LoadIdentity(owner.dir, "", "")).Card.Member
	c.Serial = d.Member(c.Member).Serial + 1
	s.commit(machine.ChangeNode, "", jsonOf(c.Sign(owner.memberKey())))
}

// join starts a node with the genesis file and what one seed tells it.
func (s *site) join(seed *site) {
	assert.NoError(s.t, Join(s.dir, seed.Identity().Genesis, nil))
	s.start()
	s.AddPeers(seed.Peers())
}

func (s *site) awaitPower(of *site) {
	s.t.Helper()
	assert.Eventually(s.t, of.card.Node+" votes", func() bool {
		d, _ := s.Directory()
		node := d.NodeByKey(of.card.Key)
		return node != nil && node.Power > 0
	})
}

func TestANetworkGrowsAndShrinksWithOpsFlowing(t *testing.T) {
	t.Parallel()
	sites, genesis := newNetwork(t, 1)
	n1 := sites[0]
	n1.start()
	n1.commit(op.Create, "flow", "")
	flowed := n1.keepUpdating("flow")
	var receipts []*receipt.Receipt
	stage := func(s *site) {
		t.Helper()
		event := s.commit(op.Create, fmt.Sprint("stage", len(receipts)), `{"data":{"note":"<kept>"}}`)
		receipts = append(receipts, assert.Must(s.EventReceipt(s.context(), event.Asset, 1)))
	}
	stage(n1)

	for i := 2; i <= 4; i++ {
		s := newSite(t, op.Card{Member: fmt.Sprint("m", i), Node: fmt.Sprint("n", i)}, nil)
		for _, voter := range sites {
			voter.commit(machine.CastVote, "", jsonOf(op.Vote{Admit: &s.card}))
		}
		sites = append(sites, s)
		if d, _ := n1.Directory(); i == 2 && d.Node("n2").Power != 0 {
			t.Fatal("n2 has power before it has started")
		}
		s.join(sites[i-2])
		n1.awaitPower(s)
		stage(s)
	}

	follower, stranger := newSite(t, op.Card{Member: "m2", Node: "f", Follower: true}, sites[1]), newSite(t, op.Card{Member: "x", Node: "x"}, nil)
	rekeyed := newSite(t, op.Card{Member: "m3", Node: "n3"}, sites[2])
	n1.change(sites[1], op.NodeChange{Add: &follower.card})
	n1.change(sites[2], op.NodeChange{Rekey: &rekeyed.card})
	for _, s := range []*site{stranger, follower, rekeyed} {
		s.join(sites[3])
	}
	stage(follower)
	n1.awaitPower(rekeyed)
	stage(rekeyed)

	for _, voter := range []*site{n1, sites[1], rekeyed} {
		voter.commit(machine.CastVote, "", `{"expel":"m4"}`)
	}
	stage(n1)
	assert.Eventually(t, "only directory keys are connected", func() bool { return sites[2].Status().Peers == 0 && n1.Status().Peers == 3 })
	updates := flowed()
	agree(t, n1, sites[1], rekeyed, follower)
	if got := assert.Must(follower.Asset("flow")).Version; got != updates+1 || follower.Status().Validator || stranger.Status().Height != 0 {
		t.Errorf("version %d after %d updates; the follower: %+v; the stranger: %+v", got, updates, follower.Status(), stranger.Status())
	}

	assert.NoError(t, n1.Anchor(n1.context(), op.Anchor{Epoch: 1 << 60, Seq: 7, Hash: op.Hash{1}}))
	receipts = append(receipts, assert.Must(n1.AnchorReceipt(n1.context(), "n1", 1<<60, 7)),
		assert.Must(follower.StateReceipt(n1.context(), "absent")), assert.Must(follower.StateReceipt(n1.context(), "stage1")))
	checkReceipts(t, genesis, receipts)
}

// keepUpdating commits one update after another, each on the version before, until stop is called.
func (s *site) keepUpdating(id string) (stop func() (updates uint64)) {
	var stopped atomic.Bool
	var count uint64
	var done sync.WaitGroup
	done.Go(func() {
		for ; !stopped.Load(); count++ {
			p, _ := s.Prepare(Request{Op: op.Update, Subject: id, User: "u", Body: fmt.Appendf(nil, `{"if_version":%d}`, count+1)})
			if outcomes, err := s.Do(s.context(), p); err != nil || outcomes[0].Code != "" {
				s.t.Errorf("update %d: %v, %+v", count, err, outcomes)
				return
			}
			time.Sleep(100 * time.Millisecond) // a pace that leaves newcomers few blocks to fetch
		}
	})
	stop = func() uint64 {
		stopped.Store(true)
		done.Wait()
		return count
	}
	s.t.Cleanup(func() { stop() })
	return stop
}

func checkReceipts(t *testing.T, genesis op.Genesis, receipts []*receipt.Receipt) {
	verify := func(file []byte, trust receipt.Trust) (*receipt.Proven, error) {
		r, err := receipt.Parse(file)
		if err != nil {
			return nil, err
		}
		return receipt.Verify(r, genesis, trust)
	}
	var last *receipt.Proven
	for i, r := range receipts {
		file := assert.Must(json.MarshalIndent(r, "", "  "))
		proven, err := verify(file, receipt.Trust{})
		if err != nil || proven.Kind != r.Kind || len(proven.Signers) == 0 {
			t.Fatalf("receipt %d: %+v, %v", i, proven, err)
		}
		if last != nil && last.Height <= proven.Height {
			assert.Must(verify(file, last.Trust))
		}
		if _, err := verify(file, receipt.Trust{Height: proven.Height, Hash: op.Hash{1}}); err == nil {
			t.Errorf("receipt %d passes through a false point", i)
		}
		// Each stage's receipt has its first values altered, and the last has all of them.
		values := regexp.MustCompile(`(?m)(": "?|^ +")([a-zA-Z0-9]).*[^\[{:]$`).FindAllSubmatchIndex(file, -1)
		if i < len(receipts)-1 {
			values = values[:20]
		}
		for _, value := range values {
			altered, at := slices.Clone(file), value[4]
			altered[at] = map[bool]byte{false: '1', true: '2'}[altered[at] == '1']
			if got, err := verify(altered, receipt.Trust{}); err == nil && (got.Kind != receipt.OfAbsence || got.Asset == r.Asset) {
				t.Errorf("receipt %d passes with %q", i, altered[at-20:value[1]])
			}
		}
		last = proven
	}
	final := receipts[len(receipts)-1]
	if fmt.Sprint(last.Signers) != "[m1/n1 m2/n2 m3/n3]" || len(final.Changes) != 6 {
		t.Errorf("the last receipt has %d changes and the signers %v", len(final.Changes), last.Signers)
	}
	for name, alter := range map[string]func(*receipt.Receipt){
		"a change left out":    func(r *receipt.Receipt) { r.Changes = r.Changes[1:] },
		"an asset called away": func(r *receipt.Receipt) { r.Kind, r.State = receipt.OfAbsence, nil },
		"two thirds' signatures": func(r *receipt.Receipt) {
			r.Block.Validators[0] = receipt.Validator{Key: r.Block.Validators[0].Key, Power: op.MemberPower}
		},
	} {
		r := assert.Must(receipt.Parse([]byte(jsonOf(final))))
		alter(r)
		if _, err := receipt.Verify(r, genesis, receipt.Trust{}); err == nil {
			t.Errorf("a receipt with %s passes", name)
		}
	}
}

func TestALyingProposerChangesNothing(t *testing.T) {
	t.Parallel()
	sites, genesis := newNetwork(t, 4)
	key := assert.Must(ReadKey(sites[3].dir + "/" + NodeKeyFile))
	pack := func(node string, entry machine.Entry) []byte {
		return (&machine.Pack{Node: node, Epoch: 1, First: 1, Entries: [][]byte{entry.Append(nil)}}).Sign(genesis.Network, key)
	}
	closing := machine.Entry{Admin: true, Op: op.Close, Subject: "a", User: "u"}
	var seen [][]byte
	var lies atomic.Int64
	sites[3].options.hooks.Propose = func(txs [][]byte) [][]byte {
		if seen = append(seen, txs...); slices.ContainsFunc(seen, func(tx []byte) bool { return len(tx) > 64 }) {
			lies.Add(1)
		}
		forged := [][]byte{{}, []byte("garbage"), {1, 'p', 0xff}, pack("n1", closing), pack("n9", closing), pack("n4", closing)}
		for _, tx := range seen {
			altered := slices.Clone(tx)
			altered[len(tx)/3] ^= 1
			forged = append(forged, altered, tx, tx[:len(tx)-1], tx)
		}
		return forged
	}
	startAll(sites)
	sites[0].commit(op.Create, "a", "")
	updates := uint64(0)
	for ; lies.Load() < 3; updates++ {
		// The liar's own ops give it something to replay, whichever blocks it proposes.
		sites[3].enqueue(Request{Op: op.Close, Subject: "a", User: "u"})
		sites[0].commit(op.Update, "a", "")
	}
	agree(t, sites...)
	for _, s := range sites {
		if a := assert.Must(s.Asset("a")); a.Version != updates+1 || s.Seq() != updates+1 {
			t.Errorf("%s has %s after %d updates", s.card.Node, a.State, updates)
		}
	}
}
