//go:build interop && linux

package faults

// This file holds one host: a node with a network namespace and a disk of its own.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/sys/netns"
	"github.com/waybill-broker/waybill/test/harness"
)

const (
	// Every node has the default ports, in its own namespace.
	mqttAddress   = "127.0.0.1:1883"
	ngsiAddress   = "127.0.0.1:1026"
	meshPort      = 7883
	consensusPort = 7884

	diskSize    = 4 << 30
	diskReserve = 32 << 20
)

type site struct {
	*harness.Node
	t             *testing.T
	name, member  string
	address, disk string
	namespace     *netns.Namespace
	http          *http.Client
	follower      bool
	keepEvents    time.Duration
	// replicas are set if the site stands for a node that has them. It then has no process or host of its own.
	replicas []*site
}

func newNamespace(t *testing.T) *netns.Namespace {
	namespace, err := netns.New()
	if errors.Is(err, netns.ErrUnavailable) && os.Geteuid() != 0 {
		t.Skip(err)
	}
	assert.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, namespace.Close()) })
	return namespace
}

// newSite plugs a host into the hub's bridge. Its node's directory is not there yet.
func newSite(t *testing.T, hub *netns.Namespace, number int) *site {
	s := &site{
		t: t, name: fmt.Sprint("n", number), member: fmt.Sprint("m", number), address: fmt.Sprint("192.0.2.", number),
		disk: t.TempDir(), namespace: newNamespace(t),
	}
	s.http = &http.Client{Transport: &http.Transport{DialContext: s.namespace.Dial, DisableKeepAlives: true}}
	assert.NoError(t, netns.Cable(hub, s.name, s.namespace, "eth0"))
	assert.NoError(t, hub.IP("link set "+s.name+" master switch"))
	assert.NoError(t, s.namespace.IP("address add "+s.address+"/24 dev eth0"))
	assert.NoError(t, syscall.Mount("tmpfs", s.disk, "tmpfs", 0, fmt.Sprint("size=", diskSize)))
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(s.disk, syscall.MNT_DETACH)) })
	s.Node = harness.Open(t, filepath.Join(s.disk, "node"))
	s.giveOwnClock()
	t.Cleanup(func() {
		assert.NoError(t, os.WriteFile(filepath.Join(t.ArtifactDir(), s.name+".log"), []byte(s.Log()), 0o600))
	})
	return s
}

func (s *site) String() string { return s.name }

func (s *site) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if active := s.findActive(ctx); active != nil {
		return active.namespace.Dial(ctx, network, address)
	}
	return nil, ctx.Err()
}

// hostsOf replaces each node that has replicas by those.
func hostsOf(sites ...*site) (hosts []*site) {
	for _, s := range sites {
		switch {
		case s == nil:
		case s.replicas != nil:
			hosts = append(hosts, s.replicas...)
		default:
			hosts = append(hosts, s)
		}
	}
	return hosts
}

// logs are those of all its processes.
func (s *site) logs() (all string) {
	for _, host := range hostsOf(s) {
		all += host.Log()
	}
	return all
}

func (s *site) within(f func()) {
	assert.NoError(s.t, s.active().namespace.Do(func() error {
		f()
		return nil
	}))
}

func (s *site) start() { s.within(func() { s.Start() }) }

// command runs a waybill command on this host.
func (s *site) command(args ...string) (result harness.Result) {
	s.within(func() { result = harness.Run(s.t, args...) })
	return result
}

func (s *site) client(user string) *client.Client { return &client.Client{User: user, HTTP: s.http} }

// status ends the test if the node is not there.
func (s *site) status() node.Status {
	s.t.Helper()
	status, err := s.tryStatus(harness.Patience)
	for end := time.Now().Add(harness.Patience); err != nil && s.replicas != nil && time.Now().Before(end); {
		status, err = s.tryStatus(harness.Patience) // The replica may have stopped serving just then.
	}
	if err != nil {
		s.t.Fatalf("%s does not answer: %v", s, err)
	}
	return status
}

func (s *site) tryStatus(timeout time.Duration) (status node.Status, err error) {
	response, err := (&http.Client{Transport: s.http.Transport, Timeout: timeout}).Get(client.DefaultURL + "/v1/status")
	if err != nil {
		return status, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&status); err != nil || status.Node == "" || status.Standby {
		return status, errors.Join(err, errors.New("it does not serve"))
	}
	return status, nil
}

// leaveFree shrinks the disk to what is used and a little more.
func (s *site) leaveFree(bytes int64) {
	assert.Eventually(s.t, "the disk to shrink", func() bool {
		var usage syscall.Statfs_t
		assert.NoError(s.t, syscall.Statfs(s.disk, &usage))
		return s.resize(int64(usage.Blocks-usage.Bfree)*usage.Bsize+bytes) == nil // It fails if the node has just written more.
	})
}

func (s *site) resize(bytes int64) error {
	return syscall.Mount("tmpfs", s.disk, "tmpfs", syscall.MS_REMOUNT, fmt.Sprint("size=", bytes))
}
