package check

// This file checks what is particular to sessions that move, and to webhooks.

import "slices"

// mayBeOvertaken reports whether a message was on its way during a move in which some node could not be reached.
func (s *Subscriber) mayBeOvertaken(m *Message, d Delivery) bool {
	return slices.ContainsFunc(s.Moves, func(move Move) bool {
		return !move.Linked && d.Time.After(move.Began) && (move.Ended.IsZero() || m.Sent.Before(move.Ended))
	})
}

func (c *checker) countMoves(s *Subscriber) {
	for _, move := range s.Moves {
		c.Counts.Moves++
		if move.Linked {
			c.Counts.LinkedMoves++
		}
	}
}

// checkPosts expects that a receiver which discards repeated ids is left with each message, and once if it had QoS 2.
func (c *checker) checkPosts(s *Subscriber) {
	messages, ids := map[string]string{}, map[string]string{} // by the id of a post, and the reverse
	for _, d := range s.Got {
		i, known := c.index[d.ID]
		if !known {
			continue
		}
		switch m := &c.Messages[i]; {
		case d.Forged:
			c.breach(Webhooks, "%s got %s with a bad signature", s.Name, m)
		case messages[d.PostID] != "" && messages[d.PostID] != d.ID:
			c.breach(Webhooks, "%s got %s under the id of %s", s.Name, m, messages[d.PostID])
		case ids[d.ID] != "" && ids[d.ID] != d.PostID && m.QoS == 2 && !c.restored(m.Node, m.Sent, m.Acked):
			c.breach(Webhooks, "%s got %s under the ids %s and %s", s.Name, m, ids[d.ID], d.PostID)
		}
		messages[d.PostID], ids[d.ID] = d.ID, d.PostID
	}
}
