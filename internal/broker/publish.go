package broker

// This file is the whole way of a published message, from top to bottom: parse, authorize, locate, match, admit,
// forward, retain, deliver, record. Every check comes before anything of the message is written.

import (
	"cmp"
	"slices"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker/once"
	"github.com/waybill-broker/waybill/internal/broker/prefix"
	"github.com/waybill-broker/waybill/internal/broker/session"
	"github.com/waybill-broker/waybill/internal/broker/share"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
)

// recordBytes is about what a message costs for each recipient besides its own bytes.
const recordBytes = 64

// Result says whether a request was refused, and otherwise what its acknowledgement must wait for. See Broker.Wait.
type Result struct {
	Refusal *mqtt.Refusal
	// Commit, unless it is 0, must be on disk.
	Commit uint64
	// Full are the queues that the message has filled. They must have stopped throttling.
	Full []*mqtt.Backpressure
}

// Publish takes a message from a publisher of any protocol that has no session. Its topic may have prefixes.
// m.From may name the publisher's client id. The message is changed, and is not kept.
func (b *Broker) Publish(who *auth.Principal, m *mqtt.Message) (result Result) {
	b.Update(func(tx *Txn) {
		result = b.PublishIn(tx, who, m)
		result.Full = slices.Clone(result.Full)
	})
	b.Throttle()
	return result
}

// PublishIn is Publish as part of a transaction. The Result is valid until the next call to the broker.
func (b *Broker) PublishIn(tx *Txn, who *auth.Principal, m *mqtt.Message) Result {
	if b.runner.Stopped() {
		return Result{Refusal: refuseStopping()}
	}
	if m.From == nil {
		m.From = &mqtt.Client{User: who.User}
	}
	tx.Report.CountReceived()
	p := b.beginPublication(tx, mqtt.Publish, m)
	p.who = who
	return *p.publish()
}

// Publish takes a message from the attached client, as Broker.PublishIn does. A refusal also goes to its $reply topic.
func (a *Attachment) Publish(tx *Txn, m *mqtt.Message) *Result {
	if a.detached {
		return &Result{Refusal: refuseDetached()}
	}
	s := a.session
	m.From = s.Client
	tx.Report.CountReceived()
	p := a.broker.beginPublication(tx, mqtt.Publish, m)
	p.who, p.session, p.attachment, p.checksText = s.Principal(), s, a, a.checksText
	result := p.publish()
	if result.Refusal != nil && !a.detached {
		a.broker.replyRefusal(tx, s, m, result.Refusal)
	}
	return result
}

// publish takes a message or a will through all of its steps.
func (p *publication) publish() *Result {
	tx, m := p.tx, p.message
	m.ID = tx.NewMessageID()

	refusal := p.parse()
	if refusal == nil {
		refusal = p.authorize()
	}
	if refusal == nil && tx.Shared && !p.canStayShared() {
		refusal = p.upgrade()
	}
	switch {
	case refusal != nil:
	case p.onceID != "":
		refusal = p.dispatchOnce()
	default:
		refusal = p.dispatch()
	}
	result := p.record(refusal)

	p.end()
	if refusal != nil && refusal.Response != nil {
		p.broker.respond(tx, m.From, refusal.Response)
	}
	return result
}

// dispatch takes a message that its publisher may publish to where it belongs.
func (p *publication) dispatch() *mqtt.Refusal {
	m := p.message
	if m.Topic == LocationTopic {
		return p.updateLocation()
	}
	if isSystemTopic(m.Topic) {
		return p.publishBridgeState()
	}
	if refusal := p.locate(); refusal != nil {
		return refusal
	}
	if handler := p.broker.handlerOf(m.Topic); handler != nil {
		return p.passToHandler(handler)
	}
	if m.Stamp != 0 && !m.Supersedes(p.broker.retained.Lookup(m.Topic)) { // Only a late will has a stamp here.
		p.action.Cause = mqtt.CauseSuperseded
		p.tx.Report.Loss(&p.action, 1)
		return nil
	}
	p.match()
	if p.tx.Shared && (len(p.matches.Groups) > 0 || p.matches.WantsLocationsIndexed()) {
		if refusal := p.upgrade(); refusal != nil {
			return refusal
		}
		p.match()
	}
	if refusal := p.admit(); refusal != nil {
		return refusal
	}
	if refusal := p.forward(); refusal != nil {
		return refusal
	}
	p.retain()
	p.deliver()
	return nil
}

// parse checks the text, takes the prefixes off the topic, and applies what they and the user properties say.
func (p *publication) parse() *mqtt.Refusal {
	m := p.message
	if !p.checksText {
		if err := cmp.Or(topic.CheckName(m.Topic), m.Props.Check(), m.CheckCharacters()); err != nil {
			return prefix.Invalid("%v", err)
		}
	}
	if !topic.Reserved(m.Topic) && len(m.Props) == 0 {
		return nil
	}
	parsed, refusal := prefix.ParseTopic(m.Topic, m.Props)
	m.Topic = parsed.Name
	if refusal != nil {
		return refusal
	}
	p.onceID = parsed.OnceID
	m.Props = m.Props.WithoutUser(mqtt.OriginProperty) // Only a node says where a message is from.
	if expires := p.tx.After(parsed.TTL); parsed.HasTTL && (m.Expires == 0 || expires < m.Expires) {
		m.Expires = expires
	}
	if parsed.Location == "" && parsed.Fence == "" {
		return nil
	}
	m.Props = prefix.WithoutGeo(m.Props) // Subscribers are shown neither.
	if parsed.Location != "" {
		if m.Place, refusal = p.broker.geo.ParsePlace(parsed.Location, p.source, reason.TopicNameInvalid); refusal != nil {
			return refusal
		}
	}
	if parsed.Fence != "" {
		m.Fence, refusal = p.broker.geo.ParseFence(parsed.Fence, p.source)
	}
	return refusal
}

// authorize checks that the publisher may write to the topic.
func (p *publication) authorize() *mqtt.Refusal {
	m := p.message
	if topic.Reserved(m.Topic) {
		level, _, _ := topic.Next(m.Topic)
		if level == mqtt.ReplyLevel || level == systemLevel && m.Topic != bridgeStateTopic(m.From.ID) {
			return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden, "only the broker publishes under %s", level)
		}
	}
	if p.who.Rights == nil || p.who == p.allowedWho && m.Topic == p.allowedTopic {
		return nil
	}
	if !p.who.CanWrite(m.Topic) {
		return mqtt.Refuse(reason.NotAuthorized, mqtt.CauseForbidden, "the ACL gives this user no write access to the topic")
	}
	p.allowedWho, p.allowedTopic = p.who, m.Topic
	return nil
}

// canStayShared reports whether a shared transaction can take the remaining steps. Retained values, $ topics,
// $once ids, locations and shared subscriptions are changed with the store's lock held alone.
func (p *publication) canStayShared() bool {
	b, m := p.broker, p.message
	return !m.Retain && !topic.Reserved(m.Topic) && p.onceID == "" && !b.geo.MayMove(p.session, m, p.tx.Now) && !b.store.DiskLow()
}

func (p *publication) upgrade() *mqtt.Refusal {
	p.tx.Upgrade()
	if p.attachment != nil && p.attachment.detached {
		return refuseDetached()
	}
	return nil
}

// dispatchOnce dispatches a message with a $once id, unless its publisher has used that id lately.
func (p *publication) dispatchOnce() *mqtt.Refusal {
	b, digest := p.broker, once.DigestOf(p.message.From, p.onceID)
	p.route.Stored = true // A repeat waits too, because the first copy may not be on disk yet.
	switch {
	case b.onceIDs.Seen(digest):
		p.action.Cause = mqtt.CauseRepeat
		return nil
	case b.store.DiskLow():
		return refuseDiskLow()
	case b.onceIDs.Full():
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit,
			"this node remembers its %d message ids; try again later, or raise limits.repeat_ids", b.limits.RepeatIDs)
	}
	refusal := p.dispatch()
	if refusal == nil {
		b.onceIDs.Add(p.tx.Batch, digest, p.tx.Now)
		if b.Roams() {
			b.hooks.Roamer.OnceUsed(p.tx.Batch, digest)
		}
	}
	return refusal
}

// locate sets where the message is sent from and the fence that it stays in. It may move the sender there.
func (p *publication) locate() (refusal *mqtt.Refusal) {
	before := p.tx.Batch.Size()
	p.action.Detail, refusal = p.broker.geo.LocateMessage(p.tx, p.session, p.message)
	p.route.Stored = p.route.Stored || !p.tx.Shared && p.tx.Batch.Size() != before
	return refusal
}

// passToHandler gives the message to the handler of its topic, which takes the place of all the steps up to record.
func (p *publication) passToHandler(handler Handler) *mqtt.Refusal {
	m, deadline := p.message, p.message.Expires
	m.Expires = p.broker.runner.ExportDeadline(deadline)
	full, refusal := handler.Publish(p.tx.Batch, p.who, m, p.tx.Now)
	m.Expires, p.route.Stored = deadline, true
	if full != nil && full.Throttles(p.tx.Now) {
		p.route.Full = append(p.route.Full, full)
	}
	return refusal
}

// match finds the subscriptions of this node that get the message.
func (p *publication) match() {
	p.broker.index.Match(&p.matches, p.message, p.session)
	if !p.tx.Shared && p.matches.WantsLocationsIndexed() {
		p.broker.index.IndexLocations(&p.matches)
	}
}

// admit checks that the disk and the retained messages can take the message. A will is not refused for lack of room
// on the disk, since nobody is there to send it again.
func (p *publication) admit() *mqtt.Refusal {
	b, m := p.broker, p.message
	switch {
	case !p.route.Will && !p.tx.Shared && b.store.DiskLow() && p.wouldWrite():
		return refuseDiskLow()
	case !p.route.Will && m.QoS > 0 && p.tx.Batch.Size() > b.maxBatchBytes:
		return mqtt.Refuse(reason.ServerBusy, mqtt.CauseOverloaded, "too much is waiting for the disk; try again shortly")
	case m.Retain && !b.retained.Admits(m):
		return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit,
			"the retained messages have reached %d bytes; clear some, or raise limits.retained", b.limits.Retained)
	}
	return nil
}

// wouldWrite reports whether taking the message would make the store grow.
func (p *publication) wouldWrite() bool {
	m := p.message
	if m.Retain && len(m.Payload) > 0 || m.QoS == 2 && p.session != nil && p.session.Durable() {
		return true
	}
	if m.QoS == 0 {
		return false
	}
	for i := range p.matches.Targets {
		if t := &p.matches.Targets[i]; t.QoS > 0 && !t.Forbidden && t.Session.WouldWrite() {
			return true
		}
	}
	for _, g := range p.matches.Groups {
		if g.WouldWrite(m) {
			return true
		}
	}
	return false
}

// forward stages the message with every forwarder, once all of them have admitted it. It is the last step that can refuse.
func (p *publication) forward() *mqtt.Refusal {
	b, m := p.broker, p.message
	if !m.Retain && !slices.ContainsFunc(b.hooks.Forwarders, Forwarder.Forwards) {
		return nil
	}
	if p.tx.Shared {
		b.forwarding.Lock()
		defer b.forwarding.Unlock()
	}
	for _, g := range p.matches.Groups {
		p.route.Groups = append(p.route.Groups, mqtt.GroupRoute{Group: g.Name, Online: g.OnlineFor(m)})
	}
	if m.Retain {
		p.route.RetainedStamp = b.retained.Stamp(m.Topic)
	}
	for _, forwarder := range b.hooks.Forwarders {
		if refusal := forwarder.Admit(m, &p.route); refusal != nil {
			return refusal
		}
	}
	deadline := m.Expires
	m.Expires = b.runner.ExportDeadline(deadline)
	for _, forwarder := range b.hooks.Forwarders {
		forwarder.Stage(p.tx.Batch, m, &p.route)
	}
	m.Expires, p.action.Hops = deadline, p.route.Hops
	return nil
}

// retain makes the message its topic's value, if it has that flag.
func (p *publication) retain() {
	if p.message.Retain {
		p.broker.retained.Put(p.tx.Batch, p.message, p.tx.Now)
		p.route.Stored = true
	}
}

// deliver gives the message to each session and each shared subscription that matches and is in its audience.
func (p *publication) deliver() {
	m, d, audience := p.message, &p.delivery, &p.message.Audience
	d.Reset(m, len(p.matches.Targets)+len(p.matches.Groups))
	d.ToGroups = len(p.matches.Groups) > 0
	p.tx.Work += (1 + d.Recipients) * (recordBytes + m.Size())
	for i := range p.matches.Targets {
		t := &p.matches.Targets[i]
		if !audience.HasClient(t.Session.Client) || !t.Session.Collects(m) {
			continue
		}
		d.SetOptions(&t.DeliveryOptions)
		to := p.addRecipient()
		if t.Forbidden {
			*to = mqtt.Recipient{Client: t.Session.Client, Outcome: mqtt.Dropped, Cause: mqtt.CauseForbidden, QoS: d.QoS}
			p.applyOutcome(to, session.Storage{})
		} else {
			p.applyOutcome(to, t.Session.DeliverAs(p.tx, d, to))
		}
	}
	for i, g := range p.matches.Groups {
		elsewhere := i < len(p.route.Groups) && p.route.Groups[i].Elsewhere
		if !elsewhere && audience.HasGroup(g.Name) {
			p.deliverToGroup(g)
		}
	}
	if len(p.action.Recipients) == 0 && len(p.route.Hops) == 0 {
		p.action.Cause = mqtt.CauseNoSubscriber
		if p.matches.Fenced {
			p.action.Cause = mqtt.CauseFence
		}
	}
}

// deliverToGroup gives the message to a member of a group, unless another node has it too and does that.
func (p *publication) deliverToGroup(g *share.Group) {
	audience, takes := &p.message.Audience, true
	turn := audience.Turn
	if topic.Reserved(p.message.Topic) && p.broker.Roams() {
		takes, audience.Turn = p.broker.hooks.Roamer.TakesForGroup(p.tx, g.Name, p.message)
	}
	if takes {
		to, result := p.addRecipient(), g.Deliver(p.tx, &p.delivery)
		*to = result.Recipient
		p.applyOutcome(to, result.Storage)
	}
	audience.Turn = turn
}

func (p *publication) addRecipient() *mqtt.Recipient {
	p.action.Recipients = append(p.action.Recipients, mqtt.Recipient{})
	return &p.action.Recipients[len(p.action.Recipients)-1]
}

func (p *publication) applyOutcome(to *mqtt.Recipient, storage session.Storage) {
	p.route.Stored = p.route.Stored || storage.Stored
	if storage.Full != nil {
		p.route.Full = append(p.route.Full, storage.Full)
	}
	if to.Outcome == mqtt.Dropped {
		p.tx.Report.Drop(p.message, *to)
	}
}

// record tells the observers what became of the message, and returns what its acknowledgement waits for.
func (p *publication) record(refusal *mqtt.Refusal) *Result {
	p.action.Topic = p.message.Topic
	if refusal != nil {
		p.tx.Report.Refusal(&p.action, refusal)
		return &Result{Refusal: refusal}
	}
	p.tx.Report.Action(&p.action)
	result := &p.result
	result.Commit, result.Full = 0, p.route.Full
	if p.route.Stored || p.message.QoS > 0 && p.broker.store.Replicated() {
		result.Commit = p.tx.Batch.Barrier()
	}
	return result
}
