package retain

// This file remembers who published each message, so that a user's can be found and deleted.

import (
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// userMark would be the flags of a message with QoS 3.
const userMark = 3

func appendUser(b []byte, user string) []byte {
	if user == "" {
		return b
	}
	return record.AppendBytes(append(b, userMark), user)
}

func splitUser(value []byte) (user string, message []byte) {
	in := record.NewReader(value)
	if in.Byte() != userMark {
		return "", value
	}
	return in.Text(), in.Rest()
}

// UserTopics is what FindUser found among some topics.
type UserTopics struct {
	Published    []string // the user published their messages on this node
	NamedInTopic []string // someone else did, or it is not known who, and the user's name is one of their levels
	Next         string   // where to go on, if More is set
	More         bool
}

// FindUser looks at ScanItems topics from the topic from on. It removes the remembered deletions whose topics name the user.
func (s *Set) FindUser(batch *store.Batch, user, from string) (found UserTopics) {
	var deletions []string
	left := ScanItems
	s.tree.AscendGreaterOrEqual(item{topic: from}, func(it item) bool {
		left--
		switch {
		case left < 0:
			found.Next, found.More = it.topic, true
		case it.user == user:
			found.Published = append(found.Published, it.topic)
		case !strings.Contains(it.topic, user) || !slices.Contains(strings.Split(it.topic, "/"), user):
		case it.deletion:
			deletions = append(deletions, it.topic)
		default:
			found.NamedInTopic = append(found.NamedInTopic, it.topic)
		}
		return !found.More
	})
	for _, topic := range deletions {
		s.remove(batch, topic)
	}
	return found
}
