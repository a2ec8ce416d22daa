package index_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/index"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/queue"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

// allBut are the rights to every topic but one.
type allBut string

func (a allBut) CanRead(name string) bool { return name != string(a) }
func (allBut) CanWrite(string) bool       { return true }
func (allBut) CanSubscribe(string) bool   { return true }

func newSessions(t testing.TB, n int) (sessions []*session.Session) {
	st := assert.Must(store.Open("db", store.Options{FS: vfs.NewMem()}))
	t.Cleanup(func() { assert.NoError(t, st.Close()) })
	set := session.NewSet(session.Config{Store: st, Queues: assert.Must(queue.Open(st, 1<<20))})
	for i := range n {
		who := new(auth.Principal)
		if i%3 == 1 {
			who.Rights = allBut("a/c")
		}
		sessions = append(sessions, set.New(fmt.Sprint(i), who, false))
	}
	return sessions
}

// subscribe gives a session that is not durable a subscription, with a fence unless that is "".
func subscribe(x *index.Index, s *session.Session, fence, filter string, qos byte) *session.Subscription {
	parsed := prefix.Filter{Filter: filter, Prefix: fence}
	sub := s.NewSubscription(fence+filter, parsed, mqtt.SubscriptionOptions(qos), 0)
	if fence != "" {
		own := assert.Must(new(geo.Atlas).Fence(fence))
		sub.Interest.Fence, sub.FenceMoves = own.Around(s.Place), own.Moves()
	}
	s.AddSubscription(nil, sub)
	x.Add(sub, nil)
	return sub
}

// naiveMatch gives the highest QoS for each session and prefix.
func naiveMatch(sessions []*session.Session, m *mqtt.Message) map[string]byte {
	want := map[string]byte{}
	for _, s := range sessions {
		for sub := range s.Subscriptions() {
			if key := s.Client.ID + " " + sub.Prefix; topic.Matches(sub.Interest.Filter, m.Topic) && sub.PassesFences(m) {
				want[key] = max(want[key], sub.Options.QoS())
			}
		}
	}
	return want
}

func TestMatchAgreesWithANaiveTwin(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	place := func() *geo.Place { return assert.Must(geo.At(random.Float64(), random.Float64())) }
	x, sessions := index.New(), newSessions(t, 200)
	var results [2]index.Matches
	for range 5000 {
		s := sessions[random.IntN(len(sessions))]
		fence, filter := pick("", "", "", "near:40000", "circle:0.5,0.5,30000"), pick("a/b", "a/+", "#")
		switch old := s.Subscription(fence + filter); {
		case random.IntN(4) == 0:
			s.Place = place()
			x.Moved(s)
		case old == nil:
			subscribe(x, s, fence, filter, byte(random.IntN(3)))
		case random.IntN(3) == 0:
			s.RemoveSubscription(nil, old)
			x.Remove(old, nil)
		}
		if random.IntN(10) > 0 {
			continue
		}

		m := &mqtt.Message{Place: place()}
		if random.IntN(2) == 0 {
			m.Fence = assert.Must(new(geo.Atlas).Fence("circle:0.3,0.3,40000"))
		}
		for range 3 { // A result may be used again for the next topic.
			m.Topic = pick("a/b", "a/c", "a/d", "b")
			// The race detector sees any write to the index.
			var matching sync.WaitGroup
			for i := range results {
				matching.Go(func() { x.Match(&results[i], m, nil) })
			}
			matching.Wait()
			x.IndexLocations(&results[0])
			got := map[string]byte{}
			for _, target := range results[1].Targets {
				got[target.Session.Client.ID+" "+target.Prefix] = target.QoS
				assert.Equal(t, target.Forbidden, !target.Session.CanRead(m.Topic))
			}
			assert.Equal(t, len(got), len(results[1].Targets))
			if want := naiveMatch(sessions, m); !maps.Equal(got, want) {
				t.Fatalf("got %v, want %v", got, want)
			}
		}
	}
	for _, s := range sessions {
		for _, sub := range slices.Collect(s.Subscriptions()) {
			x.Remove(sub, nil)
		}
	}
	count, _ := x.Size()
	assert.Equal(t, count, 0)
}

func BenchmarkMatchAmongFences(b *testing.B) {
	random := rand.New(rand.NewPCG(1, 2))
	x := index.New()
	for _, s := range newSessions(b, 100_000) {
		subscribe(x, s, fmt.Sprintf("circle:%f,%f,10000", 10*random.Float64(), 10*random.Float64()), "road", 0)
	}
	messages := make([]mqtt.Message, 1<<14)
	for i := range messages {
		messages[i] = mqtt.Message{Topic: "road", Place: assert.Must(geo.At(10*random.Float64(), 10*random.Float64()))}
	}
	var result index.Matches
	for i := 0; b.Loop(); i++ {
		x.Match(&result, &messages[i%len(messages)], nil)
	}
}

func BenchmarkMatchOverlappingFences(b *testing.B) {
	for _, n := range []int{2400, 24_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			x, s := index.New(), newSessions(b, 1)[0]
			subscribe(x, s, "", "#", 0)
			for i := range n {
				subscribe(x, s, fmt.Sprint("circle:0,0,", 1000+i), "road", 0)
			}
			m, result := &mqtt.Message{Topic: "road", Place: assert.Must(geo.At(0, 0))}, new(index.Matches)
			for b.Loop() {
				x.Invalidate()
				x.Match(result, m, nil)
			}
		})
	}
}
