package mesh

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/goleak"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mesh/link"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/mqtt"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// network is some nodes in this process, each with a real broker and a disk in memory.
type network struct {
	t     *testing.T
	nodes []*site
}

type site struct {
	*Mesh
	net      *network
	options  Options
	fs       *vfs.MemFS
	broker   *broker.Broker
	server   *mqttserver.Server
	clients  net.Listener
	serving  sync.WaitGroup
	logged   lockedBuffer
	diskFull atomic.Bool
	cutFrom  map[string]bool
	hidden   bool // the directory has no address for it
}

func sharing(topics ...string) []policy.Rule {
	return []policy.Rule{{Topics: topics, Members: []string{policy.Everyone}}}
}

// plan makes the nodes n1, n2 and so on of these members, which share everything. None runs yet.
func plan(t *testing.T, members ...string) *network {
	t.Parallel()
	return planAnother(t, members...)
}

func planAnother(t *testing.T, members ...string) *network {
	n := &network{t: t}
	for i, member := range members {
		s := &site{net: n, fs: vfs.NewCrashableMem(), cutFrom: map[string]bool{}}
		s.options = Options{
			Network: "test", Name: fmt.Sprint("n", i+1), Member: member, Key: assert.Key(byte(i + 1)), Listen: "127.0.0.1:0", Transport: link.TCP,
			OutboxLimit: 1 << 30, FeedLimit: 1 << 30,
			Rules: policy.Rules{Export: sharing("#", "$feed/#"), Import: sharing("#", "$feed/#")},
			Log:   slog.New(slog.NewTextHandler(&s.logged, nil)),
		}
		n.nodes = append(n.nodes, s)
	}
	t.Cleanup(func() {
		for _, s := range n.nodes {
			s.stop()
			if t.Failed() {
				t.Logf("%s:\n%.6000s", s.options.Name, s.logged.String())
			}
		}
	})
	return n
}

// start runs all the nodes, and returns the first three once they have heard each other.
func (n *network) start() (a, b, c *site) {
	for _, s := range n.nodes {
		s.start()
	}
	n.settle()
	sites := append(n.nodes[:len(n.nodes):len(n.nodes)], nil, nil)
	return sites[0], sites[1], sites[2]
}

func (n *network) directory() (nodes []Node) {
	for _, s := range n.nodes {
		node := Node{Name: s.options.Name, Member: s.options.Member, Key: s.options.Key.Public().(ed25519.PublicKey)}
		if s.Mesh != nil && s.Addr() != nil && !s.hidden {
			node.Address = s.Addr().String()
		}
		nodes = append(nodes, node)
	}
	return nodes
}

func (s *site) start() {
	t := s.net.t
	st, err := store.Open("data", store.Options{FS: gaugedFS{s.fs, &s.diskFull}, DiskReserve: 1})
	assert.NoError(t, err)
	stored, err := broker.Open(broker.Options{Store: st, Limits: broker.DefaultLimits(), Log: s.options.Log})
	assert.NoError(t, err)
	s.options.Store = st
	s.Mesh, err = Open(s.options)
	assert.NoError(t, err)
	assert.NoError(t, s.SetDirectory(s.net.directory()))
	for name := range s.cutFrom {
		s.bar(name)
	}
	s.broker = stored.Start(broker.Hooks{
		Forwarders: []broker.Forwarder{s.Mesh}, SubscriptionWatchers: []broker.SubscriptionWatcher{s.Mesh},
		LocationWatchers: []broker.LocationWatcher{s.Mesh}, Handlers: map[string]broker.Handler{policy.FeedRoot: s.Feeds()},
	})
	s.Start(s.broker)
	s.server = mqttserver.NewServer(mqttserver.Options{Broker: s.broker, Store: st, Limits: mqttserver.DefaultLimits()})
	s.clients, err = net.Listen("tcp", "127.0.0.1:0")
	assert.NoError(t, err)
	s.serving.Go(func() {
		for conn, err := s.clients.Accept(); err == nil; conn, err = s.clients.Accept() {
			s.serving.Go(func() { s.server.Serve(conn, mqtt.ConnInfo{}) })
		}
	})
	s.net.publishDirectory()
}

func (n *network) publishDirectory() {
	for _, s := range n.nodes {
		if s.Mesh != nil {
			assert.NoError(n.t, s.SetDirectory(n.directory()))
		}
	}
}

func (s *site) stop() {
	if s.Mesh == nil {
		return
	}
	s.Close()
	_ = s.clients.Close()
	s.broker.Close()
	s.server.Close()
	s.serving.Wait()
	assert.NoError(s.net.t, s.store.Close())
	s.Mesh = nil
}

// backup is the disk as a power cut would leave it now.
func (s *site) backup() *vfs.MemFS {
	assert.NoError(s.net.t, s.store.Sync(context.Background()))
	return s.fs.CrashClone(vfs.CrashCloneCfg{})
}

func (s *site) restartOn(fs *vfs.MemFS) {
	s.stop()
	s.fs = fs
	s.start()
}

func (s *site) bar(name string) {
	p := s.allPeers()[name]
	p.attachMu.Lock()
	defer p.attachMu.Unlock()
	p.setLastError(errors.New("cut"))
	p.bannedUntil.Store(math.MaxInt64)
	if c := p.link.Load(); c != nil {
		c.end(errors.New("cut"))
		<-c.done
	}
}

func cut(a, b *site) {
	for _, pair := range [][2]*site{{a, b}, {b, a}} {
		pair[0].cutFrom[pair[1].options.Name] = true
		if pair[0].Mesh != nil {
			pair[0].bar(pair[1].options.Name)
		}
	}
}

func heal(a, b *site) {
	for _, pair := range [][2]*site{{a, b}, {b, a}} {
		delete(pair[0].cutFrom, pair[1].options.Name)
		pair[0].allPeers()[pair[1].options.Name].bannedUntil.Store(0)
	}
	a.allPeers()[b.options.Name].dial()
	a.net.settle()
}

// settle waits until each node that can has heard what the others want, and has what they owe it.
func (n *network) settle() {
	n.t.Helper()
	for range 2 { // What one has heard can give it more to send.
		for _, from := range n.nodes {
			for _, to := range n.nodes {
				if from != to && from.Mesh != nil && to.Mesh != nil && !from.cutFrom[to.options.Name] {
					assert.Eventually(n.t, to.options.Name+" to hear "+from.options.Name, func() bool { return from.reached(to) })
				}
			}
		}
	}
}

func (s *site) reached(other *site) (done bool) {
	p, q := s.allPeers()[other.options.Name], other.allPeers()[s.options.Name]
	var told [32]byte
	assert.NoError(s.net.t, s.store.Sync(context.Background()))
	s.store.Locked(func() {
		told, done = p.localInterests.Log().Staged().Head.Hash, p.status().Connected && p.status().Backlog == 0 && p.state.retainedSynced
	})
	other.store.Locked(func() {
		done = done && q.remoteInterests.log != nil && q.remoteInterests.log.Staged().Head.Hash == told
	})
	return done
}

func (s *site) peer(other *site) (status PeerStatus) {
	s.store.Locked(func() { status = s.allPeers()[other.options.Name].status() })
	return status
}

func (s *site) dial(login harness.Login) *harness.Client {
	return harness.Dial(s.net.t, s.clients.Addr().String(), login)
}

func (s *site) client() *harness.Client { return s.dial(harness.Login{}) }

// subscriber returns a client whose subscription the other nodes know of.
func (s *site) subscriber(filter string, qos byte) *harness.Client {
	c := s.client().Subscribe(filter, qos)
	s.net.settle()
	return c
}

// retained lists the values, as topic=payload.
func (s *site) retained() string {
	var values []string
	s.store.Locked(func() {
		s.broker.ScanRetained("", func(m *mqtt.Message) bool {
			if len(m.Payload) > 0 {
				values = append(values, m.Topic+"="+string(m.Payload))
			}
			return true
		})
	})
	return strings.Join(values, " ")
}

func (s *site) awaitRetained(want string) {
	s.net.t.Helper()
	assert.Eventually(s.net.t, s.options.Name+" to retain "+want, func() bool { return s.retained() == want })
}

func (s *site) awaitLog(text string) {
	s.net.t.Helper()
	assert.Eventually(s.net.t, "the log to say "+text, func() bool { return strings.Contains(s.logged.String(), text) })
}

type gaugedFS struct {
	vfs.FS
	full *atomic.Bool
}

func (g gaugedFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	if g.full.Load() {
		return vfs.DiskUsage{TotalBytes: 1 << 40, UsedBytes: 1 << 40}, nil
	}
	return vfs.DiskUsage{TotalBytes: 1 << 40, AvailBytes: 1 << 40}, nil
}

func (s *site) fillDisk(full bool) {
	s.diskFull.Store(full)
	assert.Eventually(s.net.t, "the disk to be looked at", func() bool { return s.store.DiskLow() == full })
}

type lockedBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
