package broker_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/eclipse/paho.golang/packets"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	"github.com/waybill-broker/waybill/internal/mqtt"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
	"github.com/waybill-broker/waybill/internal/store"
)

// patience bounds every wait. No passing test comes near it.
const patience = time.Minute

// rig is a broker on a file system in memory. Its clients speak through Paho's codec, not ours.
type rig struct {
	*broker.Broker
	t       *testing.T
	fs      *testFS
	store   *store.Store
	options broker.Options
	hooks   broker.Hooks
	mqtt    mqttserver.Options
	server  *mqttserver.Server
	piped   bool // connections are pipes, not TCP
	logs    logBuffer
}

func newRig(t *testing.T, configure ...func(*rig)) *rig {
	r := &rig{t: t, fs: &testFS{MemFS: vfs.NewCrashableMem()}, options: broker.Options{Limits: broker.DefaultLimits(), Workers: 3}}
	if runtime.GOMAXPROCS(0) == 1 { // A single loop locks differently. CI runs the tests with -cpu 1 too.
		r.options.Workers = 1
	}
	r.mqtt.Limits = mqttserver.DefaultLimits()
	for _, f := range configure {
		f(r)
	}
	r.start()
	t.Cleanup(r.stop)
	return r
}

// timed runs a test on a clock that jumps ahead whenever all goroutines wait.
func timed(t *testing.T, test func(*testing.T, *rig), configure ...func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		test(t, newRig(t, append(configure, func(r *rig) { r.piped = true })...))
	})
}

func (r *rig) start() {
	var err error
	if r.store, err = store.Open("db", store.Options{FS: r.fs, DiskReserve: 1 << 20}); err != nil {
		r.t.Fatal(err)
	}
	r.options.Store, r.options.Log = r.store, slog.New(slog.NewTextHandler(&r.logs, nil))
	stored, err := broker.Open(r.options)
	assert.NoError(r.t, err)
	r.Broker = stored.Start(r.hooks)
	r.mqtt.Broker, r.mqtt.Store = r.Broker, r.store
	r.server = mqttserver.NewServer(r.mqtt)
}

func (r *rig) stop() {
	r.Close()
	r.server.Close()
	if err := r.store.Close(); err != nil {
		r.t.Error(err)
	}
}

// cutPower starts again from what had been synced.
func (r *rig) cutPower() { r.restartOn(r.fs.CrashClone(vfs.CrashCloneCfg{})) }

func (r *rig) restartOn(fs *vfs.MemFS) {
	r.fs.resumeSyncs()
	r.stop()
	r.fs = &testFS{MemFS: fs}
	r.start()
}

// sync waits until all that is staged is on disk.
func (r *rig) sync() {
	if err := r.store.Sync(context.Background()); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) inject(m mqtt.Message) {
	r.store.Update(func(batch *store.Batch) { r.Inject(batch, &m) })
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("still waiting for %s; stats %+v", what, r.Stats())
		}
	}
}

func (r *rig) awaitClients(n int) {
	r.t.Helper()
	r.await(fmt.Sprint(n, " clients"), func() bool { return r.Stats().Clients == n })
}

func (r *rig) awaitLog(parts ...string) {
	r.t.Helper()
	r.await(fmt.Sprintf("%q in the log", parts), func() bool { return r.logs.has(parts) })
}

func (r *rig) dropped(cause mqtt.Cause) int {
	for _, c := range r.Stats().Dropped {
		if c.Cause == string(cause) {
			return int(c.N)
		}
	}
	return 0
}

type logBuffer struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.buf.Write(p)
}

// has reports whether one line holds all the parts.
func (l *logBuffer) has(parts []string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for line := range strings.Lines(l.buf.String()) {
		all := true
		for _, part := range parts {
			all = all && strings.Contains(line, part)
		}
		if all {
			return true
		}
	}
	return false
}

// testFS can run out of space, and can keep syncs from finishing.
type testFS struct {
	*vfs.MemFS
	mu     sync.Mutex
	full   bool
	paused chan struct{}
}

func (fs *testFS) GetDiskUsage(string) (vfs.DiskUsage, error) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.full {
		return vfs.DiskUsage{}, nil
	}
	return vfs.DiskUsage{AvailBytes: 1 << 40}, nil
}

func (fs *testFS) setFull(full bool) {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.full = full
}

func (fs *testFS) pauseSyncs() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	fs.paused = make(chan struct{})
}

func (fs *testFS) resumeSyncs() {
	fs.mu.Lock()
	defer fs.mu.Unlock()
	if fs.paused != nil {
		close(fs.paused)
		fs.paused = nil
	}
}

func (fs *testFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.MemFS.Create(name, category)
	return pausingFile{f, fs}, err
}

type pausingFile struct {
	vfs.File
	fs *testFS
}

func (f pausingFile) SyncData() error {
	f.fs.mu.Lock()
	paused := f.fs.paused
	f.fs.mu.Unlock()
	if paused != nil {
		<-paused
	}
	return f.File.SyncData()
}

// dial opens a connection that has sent nothing.
func (r *rig) dial() *peer {
	var ours, theirs net.Conn
	if r.piped {
		ours, theirs = net.Pipe()
	} else {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err == nil {
			ours, err = net.Dial("tcp", l.Addr().String())
		}
		if err == nil {
			theirs, err = l.Accept()
		}
		if err != nil || l.Close() != nil {
			r.t.Fatal(err)
		}
	}
	go r.server.Serve(theirs, mqtt.ConnInfo{Listener: "mqtt"})
	r.t.Cleanup(func() { _ = ours.Close() })
	return &peer{t: r.t, conn: ours, in: bufio.NewReader(ours)}
}

// connect connects with MQTT 5 and a clean start, unless the options say otherwise.
func (r *rig) connect(id string, options ...func(*packets.Connect)) *peer {
	r.t.Helper()
	p := r.tryConnect(id, options...)
	if p.connack.ReasonCode != 0 {
		r.t.Fatalf("%s was refused: %v", id, p.connack)
	}
	return p
}

func (r *rig) tryConnect(id string, options ...func(*packets.Connect)) *peer {
	r.t.Helper()
	p := r.dial()
	p.send(connectPacket(id, options...))
	p.connack = expect[*packets.Connack](p)
	return p
}

func connectPacket(id string, options ...func(*packets.Connect)) *packets.Connect {
	c := &packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: id, CleanStart: true, Properties: &packets.Properties{}}
	for _, option := range options {
		option(c)
	}
	return c
}

func lasting(seconds uint32) func(*packets.Connect) {
	return func(c *packets.Connect) { c.CleanStart, c.Properties.SessionExpiryInterval = false, &seconds }
}

func persistent(c *packets.Connect) { lasting(3600)(c) }

func receiveMaximum(n uint16) func(*packets.Connect) {
	return func(c *packets.Connect) { c.Properties.ReceiveMaximum = &n }
}

func asUser(name string) func(*packets.Connect) {
	return func(c *packets.Connect) { c.UsernameFlag, c.Username = true, name }
}

func withWill(topic, payload string, delay uint32) func(*packets.Connect) {
	return func(c *packets.Connect) {
		c.WillFlag, c.WillTopic, c.WillMessage, c.WillQOS, c.WillRetain = true, topic, []byte(payload), 1, true
		c.WillProperties = &packets.Properties{WillDelayInterval: &delay}
	}
}
