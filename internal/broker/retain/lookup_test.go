package retain

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

func TestHoldsLeavesTheLentMessageAlone(t *testing.T) {
	set := InMemory(1 << 20)
	first, second := mqtt.MessageID{Run: 1, N: 1}, mqtt.MessageID{Run: 1, N: 2}
	set.Put(nil, &mqtt.Message{ID: first, Topic: "a", Payload: []byte("1")}, 0)
	set.Put(nil, &mqtt.Message{ID: second, Topic: "b", Payload: []byte("2")}, 0)

	scratch := set.Lookup("a")
	assert.Equal(t, set.Contains("b", second), true)
	assert.Equal(t, set.Contains("b", first), false)
	assert.Equal(t, set.Contains("c", first), false)
	assert.Equal(t, scratch.ID, first)
}
