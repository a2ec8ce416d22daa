package roaming

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/broker/geopolicy"
	"github.com/waybill-broker/waybill/internal/broker/locate"
	"github.com/waybill-broker/waybill/internal/mesh"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mesh/route"
	"github.com/waybill-broker/waybill/internal/mqtt"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// node is a broker, a mesh and a Roaming in this process, on a disk in memory. Those of the member m1 have moving sessions.
type node struct {
	*Roaming
	t            *testing.T
	all          *[]*node
	name, member string
	key          ed25519.PrivateKey
	fs           *vfs.MemFS
	silence      time.Duration
	willGrace    time.Duration
	forbidden    string // a topic that nobody may read
	area         route.Area
	relay        *relay // if it is set, the node has no listener, and reaches the first node through this
	cutOff       bool
	clients      net.Listener
	stop         func()
}

// plan makes a node for each member's name. None runs yet.
func plan(t *testing.T, members ...string) []*node {
	t.Parallel()
	nodes := new([]*node)
	for i, member := range members {
		n := &node{t: t, all: nodes, name: fmt.Sprint("n", i+1), member: member, key: assert.Key(byte(i + 1)), fs: vfs.NewCrashableMem()}
		*nodes = append(*nodes, n)
		t.Cleanup(func() {
			if n.Roaming != nil {
				n.stop()
			}
		})
	}
	return *nodes
}

func start(nodes []*node) (a, b, c *node) {
	for _, n := range nodes {
		n.start()
	}
	nodes[0].settle()
	return nodes[0], nodes[1], nodes[len(nodes)-1]
}

func (n *node) directory() (nodes []mesh.Node) {
	for i, other := range *n.all {
		entry := mesh.Node{Name: other.name, Member: other.member, Key: other.key.Public().(ed25519.PublicKey)}
		switch {
		case n.cutOff != other.cutOff: // Neither takes a link with a key that it does not know, at any address.
			entry.Key = assert.Key(byte(100 + i)).Public().(ed25519.PublicKey)
		case other.Roaming == nil || other.relay != nil:
		case n.relay != nil:
			entry.Address = n.relay.leadTo(other.mesh.Addr().String())
		default:
			entry.Address = other.mesh.Addr().String()
		}
		nodes = append(nodes, entry)
	}
	return nodes
}

func (n *node) CanWrite(string) bool            { return true }
func (n *node) CanRead(topic string) bool       { return topic != n.forbidden }
func (n *node) CanSubscribe(filter string) bool { return filter != n.forbidden }

func (n *node) Login(_ context.Context, login mqtt.Login) (mqtt.Grant, *mqtt.Refusal) {
	return mqtt.Grant{User: login.User}, nil
}

func (n *node) SessionPrincipal(_ string, grant mqtt.Grant, _ mqtt.ConnInfo) *auth.Principal {
	return &auth.Principal{User: grant.User, Rights: n}
}

func (n *node) start() {
	t, enabled := n.t, n.member == "m1"
	log := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError}))
	st, err := store.Open("data", store.Options{FS: n.fs})
	assert.NoError(t, err)
	stored, err := broker.Open(broker.Options{Store: st, Limits: broker.DefaultLimits(), Log: log, Geo: geopolicy.Config{
		Rules: locate.Rules{Sources: []locate.Source{{Topic: "owntracks/+/+", Format: locate.OwnTracks{}}}},
	}})
	assert.NoError(t, err)
	n.clients, err = net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	everything := []policy.Rule{{Topics: []string{"#", "$feed/#"}, Members: []string{policy.Everyone}}}
	listen := "127.0.0.1:0"
	if n.relay != nil {
		listen = ""
	}
	m, err := mesh.Open(mesh.Options{
		Store: st, Log: log, Network: "test", Name: n.name, Member: n.member, Key: n.key, Listen: listen, Transport: link.TCP,
		OutboxLimit: 1 << 30, FeedLimit: 1 << 30, Rules: policy.Rules{Export: everything, Import: everything}, MemberSessions: enabled,
		Area: n.area, Listeners: []route.Listener{{Kind: "mqtt", Address: n.clients.Addr().String()}},
	})
	assert.NoError(t, err)
	assert.NoError(t, m.SetDirectory(n.directory()))
	r, err := Open(Options{
		Store: st, Mesh: m, Name: n.name, Member: n.member, Enabled: enabled, Silence: cmp.Or(n.silence, time.Hour), WillGrace: n.willGrace,
	})
	assert.NoError(t, err)
	b := stored.Start(broker.Hooks{
		Forwarders: []broker.Forwarder{m}, SubscriptionWatchers: []broker.SubscriptionWatcher{m, r}, Redirectors: []broker.Redirector{m},
		LocationWatchers: []broker.LocationWatcher{m}, Handlers: map[string]broker.Handler{policy.FeedRoot: m.Feeds()}, Roamer: r,
	})
	m.Start(b)
	server := mqttserver.NewServer(mqttserver.Options{Broker: b, Store: st, Auth: n, Limits: mqttserver.DefaultLimits()})
	ctx, cancel := context.WithCancel(context.Background())
	var running, serving sync.WaitGroup
	running.Go(func() { r.Run(ctx) })
	clients := n.clients
	serving.Go(func() {
		for conn, err := clients.Accept(); err == nil; conn, err = clients.Accept() {
			info := mqtt.ConnInfo{Listener: "mqtt", Remote: conn.RemoteAddr().(*net.TCPAddr).AddrPort()}
			serving.Go(func() { server.Serve(conn, info) })
		}
	})
	n.Roaming, n.stop = r, func() {
		cancel()
		running.Wait()
		m.Close()
		_ = clients.Close()
		b.Close()
		server.Close()
		serving.Wait()
		assert.NoError(t, st.Close())
		n.Roaming = nil
	}
	n.shareDirectory()
}

func (n *node) shareDirectory() {
	for _, other := range *n.all {
		if other.Roaming != nil {
			assert.NoError(n.t, other.mesh.SetDirectory(other.directory()))
		}
	}
}

// setCutOff parts the node from all others, or joins it to them again. Its clients still reach it.
func (n *node) setCutOff(cutOff bool) {
	n.cutOff = cutOff
	n.shareDirectory()
	for _, other := range *n.all {
		assert.Eventually(n.t, "the link to change", func() (done bool) {
			other.store.Locked(func() { done = other == n || other.mesh.Linked(n.name) != cutOff })
			return done
		})
	}
}

// crash stops a quiet node, and leaves its disk as a power cut would.
func (n *node) crash() {
	n.settle()
	disk := n.fs.CrashClone(vfs.CrashCloneCfg{})
	n.stop()
	n.fs = disk
}

// settle waits until the running nodes are linked, and each has what the others have sent and announced.
func (n *node) settle() {
	n.t.Helper()
	for range 2 {
		for _, from := range *n.all {
			for _, to := range *n.all {
				if from != to && from.Roaming != nil && to.Roaming != nil && from.cutOff == to.cutOff {
					assert.Eventually(n.t, to.name+" to hear "+from.name, func() bool { return from.reached(to) })
				}
			}
		}
	}
}

func (n *node) reached(to *node) (done bool) {
	assert.NoError(n.t, n.store.Sync(context.Background()))
	var position mesh.InterestPosition
	n.store.Update(func(batch *store.Batch) {
		n.refreshPeers(batch)
		backlog, _ := n.mesh.OutboxBytes(to.name)
		position, done = n.mesh.AnnouncedTo(to.name), backlog == 0 && n.mesh.Linked(to.name)
	})
	to.store.Locked(func() { done = done && to.mesh.RoutesBy(n.name, position) })
	return done
}

// awaitMoves waits until no running node has a remainder.
func (n *node) awaitMoves() {
	n.t.Helper()
	for _, other := range *n.all {
		assert.Eventually(n.t, "the remainders on "+other.name+" to end", func() bool { return other.Roaming == nil || other.Status().Leaving == 0 })
	}
	n.settle()
}

func (n *node) dial(login harness.Login) *harness.Client {
	n.t.Helper()
	return harness.Dial(n.t, n.clients.Addr().String(), login)
}

func (n *node) client() *harness.Client { return n.dial(harness.Login{}) }

// resume connects a client whose session must be present.
func (n *node) resume(login harness.Login) *harness.Client {
	n.t.Helper()
	c := n.dial(login)
	assert.Equal(n.t, c.Connack.SessionPresent, true)
	return c
}

// beginToDial returns at once. The function that it returns waits for the CONNACK.
func (n *node) beginToDial(login harness.Login) func() *harness.Client {
	var c *harness.Client
	var err error
	var dialling sync.WaitGroup
	dialling.Go(func() { c, err = harness.TryDial(n.t, n.clients.Addr().String(), login) })
	return func() *harness.Client {
		n.t.Helper()
		dialling.Wait()
		assert.NoError(n.t, err)
		return c
	}
}

// expectNoMore checks that a subscriber of "jobs" gets nothing before a message that is published now.
func (n *node) expectNoMore(c *harness.Client) {
	n.t.Helper()
	n.awaitMoves()
	n.client().Publish("jobs", "end", 2)
	c.Expect("jobs", "end")
}

// payloads returns those of the next messages.
func payloads(c *harness.Client, count int) (list []string) {
	for range count {
		list = append(list, strings.TrimSpace(string(c.Next().Payload)))
	}
	return list
}
