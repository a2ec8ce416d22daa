package machine_test

// Networks that sign headers as consensus would, so that they can be linked without it.

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

// network has members m1 to m4. Its ops go through act.
type network struct {
	*chain
	t      testing.TB
	name   string
	states []*machine.State // after each block, from the genesis file on
}

func newNetwork(t testing.TB, name string) *network {
	genesis := fourMembers()
	genesis.Network = name
	n := &network{chain: newChain(genesis), t: t, name: name}
	n.record()
	t.Cleanup(func() { n.close() })
	return n
}

func linkedPair(t *testing.T) (a, b *network) {
	a, b = newNetwork(t, "a"), newNetwork(t, "b")
	a.link(b)
	b.link(a)
	return a, b
}

func (n *network) record() { n.states = append(n.states, n.Head().State) }

func (n *network) pass(d time.Duration) {
	n.now = n.now.Add(op.Duration(d))
	n.block()
	n.record()
}

// act commits an op of the user u, or for an op on the directory of an admin.
func (n *network) act(node string, name op.Name, subject, body string) row.Verdict {
	user := "u"
	if !name.OnAsset() {
		user = "admin"
	}
	defer n.record()
	return n.do(node, n.entryOf(user, name, subject, expand(body)))[0]
}

func (n *network) expect(code op.Code, node string, name op.Name, subject, body string) {
	n.t.Helper()
	if got := n.act(node, name, subject, body); got.Code != code {
		n.t.Fatalf("%s: %s %s %.200s: got %q (%s), want %q", n.name, name, subject, body, got.Code, got.Detail, code)
	}
}

func textOf[T any](v T) string { return string(assert.Must(json.Marshal(v))) }

func (n *network) carry(vote op.Vote) {
	n.t.Helper()
	for _, node := range []string{"n1", "n2", "n3"} {
		n.expect("", node, machine.CastVote, "", textOf(vote))
	}
}

func (n *network) link(other *network) {
	n.t.Helper()
	n.carry(op.Vote{Link: assert.Must(receipt.ProposeLink(other.genesis, receipt.Trust{}))})
}

// changeValidators gives m4 a second validator, or takes it away.
func (n *network) changeValidators() {
	n.t.Helper()
	d := n.Head().Directory
	order := fmt.Sprintf(`{"member":"m4","serial":%d,`, d.Member("m4").Serial+1)
	if d.Node("n5") != nil {
		n.expect("", "n1", machine.ChangeNode, "m4", order+`"remove":"n5"}`)
		return
	}
	n.expect("", "n1", machine.ChangeNode, "m4", order+`"add":CARD(m4,n5,n5)}`)
	n.expect("", "n5", machine.Ready, "", "")
}

// asset is nil if there is none.
func (n *network) asset(id string) (a *op.Asset) {
	if record, err := state.Read(n.Store, func(v state.View) (query.Record, error) { return query.Asset(v, id) }); err == nil {
		check(json.Unmarshal(record.State, &a))
	}
	return a
}

func validatorsOf(s *machine.State) (set []receipt.Validator) {
	for _, node := range s.Directory.Nodes {
		if node.Power > 0 {
			set = append(set, receipt.Validator{Key: node.Key, Power: node.Power})
		}
	}
	slices.SortFunc(set, func(a, b receipt.Validator) int {
		addressA, addressB := sha256.Sum256(a.Key[:]), sha256.Sum256(b.Key[:])
		return cmp.Or(cmp.Compare(b.Power, a.Power), bytes.Compare(addressA[:], addressB[:]))
	})
	return set
}

// header is that of a committed block. A change of validators takes effect two blocks after the one that makes it.
func (n *network) header(height int64) (receipt.Block, error) {
	next := receipt.Block{Validators: validatorsOf(n.states[height-1])}
	return n.signed(receipt.Block{
		Height: height, Time: n.states[height].Time.Std(), AppHash: n.states[height-1].Commitment.Hash(),
		NextValidators: next.ValidatorsHash(), Parts: 1, Validators: validatorsOf(n.states[max(0, height-2)]),
	}), nil
}

func (n *network) signed(b receipt.Block) receipt.Block {
	hash := b.Hash(n.name)
	vote := types.VoteSignBytes(n.name, &cmtproto.Vote{
		Type: cmtproto.PrecommitType, Height: b.Height, Timestamp: b.Time,
		BlockID: cmtproto.BlockID{Hash: hash[:], PartSetHeader: cmtproto.PartSetHeader{Total: b.Parts, Hash: b.PartsHash[:]}},
	})
	b.Validators = slices.Clone(b.Validators)
	for _, name := range n.Head().Commitment.Names {
		if i := slices.IndexFunc(b.Validators, func(v receipt.Validator) bool { return v.Key == name.Key }); i >= 0 {
			b.Validators[i].Time, b.Validators[i].Signature = b.Time, ed25519.Sign(keyOf(name.Node), vote)
		}
	}
	return b
}

// fetch is what a relayer of n gets from another network, and adds to it.
func (n *network) fetch(from *network) []receipt.LinkProof {
	request := client.ProofRequest{Network: n.name, Genesis: n.genesis.Hash()}
	l := n.Head().Link(from.name)
	if l != nil {
		request.Height, request.After = l.Height, l.Received
	}
	unsigned := read(from.chain, func(v state.View) (query.LinkProofs, error) { return query.ProveLink(v, request) })
	from.pass(0)
	proving := assert.Must(from.header(unsigned.Height + 1))
	proofs := assert.Must(unsigned.WithHeaders(proving, from.header))
	if last := &proofs[len(proofs)-1]; l != nil && last.Commitment != nil {
		last.Overdue = read(n.chain, func(v state.View) ([]uint64, error) {
			packets, _ := query.Overdue(v, l, last.Received, op.TimeOf(proving.Time))
			return packets, nil
		})
	}
	return proofs
}

func (n *network) submit(from *network, proof receipt.LinkProof) op.Code {
	return n.act("n1", machine.Relay, from.name, textOf(proof)).Code
}

func (n *network) relay(from *network) {
	n.t.Helper()
	for _, proof := range n.fetch(from) {
		n.expect("", "n1", machine.Relay, from.name, textOf(proof))
	}
}

// send takes an asset that m1/u holds to m1/u of another network, where it has the id there.
func (n *network) send(id string, to *network, there string) {
	n.t.Helper()
	n.expect("", "n1", op.Export, id, `{"network":"`+to.name+`","to":"m1"}`)
	to.relay(n)
	to.expect("", "n1", op.Accept, there, "")
	n.relay(to)
}

// openCrossings leaves a chain with an export that has not arrived, and with the first part of an offer.
func (c *chain) openCrossings(t testing.TB) {
	n, port := &network{chain: c, t: t, name: c.genesis.Network}, newNetwork(t, "port")
	port.now = c.now
	n.link(port)
	port.link(n)
	n.expect("", "n4", op.Create, "outbound", "")
	n.expect("", "n4", op.Export, "outbound", `{"network":"port","to":"m1"}`)
	port.expect("", "n1", op.Create, "inbound", `{"data":"`+strings.Repeat("x", 33_000)+`"}`)
	port.expect("", "n1", op.Export, "inbound", `{"network":"`+n.name+`","to":"m1"}`)
	proof := n.fetch(port)[0]
	proof.Packets, proof.PacketPath = proof.Packets[:1], read(port.chain, func(v state.View) (receipt.Path, error) {
		return tree.Prove(v, receipt.RowKey(row.OutboxKey(c.genesis.Hash(), 1))), nil
	})
	assert.Equal(t, n.submit(port, proof), "")
}
