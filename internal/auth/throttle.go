package auth

// This file slows down the guessing of passwords.
//
// After a few failures, attempts on one user from one source are checked one after another, with a delay between
// them, whether they are right or wrong. Sending guesses in parallel therefore gains nothing. A source that fails
// across many users only waits longer for its refusals. Neither rule slows another user behind the same address, and a
// device that repeats one outdated password does not count as guessing.

import (
	"net/netip"
	"sync"
	"time"
)

const (
	failuresBeforeDelay = 3
	initialDelay        = 100 * time.Millisecond // It doubles with each further failure.
	maxDelay            = 2 * time.Second
	maxThrottleWait     = 8 * time.Second
	failureExpiry       = 10 * time.Minute
	maxFailureRecords   = 65536
)

// loginAttempt identifies a login without holding its user name or password.
type loginAttempt struct {
	source   netip.Prefix
	user     digest
	password digest
}

type throttleKey struct {
	source netip.Prefix
	user   digest // It is zero in the record of the source as a whole.
}

type failureRecord struct {
	count        int
	lastFailure  time.Time
	lastPassword digest
	nextCheck    time.Time // No attempt is checked before this time.
}

// loginThrottle counts failed logins and computes the delays that follow from them. The zero value is ready to use.
type loginThrottle struct {
	mu      sync.Mutex
	records map[throttleKey]failureRecord
}

// sourceOf treats an IPv6 /64 network as one source, since a single host can use all of its addresses.
func sourceOf(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap()
	source, _ := addr.Prefix(min(addr.BitLen(), 64)) // The length is in range.
	return source
}

func (a loginAttempt) key() throttleKey { return throttleKey{a.source, a.user} }

func (r failureRecord) delay() time.Duration {
	if r.count < failuresBeforeDelay {
		return 0
	}
	return min(initialDelay<<min(r.count-failuresBeforeDelay, 10), maxDelay)
}

func (t *loginThrottle) get(key throttleKey, now time.Time) failureRecord {
	if record := t.records[key]; now.Sub(record.lastFailure) < failureExpiry {
		return record
	}
	return failureRecord{}
}

// put stores a record. If the table is full, it evicts an arbitrary one first.
func (t *loginThrottle) put(key throttleKey, record failureRecord) {
	if t.records == nil {
		t.records = map[throttleKey]failureRecord{}
	}
	for other := range t.records {
		if len(t.records) < maxFailureRecords {
			break
		}
		delete(t.records, other)
	}
	t.records[key] = record
}

func (t *loginThrottle) isThrottled(attempt loginAttempt, now time.Time) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.get(attempt.key(), now).delay() > 0
}

// reserve returns how long the attempt must wait before it is checked, and holds that time for it. If the wait is over
// maxThrottleWait, nothing is reserved and the caller must refuse the attempt.
func (t *loginThrottle) reserve(attempt loginAttempt, now time.Time) (wait time.Duration, throttled bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	record := t.get(attempt.key(), now)
	if record.delay() == 0 {
		return 0, false
	}
	wait = max(record.nextCheck.Sub(now), 0) + record.delay()
	if wait <= maxThrottleWait {
		record.nextCheck = now.Add(wait)
		t.put(attempt.key(), record)
	}
	return wait, true
}

// recordFailure counts a failed attempt, and returns how long its refusal must be delayed.
func (t *loginThrottle) recordFailure(attempt loginAttempt, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if record := t.get(attempt.key(), now); record.lastPassword != attempt.password {
		t.put(attempt.key(), failureRecord{record.count + 1, now, attempt.password, record.nextCheck})
	}
	sourceKey := throttleKey{source: attempt.source}
	sourceRecord := t.get(sourceKey, now)
	t.put(sourceKey, failureRecord{count: sourceRecord.count + 1, lastFailure: now})
	return sourceRecord.delay()
}

// recordSuccess clears the failures of the attempt's user from its source.
func (t *loginThrottle) recordSuccess(attempt loginAttempt) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.records, attempt.key())
}
