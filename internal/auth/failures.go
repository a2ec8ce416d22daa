package auth

// This file slows the guessing of passwords.
//
// Guesses at one user from one source take turns, right or wrong, so that sending them side by side gains nothing.
// A source that fails across many users only waits longer for its refusals. Neither slows another user behind the
// same address, and a device that repeats one stale password is not guessing.

import (
	"net/netip"
	"sync"
	"time"
)

const (
	freeFailures = 3
	firstDelay   = 100 * time.Millisecond // doubles with each further failure
	maxDelay     = 2 * time.Second
	maxTurnWait  = 8 * time.Second
	forgetAfter  = 10 * time.Minute
	maxTallies   = 65536
)

type attempt struct {
	source   netip.Prefix
	user     digest
	password digest
}

type tallyKey struct {
	source netip.Prefix
	user   digest // zero for the source as a whole
}

type tally struct {
	failures int
	last     time.Time
	password digest    // of the last failure
	nextTurn time.Time // no guess is checked before this
}

type failures struct {
	mu      sync.Mutex
	tallies map[tallyKey]tally
}

// sourceOf takes an IPv6 network as one source, since one host can have all of it.
func sourceOf(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap()
	source, _ := addr.Prefix(min(addr.BitLen(), 64)) // The length is in range.
	return source
}

func (t tally) delay() time.Duration {
	if t.failures < freeFailures {
		return 0
	}
	return min(firstDelay<<min(t.failures-freeFailures, 10), maxDelay)
}

func (f *failures) get(key tallyKey, now time.Time) tally {
	if t := f.tallies[key]; now.Sub(t.last) < forgetAfter {
		return t
	}
	return tally{}
}

func (f *failures) put(key tallyKey, t tally) {
	if f.tallies == nil {
		f.tallies = map[tallyKey]tally{}
	}
	for other := range f.tallies {
		if len(f.tallies) < maxTallies {
			break
		}
		delete(f.tallies, other)
	}
	f.tallies[key] = t
}

func (f *failures) slows(try attempt, now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.get(tallyKey{try.source, try.user}, now).delay() > 0
}

// turn says how long the attempt must wait to be checked. Beyond maxTurnWait it gets no turn.
func (f *failures) turn(try attempt, now time.Time) (wait time.Duration, slowed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := tallyKey{try.source, try.user}
	t := f.get(key, now)
	if t.delay() == 0 {
		return 0, false
	}
	if wait = max(t.nextTurn.Sub(now), 0) + t.delay(); wait <= maxTurnWait {
		t.nextTurn = now.Add(wait)
		f.put(key, t)
	}
	return wait, true
}

// add counts a failure, and says how long its refusal must wait.
func (f *failures) add(try attempt, now time.Time) time.Duration {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := tallyKey{try.source, try.user}
	if t := f.get(key, now); t.password != try.password {
		f.put(key, tally{t.failures + 1, now, try.password, t.nextTurn})
	}
	key = tallyKey{source: try.source}
	whole := f.get(key, now)
	f.put(key, tally{failures: whole.failures + 1, last: now})
	return whole.delay()
}

func (f *failures) forgive(try attempt) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.tallies, tallyKey{try.source, try.user})
}
