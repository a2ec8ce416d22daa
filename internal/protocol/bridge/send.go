package bridge

// This file takes the session's deliveries, and writes them to the remote broker.

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
)

const (
	// congestedBytes of output make stored messages wait in their queue, and overflowBytes drop those of QoS 0.
	congestedBytes = 256 << 10
	overflowBytes  = 16 << 20
	// maxQoS2Flights is Mosquitto's default limit, which it cannot announce before MQTT 5.
	maxQoS2Flights = 20
	// writeChunk is how much must be written within one keep-alive.
	writeChunk = 64 << 10
)

// flight is a delivery that the remote broker has yet to finish.
type flight struct {
	message   mqtt.MessageID
	topic     string
	qos       byte
	duplicate bool
	released  bool // it is in the second phase of QoS 2
}

// output is the packets of deliveries that wait for the writer.
type output struct {
	bytes   []byte
	packets []outputPacket
	commit  uint64 // must be on disk before they are written
}

type outputPacket struct {
	size int
	// For a message that goes out at QoS 0, being written is all the acknowledgement that there is.
	unacknowledged bool
	delivery       broker.DeliveryID
}

// sink is a connection as a broker.Sink.
type sink connection

func (c *sink) Ready() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sending && c.ending == nil && len(c.output.bytes) < congestedBytes &&
		(c.bridge.poison.remaining == 0 || len(c.flights) == 0) &&
		(c.qos2 < maxQoS2Flights || c.Connack.ReceiveMaximum != 0)
}

func (c *sink) Deliver(d *broker.Delivery) mqtt.Cause {
	b, m := c.bridge, d.Message
	localName := d.Prefix + m.Topic
	name, found := b.out.rename(localName)
	if !found {
		b.connector.CountDrop(localName, "no outgoing filter matches it")
		return mqtt.CauseNoSubscriber
	}
	props, loops := cross(m.Props, brokerTopic{b.NodeID, localName}, brokerTopic{c.remoteID, name})
	if loops {
		return mqtt.CauseRepeat
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	p := packet.Delivery{Topic: name, Payload: m.Payload, Carried: props, ID: d.ID, QoS: min(d.QoS, c.maxQoS), Retain: d.Retain && c.retain}
	if b.poison.noQoS2 {
		p.QoS = min(p.QoS, 1)
	}
	p.Dup = d.Duplicate && p.QoS > 0
	if m.Expires != 0 { // What is left of it, rounded up.
		p.MessageExpiry = uint32(min(max(1, (m.Expires-d.Now+999)/1000), math.MaxUint32))
	}
	size := p.Size(c.version)
	if cause, why := c.checkDelivery(d, size); cause != "" {
		b.connector.CountDrop(localName, why)
		return cause
	}

	if c.returnsOwnMessages() {
		if _, comesBack := b.in.rename(name); comesBack {
			b.echoes.expect(name, m.Payload)
		}
	}
	if p.QoS > 0 {
		c.addFlight(d.ID, flight{message: m.ID, topic: localName, qos: p.QoS, duplicate: d.Duplicate})
	}
	c.output.bytes = p.Append(c.output.bytes, c.version)
	c.queue(outputPacket{size, p.QoS == 0, d.ID}, d.Commit)
	return ""
}

// checkDelivery says why a delivery is dropped, as a cause for the broker and in words for the status.
func (c *sink) checkDelivery(d *broker.Delivery, size int) (cause mqtt.Cause, why string) {
	switch poison := &c.bridge.poison; {
	case size > c.maxPacketSize:
		return mqtt.CauseTooLarge, fmt.Sprintf("its %d bytes are over the remote broker's limit of %d", size, c.maxPacketSize)
	case poison.giveUp(d.Message.ID):
		return mqtt.CauseRejected, fmt.Sprintf("the remote broker closed the connection or did not answer, %d times in a row", maxFailures)
	case !d.Droppable:
		return "", ""
	case !c.sending || c.ending != nil || poison.failures > 0: // A suspected message must be sent alone, or it could be blamed for another.
		return mqtt.CauseOffline, "QoS 0 is not kept while the bridge is down"
	case len(c.output.bytes) >= overflowBytes:
		return mqtt.CauseQueueFull, "too many QoS 0 messages wait; publish at QoS 1 to have them stored"
	default:
		return "", ""
	}
}

// Release makes the sink a session.TwoPhaseSink.
func (c *sink) Release(id broker.DeliveryID, commit uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, found := c.flights[id]; !found { // Its first phase was on an earlier connection.
		c.addFlight(id, flight{qos: 2, released: true})
	}
	before := len(c.output.bytes)
	c.output.bytes = packet.Ack{Type: packet.TypePubrel, ID: id}.Append(c.output.bytes, packet.Peer{})
	c.queue(outputPacket{size: len(c.output.bytes) - before}, commit)
}

func (c *sink) Close(why *mqtt.Refusal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	c.abort(fmt.Errorf("this node closed the bridge's session: %w", why))
}

func (c *sink) addFlight(id broker.DeliveryID, f flight) {
	if len(c.flights) == 0 {
		c.answered = time.Now()
	}
	if c.flights[id] = f; f.qos == 2 {
		c.qos2++
	}
}

func (c *sink) queue(p outputPacket, commit uint64) {
	c.output.packets, c.output.commit = append(c.output.packets, p), max(c.output.commit, commit)
	if len(c.output.packets) == 1 {
		(*connection)(c).wakeWriter()
	}
}

// noteAnswer records the remote broker's answer to a flight, which finishes it or starts its second phase.
func (c *connection) noteAnswer(id broker.DeliveryID, finished bool) (f flight, found bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f, found = c.flights[id]; !found {
		return f, false
	}
	if !f.released {
		c.bridge.poison.answered()
	}
	c.answered, f.released = time.Now(), true
	if !finished {
		c.flights[id] = f
		return f, true
	}
	if delete(c.flights, id); f.qos == 2 {
		c.qos2--
	}
	return f, true
}

// write runs until ctx ends or a write fails.
func (c *connection) write(ctx context.Context) error {
	pings := time.NewTicker(min(c.keepAlive*3/4, answerTimeout))
	defer pings.Stop()
	// The burst only makes up for the coarseness of timers.
	limiter := rate.NewLimiter(rate.Limit(c.bridge.MaxRate), 1+int(min(c.bridge.MaxRate/200, math.MaxInt32-1)))
	var taken output
	for {
		control, drained, waiting := c.takeOutput(&taken, limiter)
		if err := c.flush(ctx, control, &taken); err != nil {
			return err
		}
		if drained {
			return c.disconnect(ctx)
		}
		var nextToken <-chan time.Time
		if waiting {
			nextToken = time.After(time.Duration((1 - limiter.Tokens()) / c.bridge.MaxRate * float64(time.Second)))
		}
		select {
		case <-c.wake:
		case <-nextToken:
		case <-pings.C:
			c.send(packet.AppendEmpty(nil, packet.TypePingreq))
		case <-ctx.Done():
			return nil
		}
	}
}

// takeOutput moves as many packets to taken as the rate allows. waiting is set if that leaves some behind.
func (c *connection) takeOutput(taken *output, limiter *rate.Limiter) (control []byte, drained, waiting bool) {
	if cap(taken.bytes) > 4*congestedBytes {
		taken.bytes = nil
	}
	*taken = output{bytes: taken.bytes[:0], packets: taken.packets[:0]}
	c.mu.Lock()
	defer c.mu.Unlock()
	control, c.control = c.control, nil
	if out := &c.output; c.bridge.MaxRate == 0 {
		*out, *taken = *taken, *out
	} else {
		for len(out.packets) > 0 && limiter.Allow() {
			p := out.packets[0]
			taken.bytes, taken.packets, taken.commit = append(taken.bytes, out.bytes[:p.size]...), append(taken.packets, p), out.commit
			out.bytes, out.packets = out.bytes[p.size:], out.packets[1:]
		}
	}
	waiting = len(c.output.packets) > 0
	return control, c.ending != nil && !c.receiving && len(c.flights) == 0 && !waiting, waiting
}

func (c *connection) flush(ctx context.Context, control []byte, out *output) error {
	connector := c.bridge.connector
	if err := c.writeAll(control); err != nil || len(out.packets) == 0 {
		return err
	}
	if err := connector.Broker.Wait(ctx, broker.Result{Commit: out.commit}); err != nil {
		return err
	}
	if err := c.writeAll(out.bytes); err != nil {
		return err
	}
	connector.Broker.Update(func(tx *broker.Txn) {
		for _, p := range out.packets {
			if p.unacknowledged {
				connector.Sent.Add(1)
			}
			if p.unacknowledged && p.delivery != 0 {
				c.attachment.Ack(tx, p.delivery, true)
			}
		}
		c.attachment.Resume(tx)
	})
	return nil
}

func (c *connection) writeAll(data []byte) error {
	for chunk := range slices.Chunk(data, writeChunk) {
		_ = c.SetWriteDeadline(time.Now().Add(c.IdleTimeout)) // If it fails, so does the write.
		if _, err := c.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// disconnect waits for the broker to close the connection, so that it has read the last acknowledgements by then.
func (c *connection) disconnect(ctx context.Context) error {
	c.mu.Lock()
	wasUp := c.sending
	c.mu.Unlock()
	var last []byte
	if c.bridge.RemoteState && wasUp { // After a DISCONNECT, the will is not published.
		last = (&packet.Delivery{Topic: c.bridge.StateTopic, Payload: []byte("0"), Retain: c.retain}).Append(nil, c.version)
	}
	if err := c.writeAll(packet.AppendEmpty(last, packet.TypeDisconnect)); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
