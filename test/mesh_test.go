package test

import (
	"bufio"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/test/harness"
)

// twoMembers writes a testnet of two nodes, neither of which is started.
func twoMembers(t *testing.T) (a, b *harness.Node) {
	dir := t.TempDir()
	harness.MustRun(t, "testnet", "--dir", dir, "--nodes", "2", "--base-port", strconv.Itoa(harness.Ports(t)))
	return harness.Open(t, filepath.Join(dir, "n1")), harness.Open(t, filepath.Join(dir, "n2"))
}

func awaitOnlyPeer(t *testing.T, n *harness.Node, what string, done func(mesh.PeerStatus) bool) {
	t.Helper()
	assert.Eventually(t, what, func() bool {
		var status struct{ Peers [1]mesh.PeerStatus }
		n.Get("/v1/status", &status)
		return done(status.Peers[0])
	})
}

// exactClient is one side of MQTT 3.1.1's QoS 2, in a persistent session that it resumes whenever it is cut off.
type exactClient struct {
	address, id string
	stop        chan struct{}
	// resume returns what to send on a new connection, and handle what to answer to a packet.
	resume func() []packets.ControlPacket
	handle func(packets.ControlPacket) []packets.ControlPacket
}

func (c *exactClient) run() {
	for {
		if conn, err := net.Dial("tcp", c.address); err == nil {
			c.converse(conn)
		}
		select {
		case <-c.stop:
			return
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (c *exactClient) converse(conn net.Conn) {
	ended := make(chan struct{})
	defer close(ended)
	go func() {
		select {
		case <-c.stop:
		case <-ended:
		}
		_ = conn.Close()
	}()
	send := []packets.ControlPacket{&packets.ConnectPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4, ClientIdentifier: c.id,
	}}
	for in := bufio.NewReader(conn); ; {
		for _, p := range send {
			_ = p.Write(conn) // The next read fails too.
		}
		p, err := packets.ReadPacket(in)
		if err != nil {
			return
		}
		if _, connected := p.(*packets.ConnackPacket); connected {
			send = c.resume()
		} else {
			send = c.handle(p)
		}
	}
}

func pubrel(id uint16) packets.ControlPacket {
	return &packets.PubrelPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrel, Qos: 1}, MessageID: id}
}

// exactPublisher keeps a window of numbered messages in flight, until it has sent as many as limit says.
type exactPublisher struct {
	limit                     atomic.Int64
	sent, received, completed int64 // how many have reached each step; the broker answers in order
	done                      atomic.Int64
}

func packetID(n int64) uint16 { return uint16(n%60_000 + 1) }

func (p *exactPublisher) publish(n int64, again bool) packets.ControlPacket {
	return &packets.PublishPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Publish, Qos: 2, Dup: again},
		TopicName:   "stream", MessageID: packetID(n), Payload: fmt.Append(nil, n),
	}
}

func (p *exactPublisher) resume() (send []packets.ControlPacket) {
	for n := p.completed; n < p.received; n++ {
		send = append(send, pubrel(packetID(n)))
	}
	for n := p.received; n < p.sent; n++ {
		send = append(send, p.publish(n, true))
	}
	return p.fill(send)
}

func (p *exactPublisher) fill(send []packets.ControlPacket) []packets.ControlPacket {
	for ; p.sent < min(p.completed+20, p.limit.Load()); p.sent++ {
		send = append(send, p.publish(p.sent, false))
	}
	if p.completed == p.sent {
		p.done.Store(p.sent)
	}
	return send
}

func (p *exactPublisher) handle(packet packets.ControlPacket) []packets.ControlPacket {
	if _, ok := packet.(*packets.PubrecPacket); ok {
		p.received++
		return []packets.ControlPacket{pubrel(packet.Details().MessageID)}
	}
	p.completed++
	return p.fill(nil)
}

// exactSubscriber takes each message once, as the specification has it, and expects them to count up.
type exactSubscriber struct {
	t        *testing.T
	unsealed map[uint16]bool
	count    atomic.Int64
}

func (s *exactSubscriber) handle(packet packets.ControlPacket) []packets.ControlPacket {
	id := packet.Details().MessageID
	m, ok := packet.(*packets.PublishPacket)
	if !ok {
		delete(s.unsealed, id)
		return []packets.ControlPacket{&packets.PubcompPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubcomp}, MessageID: id}}
	}
	if !s.unsealed[id] {
		if want := s.count.Add(1) - 1; string(m.Payload) != fmt.Sprint(want) && !s.t.Failed() {
			s.t.Errorf("got message %s in place of %d", m.Payload, want)
		}
	}
	s.unsealed[id] = true
	return []packets.ControlPacket{&packets.PubrecPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrec}, MessageID: id}}
}

func TestKillingEitherEndOfALinkLosesAndRepeatsNothing(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"tcp", "quic"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			a, b := twoMembers(t)
			a.Set("mesh.transport=" + transport).Start()
			b.Set("mesh.transport=" + transport).Start()
			harness.Dial(t, b.MQTT, harness.Login{ID: "sub", Persistent: true}).Subscribe("stream", 2).Close()
			awaitOnlyPeer(t, a, "the interest", func(p mesh.PeerStatus) bool { return p.Interests == 1 && p.Transport == transport })

			pub, sub, stop := &exactPublisher{}, &exactSubscriber{t: t, unsealed: map[uint16]bool{}}, make(chan struct{})
			pub.limit.Store(1 << 40)
			var clients sync.WaitGroup
			defer clients.Wait()
			defer close(stop)
			clients.Go((&exactClient{a.MQTT, "pub", stop, pub.resume, pub.handle}).run)
			clients.Go((&exactClient{b.MQTT, "sub", stop, func() []packets.ControlPacket { return nil }, sub.handle}).run)
			for _, victim := range []*harness.Node{a, b, b, a} {
				sent := func(p mesh.PeerStatus) bool { return p.Connected && p.MessagesSent > 100 }
				had := sub.count.Load()
				awaitOnlyPeer(t, a, "the stream to flow", func(p mesh.PeerStatus) bool { return sent(p) && sub.count.Load() > had+100 })
				victim.Kill()
				victim.Start()
			}
			pub.limit.Store(0)
			assert.Eventually(t, "every message", func() bool { return t.Failed() || pub.done.Load() > 0 && sub.count.Load() >= pub.done.Load() })
			awaitOnlyPeer(t, a, "the outbox to drain", func(p mesh.PeerStatus) bool { return p.Backlog == 0 })
			if got, want := sub.count.Load(), pub.done.Load(); got != want {
				t.Errorf("%d messages came of %d", got, want)
			}
		})
	}
}

func TestSharingRulesFollowAReloadAndPeersAreReported(t *testing.T) {
	t.Parallel()
	a, b := twoMembers(t)
	a.Start()
	b.Set("mesh.import=[{topics: [dock/#, $feed/#], members: [m1], prefix: acme}]").Start()
	sub := harness.Dial(t, b.MQTT, harness.Login{}).Subscribe("acme/#", 1)
	awaitOnlyPeer(t, a, "the interest", func(p mesh.PeerStatus) bool { return p.Interests == 1 })
	pub := harness.Dial(t, a.MQTT, harness.Login{})
	pub.Publish("dock/1", "open", 1)
	sub.Expect("acme/dock/1", "open")
	pub.Publish("$feed/n1/scale", "12 kg", 1)
	sub.Subscribe("$from/1/$feed/n1/scale/#", 1).Expect("$from/1/$feed/n1/scale/1", "12 kg")

	a.WriteFile("waybill.yaml", "mesh:\n  export:\n    - {topics: [dock/#/x], members: [m2]}\n")
	if a.Reload() {
		t.Error("the reload accepted the filter dock/#/x, want it refused")
	}
	a.WaitLog("waybill.yaml:3")
	a.WriteFile("waybill.yaml", "mesh: {export: [{topics: [dock/2], members: [m2, M3]}]}\n")
	if !a.Reload() {
		t.Fatalf("the reload refused a valid rule:\n%s", a.Log())
	}
	a.WaitLog("letter case")
	pub.Publish("dock/1", "secret", 1)
	pub.Publish("dock/2", "shut", 1)
	sub.Expect("acme/dock/2", "shut")

	awaitOnlyPeer(t, a, "the acknowledgement", func(p mesh.PeerStatus) bool { return p.Backlog == 0 })
	b.Kill()
	pub.Publish("dock/2", "waits", 1)
	awaitOnlyPeer(t, a, "the link to drop", func(p mesh.PeerStatus) bool { return !p.Connected })
	a.Run("status").Expect(t, 0, "m2/n2 not connected", "backlog 1, lag")
	var metrics string
	a.Get("/metrics", &metrics)
	if want := `waybill_peer_backlog_messages{member="m2",peer="n2"} 1`; !strings.Contains(metrics, want) {
		t.Errorf("the metrics lack %s", want)
	}
}

// The genesis file names only the founder, so without the seed the newcomer would know of nobody who is running.
func TestANewcomerJoinsThroughASeedWhileTheFounderIsAway(t *testing.T) {
	t.Parallel()
	founder := harness.Start(t, "--member", "m1", "--node", "n1")
	g := &growth{t: t, genesis: founder.WriteFile("founding.json", founder.Run("network", "show", "--genesis").Expect(t, 0).Stdout), first: founder}
	seed, newcomer := harness.New(t), harness.New(t)
	key := []string{"--member-key", memberKeyOf(founder)}
	for name, n := range map[string]*harness.Node{"n2": newcomer, "n3": seed} {
		g.run(founder, "Added "+name, append([]string{"network", "add", initNode(t, n, "m1", name, append(key, "--follower")...)}, key...)...)
	}
	g.join(seed)
	commitOp(t, seed, "ann", op.Create, "caught-up", `{}`)
	founder.Stop()

	g.first = seed
	g.join(newcomer)
	harness.Dial(t, seed.MQTT, harness.Login{}).Retain("welcome", "from n3")
	harness.Dial(t, newcomer.MQTT, harness.Login{}).Subscribe("welcome", 1).Expect("welcome", "from n3")
}
