package mesh

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/geo"
	"github.com/waybill-broker/waybill/internal/mesh/outbox"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// polygonMessages returns messages with the largest polygon, just enough of them to pass the limit of a frame.
func polygonMessages(topic string) (messages []mqtt.Message) {
	var corners []string
	for i := range geo.MaxVertices - 1 {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / geo.MaxVertices)
		corners = append(corners, fmt.Sprintf("%.7f %.7f", 20*sin, 20*cos))
	}
	fence := assert.Must(new(geo.Atlas).Fence("POLYGON((" + strings.Join(corners, ",") + "))"))
	for range outbox.MaxFenceBytes/len(fence.Append(nil)) + 1 {
		messages = append(messages, mqtt.Message{Topic: topic, Fence: fence})
	}
	return messages
}

func TestTheFencesOfRefusedMessagesAreNotParsed(t *testing.T) {
	besiege(t, func(r *rogue, victim *site) {
		sub := victim.client().Subscribe("open/last", 0)
		messages := append(polygonMessages("closed/x"), mqtt.Message{Topic: "open/last", Payload: []byte("x")})
		r.push(r.mail(siglog.Position{}, messages...))
		sub.Expect("open/last", "x")
	})
}

func TestAFrameWithTooManyPolygonsClosesTheLink(t *testing.T) {
	besiege(t, func(r *rogue, victim *site) {
		r.send(live(polygonMessages("open/x")...))
		victim.awaitLog("its fences hold over")
	})
}

func TestAFrameIsDecodedWhileOthersHoldTheLock(t *testing.T) {
	a, _, _ := plan(t, "m1", "m2").start()
	decoder := frameDecoder{peer: a.allPeers()["n2"]}
	decoder.terms = decoder.peer.terms.Load()
	frame := live(polygonMessages("t")[:2]...).Content[1:]
	a.store.Locked(func() { assert.NoError(t, decoder.decode(frame, true)) })
	assert.Equal(t, len(decoder.messages), 2)
	assert.Equal(t, decoder.messages[1].message.Fence.Shapes(), 1)
}
