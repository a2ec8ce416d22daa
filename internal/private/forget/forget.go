// Package forget erases a person from all the nodes of a member.
//
// Each part that keeps something about users registers an Eraser. An order, which is the request to erase
// one user, runs them twice on each node. The first round
// ends the user's sessions and logins. The second catches what the first set in motion, such as the deletions that come
// from siblings and the audit records of all this, and then purges the stores.
//
// An order stays in the broker's store, behind store.Forgetting, until every node has carried it out:
//
//	random id  ->  order, as JSON
package forget

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/store"
)

// Service is the name under which the mesh carries the orders.
const Service = "forget"

const (
	// settleTime is the pause between the two rounds. A node frees its outboxes of what has been acknowledged once a second.
	settleTime    = 1500 * time.Millisecond
	retryInterval = 2 * time.Second
	// A sibling is asked again while it is still at work, for this long in all.
	siblingTimeout = 5 * time.Minute
	answerTimeout  = 20 * time.Second
)

// Eraser removes what one part of a node keeps about a user, and adds to the result what it did and what it could not.
// It is called more than once for one order, so it must do no harm if there is nothing left. What it deletes from the
// broker's store is purged from the disk afterwards.
type Eraser func(ctx context.Context, user string, result *Result) error

// Result is what one node did.
type Result struct {
	Node       string         `json:"node"`
	Erased     map[string]int `json:"erased"` // how many of each thing, such as "sessions"
	NotReached []Gap          `json:"not_reached"`

	// Last is set in the second round, when what is still there will stay.
	Last bool `json:"-"`
}

// Gap is a place where the person may still be found.
type Gap struct {
	Node   string `json:"node,omitempty"` // "" if it is on no one node
	What   string `json:"what"`           // a stable word
	Detail string `json:"detail"`         // it never holds the name
}

// Count adds to what was erased.
func (r *Result) Count(what string, n int) { r.Erased[what] += n }

// Leave notes a place that could not be reached.
func (r *Result) Leave(what, format string, args ...any) {
	gap := Gap{Node: r.Node, What: what, Detail: fmt.Sprintf(format, args...)}
	if !slices.Contains(r.NotReached, gap) {
		r.NotReached = append(r.NotReached, gap)
	}
}

// Report is what an order did.
type Report struct {
	Complete   bool         `json:"complete"` // every node has carried it out
	Nodes      []NodeReport `json:"nodes"`
	NotReached []Gap        `json:"not_reached"`
}

// NodeReport is what one node erased.
type NodeReport struct {
	Node   string         `json:"node"`
	Erased map[string]int `json:"erased"`
}

// Siblings are the other nodes of this member.
type Siblings interface {
	Siblings() []string
	Call(ctx context.Context, node, service string, request []byte) ([]byte, error)
}

// Options configure New.
type Options struct {
	Store    *store.Store // the broker's
	Node     string
	Siblings Siblings
	Erasers  []Eraser                    // they run in this order
	Purge    func(context.Context) error // purges the node's other stores
	Log      *slog.Logger
}

// Forgetter gives and carries out orders. Its methods are safe for concurrent use.
type Forgetter struct {
	opt       Options
	rounds    chan *round // to Run
	executing sync.Mutex  // held while an order is executed

	mu     sync.Mutex
	served map[string]*round // by the id of a sibling's request, until its answer has been fetched
}

type order struct {
	User  string   `json:"user"`
	Nodes []string `json:"nodes"` // that have yet to carry it out
}

// New returns a Forgetter, which does nothing until Run is called.
func New(opt Options) *Forgetter {
	return &Forgetter{opt: opt, rounds: make(chan *round, maxWaitingRounds), served: map[string]*round{}}
}

// Run carries out rounds, and gives the stored orders again to the nodes that have not answered, until ctx ends.
func (f *Forgetter) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { f.runRounds(ctx) })
	for {
		if err := f.resume(ctx); err != nil && ctx.Err() == nil {
			f.opt.Log.Error("cannot finish forgetting a user, and will try again", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryInterval):
		}
	}
}

// Forget erases a user from this node and its siblings, and returns when the bytes have left the disks of those that
// answer. The others get the order when they are back.
func (f *Forgetter) Forget(ctx context.Context, user string) (*Report, error) {
	f.executing.Lock()
	defer f.executing.Unlock()
	key, o := store.Forgetting.Key(rand.Text()), order{User: user, Nodes: append([]string{f.opt.Node}, f.opt.Siblings.Siblings()...)}
	if err := f.save(key, o); err != nil {
		return nil, err
	}
	return f.execute(ctx, key, o)
}

func (f *Forgetter) resume(ctx context.Context) error {
	f.executing.Lock()
	defer f.executing.Unlock()
	orders := map[string]order{}
	err := f.opt.Store.ScanPrefix(store.Forgetting.Key(), func(key, value []byte) (bool, error) {
		var o order
		err := json.Unmarshal(value, &o)
		orders[string(key)] = o
		return true, err
	})
	for key, o := range orders {
		_, failure := f.execute(ctx, []byte(key), o)
		err = errors.Join(err, failure)
	}
	return err
}

func (f *Forgetter) save(key []byte, o order) error {
	value, err := json.Marshal(o)
	if err != nil {
		return err
	}
	return f.opt.Store.UpdateSync(context.Background(), func(batch *store.Batch) { batch.Set(key, value) })
}

// execute runs both rounds on the nodes of an order, and then stores what is left of it.
func (f *Forgetter) execute(ctx context.Context, key []byte, o order) (*Report, error) {
	listed := append(f.opt.Siblings.Siblings(), f.opt.Node)
	nodes := slices.DeleteFunc(slices.Clone(o.Nodes), func(node string) bool { return !slices.Contains(listed, node) })
	results, failures := make([]Result, len(nodes)), make([]error, len(nodes))
	f.runOnAll(ctx, nodes, request{User: o.User}, results, failures)
	if slices.Contains(failures, nil) {
		select {
		case <-ctx.Done():
		case <-time.After(settleTime):
		}
		f.runOnAll(ctx, nodes, request{User: o.User, Last: true}, results, failures)
	}
	report, left := reportOf(nodes, results, failures)
	switch {
	case len(left) == len(o.Nodes):
		return report, ctx.Err()
	case len(left) > 0:
		return report, f.save(key, order{User: o.User, Nodes: left})
	}
	f.opt.Store.Update(func(batch *store.Batch) {
		batch.Delete(key)
		batch.MarkForPurge(key, store.PrefixEnd(key))
	})
	return report, f.opt.Store.Purge(ctx)
}

// runOnAll runs a round on the nodes that have not failed, and adds to their results.
func (f *Forgetter) runOnAll(ctx context.Context, nodes []string, r request, results []Result, failures []error) {
	var running sync.WaitGroup
	for i, node := range nodes {
		if failures[i] != nil {
			continue
		}
		running.Go(func() {
			var result Result
			result, failures[i] = f.runOn(ctx, node, r)
			if failures[i] != nil {
				return
			}
			for what, n := range results[i].Erased {
				result.Count(what, n)
			}
			for _, gap := range results[i].NotReached {
				result.Leave(gap.What, "%s", gap.Detail)
			}
			results[i] = result
		})
	}
	running.Wait()
}

func reportOf(nodes []string, results []Result, failures []error) (report *Report, left []string) {
	report = &Report{Nodes: []NodeReport{}}
	for i, node := range nodes {
		if failures[i] != nil {
			left = append(left, node)
			report.NotReached = append(report.NotReached, Gap{node, "node", fmt.Sprintf(
				"it has not carried out the erasure (%v); this node keeps the name, and repeats the request until it has", failures[i])})
			continue
		}
		report.Nodes = append(report.Nodes, NodeReport{node, results[i].Erased})
		report.NotReached = append(report.NotReached, results[i].NotReached...)
	}
	report.Complete = len(left) == 0
	report.NotReached = append(report.NotReached,
		Gap{What: "backups", Detail: "backups and audit exports from before now still hold the user: delete them, and forget again after a restore"},
		Gap{What: "ledger", Detail: "events that name the user itself stay on every member's nodes: those that the first release wrote, " +
			"those from before it was in ledger.aliases, and any whose data holds the name"},
		Gap{What: "messages", Detail: "messages that the user sent stay with whoever has received them or has them queued, as do topics and payloads that name it"},
		Gap{What: "logs", Detail: "the nodes' logs may name the user, and are kept by whatever collects them"},
	)
	return report, left
}
