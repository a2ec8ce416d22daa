package test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/roaming"
	"github.com/waybill-broker/waybill/test/harness"
)

// siblingNodes writes a testnet of one member, none of whose nodes is started.
func siblingNodes(t *testing.T, count int, run func(args ...string)) (nodes []*harness.Node) {
	dir := t.TempDir()
	run("testnet", "--dir", dir, "--nodes", strconv.Itoa(count), "--members", "1", "--base-port", strconv.Itoa(harness.Ports(t)))
	for i := range count {
		nodes = append(nodes, harness.Open(t, filepath.Join(dir, fmt.Sprint("n", i+1))))
	}
	return nodes
}

func startRoaming(t *testing.T, count int) []*harness.Node {
	nodes := siblingNodes(t, count, func(args ...string) { harness.MustRun(t, args...) })
	for _, n := range nodes {
		n.Set("mesh.sessions=member", "mesh.routing=both").Start()
	}
	awaitPeers(t, nodes, "the links", func(p mesh.PeerStatus) bool { return p.Connected })
	return nodes
}

type roamingStatus struct {
	Peers   []mesh.PeerStatus
	Queued  int
	Roaming roaming.Status
}

func roamingOf(n *harness.Node) (status roamingStatus) {
	n.Get("/v1/status", &status)
	return status
}

func awaitPeers(t *testing.T, nodes []*harness.Node, what string, done func(mesh.PeerStatus) bool) {
	t.Helper()
	for _, n := range nodes {
		assert.Eventually(t, what, func() bool {
			peers := roamingOf(n).Peers
			return len(peers) > 0 && !slices.ContainsFunc(peers, func(p mesh.PeerStatus) bool { return !done(p) })
		})
	}
}

// signed puts the publisher's name before the payloads of its messages.
func signed(name string, send []packets.ControlPacket) []packets.ControlPacket {
	for _, packet := range send {
		if m, ok := packet.(*packets.PublishPacket); ok {
			m.Payload = fmt.Appendf(nil, "%s %s", name, m.Payload)
		}
	}
	return send
}

// hopper subscribes and publishes at QoS 2, in one session that it takes from node to node.
type hopper struct {
	t          *testing.T
	publisher  exactPublisher
	unreleased map[uint16]bool
	got        map[string]int
}

// connect returns a connection on which the session was resumed.
func (h *hopper) connect(address string) (net.Conn, *bufio.Reader) {
	conn, err := net.Dial("tcp", address)
	assert.NoError(h.t, err)
	assert.NoError(h.t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	connect := packets.ConnectPacket{
		FixedHeader: packets.FixedHeader{MessageType: packets.Connect}, ProtocolName: "MQTT", ProtocolVersion: 4, ClientIdentifier: "hopper",
	}
	assert.NoError(h.t, connect.Write(conn))
	in := bufio.NewReader(conn)
	ack, err := packets.ReadPacket(in)
	assert.NoError(h.t, err)
	assert.Equal(h.t, ack.(*packets.ConnackPacket).SessionPresent, true)
	return conn, in
}

// converse answers packets for a time, or until the node dies, and leaves whatever is in flight then.
func (h *hopper) converse(conn net.Conn, in *bufio.Reader, stay time.Duration) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(stay))
	for send := h.publisher.resume(); ; {
		for _, p := range signed("hopper", send) {
			_ = p.Write(conn) // The next read fails too.
		}
		packet, err := packets.ReadPacket(in)
		if err != nil {
			return
		}
		switch id := packet.Details().MessageID; m := packet.(type) {
		case *packets.PublishPacket:
			if !h.unreleased[id] {
				h.got[string(m.Payload)]++
			}
			h.unreleased[id] = true
			send = []packets.ControlPacket{&packets.PubrecPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubrec}, MessageID: id}}
		case *packets.PubrelPacket:
			delete(h.unreleased, id)
			send = []packets.ControlPacket{&packets.PubcompPacket{FixedHeader: packets.FixedHeader{MessageType: packets.Pubcomp}, MessageID: id}}
		default:
			send = h.publisher.handle(packet)
		}
	}
}

// A node is killed at any point of a move but the CONNECT itself, and the client goes on hopping between the other two.
// It waits only for the node that has its session: otherwise it would start afresh.
func TestAClientThatHopsUnderLoadAndCrashesGetsEachQoS2MessageOnce(t *testing.T) {
	t.Parallel()
	nodes, random := startRoaming(t, 3), rand.New(rand.NewPCG(18, 8))
	harness.Dial(t, nodes[0].MQTT, harness.Login{ID: "hopper", Persistent: true}).Subscribe("stream", 2).Close()
	for _, n := range nodes[1:] {
		assert.Eventually(t, "the interest", func() bool { return roamingOf(n).Peers[0].Interests == 1 })
	}
	// Another subscriber makes each message reach its node whether the session is there or not.
	harness.Dial(t, nodes[1].MQTT, harness.Login{ID: "bystander", Persistent: true}).Subscribe("stream", 0).Close()

	h := &hopper{t: t, unreleased: map[uint16]bool{}, got: map[string]int{}}
	publishers, stop := map[string]*exactPublisher{"hopper": &h.publisher}, make(chan struct{})
	var clients sync.WaitGroup
	defer clients.Wait()
	defer close(stop)
	for i, n := range nodes {
		name, pub := fmt.Sprint("pub", i), &exactPublisher{}
		publishers[name] = pub
		clients.Go(func() {
			c := exactClient{address: n.MQTT, id: name, stop: stop}
			c.resume = func() []packets.ControlPacket { return signed(name, pub.resume()) }
			c.handle = func(p packets.ControlPacket) []packets.ControlPacket { return signed(name, pub.handle(p)) }
			for {
				c.converseOnce(20 * time.Millisecond) // A new connection also takes up a limit that has risen.
				select {
				case <-stop:
					return
				default:
				}
			}
		})
	}

	const hops, perHop, hopsPerCrash = 60, 40, 12
	at, down := 0, -1
	for hop := range hops {
		if down == at || down >= 0 && hop%hopsPerCrash == hopsPerCrash-1 {
			nodes[down].Start()
			awaitPeers(t, nodes, "the links", func(p mesh.PeerStatus) bool { return p.Connected })
			down = -1
		}
		for _, pub := range publishers {
			pub.limit.Add(perHop)
		}
		for at = random.IntN(len(nodes)); at == down; {
			at = random.IntN(len(nodes))
		}
		conn, in := h.connect(nodes[at].MQTT)
		if hop%hopsPerCrash == 4 {
			down = hop / hopsPerCrash % len(nodes)
			nodes[down].Kill()
		}
		h.converse(conn, in, time.Duration(random.IntN(60))*time.Millisecond)
	}

	assert.Eventually(t, "every queue to drain", func() bool {
		conn, in := h.connect(nodes[at].MQTT)
		h.converse(conn, in, 300*time.Millisecond)
		for _, pub := range publishers {
			if pub.done.Load() < hops*perHop {
				return false
			}
		}
		return !slices.ContainsFunc(nodes, func(n *harness.Node) bool {
			status := roamingOf(n)
			return status.Queued > 0 || status.Roaming.Leaving > 0 || status.Peers[0].Backlog+status.Peers[1].Backlog > 0
		})
	})
	conn, in := h.connect(nodes[at].MQTT)
	h.converse(conn, in, 300*time.Millisecond)
	var wrong []string
	for name := range publishers {
		for n := range hops * perHop {
			if message := fmt.Sprint(name, " ", n); h.got[message] != 1 {
				wrong = append(wrong, fmt.Sprintf("%q came %d times", message, h.got[message]))
			}
		}
	}
	if len(wrong) > 0 {
		t.Fatalf("%d messages did not come once, such as %v", len(wrong), wrong[:min(len(wrong), 20)])
	}
}

// converseOnce makes one connection, which ends when the broker has been silent for a time.
func (c exactClient) converseOnce(idle time.Duration) {
	conn, err := net.Dial("tcp", c.address)
	if err != nil {
		time.Sleep(idle)
		return
	}
	c.converse(&idleConn{Conn: conn, idle: idle})
}

// idleConn ends a read after a silence, from the second read on.
type idleConn struct {
	net.Conn
	idle      time.Duration
	connected bool
}

func (c *idleConn) Read(b []byte) (int, error) {
	if c.connected {
		_ = c.SetReadDeadline(time.Now().Add(5 * c.idle))
	}
	c.connected = true
	return c.Conn.Read(b)
}

func TestOffersAndEventsSpanTheNodesOfAMember(t *testing.T) {
	t.Parallel()
	const work, jobs = "$service/m1/paint", 6
	nodes := startRoaming(t, 2)
	assert.NoError(t, actingAs(nodes[0], "").Register(patient(t), "w", op.Registration{Services: []string{"paint"}}))
	watcher := harness.Login{ID: "watcher", Persistent: true}
	harness.Dial(t, nodes[0].MQTT, watcher).Subscribe("$asset/+/events", 2).Close()
	w1 := harness.Dial(t, nodes[0].MQTT, harness.Login{}).Subscribe("$share/line/"+work, 1)
	w2 := harness.Dial(t, nodes[1].MQTT, harness.Login{}).Subscribe("$share/line/"+work, 1)
	awaitPeers(t, nodes, "the groups to be known", func(p mesh.PeerStatus) bool { return p.Backlog == 0 })

	workers := map[*harness.Client]int{}
	for i := range jobs {
		job := fmt.Sprint("job", i)
		commitOp(t, nodes[0], "ann", op.Create, job, `{}`)
		offered := commitOp(t, nodes[0], "ann", op.Offer, job, `{"to":"service:m1/paint"}`)
		for copies := 0; copies == 0 || len(w1.Messages)+len(w2.Messages) > 0; {
			var m *paho.Publish
			worker := w1
			select {
			case m = <-w1.Messages:
			case m = <-w2.Messages:
				worker = w2
			case <-time.After(harness.Patience):
				t.Fatal("the job was not offered")
			}
			if fromJSON[op.Event](t, m.Payload).Asset == job {
				copies++
			}
			workers[worker]++
		}
		commitOp(t, nodes[0], "w", op.Accept, job, `{}`)
		if copies := len(w1.Messages) + len(w2.Messages); copies > 0 && time.Since(offered.Time.Std()) < 4*time.Second {
			t.Fatalf("%s went to both nodes in its first turn", job)
		}

		// The events of a subscription go on from where the other node was.
		c := harness.Dial(t, nodes[(i+1)%2].MQTT, watcher)
		for version := range uint64(3) {
			expectVersion(t, c, "$asset/"+job+"/events", job, version+1)
		}
		assert.Eventually(t, "the events to be acknowledged", func() bool { return roamingOf(nodes[(i+1)%2]).Queued == 0 })
		c.Close()
	}
	assert.Equal(t, len(workers), 2)
}
