package gateway

// This file serves what a new subscription receives before live messages: states, open asks, and events from $from.

import (
	"errors"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	// replayBatch is how many records one step of a replay reads.
	replayBatch = 256
	// relayWaitTimeout is how long a replay that is ahead of the relay waits for it in one step.
	relayWaitTimeout = 20 * time.Millisecond
)

// Subscribe refuses a filter that could never match, so that a mistyped filter does not look like an idle ledger.
func (h handler) Subscribe(interest *mqtt.Interest) ([]byte, *mqtt.Refusal) {
	invalid := func(detail string) ([]byte, *mqtt.Refusal) {
		return nil, mqtt.Refuse(reason.TopicFilterInvalid, mqtt.CauseInvalid, "%s", detail)
	}
	filter := interest.Filter
	root, _, _ := splitTopic(filter)
	matchesAsks := root != assetRoot && topic.Overlaps(filter, root+"/+/+")
	switch {
	case !matchesAsks && !matchesEvents(filter) && !matchesStates(filter) && !matchesValues(filter):
		return invalid("the ledger's topics are $asset/ID/events, $asset/ID/state, $asset/ID/private/NAME, $inbox/MEMBER/USER and $service/MEMBER/NAME")
	case interest.HasFrom && (!matchesEvents(filter) || interest.Group != ""):
		return invalid("of the ledger's topics, $from replays only $asset/ID/events, and not under $share")
	case interest.HasFrom:
		return replayCursor{network: h.network, seq: max(interest.From, 1) - 1}.encode(), nil
	case interest.Group == "" && (matchesAsks || matchesStates(filter) || matchesValues(filter)):
		return replayCursor{network: h.network, seq: h.Ledger.Seq(), listing: true}.encode(), nil
	}
	return nil, nil
}

// Position is where a subscription goes on when its session moves to another node.
func (h handler) Position(*mqtt.Interest) []byte {
	return replayCursor{network: h.network, seq: h.relayed.seq}.encode()
}

// CaughtUp is also false for a replay that is ahead of the relay. Otherwise its subscription would receive live events
// from before its start.
func (h handler) CaughtUp(_ *mqtt.Interest, encoded []byte) bool {
	c, err := decodeReplayCursor(encoded, h.network)
	return err == nil && !c.listing && c.seq == h.relayed.seq
}

// Replay implements broker.Handler.
func (h handler) Replay(interest *mqtt.Interest, encoded []byte, maxBytes int) ([]*mqtt.Message, []byte, error) {
	c, err := decodeReplayCursor(encoded, h.network)
	if err != nil {
		return nil, nil, store.Damaged("the cursor of a subscription", err)
	}
	step := replayStep{Gateway: h.Gateway, filter: interest.Filter, cursor: c, bytesLeft: maxBytes}
	root, _, _ := splitTopic(interest.Filter)
	switch {
	case !c.listing:
		err = step.readLog()
	case root == assetRoot:
		err = step.listStates()
	default:
		err = step.listAsks()
	}
	return step.messages, step.cursor.encode(), err
}

// replayStep is the state of one call of Replay.
type replayStep struct {
	*Gateway
	filter    string
	cursor    replayCursor
	bytesLeft int
	messages  []*mqtt.Message
}

// add appends messages to the step's result, and reports whether there is room for more.
func (s *replayStep) add(messages ...*mqtt.Message) bool {
	for _, m := range messages {
		s.bytesLeft -= len(m.Topic) + len(m.Payload)
	}
	s.messages = append(s.messages, messages...)
	return s.bytesLeft > 0
}

// asset returns the id that the filter names, or "" if it does not name exactly one asset.
func (s *replayStep) asset() string {
	if root, id, _ := splitTopic(s.filter); root == assetRoot && isLiteral(id) {
		return id
	}
	return ""
}

// readLog adds the events after the cursor, up to the relay's position. It passes over those that are pruned.
func (s *replayStep) readLog() error {
	end := s.progress.waitFor(s.cursor.seq, relayWaitTimeout)
	if s.cursor.seq >= end {
		return nil
	}
	list, err := s.Ledger.KeptEvents(query.EventFilter{Asset: s.asset()}, s.cursor.seq, replayBatch)
	if err != nil {
		return err
	}
	for i := range list.Items {
		r := &list.Items[i]
		if r.Seq > end {
			s.cursor.seq = end
			return nil
		}
		s.cursor.seq = r.Seq
		s.service.resolveAliases(r)
		if !s.add(messagesFor(s.filter, r)...) {
			return nil
		}
	}
	if list.Next == "" {
		s.cursor.seq = end
	}
	return nil
}

func (s *replayStep) listStates() error {
	list, err := s.nextAssets()
	if err != nil {
		return err
	}
	for i := range list.Items {
		r := &list.Items[i]
		s.cursor.asset = r.Asset
		if r.Seq > s.cursor.seq {
			continue
		}
		messages, err := s.presentValues(s.filter, r)
		if err != nil {
			return err
		}
		if topic.Matches(s.filter, stateTopic(r.Asset)) {
			m := assetMessage(r, stateTopic(r.Asset), r.State)
			m.Retain = true
			messages = append(messages, m)
		}
		if !s.add(messages...) && i+1 < len(list.Items) {
			return nil
		}
	}
	s.cursor.listing = list.Next != ""
	return nil
}

func (s *replayStep) nextAssets() (query.List, error) {
	id := s.asset()
	if id == "" {
		return s.Ledger.Assets(query.Filter{}, query.Page{After: s.cursor.asset, Limit: replayBatch})
	}
	r, err := s.Ledger.Asset(id)
	if errors.As(err, new(*op.Refusal)) {
		return query.List{}, nil // The asset has not been created yet.
	}
	return query.List{Items: []query.Record{r}}, err
}

func (s *replayStep) listAsks() error {
	open, err := s.openAsks(s.filter, s.cursor.ask)
	if err != nil {
		return err
	}
	s.cursor.listing = len(open) > 0
	for i := range open {
		r := &open[i]
		if r.Seq > s.cursor.seq {
			s.cursor.listing = false
			break
		}
		s.cursor.ask = r.Seq
		s.service.resolveAliases(r)
		if !s.add(messagesFor(s.filter, r)...) {
			break
		}
	}
	return nil
}
