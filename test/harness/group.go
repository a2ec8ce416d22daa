package harness

import (
	"net/http"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/internal/assert"
)

// Group is the replicas of one node.
type Group []*Node

// StartGroups runs a testnet of at most nine directories, and returns each node's replicas.
func StartGroups(t testing.TB, nodes, replicas int, args ...string) []Group {
	t.Helper()
	groups := NewGroups(t, nodes, replicas, args...)
	for _, group := range groups {
		group.Start()
	}
	return groups
}

// NewGroups is StartGroups without the start.
func NewGroups(t testing.TB, nodes, replicas int, args ...string) (groups []Group) {
	t.Helper()
	dir, port := t.TempDir(), Ports(t)
	MustRun(t, "testnet", "--dir", dir, "--nodes", strconv.Itoa(nodes), "--replicas", strconv.Itoa(replicas), "--base-port", strconv.Itoa(port))
	for i := range nodes {
		var group Group
		for r := range replicas {
			name := "n" + strconv.Itoa(i+1)
			if r > 0 {
				name += "." + strconv.Itoa(r+1)
			}
			n := Open(t, filepath.Join(dir, name), slices.Clone(args)...)
			n.Port = port + 10*(i*replicas+r+1)
			group = append(group, n)
		}
		groups = append(groups, group)
	}
	return groups
}

// Start starts every replica.
func (g Group) Start() Group {
	g[0].t.Helper()
	for _, n := range g {
		n.Start()
	}
	return g
}

// Replication is the address of a replica's replication.listen.
func (n *Node) Replication() string { return Loopback(n.Port + 4) }

// Ready reports whether /readyz answers 200 within a second.
func (n *Node) Ready() bool {
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(n.URL + "/readyz")
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// Active waits until one of the replicas serves.
func (g Group) Active() *Node {
	g[0].t.Helper()
	var i int
	assert.Eventually(g[0].t, "a replica to serve", func() bool {
		i = slices.IndexFunc(g, (*Node).Ready)
		return i >= 0
	})
	return g[i]
}

// Without returns the other replicas.
func (g Group) Without(n *Node) Group {
	return slices.DeleteFunc(slices.Clone(g), func(other *Node) bool { return other == n })
}
