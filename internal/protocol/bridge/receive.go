package bridge

// This file reads from the remote broker: its messages, and its answers to ours.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/protocol/mqttclient"
)

// While more than busyFlights are unanswered, and a read has brought only a small share of their acknowledgements, the
// reader pauses for a time that grows with their number. It then takes many in one transaction, and the remote broker
// has enough to do meanwhile.
const (
	busyFlights    = 64
	smallShare     = 4 // as a divisor
	pausePerFlight = 3 * time.Microsecond
)

// readResult is the outcome of the packets that arrived together.
type readResult struct {
	acks     []byte        // to send
	after    broker.Result // what they must wait for
	accepts  bool          // messages are still taken
	pingresp bool
}

func (c *connection) read(ctx context.Context) error {
	local := c.bridge.connector.Broker
	var acks []byte
	for {
		packets, err := c.ReadPackets()
		if err != nil {
			return err
		}
		c.mu.Lock()
		c.receiving = true
		b := readResult{acks: acks[:0], accepts: c.ending == nil}
		c.mu.Unlock()

		local.Update(func(tx *broker.Txn) {
			for i := 0; i < len(packets) && err == nil; i++ {
				err = c.handlePacket(tx, packets[i], &b)
			}
			c.attachment.Resume(tx)
		})
		if err != nil {
			return err
		}
		local.Throttle()
		if err := local.Wait(ctx, b.after); err != nil {
			return err
		}

		c.mu.Lock()
		c.receiving, c.control, acks = false, append(c.control, b.acks...), b.acks
		stalled := b.pingresp && len(c.flights) > 0 && len(c.output.packets) == 0 && time.Since(c.answered) > answerTimeout
		flights := len(c.flights)
		if len(b.acks) > 0 || c.ending != nil {
			c.wakeWriter()
		}
		c.mu.Unlock()
		if stalled {
			return errUnanswered
		}
		if b.pingresp && !c.up {
			c.advanceSetup()
		}
		if flights > busyFlights && len(packets) < flights/smallShare && len(b.acks) == 0 {
			c.Pause(time.Duration(flights) * pausePerFlight)
		}
	}
}

func (c *connection) handlePacket(tx *broker.Txn, p mqttclient.Packet, b *readResult) error {
	if p.Type() == packet.TypePublish {
		return c.handlePublish(tx, p, b)
	}
	var answer packet.Answer
	if err := answer.Decode(p.Frame, c.version); err != nil {
		return fmt.Errorf("the remote broker sent a bad packet: %w", err)
	}
	switch answer.Type {
	case packet.TypeDisconnect:
		return c.RefusalOf(&answer)
	case packet.TypeConnack:
		return errors.New("the remote broker sent a second CONNACK")
	case packet.TypePingresp:
		b.pingresp = true
	case packet.TypePubrel:
		if c.isAttached() {
			_, commit := c.attachment.Session().ReleaseReceived(tx, answer.ID)
			b.acknowledge(packet.TypePubcomp, answer.ID, commit)
		}
	case packet.TypeSuback:
		c.handleSetupAnswer(&answer)
	default:
		if answer.Type == packet.TypePuback && !c.up {
			c.handleSetupAnswer(&answer)
			return nil
		}
		return c.handleAck(tx, &answer)
	}
	return nil
}

func (b *readResult) acknowledge(t packet.Type, id uint16, commit uint64) {
	b.acks = packet.Ack{Type: t, ID: id}.Append(b.acks, packet.Peer{})
	b.after.Commit = max(b.after.Commit, commit)
}

// handlePublish acknowledges a message that this node has taken or will never take. After one that it cannot take yet,
// the connection ends, and the remote broker sends that and all later ones again.
func (c *connection) handlePublish(tx *broker.Txn, in mqttclient.Packet, b *readResult) error {
	if !b.accepts || !c.isAttached() {
		return nil
	}
	p, session, connector := &c.publish, c.attachment.Session(), c.bridge.connector
	unreadable := p.Decode(in.Frame, c.version)
	if unreadable != nil {
		if err := p.DecodeID(in.Frame); err != nil {
			return fmt.Errorf("the remote broker sent a bad packet: %w", err)
		}
	}
	var commit uint64
	switch {
	case p.QoS == 2 && session.HasReceived(p.ID):
		b.acknowledge(packet.TypePubrec, p.ID, tx.Batch.Barrier()) // The first copy may not be on disk yet.
		return nil
	case in.TooLarge:
		connector.CountDrop(p.Topic, "it is over this node's limits.max_packet_size")
	case unreadable != nil:
		connector.CountDrop(p.Topic, "this node cannot read it: "+unreadable.Error())
	default:
		result := c.publishLocally(tx, p)
		if refusal := result.Refusal; refusal != nil && isTemporary(refusal.Reason) && p.QoS > 0 {
			b.accepts = false
			c.drain(fmt.Errorf("this node cannot take an incoming message yet: %w", refusal))
			return nil
		}
		if result.Refusal != nil {
			connector.CountDrop(p.Topic, "this node refuses it: "+result.Refusal.Detail)
		}
		commit = result.Commit
		for _, queue := range result.Full {
			if p.QoS > 0 && !slices.Contains(b.after.Full, queue) {
				b.after.Full = append(b.after.Full, queue)
			}
		}
	}
	switch p.QoS {
	case 1:
		b.acknowledge(packet.TypePuback, p.ID, commit)
	case 2:
		b.acknowledge(packet.TypePubrec, p.ID, max(commit, session.AddReceived(tx, p.ID)))
	}
	return nil
}

// publishLocally returns an empty Result for a message that does not cross.
func (c *connection) publishLocally(tx *broker.Txn, p *packet.Publish) broker.Result {
	b := c.bridge
	forProbe := topic.Reserved(p.Topic) && c.answersProbe(p)
	name, found := b.in.rename(p.Topic)
	if !found {
		if !forProbe {
			b.connector.CountDrop(p.Topic, "no incoming filter matches it; if one was removed, connect once with clean_start")
		}
		return broker.Result{}
	}
	props, loops := cross(p.Props.Carried, brokerTopic{c.remoteID, p.Topic}, brokerTopic{b.NodeID, name})
	if loops || c.returnsOwnMessages() && b.echoes.consume(p.Topic, p.Payload) {
		return broker.Result{}
	}
	m := mqtt.Message{Topic: name, Payload: p.Payload, Props: props, QoS: p.QoS, Retain: p.Retain}
	if p.Props.HasMessageExpiry() {
		m.Expires = tx.After(p.Props.MessageExpiry)
	}
	result := c.attachment.Publish(tx, &m)
	if result.Refusal == nil {
		c.progressed = true
		b.connector.Received.Add(1)
	}
	return *result
}

// handleAck takes a PUBACK, PUBREC or PUBCOMP. One that answers nothing is ignored.
func (c *connection) handleAck(tx *broker.Txn, answer *packet.Answer) error {
	refused := answer.Reason.Failed() && answer.Type != packet.TypePubcomp
	if refused && isTemporary(answer.Reason) {
		return errors.New("the remote broker cannot take a message yet: " + c.RefusalOf(answer).Error())
	}
	finished := refused || answer.Type != packet.TypePubrec
	f, found := c.noteAnswer(answer.ID, finished)
	if !found || !c.isAttached() {
		return nil
	}
	c.progressed = true
	switch {
	case refused:
		c.bridge.connector.CountDrop(f.topic, "the remote broker refuses it: "+c.RefusalOf(answer).Error())
	case finished:
		c.bridge.connector.Sent.Add(1)
	default:
		c.attachment.Session().AckReceipt(tx, answer.ID)
		return nil
	}
	c.attachment.Ack(tx, answer.ID, !refused)
	return nil
}
