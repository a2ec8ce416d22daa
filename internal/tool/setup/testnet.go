package setup

// This file writes the directories of a test network.

import (
	"cmp"
	"crypto/ed25519"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	// DefaultBasePort is the base port of a testnet that names none.
	DefaultBasePort = 21000
	// portsPerNode is the step from one node's ports to the next's.
	portsPerNode      = 10
	replicationOffset = 4
	maxPort           = 65535
	// unfinishedFile is in a testnet's directory while that is being written, and holds the number of nodes.
	unfinishedFile = "testnet.unfinished"
)

// Testnet is a network of validators on loopback that share every topic and feed.
type Testnet struct {
	Dir      string
	Nodes    int
	Members  int // 0 gives each node its own
	Replicas int // of each node; 0 is 1
	BasePort int
	// MemberNames, if set, has one for each member, in place of m1 and so on.
	MemberNames []string
}

// TestNode is one node of a Testnet, or one of its replicas.
type TestNode struct {
	Node        string `json:"node"`
	Member      string `json:"member"`
	Dir         string `json:"dir"`
	MQTT        string `json:"mqtt"`
	HTTP        string `json:"http"`
	Mesh        string `json:"mesh"`
	Consensus   string `json:"consensus"`
	Replication string `json:"replication,omitempty"`
}

// Check refuses numbers that make no network.
func (t Testnet) Check() error {
	switch members := t.members(); {
	case t.Nodes < 1 || t.Nodes > op.MaxNodes:
		return fmt.Errorf("--nodes must be from 1 to %d", op.MaxNodes)
	case members < 1 || members > t.Nodes:
		return fmt.Errorf("--members must be from 1 to the number of nodes, %d", t.Nodes)
	case t.Nodes > members*op.MaxValidatorsPerMember:
		return fmt.Errorf("a member has at most %d validators: raise --members", op.MaxValidatorsPerMember)
	case t.Replicas < 0 || t.Replicas > replica.MaxMembers:
		return fmt.Errorf("--replicas must be from 1 to %d; 3 replicas survive the failure of one, and 5 the failure of two", replica.MaxMembers)
	case t.BasePort < 0 || t.BasePort > t.maxBasePort():
		return fmt.Errorf("--base-port must be from 0 to %d for this many nodes", t.maxBasePort())
	}
	return nil
}

func (t Testnet) members() int { return cmp.Or(t.Members, t.Nodes) }

func (t Testnet) replicas() int { return max(t.Replicas, 1) }

func (t Testnet) maxBasePort() int {
	lastOffset := 3
	if t.replicas() > 1 {
		lastOffset = replicationOffset
	}
	return maxPort - portsPerNode*t.Nodes*t.replicas() - lastOffset
}

// node lays out replica r of node i, counting both from 1.
func (t Testnet) node(i, r int) TestNode {
	name, directory := "n"+strconv.Itoa(i), (i-1)*t.replicas()+r
	address := func(offset int) string { return "127.0.0.1:" + strconv.Itoa(t.BasePort+portsPerNode*directory+offset) }
	member := "m" + strconv.Itoa((i-1)%t.members()+1)
	if t.MemberNames != nil {
		member = t.MemberNames[(i-1)%t.members()]
	}
	n := TestNode{
		Node: name, Member: member, Dir: filepath.Join(t.Dir, name),
		MQTT: address(0), HTTP: address(1), Mesh: address(2), Consensus: address(3),
	}
	if r > 1 {
		n.Dir += "." + strconv.Itoa(r)
	}
	if t.replicas() > 1 {
		n.Replication = address(replicationOffset)
	}
	return n
}

// Write makes the nodes' directories and the genesis file. It overwrites nothing but an interrupted Write.
// Each member's key is in the directory of its first node.
func (t Testnet) Write() ([]TestNode, error) {
	if err := t.Check(); err != nil {
		return nil, err
	}
	if err := t.removeUnfinished(); err != nil {
		return nil, err
	}
	nodes := make([]TestNode, t.Nodes)
	for i := range nodes {
		nodes[i] = t.node(i+1, 1)
		if slices.ContainsFunc(t.group(i+1), func(n TestNode) bool { return durable.Exists(n.Dir) }) || durable.Exists(t.Dir, ledger.GenesisFile) {
			return nil, fmt.Errorf("%s already holds a network or a node: remove it, or choose another --dir", t.Dir)
		}
	}
	if err := os.MkdirAll(filepath.Clean(t.Dir), 0o700); err != nil {
		return nil, err
	}
	unfinished := filepath.Join(t.Dir, unfinishedFile)
	if err := durable.WriteFile(unfinished, []byte(strconv.Itoa(t.Nodes)), 0o644); err != nil {
		return nil, err
	}
	cards, memberKeys := make([]op.Card, len(nodes)), map[string]ed25519.PrivateKey{}
	for i, n := range nodes {
		var err error
		if cards[i], err = n.write(memberKeys); err != nil {
			return nil, err
		}
	}
	genesis, err := op.NewGenesis(cards, time.Now())
	if err != nil {
		return nil, err
	}
	var written []TestNode
	for i, n := range nodes {
		if err := ledger.Join(n.Dir, genesis, nil); err != nil {
			return nil, err
		}
		group := t.group(i + 1)
		if err := writeReplicas(group, genesis); err != nil {
			return nil, err
		}
		written = append(written, group...)
	}
	if err := durable.WriteFile(filepath.Join(t.Dir, ledger.GenesisFile), genesis.File(), 0o644); err != nil {
		return nil, err
	}
	defer durable.SyncDir(t.Dir)
	return written, os.Remove(unfinished)
}

// removeUnfinished removes what an interrupted Write has made, unless one of those nodes has been started since.
func (t Testnet) removeUnfinished() error {
	unfinished := filepath.Join(t.Dir, unfinishedFile)
	content, _ := os.ReadFile(unfinished)
	count, _ := strconv.Atoi(string(content))
	if count < 1 || count > op.MaxNodes {
		return nil
	}
	made := []string{filepath.Join(t.Dir, ledger.GenesisFile)}
	for i := 1; i <= count; i++ {
		for r := 1; r <= replica.MaxMembers; r++ {
			dir := t.node(i, r).Dir
			if durable.Exists(dir, node.BrokerStore) {
				return nil
			}
			made = append(made, dir)
		}
	}
	for _, path := range append(made, unfinished) {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}

// write adds the member's key to memberKeys if it makes one.
func (n TestNode) write(memberKeys map[string]ed25519.PrivateKey) (op.Card, error) {
	card, err := ledger.Init(n.Dir, op.Card{Member: n.Member, Node: n.Node, Mesh: n.Mesh, Consensus: n.Consensus}, memberKeys[n.Member])
	if err == nil && memberKeys[n.Member] == nil {
		memberKeys[n.Member], err = ledger.ReadKey(filepath.Join(n.Dir, ledger.MemberKeyFile))
	}
	if err != nil {
		return card, err
	}
	return card, n.writeConfig()
}

func (n TestNode) writeConfig() error {
	text := fmt.Sprintf(testnetConfig, n.Node, n.Member, n.MQTT, n.HTTP, n.Mesh, n.Consensus)
	if n.Replication != "" {
		text += fmt.Sprintf("replication:\n  listen: %s\n", n.Replication)
	}
	return writeConfig(n.Dir, text)
}

const testnetConfig = `# Node %s of member %s, in a network for trying things out.
listen:
  mqtt: %s
  http: %s
  mesh: %s
  consensus: %s
mesh:
  export:
    - {topics: ["#", "$feed/#"], members: ["*"]}
  import:
    - {topics: ["#", "$feed/#"], members: ["*"]}
`
