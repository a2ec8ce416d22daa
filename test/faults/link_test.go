//go:build interop && linux

package faults

// This file upgrades the ledger's rules, links the two networks, and sends pallets between them.

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/test/faults/check"
)

// palletsRarer is how many messages there are to a new pallet.
const palletsRarer = 30

// upgradeAndLink does what the members' admins would, each until its own node shows the result. n1 and n3 relay.
func (l *load) upgradeAndLink() {
	var home, abroad op.Genesis
	l.insist(func() (err error) { home, err = l.sites[3].client("").Genesis(l.ctx); return err })
	l.insist(func() (err error) { abroad, err = l.far.client("").Genesis(l.ctx); return err })
	isLinked := func(s op.LedgerStatus) bool { return len(s.Links) > 0 && s.Links[0].State == op.LinkActive }
	var admins sync.WaitGroup
	for _, s := range l.validators() {
		admins.Go(func() {
			c := s.client("")
			l.voteUntil(c, func(s op.LedgerStatus) bool { return s.Rules == op.Rules }, func() error { return c.Vote(l.ctx, op.Vote{Rules: op.Rules}) })
			l.voteUntil(c, isLinked, func() error { return c.Link(l.ctx, abroad, receipt.Trust{}) })
		})
	}
	far := l.far.client("")
	l.voteUntil(far, isLinked, func() error { return far.Link(l.ctx, home, receipt.Trust{}) })
	admins.Wait()
	for _, s := range []*site{l.sites[0], l.sites[2]} {
		l.insist(func() error { return s.client("").SetVia(l.ctx, abroad.Network, via(l.far)) })
	}
	l.insist(func() error { return far.SetVia(l.ctx, home.Network, via(l.sites[4], l.sites[0], l.sites[1])) })
	l.note(func(h *check.History) { h.Upgraded = true })
	l.linked.Store(true)
}

func via(sites ...*site) (v op.Via) {
	for _, s := range hostsOf(sites...) {
		v.URLs = append(v.URLs, fmt.Sprint("http://", s.address, ":", openHTTPPort))
	}
	return v
}

func (l *load) insist(try func() error) {
	for try() != nil && l.ctx.Err() == nil {
		sleep(l.ctx, retryPause)
	}
}

// voteUntil does not repeat a vote that has been committed.
func (l *load) voteUntil(c *client.Client, carried func(op.LedgerStatus) bool, vote func() error) {
	for voted := false; l.ctx.Err() == nil; sleep(l.ctx, 4*retryPause) {
		if status, err := c.Status(l.ctx); err == nil && carried(status.Ledger) {
			return
		}
		voted = voted || vote() == nil
	}
}

func (l *load) repeatOnceLinked(pause time.Duration, work func(r *rand.Rand, n int)) {
	done := 0
	l.repeat(pause, func(r *rand.Rand, _ int) {
		if l.linked.Load() {
			done++
			work(r, done)
		}
	})
}

// startShipping has a docker in each network, who goes on after the load has stopped, so that every export ends.
func (l *load) startShipping() {
	docker := l.sites[2]
	for _, s := range []*site{l.sites[0], l.sites[1], l.sites[4]} {
		l.repeatOnceLinked(palletsRarer*l.pause, l.shipper(s))
	}
	for _, ends := range [][2]*site{{l.far, docker}, {docker, l.far}} {
		r := rand.New(rand.NewPCG(l.seeds.Uint64(), 0))
		l.running.Go(func() {
			for ; l.ctx.Err() == nil; sleep(l.ctx, opsRarer*l.pause) {
				l.dock(r, ends[0], ends[1])
			}
		})
	}
}

// exportTo leaves some exports so little time that their deadline races with their acceptance.
func exportTo(r *rand.Rand, asset, network string, docker *site) op.Op {
	return op.Op{Op: op.Export, Asset: asset, Body: op.Body{
		Network: network, To: op.Addressees{op.Addressee(docker.member + "/docker")}, Expires: op.Duration(pick(r, 2*time.Second, time.Hour, time.Hour)),
	}}
}

// shipper exports a new pallet, and then tries to change it.
func (l *load) shipper(s *site) func(*rand.Rand, int) {
	c := s.client("shipper")
	return func(r *rand.Rand, n int) {
		status, err := c.Status(l.ctx)
		if err != nil || len(status.Ledger.Links) == 0 { // A restored node may not have the link yet.
			return
		}
		id := fmt.Sprint("pallet-", s.name, "-", n)
		for _, o := range []op.Op{
			{Op: op.Create, Asset: id, Body: op.Body{Type: "pallet"}}, exportTo(r, id, status.Ledger.Links[0].Network, l.far), {Op: op.Update, Asset: id, Body: op.Body{State: "changed"}},
		} {
			o.OpID = id + "-" + string(o.Op)
			l.submit(c, o)
		}
	}
}

// dock declines some of the pallets on offer, accepts the others, and sends some of those back. It ignores all failures:
// an offer that is left is seen again, and the checker reads what happened from the two ledgers.
func (l *load) dock(r *rand.Rand, here, there *site) {
	c := here.client("docker")
	var offers []op.Asset
	collect(c.Assets(l.ctx, client.AssetFilter{Type: "pallet", OfferedTo: op.Addressee(here.member + "/docker")}), &offers)
	var answers []op.Op
	for _, a := range offers {
		answer := pick(r, op.Accept, op.Accept, op.Decline)
		answers = append(answers, op.Op{Op: answer, Asset: a.Asset})
		if answer == op.Accept && !l.stopping.Load() && r.IntN(3) == 0 {
			answers = append(answers, exportTo(r, a.Asset, a.Origin.Network, there))
		}
	}
	if len(answers) > 0 {
		_, _ = c.SubmitAll(l.ctx, answers)
	}
}
