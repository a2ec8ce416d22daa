package ledger

// This node's part in an upgrade of the rules: saying which it can run, and casting its member's vote. Both are signals
// that bypass the journal (see machine.Signal). A vote is kept in the broker's store, so that it survives a restart:
//
//	store.LedgerJournal | 'v' | network | 0 | retry key -> version (8 bytes)

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/store"
)

// A signal that has not been committed is sent again, at first soon and then less often.
const (
	firstSignalRetry = time.Second
	lastSignalRetry  = 30 * time.Second
)

// ballot is the version of the rules that this node's admins have voted for, or 0.
type ballot struct{ version atomic.Int64 }

func (b *ballot) raise(version int) {
	for old := b.version.Load(); old < int64(version) && !b.version.CompareAndSwap(old, int64(version)); {
		old = b.version.Load()
	}
}

func (l *Ledger) voteKey(retryKey []byte) []byte {
	return store.LedgerJournal.Key("v", l.opt.Identity.Genesis.Network, "\x00", string(retryKey))
}

func (l *Ledger) loadBallot() error {
	return l.opt.Journal.ScanPrefix(l.voteKey(nil), func(_, version []byte) (bool, error) {
		l.ballot.raise(int(row.Number(version)))
		return true, nil
	})
}

// rulesVotedFor is the version that the body of a vote names, or 0 if it is a vote for something else.
func (l *Ledger) rulesVotedFor(r Request) (int, *op.Refusal) {
	body, _ := parse.Object(r.Body) // The machine has read it.
	field := body.Field("rules")
	if field.Kind == canon.Absent {
		return 0, nil
	}
	version, err := strconv.Atoi(field.Text)
	card := l.opt.Identity.Card
	if self := l.self(l.state.Head().Directory); self != nil {
		card.Follower = self.Follower
	}
	switch {
	case !r.Admin:
		return 0, op.Refuse(op.Forbidden, "only an admin may do that: name the user in auth.admins")
	case len(body.Without("op_id").Items) > 1:
		return 0, op.Refuse(op.Invalid, "a vote on the rules has no other field than rules")
	case field.Kind != canon.Number || err != nil || version < 1:
		return 0, op.Refuse(op.Invalid, "rules must be a whole number from 1, such as %d", op.Rules)
	case version > op.Rules:
		return 0, op.Refuse(op.Invalid, "this node runs up to rules %d, and cannot vote for rules %d: upgrade its binary first", op.Rules, version)
	case card.Follower:
		return 0, op.Refuse(op.Forbidden, "%s is a follower: vote through a validator of %s", card.Node, card.Member)
	}
	return version, nil
}

// voteForRules is Do for a vote on the rules.
func (l *Ledger) voteForRules(ctx context.Context, p Prepared) ([]Outcome, error) {
	if p.rules > l.state.Head().Rules {
		err := l.opt.Journal.UpdateSync(context.WithoutCancel(ctx), func(batch *store.Batch) {
			batch.Set(l.voteKey(p.item.RetryKey), row.Key{}.Number(uint64(p.rules)))
		})
		if err != nil {
			return nil, err
		}
		l.ballot.raise(p.rules)
	}
	for {
		changed := l.Changed()
		counted, err := l.signalled(machine.VotesFor, p.rules)
		outcomes := []Outcome{{OpID: p.OpID, Waiting: !counted}}
		if counted || err != nil {
			return outcomes, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return outcomes, ctx.Err()
		case <-l.ctx.Done():
			return outcomes, context.Canceled
		}
	}
}

// outcomeOfVote is Outcome for a vote on the rules.
func (l *Ledger) outcomeOfVote(retryKey []byte, opID string) (Outcome, bool, error) {
	version, found, err := l.opt.Journal.Get(l.voteKey(retryKey))
	if !found {
		return Outcome{}, false, err
	}
	counted, err := l.signalled(machine.VotesFor, int(row.Number(version)))
	return Outcome{OpID: opID, Waiting: !counted}, true, err
}

// signalled reports whether the ledger has this node's signal for a version, or needs it no more.
func (l *Ledger) signalled(signal machine.Signal, version int) (bool, error) {
	return state.Read(l.state, func(v state.View) (bool, error) {
		return v.Rules >= version || signal.Given(v, l.opt.Identity.Card.Node, version), nil
	})
}

// sendSignals runs until the newest rules that this binary has are in force.
func (l *Ledger) sendSignals() {
	if l.state.Head().Rules == op.Rules {
		return
	}
	senders := []signalSender{{signal: machine.CanRun}, {signal: machine.VotesFor}}
	for head := l.state.Head(); head.Rules < op.Rules; head = l.state.Head() {
		if self := l.self(head.Directory); self != nil && !self.Follower && l.engine.Online() && !l.engine.CatchingUp() {
			senders[0].send(l, op.Rules)
			senders[1].send(l, int(l.ballot.version.Load()))
		}
		select {
		case <-l.ctx.Done():
			return
		case <-time.After(pollInterval):
		}
	}
	head := l.state.Head()
	l.opt.Log.Info("the ledger has moved to newer rules", "rules", head.Rules, "since_height", head.RulesSince)
}

// signalSender sends one signal until the ledger has it.
type signalSender struct {
	signal  machine.Signal
	tx      []byte
	retry   time.Duration
	retryAt time.Time
}

func (s *signalSender) send(l *Ledger, version int) {
	if given, err := l.signalled(s.signal, version); given || err != nil || time.Now().Before(s.retryAt) {
		return
	}
	id := l.opt.Identity
	pack := s.signal.Pack(id.Card.Node, version)
	pack.Attempt = 2 * uint64(time.Now().UnixMicro())
	if s.tx != nil {
		l.engine.Withdraw(s.tx)
	}
	s.tx, s.retry = pack.Sign(id.Genesis.Network, id.Key), min(max(firstSignalRetry, 2*s.retry), lastSignalRetry)
	s.retryAt = time.Now().Add(s.retry)
	l.engine.Broadcast(s.tx)
}

// upgradeStatus is the tally for the next rules, or nil if neither this node nor any validator can run those.
func upgradeStatus(head *state.Head) *op.Upgrade {
	if head.Rules == op.Rules && len(head.Tally.NotReady) == head.Directory.Validators() {
		return nil
	}
	return &head.Tally
}

// Releases names the release of each node that is connected for consensus.
func (l *Ledger) Releases() map[string]string { return l.engine.Releases() }
