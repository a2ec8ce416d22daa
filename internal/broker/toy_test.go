package broker_test

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
)

// toy is the whole of a protocol of lines. A client says "pub TOPIC TEXT", "sub FILTER" or "ack ID", and is told "ok",
// "no CAUSE" or "msg ID TOPIC TEXT". It knows nothing of rights, fences, peers, records, disks or full queues.
type toy struct {
	conn   net.Conn
	output chan toyLine
}

type toyLine struct {
	after broker.Result
	text  string
}

const toyWindow = 4

func (t *toy) Ready() bool         { return len(t.output) < toyWindow }
func (t *toy) Close(*mqtt.Refusal) { _ = t.conn.SetDeadline(longAgo) }

func (t *toy) Deliver(d *broker.Delivery) mqtt.Cause {
	select {
	case t.output <- toyLine{broker.Result{Commit: d.Commit}, fmt.Sprintf("msg %d %s %s", d.ID, d.Message.Topic, d.Message.Payload)}:
		return ""
	default:
		return mqtt.CauseQueueFull
	}
}

func serveToy(b *broker.Broker, conn net.Conn, clientID string, who *auth.Principal) {
	defer conn.Close()
	t := &toy{conn: conn, output: make(chan toyLine, 2*toyWindow)}
	session, err := b.Attach(broker.SessionSpec{ClientID: clientID, Principal: who, Expiry: broker.NeverExpires}, t)
	if err != nil {
		return
	}
	defer close(t.output)
	defer b.Update(func(tx *broker.Txn) { session.Detach(tx, mqtt.CauseConnectionLost) })
	go func() {
		for line := range t.output {
			if b.Wait(context.Background(), line.after) == nil {
				fmt.Fprintln(conn, line.text)
			}
			b.Update(session.Resume)
		}
	}()
	for lines := bufio.NewScanner(conn); lines.Scan(); {
		verb, rest, _ := strings.Cut(lines.Text(), " ")
		name, text, _ := strings.Cut(rest, " ")
		var result broker.Result
		switch verb {
		case "pub":
			result = b.Publish(who, &mqtt.Message{Topic: name, Payload: []byte(text), QoS: 1})
		case "sub":
			b.Update(func(tx *broker.Txn) {
				result = session.Subscribe(tx, broker.SubscriptionSpec{Filter: name, Options: 1})
			})
		case "ack":
			id, _ := strconv.Atoi(name)
			b.Update(func(tx *broker.Txn) { session.Ack(tx, broker.DeliveryID(id), true) })
		}
		if result.Refusal != nil {
			t.output <- toyLine{text: "no " + string(result.Refusal.Cause)}
		} else {
			t.output <- toyLine{result, "ok"}
		}
	}
}
