package check

// This file checks what each subscriber got against what it was due.

import (
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// logDelay is how much later than the next delivery a gap's line may have been logged.
const logDelay = 5 * time.Second

// terms are the promises under which a kind of subscriber gets its messages, and where they are counted.
type terms struct {
	loss, repeat, order Promise
	delivered, excused  *int
	// byOutbox is set if the messages are gone once the subscriber's node has taken them from a peer.
	byOutbox bool
}

func (c *checker) checkSubscribers() {
	numbers := map[string]uint64{}
	for i := range c.Subscribers {
		switch s := &c.Subscribers[i]; {
		case s.Kind == Rover:
			c.checkDeliveries(s, terms{Roaming, Roaming, Roaming, &c.Counts.Roamed, &c.Counts.LostInGaps, true})
			c.countMoves(s)
		case s.Kind == BehindBridge:
			c.checkDeliveries(s, terms{Bridges, Bridges, Bridges, &c.Counts.BridgedOut, &c.Counts.LostInGaps, true})
		case s.Kind == Webhook:
			c.checkDeliveries(s, terms{Webhooks, Webhooks, Webhooks, &c.Counts.Posts, &c.Counts.LostInGaps, true})
			c.checkPosts(s)
		case s.Kind == Notifications:
			c.checkDeliveries(s, terms{Notified, Notified, Notified, &c.Counts.Notifications, &c.Counts.LostInGaps, false})
		case strings.HasPrefix(s.Filter, "$asset/"):
			c.checkEventStream(s)
		case strings.HasPrefix(s.Filter, "$feed/"):
			c.checkDeliveries(s, terms{Feeds, Feeds, Feeds, &c.Counts.Records, &c.Counts.LostInGaps, false})
			c.checkNumbers(s, numbers)
		default:
			c.checkDeliveries(s, terms{NoLoss, NoRepeat, InOrder, &c.Counts.Delivered, &c.Counts.LostInGaps, true})
		}
	}
}

// forbids returns the promise by which a subscriber must not get a message, or "" if it is due.
func (c *checker) forbids(s *Subscriber, m *Message) Promise {
	allows := func(r Rule) bool { return r.From == m.Node && r.To == s.Node && topic.Matches(r.Filter, m.Topic) }
	switch {
	case !topic.Matches(s.Filter, m.Topic):
		return NoInvention
	case s.Node != "" && c.nodes[s.Node].Member != c.nodes[m.Node].Member && (!slices.ContainsFunc(c.Exports, allows) || !slices.ContainsFunc(c.Imports, allows)):
		return Sharing
	case s.Fence != "" && s.Fence != m.At, m.Fence != "" && m.Fence != s.At:
		return Fences
	}
	return ""
}

// checkDeliveries takes a subscriber without a node to be the ledger.
func (c *checker) checkDeliveries(s *Subscriber, t terms) {
	first, last := make([]time.Time, len(c.Messages)), make([]time.Time, len(c.Messages))
	newest := map[string]int{} // by publisher
	for _, d := range s.Got {
		i, known := c.index[d.ID]
		if !known || c.Messages[i].Topic != d.Topic {
			c.breach(NoInvention, "%s got %q on %s", s.Name, d.ID, d.Topic)
			continue
		}
		m := &c.Messages[i]
		switch promise := c.forbids(s, m); {
		case promise != "":
			c.breach(promise, "%s got %s", s.Name, m)
		case first[i].IsZero():
			switch {
			case i >= newest[m.Publisher]:
			case s.mayBeOvertaken(m, d):
				c.Counts.OvertakenInMoves++
			default:
				c.breach(t.order, "%s got %s after %s", s.Name, m, &c.Messages[newest[m.Publisher]])
			}
			first[i], newest[m.Publisher] = d.Time, max(i, newest[m.Publisher])
			*t.delivered++
			if m.Bridged {
				c.Counts.BridgedIn++
			}
		case m.QoS < 2, s.Kind == Webhook:
			c.Counts.RepeatsAtQoS1++
		// A restored node has forgotten what its subscribers had got, and what its publishers had half sent.
		case s.Node != "" && c.restored(s.Node, last[i], d.Time), c.restored(m.Node, m.Sent, m.Acked):
			c.Counts.RepeatsAfterRestores++
		default:
			c.breach(t.repeat, "%s got %s twice", s.Name, m)
		}
		last[i] = d.Time
	}
	c.checkMissing(s, t, first)
}

// checkMissing goes backwards, so that it knows when the next message of each publisher arrived.
func (c *checker) checkMissing(s *Subscriber, t terms, arrived []time.Time) {
	var gaps []Gap
	if t.byOutbox {
		gaps = slices.Clone(c.nodes[s.Node].Gaps)
	}
	next := map[string]time.Time{}
	for i := range slices.Backward(c.Messages) {
		switch m := &c.Messages[i]; {
		case !arrived[i].IsZero():
			next[m.Publisher] = arrived[i]
		case m.Acked.IsZero() || m.Deletes || !topic.Matches(s.Filter, m.Topic):
		case c.forbids(s, m) != "":
			c.Counts.KeptOut++
		case c.undone(m) || c.charge(s.Node, gaps, m, next[m.Publisher]):
			*t.excused++
		default:
			c.breach(t.loss, "%s never got %s", s.Name, m)
		}
	}
}

// charge puts a lost message down to a gap, if one has room for it. The gap must follow a restore, and lie between
// the sending of the message and the arrival of its publisher's next.
func (c *checker) charge(node string, gaps []Gap, m *Message, next time.Time) bool {
	for i, g := range slices.Backward(gaps) {
		between := !g.Time.Before(m.Sent) && (next.IsZero() || g.Time.Before(next.Add(logDelay)))
		if g.Peer == m.Node && g.Messages > 0 && between && c.restored(node, m.Sent, g.Time) {
			gaps[i].Messages--
			return true
		}
	}
	return false
}

// checkNumbers expects each feed to count up from 1, and a record to have one number everywhere.
func (c *checker) checkNumbers(s *Subscriber, numbers map[string]uint64) {
	seen, previous := map[string]bool{}, map[string]Delivery{}
	for _, d := range s.Got {
		i, known := c.index[d.ID]
		if !known {
			continue
		}
		m, before := &c.Messages[i], previous[d.Topic]
		if resent := c.restored(m.Node, m.Sent, m.Acked); !resent && numbers[d.ID] != 0 && numbers[d.ID] != d.Number {
			c.breach(Feeds, "%s has the numbers %d and %d", m, numbers[d.ID], d.Number)
		}
		if !seen[d.ID] && d.Number != before.Number+1 && !c.mayJump(before, d, m) {
			c.breach(Feeds, "%s got %s as record %d, after record %d", s.Name, m, d.Number, before.Number)
		}
		numbers[d.ID], seen[d.ID], previous[d.Topic] = d.Number, true, d
	}
}

// mayJump reports whether a restore explains why one record does not follow the one before.
func (c *checker) mayJump(before, d Delivery, m *Message) bool {
	var since time.Time
	if i, known := c.index[before.ID]; known {
		since = c.Messages[i].Sent
	}
	return c.restored(m.Node, since, m.Acked) || slices.Contains(c.nodes[m.Node].Renumberings, Renumbering{d.Topic, d.Number - 1})
}
