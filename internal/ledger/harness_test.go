package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/store"
)

const patience = 2 * time.Minute

// site is a node's directory, with its ledger while that runs.
type site struct {
	*Ledger
	t       *testing.T
	dir     string
	card    op.Card
	options Options
	broker  *store.Store
	port    net.Listener // keeps the consensus port from others while the ledger is stopped
}

// newSite makes a node's keys and card. sibling is another node of its member, if it has one.
func newSite(t *testing.T, card op.Card, sibling *site) *site {
	s := &site{t: t, dir: t.TempDir(), port: assert.Must(net.Listen("tcp", "127.0.0.1:0"))}
	card.Consensus = s.port.Addr().String()
	if sibling != nil {
		assert.NoError(t, WriteKey(filepath.Join(s.dir, MemberKeyFile), sibling.memberKey()))
	}
	s.card = assert.Must(Init(s.dir, card, nil))
	t.Cleanup(func() {
		s.halt()
		s.freePort()
	})
	return s
}

func (s *site) memberKey() []byte { return assert.Must(ReadKey(filepath.Join(s.dir, MemberKeyFile))) }

func (s *site) freePort() {
	if s.port != nil {
		_ = s.port.Close()
		s.port = nil
	}
}

// newNetwork makes n members with a validator each, and does not start them.
func newNetwork(t *testing.T, n int) ([]*site, op.Genesis) {
	var sites []*site
	var cards []op.Card
	for i := 1; i <= n; i++ {
		s := newSite(t, op.Card{Member: fmt.Sprint("m", i), Node: fmt.Sprint("n", i)}, nil)
		sites, cards = append(sites, s), append(cards, s.card)
	}
	genesis := assert.Must(op.NewGenesis(cards, time.Now()))
	for _, s := range sites {
		assert.NoError(t, Join(s.dir, genesis, nil))
	}
	return sites, genesis
}

func startAll(sites []*site) {
	for _, s := range sites {
		s.start()
	}
}

func (s *site) open() {
	s.broker = assert.Must(store.Open(filepath.Join(s.dir, "broker"), store.Options{}))
	opt := s.options
	opt.Dir, opt.Identity, opt.Journal, opt.Listen = s.dir, assert.Must(LoadIdentity(s.dir, "", "")), s.broker, s.card.Consensus
	if os.Getenv("WAYBILL_TEST_LOG") != "" {
		opt.Log = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelDebug})).With("node", s.card.Node)
	}
	s.Ledger = assert.Must(Open(opt))
}

func (s *site) start() {
	s.t.Helper()
	s.open()
	s.freePort()
	assert.Eventually(s.t, "the port is free", func() bool { return s.Start() == nil })
}

func (s *site) halt() {
	if s.Ledger == nil {
		return
	}
	assert.NoError(s.t, s.Close())
	assert.NoError(s.t, s.broker.Close())
	s.Ledger = nil
	if s.port == nil && s.card.Consensus != "" {
		s.port, _ = net.Listen("tcp", s.card.Consensus)
	}
}

func (s *site) prepare(r Request) Prepared {
	s.t.Helper()
	p, refusal := s.Prepare(r)
	if refusal != nil {
		s.t.Fatal(refusal)
	}
	return p
}

// enqueue journals ops without waiting for the ledger.
func (s *site) enqueue(requests ...Request) {
	s.t.Helper()
	assert.NoError(s.t, s.broker.UpdateSync(context.Background(), func(batch *store.Batch) {
		for _, r := range requests {
			if _, refusal := s.Submit(batch, s.prepare(r)); refusal != nil {
				s.t.Error(refusal)
			}
		}
	}))
}

func (s *site) context() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	s.t.Cleanup(cancel)
	return ctx
}

// commit does an op that must succeed, as an admin.
func (s *site) commit(name op.Name, subject, body string) (event op.Event) {
	s.t.Helper()
	outcomes, err := s.Do(s.context(), s.prepare(Request{Op: name, Subject: subject, Body: []byte(body), User: "u", Admin: true}))
	if err != nil {
		s.t.Fatalf("%s %s on %s: %v; %+v", name, subject, s.card.Node, err, s.Status())
	}
	assert.NoError(s.t, outcomes[0].Err())
	if outcomes[0].Event != nil {
		assert.NoError(s.t, json.Unmarshal(outcomes[0].Event, &event))
	}
	return event
}

// agree waits until all the sites have the same state, with nothing left in their journals.
func agree(t *testing.T, sites ...*site) {
	t.Helper()
	assert.Eventually(t, "all nodes have the same hash", func() bool {
		first := sites[0].Status()
		for _, s := range sites {
			status := s.Status()
			if status.Failure != "" {
				t.Fatalf("%s: %s", s.card.Node, status.Failure)
			}
			if status.AppHash != first.AppHash || status.Waiting > 0 {
				return false
			}
		}
		return true
	})
}

func jsonOf[T any](v T) string { return string(assert.Must(json.Marshal(v))) }
