package mqtt

// This file takes a client's subscriptions, and answers them.

import (
	"strings"

	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// handleSubscribe answers a SUBSCRIBE or an UNSUBSCRIBE.
func (c *client) handleSubscribe(tx *broker.Txn, frame packet.Frame) error {
	var p packet.Subscribe
	if err := p.Decode(frame, c.peer.Version); err != nil {
		return err
	}
	ack := packet.Suback{Type: frame.Type() + 1, ID: p.ID, Reasons: make([]reason.Code, len(p.Filters))}
	if !ack.Fits(c.peer) { // It may neither be sent [MQTT-3.1.2-24] nor left out [MQTT-3.8.4-1].
		return mqtt.Refuse(reason.PacketTooLarge, mqtt.CauseTooLarge,
			"the answer for %d filters is over the client's Maximum Packet Size; send fewer in one packet", len(p.Filters))
	}
	tx.Upgrade()
	var commit uint64
	for i, filter := range p.Filters {
		filter.Text = c.mount.filter(filter.Text)
		if frame.Type() == packet.TypeUnsubscribe {
			result, found := c.attachment.Unsubscribe(tx, filter.Text)
			commit = max(commit, result.Commit)
			if !found {
				ack.Reasons[i] = reason.NoSubscriptionExisted
			} else if result.Refusal != nil {
				ack.Reasons[i] = result.Refusal.Reason
			}
			continue
		}
		if c.isBridge {
			filter.Options |= bridgeOptions(filter.Text)
		}
		result := c.attachment.Subscribe(tx, broker.SubscriptionSpec{
			Filter: filter.Text, Options: filter.Options, Identifier: p.Props.SubscriptionID, Properties: p.Props.Carried,
		})
		commit = max(commit, result.Commit)
		switch refusal := result.Refusal; {
		case refusal == nil:
			ack.Reasons[i] = reason.Code(filter.Options.QoS())
		case refusal.Reason == reason.ProtocolError:
			return refusal
		default:
			ack.Reasons[i], ack.Detail = subscribeReason(refusal.Reason), refusal.Detail
		}
	}
	c.write(commit, ack.Append(nil, c.peer))
	c.attachment.Resume(tx) // Retained messages come before whatever the client's next packet causes.
	return nil
}

// subscribeReason is the nearest of the codes that SUBACK may carry.
func subscribeReason(code reason.Code) reason.Code {
	code = publishReason(code)
	if code == reason.TopicNameInvalid || code == reason.PayloadFormatInvalid {
		return reason.TopicFilterInvalid
	}
	return code
}

// bridgeOptions are those that the subscription of a bridging Mosquitto has without asking.
func bridgeOptions(filter string) packet.Options {
	if strings.HasPrefix(filter, prefix.ShareLevel+"/") { // It cannot have No Local.
		return packet.OptionRetainAsPublished
	}
	return packet.OptionNoLocal | packet.OptionRetainAsPublished
}
