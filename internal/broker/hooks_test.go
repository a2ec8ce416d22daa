package broker_test

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// banning denies every topic that holds one word, and the login of the user of that name.
type banning struct{ word atomic.Value }

type banned string

func (b *banning) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	valid := func() bool { return login.User != b.word.Load() }
	if !valid() {
		return mqtt.Grant{}, mqtt.Refuse(reason.BadUserNameOrPassword, mqtt.CauseUnauthenticated, "banned")
	}
	return mqtt.Grant{User: login.User, Valid: valid}, nil
}

func (b *banning) SessionPrincipal(_ string, grant mqtt.Grant, _ mqtt.ConnInfo) *auth.Principal {
	return &auth.Principal{User: grant.User, Rights: banned(b.word.Load().(string))}
}

// ban makes a rig that bans a word.
func ban(word string) (*banning, func(*rig)) {
	b := new(banning)
	b.word.Store(word)
	return b, func(r *rig) {
		r.mqtt.Auth = b
		r.options.OfflinePrincipal = func(client *mqtt.Client, _ *mqtt.Token, _ string) *auth.Principal {
			return b.SessionPrincipal(client.ID, mqtt.Grant{User: client.User}, mqtt.ConnInfo{})
		}
	}
}

func (b banned) CanWrite(topic string) bool      { return !strings.Contains(topic, string(b)) }
func (b banned) CanRead(topic string) bool       { return b.CanWrite(topic) }
func (b banned) CanSubscribe(filter string) bool { return b.CanWrite(filter) }

func TestRightsHoldAtEveryStepAndAfterAReload(t *testing.T) {
	access, banSecret := ban("secret")
	r := newRig(t, banSecret)
	assert.Equal(t, r.tryConnect("x", asUser("secret")).connack.ReasonCode, 0x86)
	assert.Equal(t, r.tryConnect("x", withWill("$ttl/5/secret", "", 0)).connack.ReasonCode, 0x87)
	r.awaitLog("refused a connection", "user=secret", "unauthenticated")
	live, pub, leaver := r.connect("live").subscribe("#", 1), r.connect("pub"), r.connect("leaver", asUser("news"))
	r.connect("away", persistent).subscribe("#", 1).disconnect()
	assert.Equal(t, live.trySubscribe(packets.SubOptions{Topic: "$share/g/secret"}, nil), 0x87)
	assert.Equal(t, pub.tryPublish("$once/1/secret", "", 2), 0x87)
	pub.publish("news", "1", 1, retained)
	live.take("news", "1")

	access.word.Store("news")
	r.Reauthorize()
	leaver.expectDisconnect(0x87)
	assert.Equal(t, pub.tryPublish("news", "2", 1), 0x87)
	r.inject(mqtt.Message{Topic: "news"})
	live.subscribe("+", 1).expectNothing()
	pub.publish("$once/1/secret", "3", 1) // The refusal did not use up its id.
	r.connect("away", persistent).take("secret", "3")
}

func TestARefusalIsExplainedOnTheReplyTopic(t *testing.T) {
	r := newRig(t)
	p, all := r.connect("p").subscribe("$reply/p", 0), r.connect("all").subscribe("#", 0)
	for _, filter := range []string{"$reply/p", "$reply/#", "$share/g/$reply/all"} {
		assert.Equal(t, all.trySubscribe(packets.SubOptions{Topic: filter}, nil), 0x87)
	}
	assert.Equal(t, all.tryPublish("$reply/p", "forged", 1), 0x87)
	for _, name := range []string{"$once", "$once/1", "$once//t", "$once/%zz/t", "$once/1/$once/2/t", "$ttl/soon/t", "$ttl/-1/t", "$from/1/t", "$share/g/t"} {
		p.send(p.message(name, "", 0))
		var reply struct {
			OK           bool
			Code, Detail string
		}
		if err := json.Unmarshal(expect[*packets.Publish](p).Payload, &reply); err != nil || reply.OK || reply.Code != "invalid" || reply.Detail == "" {
			t.Errorf("%s: %+v, error %v", name, reply, err)
		}
	}
	for _, filter := range []string{"$once/1/t", "$ttl/1/t", "$from/1/t", "$from/+/t"} {
		assert.Equal(t, all.trySubscribe(packets.SubOptions{Topic: filter}, nil), 0x8F)
	}
	all.expectNothing()

	old := r.dial().exchange(connect311, accepted311).exchange("82 0d 0001 0008'$reply/a'00", "90 03 0001 00")
	old.exchange("32 09 0005'$SYS/'0001", `30 69 0008'$reply/a{"ok":false,"code":"forbidden","detail":"only the broker publishes under $SYS","topic":"$SYS/"}' 40 02 0001`)
}

// history is a handler whose topic keeps every message.
type history struct {
	rig   *rig
	count atomic.Uint64
}

func numbered(n uint64) *mqtt.Message {
	return &mqtt.Message{Topic: "$log/all", Payload: fmt.Append(nil, n), QoS: 1}
}

func (h *history) Publish(batch *store.Batch, _ *auth.Principal, _ *mqtt.Message, _ mqtt.Millis) (*mqtt.Backpressure, *mqtt.Refusal) {
	h.rig.Inject(batch, numbered(h.count.Add(1)))
	return nil, nil
}

func (h *history) Subscribe(interest *mqtt.Interest) ([]byte, *mqtt.Refusal) {
	if !interest.HasFrom {
		return nil, nil
	}
	return binary.BigEndian.AppendUint64(nil, interest.From), nil
}

func (h *history) Replay(_ *mqtt.Interest, cursor []byte, _ int) (messages []*mqtt.Message, next []byte, err error) {
	n := binary.BigEndian.Uint64(cursor)
	for ; n <= h.count.Load() && len(messages) < 7; n++ {
		messages = append(messages, numbered(n))
	}
	return messages, binary.BigEndian.AppendUint64(nil, n), nil
}

func (h *history) CaughtUp(_ *mqtt.Interest, cursor []byte) bool {
	return binary.BigEndian.Uint64(cursor) > h.count.Load()
}

func TestAReplayResumesAndGoesLiveWithNoGapOrRepeat(t *testing.T) {
	h := new(history)
	h.count.Store(100)
	r := newRig(t, func(r *rig) { h.rig, r.hooks.Handlers = r, map[string]broker.Handler{"$log": h} })
	const filter, name = "$from/5/$log/#", "$from/5/$log/all"
	sub := r.connect("sub", persistent, receiveMaximum(1)).subscribe(filter, 1)
	for n := 5; n < 30; n++ {
		sub.take(name, fmt.Sprint(n))
	}
	sub.hear(name, "30")
	r.cutPower()

	sub = r.connect("sub", persistent, receiveMaximum(1))
	m := sub.hear(name, "30")
	sub.subscribe(filter, 1).complete(m)
	pub := r.connect("pub")
	for n := 31; n <= 100; n++ {
		sub.take(name, fmt.Sprint(n))
		if n%2 == 0 {
			pub.publish("$log/append", "", 1)
		}
	}
	for n := 101; n <= 150; n++ {
		if n > 135 {
			pub.publish("$log/append", "", 1)
		}
		sub.take(name, fmt.Sprint(n))
	}
	sub.expectNothing()
}

// witness writes down the calls of the other hooks.
type witness struct {
	mu    sync.Mutex
	lines []string
}

func (w *witness) addTo(r *rig) {
	r.hooks.Forwarders = append(r.hooks.Forwarders, w)
	r.hooks.SubscriptionWatchers = append(r.hooks.SubscriptionWatchers, w)
	r.hooks.Observers = append(r.hooks.Observers, w)
}

func (w *witness) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.Join(w.lines, "; ")
}

func (w *witness) add(parts ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lines = append(w.lines, strings.Join(strings.Fields(fmt.Sprintln(parts...)), " "))
}

func (w *witness) Subscribed(_ *store.Batch, i *mqtt.Interest)   { w.add("wants", i.Filter, i.Group) }
func (w *witness) Unsubscribed(_ *store.Batch, i *mqtt.Interest) { w.add("unwants", i.Filter) }
func (w *witness) GroupOnline(_ *store.Batch, _ string, on bool) { w.add("online", on) }
func (w *witness) Forwards() bool                                { return true }

func (w *witness) Stage(_ *store.Batch, m *mqtt.Message, route *mqtt.Route) {
	w.add("forward", m.Topic, len(route.Groups))
}

func (w *witness) Admit(_ *mqtt.Message, route *mqtt.Route) *mqtt.Refusal {
	for i := range route.Groups {
		route.Groups[i].Elsewhere = true
	}
	return nil
}

func (w *witness) Observe(a *mqtt.Action) {
	parts := []any{[]string{"", "connect", "disconnect", "subscribe", "unsubscribe", "publish", "will", "progress", "replay", "end"}[a.Kind], a.Topic, a.Cause}
	for _, r := range a.Recipients {
		parts = append(parts, r.Client.ID, []string{"", "queued", "sent", "acknowledged", "dropped"}[r.Outcome])
	}
	w.add(parts...)
}

func TestTheHooksHearOfEverything(t *testing.T) {
	w := new(witness)
	r := newRig(t, w.addTo)
	sub := r.connect("sub", receiveMaximum(1), withWill("w", "x", 0)).subscribe("t", 1).subscribe("$share/g/t", 1)
	pub := r.connect("pub")
	pub.publish("$ttl/900/t", "1", 1)
	r.inject(mqtt.Message{Topic: "t", Payload: []byte("2"), QoS: 1, Audience: mqtt.Audience{OnlyGroups: true}})
	sub.take("t", "1")
	sub.hear("t", "2")
	sub.unsubscribe("$share/g/t")
	sub.drop()
	r.awaitClients(1)
	assert.Equal(t, w.String(), "connect; wants t; subscribe t; wants t $share/g/t; online true; subscribe t; connect; "+
		"forward t 1; publish t sub sent; publish t sub queued; progress sub acknowledged; progress t sub sent; "+
		"online false; unwants t; unsubscribe t; disconnect connection_lost; unwants t; forward w 0; will w no_subscriber; end session_ended")
}

// refusing is a forwarder that admits nothing.
type refusing struct{ broker.Forwarder }

func (refusing) Forwards() bool { return true }

func (refusing) Admit(*mqtt.Message, *mqtt.Route) *mqtt.Refusal {
	return mqtt.Refuse(reason.QuotaExceeded, mqtt.CauseLimit, "no room")
}

func TestNothingIsStagedForAMessageThatALaterForwarderRefuses(t *testing.T) {
	w := new(witness)
	r := newRig(t, w.addTo, func(r *rig) { r.hooks.Forwarders = append(r.hooks.Forwarders, refusing{}) })
	assert.Equal(t, r.connect("pub").tryPublish("t", "x", 1, retained), 0x97)
	assert.Equal(t, w.String(), "connect; publish t limit")
	assert.Equal(t, r.Stats().Retained, 0)
}

// revoking grants logins that a reload has revoked by the time they reach the broker.
type revoking struct{ mqttserver.Authenticator }

func (revoking) Login(context.Context, mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	return mqtt.Grant{Valid: func() bool { return false }}, nil
}

func TestALoginThatWaitedThroughAReloadIsCheckedAgain(t *testing.T) {
	r := newRig(t, func(r *rig) { r.mqtt.Auth = revoking{} })
	assert.Equal(t, r.tryConnect("x").connack.ReasonCode, 0x87)
}
