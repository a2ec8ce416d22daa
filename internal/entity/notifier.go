package entity

// This file sends notifications. A subscription has its own goroutine while any wait, so a receiver delays no other.
// A notification leaves its queue only once it has been answered, and so may arrive twice, but is not lost.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/entity/model"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

const (
	// The wait after a failure doubles from minRetryDelay up to maxRetryDelay. A new notification or a change of the
	// subscription cuts it short, but not below the minimum.
	minRetryDelay = 100 * time.Millisecond
	maxRetryDelay = 15 * time.Second
	// maxAttemptTime is how long a slow receiver is served before the queue and the counters are brought up to date.
	maxAttemptTime = 200 * time.Millisecond
	// maxReasonLength bounds the stored cause of a failure, which may quote the receiver.
	maxReasonLength = 256
)

type sender struct {
	cancel  context.CancelFunc
	abandon context.CancelFunc // ends only the present attempt
	wake    chan struct{}
}

// attempt is one try to send the front of a queue.
type attempt struct {
	ctx      context.Context
	cancel   context.CancelFunc
	began    time.Time
	trigger  *Trigger
	isRetry  bool         // the attempt before it has failed
	tail     uint64       // of the queue when the attempt began
	items    []queuedItem // the front of the queue
	statuses []int        // of the items that were answered
	err      error        // why the first item was not
	hopeless bool         // and never will be
}

// wakeSender sees to it that what waits for a subscription is sent. The caller holds the tenant's lock.
func (s *Store) wakeSender(sub *subscription) {
	switch {
	case sub.sender != nil:
		select {
		case sub.sender.wake <- struct{}{}:
		default:
		}
	case sub.hasWork() && s.ctx.Err() == nil:
		ctx, cancel := context.WithCancel(s.ctx)
		started := &sender{cancel: cancel, wake: make(chan struct{}, 1)}
		sub.sender = started
		s.running.Go(func() {
			defer cancel()
			s.runSender(ctx, sub, started.wake)
		})
	}
}

func (sub *subscription) hasWork() bool {
	return sub.queue.head < sub.queue.tail && !sub.progress.Suspended && !sub.removed
}

func (s *Store) runSender(ctx context.Context, sub *subscription, wake <-chan struct{}) {
	for delay := minRetryDelay; ; {
		a := s.beginAttempt(ctx, sub, delay > minRetryDelay)
		if a == nil {
			return
		}
		if a.err == nil {
			s.send(a.ctx, a)
		}
		wasAbandoned := a.ctx.Err() != nil
		a.cancel()
		if wasAbandoned && len(a.statuses) == 0 {
			continue
		}
		if mustRetry := s.finishAttempt(sub, a); !mustRetry {
			delay = minRetryDelay
			continue
		}
		pause(ctx, minRetryDelay, nil)
		pause(ctx, delay-minRetryDelay, wake)
		delay = min(2*delay, maxRetryDelay)
	}
}

func pause(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
}

// beginAttempt takes the front of the queue, once that is on disk. If there is none, it ends the sender and returns nil.
func (s *Store) beginAttempt(ctx context.Context, sub *subscription, isRetry bool) *attempt {
	t, q := sub.tenant, &sub.queue
	t.mu.Lock()
	if !sub.hasWork() || ctx.Err() != nil {
		sub.sender = nil
		t.mu.Unlock()
		return nil
	}
	a := &attempt{began: time.Now(), trigger: sub.trigger, isRetry: isRetry || sub.progress.Failures > 0, tail: q.tail, items: q.front()}
	a.ctx, a.cancel = context.WithCancel(ctx)
	sub.sender.abandon = a.cancel
	head, commit := q.head, q.lastCommit
	t.mu.Unlock()

	if len(a.items) == 0 {
		if a.err = s.opt.Store.WaitSynced(ctx, commit); a.err != nil {
			return a
		}
		if a.isRetry {
			a.items, a.err = q.read(s.opt.Store, head, head+1)
		} else {
			a.items, a.err = q.read(s.opt.Store, head, a.tail)
		}
		return a
	}
	a.err = s.opt.Store.WaitSynced(ctx, a.items[0].commit)
	synced := s.opt.Store.Synced()
	if unsynced := slices.IndexFunc(a.items, func(item queuedItem) bool { return item.commit > synced }); unsynced > 0 {
		a.items = a.items[:unsynced]
	}
	return a
}

func (s *Store) send(ctx context.Context, a *attempt) {
	messages := make([]deliver.Message, 0, len(a.items))
	var event model.Event
	for size := 0; len(messages) < len(a.items) && size < maxSendBytes; {
		var m deliver.Message
		err := event.Decode(a.items[len(messages)].event())
		if err == nil {
			m, err = a.trigger.Render(&event)
		}
		if err != nil && len(messages) == 0 {
			a.err, a.hopeless = err, true
			return
		}
		if err != nil {
			break
		}
		messages, size = append(messages, m), size+len(m.Body)
	}
	// The sender may take only some at a time. What has been rendered is offered again, so that nothing is rendered twice.
	for len(messages) > 0 {
		statuses, err := s.opt.Sender.Send(ctx, messages)
		if err != nil && len(a.statuses) == 0 {
			a.err, a.hopeless = err, a.trigger.Address == "" && errors.Is(err, deliver.ErrNotAllowed)
		}
		a.statuses, messages = append(a.statuses, statuses...), messages[len(statuses):]
		if err != nil || slices.ContainsFunc(statuses, deliver.AsksForRetry) || time.Since(a.began) > maxAttemptTime {
			return
		}
	}
}

// finishAttempt counts an attempt, and removes from the queue what it has delivered or given up.
func (s *Store) finishAttempt(sub *subscription, a *attempt) (mustRetry bool) {
	t := sub.tenant
	t.mu.Lock()
	defer t.mu.Unlock()
	if sub.removed {
		return false
	}
	p, now := &sub.progress, time.Now().UnixMilli()
	// count adds the notifications before a number to those that were sent, unless an earlier attempt has.
	count := func(end uint64) (added uint64) {
		if end > p.Counted {
			added = end - p.Counted
			p.Sent, p.Counted, p.LastSent = p.Sent+added, end, now
		}
		return added
	}
	done := a.items[:len(a.statuses)]
	recipient := mqtt.Recipient{Client: sub.client, Outcome: mqtt.Acknowledged, QoS: 1}
	switch {
	case a.err == nil:
		if refused := slices.IndexFunc(a.statuses, deliver.AsksForRetry); refused >= 0 {
			done, a.statuses, mustRetry = done[:refused], a.statuses[:refused+1], true
			count(a.tail)
		}
		count(sub.queue.head + uint64(len(done)))
		p.Failures, p.LastSuccess, p.LastCode = 0, now, a.statuses[len(a.statuses)-1]
		s.delivered.Add(uint64(len(done)))
	case a.hopeless:
		done, recipient.Outcome, recipient.Cause = a.items[:1], mqtt.Dropped, mqtt.CauseInvalid
		s.countFailures(sub, count(sub.queue.head+1), a.err, now)
		s.dropped.Add(1)
	case a.isRetry:
		// The receiver is down, so each notification behind the first would have failed too, had it been sent at once.
		s.countFailures(sub, count(a.tail), a.err, now)
		mustRetry = true
	default:
		// One broken connection says nothing of the backlog, which must not take the subscription past its limit.
		s.countFailures(sub, count(sub.queue.head+1), a.err, now)
		mustRetry = true
	}
	s.opt.Broker.Update(func(tx Txn) {
		sub.queue.pop(tx.Batch(), done)
		sub.saveProgress(tx.Batch())
		action := mqtt.Action{Kind: mqtt.Progress, Client: sub.client, Message: &mqtt.Message{}, Recipients: []mqtt.Recipient{recipient}}
		for _, item := range done {
			action.Message.ID = item.messageID()
			tx.Record(&action)
		}
	})
	return mustRetry
}

func (s *Store) countFailures(sub *subscription, failures uint64, cause error, now int64) {
	p := &sub.progress
	if p.Failures == 0 && failures > 0 {
		s.opt.Log.Warn("cannot deliver a notification", "tenant", sub.Tenant, "subscription", sub.ID, "error", cause)
	}
	s.failed.Add(1)
	p.Failures, p.LastFailure, p.FailureReason = p.Failures+failures, now, fmt.Sprintf("%.*s", maxReasonLength, cause.Error())
	sub.queue.recent, sub.queue.recentBytes = nil, 0
	if limit := sub.trigger.MaxFailures; limit > 0 && failures > 0 && p.Failures > limit {
		p.Status, p.Suspended = Inactive, true
		s.opt.Log.Warn("a subscription has failed more often than its limit, and is inactive until it is activated again",
			"tenant", sub.Tenant, "subscription", sub.ID, "failures", p.Failures)
	}
}
