package bridge

// This file takes a new connection through its setup: it asks whether the remote broker is a Waybill node, subscribes
// there, and announces the bridge's state. Each step ends with a ping, whose answer also shows that the connection works.

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

const (
	// filtersPerPacket is the most that AWS IoT Core takes in one SUBSCRIBE.
	filtersPerPacket = 8
	versionTopic     = "$SYS/broker/version"
	// maxFailedProbes is how many connections in a row must end during the probe before one goes without it. A single
	// one may be a node that has crashed, and a bridge to a node can loop unless it speaks MQTT 5.
	maxFailedProbes = 3
	// stateID is the packet identifier of the bridge's state. Those of the subscriptions follow it.
	stateID = 1
)

var errUpgrade = errors.New("the remote broker is a Waybill node, so the bridge connects again with MQTT 5")

// setup is the progress of a connection that is not up yet.
type setup struct {
	probing bool
	awaited map[uint16][]packet.Filter // the requests that have no answer yet, by packet identifier
	refused []string                   // filters
}

func (c *connection) startSetup() {
	c.setup.awaited = map[uint16][]packet.Filter{}
	if c.version == packet.V5 || !c.bridge.BridgeBit || c.failedProbes >= maxFailedProbes {
		c.subscribe()
		return
	}
	// A node answers with its version or, if its ACL forbids that, with a refusal on the client's own reply topic.
	c.setup.probing = true
	filters := []packet.Filter{{Text: mqtt.ReplyTopic(c.bridge.ClientID), Options: 1}, {Text: versionTopic}}
	c.request(slices.DeleteFunc(filters, func(f packet.Filter) bool { return topic.CheckName(f.Text) != nil }))
}

// answersProbe reports whether a message is one that the probe has subscribed to, and ends the connection if it comes
// from a Waybill node.
func (c *connection) answersProbe(p *packet.Publish) bool {
	isReply := p.Topic == mqtt.ReplyTopic(c.bridge.ClientID)
	fromWaybill := isReply && bytes.Contains(p.Payload, []byte(versionTopic)) || p.Topic == versionTopic && bytes.HasPrefix(p.Payload, []byte("waybill "))
	if fromWaybill && c.version != packet.V5 && c.bridge.BridgeBit && !c.refusesV5 {
		c.isWaybill = true
		c.drain(errUpgrade)
	}
	return isReply || p.Topic == versionTopic
}

// subscribe asks for the incoming topics. A subscription that the remote session has kept is not made again unless its
// QoS is 0, because an old retained message could then overwrite a newer one that waits to go out.
func (c *connection) subscribe() {
	b := c.bridge
	var filters []packet.Filter
	for _, r := range b.in.subscriptions() {
		options := r.options(min(r.qos, c.maxQoS))
		switch {
		case options.QoS() == 0:
			filters = append(filters, packet.Filter{Text: r.subscription, Options: options})
		case !c.subscribed || !c.Connack.SessionPresent:
			filters = append(filters, packet.Filter{Text: r.subscription, Options: options | retainedOnce})
		}
	}
	if b.RemoteState {
		state := packet.Delivery{Topic: b.StateTopic, Payload: []byte("1"), ID: stateID, QoS: min(1, c.maxQoS), Retain: c.retain}
		if c.send(state.Append(nil, c.version)); state.QoS > 0 {
			c.setup.awaited[stateID] = nil
		}
	}
	c.request(filters)
}

func (c *connection) request(filters []packet.Filter) {
	id := uint16(stateID)
	for chunk := range slices.Chunk(filters, filtersPerPacket) {
		id++
		c.setup.awaited[id] = chunk
		c.send((&packet.Subscribe{ID: id, Filters: chunk}).Append(nil, c.version))
	}
	c.pingIfAnswered()
}

func (c *connection) pingIfAnswered() {
	if len(c.setup.awaited) == 0 {
		c.send(packet.AppendEmpty(nil, packet.TypePingreq))
	}
}

// handleSetupAnswer takes a SUBACK, or the PUBACK of the bridge's state.
func (c *connection) handleSetupAnswer(answer *packet.Answer) {
	filters, awaited := c.setup.awaited[answer.ID]
	if !awaited {
		return
	}
	for i, code := range answer.Reasons {
		if code.Failed() && i < len(filters) && !c.setup.probing {
			c.setup.refused = append(c.setup.refused, filters[i].Text)
		}
	}
	delete(c.setup.awaited, answer.ID)
	c.pingIfAnswered()
}

// advanceSetup takes the next step after a PINGRESP. The caller does not hold the broker's lock.
func (c *connection) advanceSetup() {
	c.mu.Lock()
	ending := c.ending != nil
	c.mu.Unlock()
	switch {
	case len(c.setup.awaited) > 0 || ending:
	case c.setup.probing:
		c.setup.probing = false
		c.subscribe()
	default:
		c.startSending()
	}
}

// startSending also sends the retained messages again where the remote broker may have missed some: on topics of
// QoS 0, and on all if it has lost the bridge's session.
func (c *connection) startSending() {
	b := c.bridge
	c.mu.Lock()
	c.sending = true
	c.mu.Unlock()
	b.connector.Broker.Update(func(tx *broker.Txn) {
		for _, r := range b.out.subscriptions() {
			if r.qos == 0 || !c.Connack.SessionPresent && b.hasRun {
				c.attachment.Subscribe(tx, r.localSubscription(0)) // If it is refused, so was the connector's own, which says so.
			}
		}
		c.attachment.Resume(tx)
	})
	var problem string
	if len(c.setup.refused) > 0 {
		problem = fmt.Sprintf("the remote broker refuses the subscription to %s; check its ACL", strings.Join(c.setup.refused, ", "))
	}
	c.up, c.subscribed, b.hasRun = true, problem == "", true
	b.connector.SetState(addressOf(c.url), true, problem)
	b.publishState(true)
}
