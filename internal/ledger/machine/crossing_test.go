package machine_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

const toB = `{"network":"b","to":"m1","expires":"1h"}`

func (n *network) lastResult(id string) (result op.ExportResult) {
	var event op.Event
	check(json.Unmarshal(read(n.chain, func(v state.View) (query.Record, error) { return query.Asset(v, id) }).Event, &event))
	check(json.Unmarshal(event.Body, &result))
	return result
}

func TestAPalletCrossesAndComesBack(t *testing.T) {
	a, b := linkedPair(t)
	a.expect("", "n1", op.Create, "p", `{"type":"pallet","state":"full","data":{"kg":300},"location":"dock"}`)
	a.expect("", "n1", op.Create, "c1", "")
	a.expect("", "n1", op.Create, "c2", "")
	a.expect("", "n1", op.Create, "crate", "")
	a.expect("", "n1", op.Pack, "p", `{"assets":["c1","c2"]}`)
	a.expect(op.InContainer, "n1", op.Export, "c1", toB)
	a.expect(op.NotHolder, "n2", op.Export, "p", toB)
	a.expect(op.NotLinked, "n1", op.Export, "p", `{"network":"z","to":"m1"}`)
	a.expect(op.Invalid, "n1", op.Export, "p", `{"to":"m1"}`)
	a.expect("", "n1", op.Export, "p", toB)
	for _, name := range []op.Name{op.Update, op.Withdraw, op.Close, op.Accept} {
		a.expect(op.Exported, "n1", name, "p", "")
		a.expect(op.Exported, "n1", name, "c1", "")
	}
	a.expect(op.Exported, "n1", op.Export, "p", toB)
	a.expect(op.Exported, "n1", op.Pack, "crate", `{"assets":["p"]}`)

	b.expect(op.Invalid, "n1", op.Create, "p@a", "")
	b.relay(a)
	p := b.asset("p@a")
	assert.Equal(t, fmt.Sprint(p.Type, " ", p.State, " ", p.Holder, " ", string(p.Data), " ", p.Contains, p.Offer.To), `pallet full network:a {"kg":300} 2 [m1]`)
	assert.DeepEqual(t, p.Location, a.asset("p").Location)
	assert.DeepEqual(t, *p.Origin, op.Origin{
		Network: "a", Asset: "p", Version: 3, Seq: a.asset("p").Export.Seq, Holder: "m1/u", Arrived: 1, Crossings: 1,
		Route: []op.Stop{{Network: "a", Asset: "p"}}, Offered: true,
	})
	b.expect(op.Exported, "n1", op.Update, "c1@a", `{"state":"x"}`)
	b.expect(op.InContainer, "n1", op.Accept, "c1@a", "")
	b.expect(op.NotAddressee, "n2", op.Accept, "p@a", "")
	b.expect("", "n1", op.Accept, "p@a", "")
	a.relay(b)
	for _, id := range []string{"p", "c1", "c2"} {
		assert.Equal(t, fmt.Sprint(a.asset(id).Closed, " ", a.asset(id).MovedTo, " ", a.asset(id).Export), "true b <nil>")
	}
	assert.Equal(t, a.lastResult("p"), op.ExportResult{Network: "b", Asset: "p@a", Holder: "m1/u"})

	b.expect("", "n1", op.Unpack, "p@a", `{"assets":["c2@a"]}`)
	b.expect("", "n1", op.Create, "new", "")
	b.expect("", "n1", op.Pack, "p@a", `{"assets":["new"]}`)
	b.expect("", "n1", op.Update, "p@a", `{"data":{"kg":200}}`)
	b.send("p@a", a, "p")
	p = a.asset("p")
	assert.Equal(t, fmt.Sprint(p.Version, p.Closed, " ", p.Holder, " ", string(p.Data), " ", p.Contains), `6 false m1/u {"kg":200} 2`)
	assert.Equal(t, a.asset("c1").Parent+a.asset("new@b").Parent+a.asset("c2").MovedTo+b.asset("p@a").MovedTo, "ppba")
	a.expect("", "n1", op.Unpack, "p", `{"assets":["c1","new@b"]}`)
	assert.Equal(t, read(a.chain, func(v state.View) (row.Load, error) { return row.GetLoad(v, "p"), nil }), row.Load{})

	a.relay(b)
	b.relay(a)
	for _, l := range []op.Link{a.Head().Links[0], b.Head().Links[0]} {
		assert.Equal(t, fmt.Sprint(l.Outgoing, l.Incoming, l.Sent-l.Acknowledged), "0 0 0")
	}
}

func TestAnAssetGoesOnToAThirdNetworkAndHome(t *testing.T) {
	a, b := linkedPair(t)
	c := newNetwork(t, "c")
	for _, other := range []*network{a, b} {
		c.link(other)
		other.link(c)
	}
	a.expect("", "n1", op.Create, "p", "")
	a.send("p", b, "p@a")
	b.expect("", "n1", op.Export, "p@a", `{"network":"c","to":"m1"}`)
	assert.Equal(t, len(a.fetch(b)[0].Packets), 0)
	assert.Equal(t, a.submit(b, c.fetch(b)[0]), op.BadProof)
	c.relay(b)
	c.expect("", "n1", op.Accept, "p@a@b", "")
	c.send("p@a@b", a, "p")
	assert.Equal(t, fmt.Sprint(a.asset("p").Origin.Crossings, a.asset("p").Origin.Route), "3 []")

	// b has not heard yet that c accepted, so it cannot take the asset again.
	a.expect("", "n1", op.Export, "p", toB)
	b.relay(a)
	a.relay(b)
	assert.Equal(t, a.lastResult("p").Code, op.Exists)
	b.relay(c)
	a.send("p", b, "p@a")
}

func TestAnExportThatFailsFreesItsAsset(t *testing.T) {
	for name, c := range map[string]struct {
		code op.Code
		end  func(a, b *network)
	}{
		"declined": {op.Declined, func(a, b *network) {
			b.relay(a)
			b.expect("", "n1", op.Decline, "p@a", "")
		}},
		"not accepted in time": {op.Expired, func(a, b *network) {
			b.relay(a)
			b.now = b.now.Add(op.Duration(time.Hour))
			b.expect(op.Closed, "n1", op.Accept, "p@a", "")
		}},
		"arrives late": {op.Expired, func(a, b *network) {
			b.pass(time.Hour)
			b.relay(a)
		}},
		"never arrives": {op.Expired, func(a, b *network) {
			a.pass(2 * time.Hour) // The source's clock frees nothing.
			a.relay(b)
			a.expect(op.Exported, "n1", op.Update, "p", "")
			b.pass(time.Hour)
		}},
		"breaks the destination's schema": {op.ModelViolation, func(a, b *network) {
			b.expect("", "n1", machine.PutModel, "pallet", `{"schema":{"required":["sscc"]}}`)
			b.relay(a)
		}},
		"breaks the destination's custody": {op.ModelViolation, func(a, b *network) {
			b.expect("", "n1", machine.PutModel, "pallet", `{"custody":[{"from":"network:a","to":"m2"}]}`)
			b.relay(a)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := linkedPair(t)
			a.expect("", "n1", op.Create, "p", `{"type":"pallet"}`)
			a.expect("", "n1", op.Create, "c", "")
			a.expect("", "n1", op.Pack, "p", `{"assets":["c"]}`)
			a.expect("", "n1", op.Export, "p", toB)
			c.end(a, b)
			a.relay(b)
			assert.Equal(t, a.lastResult("p").Code, c.code)
			a.expect("", "n1", op.Update, "c", `{"state":"free"}`)
			b.relay(a)
			assert.Equal(t, isLive(b.asset("p@a")) || isLive(b.asset("c@a")), false)
			assert.Equal(t, b.Head().Links[0].Incoming+a.Head().Links[0].Outgoing, 0)

			b.expect("", "n1", machine.PutModel, "pallet", `{}`)
			a.now = max(a.now, b.now)
			a.send("p", b, "p@a")
			assert.Equal(t, b.asset("c@a").Parent, "p@a")
		})
	}
}

func TestCustodyGovernsExports(t *testing.T) {
	a, b := linkedPair(t)
	a.expect("", "n1", machine.PutModel, "car", `{"write_once":["/vin"],"custody":[
		{"from":"m1","to":"network:b","state":"built","sets":"shipped"},{"from":"network:b","to":"m1","sets":"returned"}]}`)
	a.expect("", "n1", op.Create, "car", `{"type":"car","data":{"vin":1}}`)
	a.expect("", "n1", op.Create, "box", "")
	a.expect("", "n1", op.Pack, "box", `{"assets":["car"]}`)
	a.expect(op.ModelViolation, "n1", op.Export, "box", toB)
	a.expect("", "n1", op.Update, "car", `{"state":"built"}`)
	a.send("box", b, "box@a")
	assert.Equal(t, a.asset("car").State, "shipped")

	b.expect("", "n1", op.Update, "car@a", `{"data":{"vin":2}}`)
	b.expect("", "n1", op.Export, "box@a", `{"network":"a","to":"m1"}`)
	a.relay(b)
	b.relay(a)
	assert.Equal(t, b.lastResult("box@a").Code, op.ModelViolation)
	b.expect("", "n1", op.Update, "car@a", `{"data":{"vin":1}}`)
	b.send("box@a", a, "box")
	assert.Equal(t, a.asset("car").State, "returned")
}

func TestPrivateValuesCrossAsDigestsThatNoNamesakeOwns(t *testing.T) {
	a, b := linkedPair(t)
	digest := op.Hash{1}
	a.expect("", "n1", op.Create, "p", fmt.Sprintf(`{"private":{"price":{"digest":"%s","readers":["m2"]}}}`, digest))
	a.send("p", b, "p@a")
	price := b.asset("p@a").Private["price"]
	assert.Equal(t, fmt.Sprint(price.Digest == digest, " ", price.Writer, price.Readers), "true m1@a[m1@a m2@a]")
	b.expect(op.Forbidden, "n1", op.Erase, "p@a", `{"private":["price"]}`)
	a.expect("", "n1", op.Erase, "p", `{"private":["price"]}`)
	b.send("p@a", a, "p")
	price = a.asset("p").Private["price"]
	assert.Equal(t, fmt.Sprint(price.Erased, " ", price.Writer), "true m1")
}

func TestASignedExportNamesItsDestination(t *testing.T) {
	a, b := linkedPair(t)
	a.expect("", "n1", op.Create, "p", "")
	a.expect("", "n1", machine.Register, "u", `{"key":KEY(u)}`)
	verdicts := a.do("n2", a.entryOf("jws:m1/u:u:1h", op.Export, "p", `{"op_id":"1","network":"b","to":"m1"}`))
	a.record()
	assert.Equal(t, verdicts[0].Detail, "")
	assert.Contains(t, string(read(a.chain, func(v state.View) (query.Record, error) { return query.Asset(v, "p") }).Event), `network":"b"`)
	b.relay(a)
	assert.Equal(t, b.asset("p@a").Arriving(), true)
}

func TestALargePalletCrossesInSeveralProofs(t *testing.T) {
	a, b := linkedPair(t)
	a.expect("", "n1", op.Create, "p", "")
	for i := range 10 {
		a.expect("", "n1", op.Create, fmt.Sprint("c", i), `{"data":"`+strings.Repeat("x", 50_000)+`"}`)
		a.expect("", "n1", op.Pack, "p", fmt.Sprintf(`{"assets":["c%d"]}`, i))
	}
	a.expect("", "n1", op.Export, "p", toB)
	proofs := b.fetch(a)
	assert.Equal(t, b.submit(a, proofs[1]), op.ProofGap)
	assert.Equal(t, b.submit(a, proofs[0]), "")
	assert.Equal(t, b.asset("p@a") == nil, true)
	b.crash()
	b.relay(a)
	assert.Equal(t, len(b.asset("c9@a").Data), 50_002)
	assert.Equal(t, b.asset("p@a").Contains, 10)
}

func TestABadProofChangesNothingAndIsCharged(t *testing.T) {
	a, b := linkedPair(t)
	a.expect("", "n1", op.Create, "p", "")
	a.expect("", "n1", op.Export, "p", toB)
	old := b.fetch(a)[0]
	a.changeValidators()
	a.pass(time.Second)
	proofs := b.fetch(a)
	assert.Equal(t, len(proofs), 2)
	refused := func(code op.Code, network string, proof receipt.LinkProof, alter func(*receipt.LinkProof)) {
		t.Helper()
		var altered receipt.LinkProof
		check(json.Unmarshal([]byte(textOf(proof)), &altered))
		alter(&altered)
		before := b.Head().State
		b.expect(code, "n1", machine.Relay, network, textOf(altered))
		assert.DeepEqual(t, b.Head().Links, before.Links)
		assert.Equal(t, b.Head().Commitment.Seq, before.Commitment.Seq)
		assert.Equal(t, b.Head().Used["m1"]-before.Used["m1"] > int64(len(textOf(altered))), true)
	}
	unaltered := func(*receipt.LinkProof) {}
	refused(op.NotLinked, "z", old, unaltered)
	refused(op.ProofGap, "a", proofs[1], unaltered)
	for _, alter := range []func(*receipt.LinkProof){
		func(p *receipt.LinkProof) { p.Headers = nil },
		func(p *receipt.LinkProof) { p.Commitment = nil },
		func(p *receipt.LinkProof) { p.Commitment.Seq++ },
		func(p *receipt.LinkProof) { p.Received++ },
		func(p *receipt.LinkProof) { p.First = 0 },
		func(p *receipt.LinkProof) { p.Packets[0][len(p.Packets[0])-1]++ },
		func(p *receipt.LinkProof) { p.Packets = append(p.Packets, p.Packets[0]) },
		func(p *receipt.LinkProof) { p.Headers[0].Time = p.Headers[0].Time.Add(time.Hour) },
		func(p *receipt.LinkProof) { p.Headers[0] = b.signed(p.Headers[0]) }, // The same keys sign for another network.
		func(p *receipt.LinkProof) {
			for i := range 2 {
				p.Headers[0].Validators[i].Signature, p.Headers[0].Validators[i].Time = nil, time.Time{}
			}
		},
	} {
		refused(op.BadProof, "a", old, alter)
	}
	b.expect(op.BadProof, "n1", machine.Relay, "a", `{"headers":7}`)
	b.relay(a)
	refused(op.ReplayedProof, "a", proofs[1], unaltered)
	refused(op.StaleProof, "a", old, unaltered)

	// A relayer cannot free an export that has arrived, however late it is.
	b.expect("", "n1", op.Accept, "p@a", "")
	b.pass(2 * time.Hour)
	lie := a.fetch(b)[0]
	lie.Packets, lie.Overdue = nil, []uint64{1, 2, 0}
	assert.Equal(t, a.submit(b, lie), "")
	a.expect(op.Exported, "n1", op.Update, "p", "")
}

func TestConflictingHeadersFreezeALinkUntilAVote(t *testing.T) {
	a, b := linkedPair(t)
	a.expect("", "n1", op.Create, "p", "")
	a.expect("", "n1", op.Export, "p", toB)
	b.relay(a)
	genuine := assert.Must(a.header(b.Head().Link("a").Height))
	fork := genuine
	fork.AppHash[0]++
	assert.Equal(t, b.submit(a, receipt.LinkProof{Headers: []receipt.Block{fork}}), op.BadProof)
	assert.Equal(t, b.submit(a, receipt.LinkProof{Headers: []receipt.Block{a.signed(fork)}}), "")
	assert.Equal(t, b.Head().Link("a").State, op.LinkFrozen)
	assert.Equal(t, b.submit(a, b.fetch(a)[0]), op.Frozen)
	b.expect(op.Frozen, "n1", op.Accept, "p@a", "")

	b.expect(op.Frozen, "n1", machine.CastVote, "", textOf(op.Vote{Link: assert.Must(receipt.ProposeLink(a.genesis, receipt.Trust{}))}))
	b.carry(op.Vote{Link: assert.Must(receipt.ProposeLink(a.genesis, genuine.Trust("a")))})
	b.relay(a)
	b.expect("", "n1", op.Accept, "p@a", "")
	a.relay(b)
	assert.Equal(t, a.asset("p").MovedTo, "b")

	// So do two older headers in one proof.
	first := assert.Must(b.header(2))
	second := first
	second.AppHash[0]++
	assert.Equal(t, a.submit(b, receipt.LinkProof{Headers: []receipt.Block{first, b.signed(second)}}), "")
	assert.Equal(t, a.Head().Link("b").Conflict, 2)
}

func TestALinkNeedsVotesAndFreshHeaders(t *testing.T) {
	a, b := newNetwork(t, "a"), newNetwork(t, "b")
	vote := textOf(op.Vote{Link: assert.Must(receipt.ProposeLink(b.genesis, receipt.Trust{}))})
	b.expect(op.Invalid, "n1", machine.CastVote, "", vote)
	a.expect(op.NotFound, "n1", machine.CastVote, "", `{"unlink":"b"}`)
	for _, node := range []string{"n1", "n2", "n2"} {
		a.expect("", node, machine.CastVote, "", vote)
	}
	assert.Equal(t, len(a.Head().Links), 0)
	a.link(b)
	assert.Equal(t, len(a.Head().LinkVotes), 0)
	namesake := b.genesis
	namesake.Time++
	a.expect(op.Exists, "n1", machine.CastVote, "", textOf(op.Vote{Link: assert.Must(receipt.ProposeLink(namesake, receipt.Trust{}))}))

	old := a.fetch(b)[0]
	for range 3 {
		a.pass(op.TrustingPeriod / 2)
		b.pass(op.TrustingPeriod / 2)
		a.relay(b)
	}
	assert.Equal(t, a.submit(b, old), op.StaleProof)
	a.expect("", "n1", op.Create, "p", "")
	a.expect("", "n1", op.Export, "p", toB) // b has never linked a.
	a.pass(op.TrustingPeriod)
	b.pass(op.TrustingPeriod)
	assert.Equal(t, a.submit(b, a.fetch(b)[0]), op.Lapsed)
	a.carry(op.Vote{Unlink: "b"})
	assert.Equal(t, a.submit(b, a.fetch(b)[0]), op.NotLinked)
	a.expect(op.Exported, "n1", op.Update, "p", "")
	a.link(b)
	a.relay(b)
	a.expect("", "n1", op.Update, "p", "")
}

func TestNothingCrossesALinkWithTheWrongGenesisFileUntilItIsReplaced(t *testing.T) {
	a, b := newNetwork(t, "a"), newNetwork(t, "b")
	altered := a.genesis
	altered.Time++
	wrong := op.Vote{Link: assert.Must(receipt.ProposeLink(altered, receipt.Trust{}))}
	right := op.Vote{Link: assert.Must(receipt.ProposeLink(a.genesis, receipt.Trust{}))}
	a.link(b)
	b.carry(wrong)
	a.expect("", "n1", op.Create, "p", "")
	a.expect("", "n1", op.Export, "p", toB)
	assert.Equal(t, b.submit(a, b.fetch(a)[0]), op.BadProof)
	b.expect(op.NotFound, "n1", op.Accept, "p@a", "")
	b.pass(time.Hour)
	a.relay(b)
	assert.Equal(t, a.lastResult("p").Code, op.Expired)

	// An open export keeps the link from being replaced.
	b.expect("", "n1", op.Create, "q", "")
	b.expect("", "n1", op.Export, "q", `{"network":"a","to":"m1","expires":"1h"}`)
	b.carry(op.Vote{Unlink: "a"})
	b.expect(op.Exists, "n1", machine.CastVote, "", textOf(right))
	b.carry(wrong)
	a.pass(3 * time.Hour)
	b.pass(2 * time.Hour)
	absence := b.fetch(a)[0]
	absence.Packets = nil
	assert.Equal(t, b.submit(a, absence), "")
	assert.Equal(t, b.lastResult("q").Code, op.Expired)

	b.expect(op.Exists, "n1", machine.CastVote, "", textOf(right))
	b.carry(op.Vote{Unlink: "a"})
	b.carry(right)
	assert.Equal(t, len(read(b.chain, func(v state.View) ([]byte, error) { return v.Get(row.OutboxKey(altered.Hash(), 1)), nil })), 0)
	b.relay(a)
	assert.Equal(t, isLive(b.asset("p@a")), false)
	a.send("p", b, "p@a")
	b.send("q", a, "q@b")

	b.carry(op.Vote{Unlink: "a"})
	b.expect(op.Exists, "n1", machine.CastVote, "", textOf(wrong))
}

func TestAnExportsEventsNameItsDestination(t *testing.T) {
	a, _ := linkedPair(t)
	a.expect("", "n1", op.Create, "p", "")
	a.expect("", "n1", op.Create, "c", "")
	a.expect("", "n1", op.Pack, "p", `{"assets":["c"]}`)
	a.expect("", "n1", op.Export, "p", toB)
	assert.Equal(t, a.lastResult("p").Network, "b")
	assert.Equal(t, a.lastResult("c").Network, "b")
}

func TestASnapshotCarriesOpenCrossings(t *testing.T) {
	a, b := linkedPair(t)
	a.expect("", "n1", op.Create, "p", "")
	a.expect("", "n1", op.Create, "c", "")
	a.expect("", "n1", op.Pack, "p", `{"assets":["c"]}`)
	a.expect("", "n1", op.Export, "p", toB)
	b.relay(a)
	for _, n := range []*network{a, b} {
		fresh := newChain(n.genesis)
		read(n.chain, func(v state.View) (bool, error) {
			return true, fresh.Import(v.Export, state.Trusted{Height: v.Height, Time: v.Time, AppHash: v.Commitment.Hash()})
		})
		n.close()
		n.Store, n.fs = fresh.Store, fresh.fs
	}
	b.pass(time.Hour)
	assert.Equal(t, b.asset("c@a").Closed, true)
	a.relay(b)
	a.expect("", "n1", op.Update, "c", "")
}
