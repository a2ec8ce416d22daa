package mesh

import (
	"fmt"
	"strings"
	"testing"
)

// With enough of them an entry would outgrow a frame, and no later message would ever reach the peer.
func TestTheNamesOfGroupsCannotSwellAMessage(t *testing.T) {
	a, b, _ := plan(t, "m1", "m2").start()
	greedy := b.client()
	for i := range 10 {
		greedy.Subscribe(fmt.Sprint("$share/", strings.Repeat("g", 60_000), i, "/t"), 1)
	}
	sub := b.subscriber("$share/workers/t", 1)
	a.client().Publish("t", "x", 1)
	sub.Expect("t", "x")
	if status := a.peer(b); status.MessagesDropped != 1 {
		t.Errorf("%+v", status)
	}
}
