package soak

// Whether each part of the load kept working. A load that had stopped would be flat too.

import (
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/bench/rig"
)

// maxPause is the longest that a part of the load may do nothing.
const maxPause = time.Minute

// progress is safe for concurrent use, as its trackers are.
type progress struct {
	mu       sync.Mutex
	trackers []*tracker
	stopped  bool
}

// tracker follows one feature, or one kind of subscriber.
type tracker struct {
	progress     *progress
	name         string
	isFeature    bool
	steps        int
	last         time.Time
	longestPause time.Duration
	next, missed int // of numbered messages
}

// track begins to follow a feature, which has a row in the report.
func (p *progress) track(name string) *tracker { return p.add(&tracker{name: name, isFeature: true}) }

// trackSubscriber returns what a kind of subscriber calls for each message.
func (p *progress) trackSubscriber(name string) func([]byte) {
	t := p.add(&tracker{name: name})
	return func([]byte) { t.step() }
}

func (p *progress) add(t *tracker) *tracker {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.progress, t.last = p, time.Now()
	p.trackers = append(p.trackers, t)
	return t
}

// stop ends the pauses that are still open. Nothing is counted after it.
func (p *progress) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	for _, t := range p.trackers {
		t.longestPause = max(t.longestPause, time.Since(t.last))
	}
}

// step notes that the feature has done its work once more.
func (t *tracker) step() {
	t.progress.mu.Lock()
	defer t.progress.mu.Unlock()
	t.stepLocked()
}

func (t *tracker) stepLocked() {
	if !t.progress.stopped {
		t.steps, t.longestPause, t.last = t.steps+1, max(t.longestPause, time.Since(t.last)), time.Now()
	}
}

// number is step for a message that holds the next of a series of numbers. The series may begin anywhere. A repeat is
// passed over, as QoS 1 allows, and a number that is skipped or overtaken counts as missed.
func (t *tracker) number(payload []byte) {
	n, err := strconv.Atoi(string(payload))
	t.progress.mu.Lock()
	defer t.progress.mu.Unlock()
	switch {
	case t.progress.stopped:
	case err != nil:
		t.missed++
	case n >= t.next:
		if t.steps > 0 {
			t.missed += n - t.next
		}
		t.next = n + 1
		t.stepLocked()
	}
}

// judge returns a row for each feature, and an error for each tracker that failed. It follows stop.
func (p *progress) judge() (rows [][]string, failures error) {
	for _, t := range p.trackers {
		verdict := "ok"
		switch {
		case t.missed > 0:
			verdict = fmt.Sprintf("MISSED %d", t.missed)
		case t.steps == 0 || t.longestPause > maxPause:
			verdict = "STOPPED"
		}
		if verdict != "ok" {
			failures = errors.Join(failures, fmt.Errorf("%s: %s", t.name, verdict))
		}
		if t.isFeature || verdict != "ok" {
			rows = append(rows, []string{t.name, rig.Count(float64(t.steps)), fmt.Sprintf("%.1f s", t.longestPause.Seconds()), verdict})
		}
	}
	return rows, failures
}
