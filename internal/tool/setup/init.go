// Package setup writes the directories of new nodes: their keys, cards and config files.
package setup

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// Node is a node that is to be part of a network.
type Node struct {
	Dir    string
	Member string
	Name   string
	// Advertise is HOST or HOST:PORT, where peers reach the mesh listener. Consensus is on the next port.
	// Without a port, both come from the node's config.
	Advertise string
	MemberKey ed25519.PrivateKey // nil is the one in Dir, which is made if there is none
	Follower  bool
	NewKey    bool // replace the node's key, for a rekey
}

// Made is what Init did.
type Made struct {
	Card         op.Card
	NewMemberKey bool
	// Renamed is set if the node had other names in the network that it is tied to, where it now cannot act.
	Renamed bool
	// Listen is set if the node's own config, which is never changed, does not listen where the card says.
	// It is the lines that would.
	Listen string
}

// Init makes what a directory lacks of keys and config, and writes its card.
func Init(n Node) (Made, error) {
	for _, err := range []error{op.CheckName("member", n.Member), op.CheckName("node", n.Name)} {
		if refusal := op.RefusalOf(err); refusal != nil {
			return Made{}, errors.New(refusal.Detail)
		}
	}
	if err := ledger.CheckFormats(n.Dir); err != nil {
		return Made{}, err
	}
	cfg, err := config.Load(n.Dir, nil)
	if err != nil {
		return Made{}, err
	}
	peers, err := peerAddresses(n.Advertise, cfg.Listen)
	if err != nil {
		return Made{}, err
	}
	made := Made{NewMemberKey: n.MemberKey == nil && !durable.Exists(n.Dir, ledger.MemberKeyFile)}
	if made.NewMemberKey && durable.Exists(n.Dir, ledger.CardFile) {
		return Made{}, fmt.Errorf("%s belongs to a member whose key is not in it: name that key with --member-key", n.Dir)
	}
	old, err := ledger.ReadCard(n.Dir)
	made.Renamed = err == nil && durable.Exists(n.Dir, ledger.GenesisFile) && (old.Member != n.Member || old.Node != n.Name)
	writeCard := ledger.Init
	if n.NewKey {
		writeCard = ledger.InitWithNewKey
	}
	card := op.Card{Member: n.Member, Node: n.Name, Mesh: peers.at(peers.mesh), Consensus: peers.at(peers.consensus), Follower: n.Follower}
	if made.Card, err = writeCard(n.Dir, card, n.MemberKey); err != nil {
		return Made{}, err
	}
	if !durable.Exists(n.Dir, config.FileName) {
		return made, writeConfig(n.Dir, fmt.Sprintf(nodeConfig, n.Name, n.Member, peers.listenLines()))
	}
	if !peers.servedBy(cfg.Listen.Mesh, peers.mesh) || !peers.servedBy(cfg.Listen.Consensus, peers.consensus) {
		made.Listen = "listen:\n" + peers.listenLines()
	}
	return made, nil
}

// CheckAdvertised reports each listener for other nodes that is on loopback, although the node's card gives them an
// address that is not. That is right only behind a proxy. A node without a readable card has nothing to compare.
func CheckAdvertised(cfg *config.Config) (problems error) {
	card, _ := ledger.ReadCard(cfg.Dir)
	check := func(key, listener, advertised string) {
		port := fixedPort(advertised)
		if port != "" && listener != "" && (config.Listener{Address: listener}).Loopback() && !(config.Listener{Address: advertised}).Loopback() {
			problems = errors.Join(problems, fmt.Errorf("%s is %s, so other machines cannot connect to %s, the address in %s: "+
				"unless a proxy forwards it, set %[1]s to 0.0.0.0:%[5]s", key, listener, advertised, ledger.CardFile, port))
		}
	}
	check("listen.mesh", cfg.Listen.Mesh, card.Mesh)
	check("listen.consensus", cfg.Listen.Consensus, card.Consensus)
	return problems
}

// peerPorts is where other nodes reach this one.
type peerPorts struct {
	host            string
	mesh, consensus string
}

func peerAddresses(advertise string, listen config.Listen) (peerPorts, error) {
	defaults := config.Default("").Listen
	p := peerPorts{
		host:      strings.Trim(advertise, "[]"),
		mesh:      cmp.Or(fixedPort(listen.Mesh), fixedPort(defaults.Mesh)),
		consensus: cmp.Or(fixedPort(listen.Consensus), fixedPort(defaults.Consensus)),
	}
	if host, port, err := net.SplitHostPort(advertise); err == nil {
		number, err := strconv.Atoi(port)
		if err != nil || number < 1 || number >= maxPort {
			return p, fmt.Errorf("--advertise %s: write HOST or HOST:PORT, with a port from 1 to %d", advertise, maxPort-1)
		}
		p = peerPorts{host, port, strconv.Itoa(number + 1)}
	}
	ip := net.ParseIP(p.host)
	if p.host == "" || ip.IsUnspecified() || ip == nil && strings.ContainsAny(p.host, ":/@ ") {
		return p, fmt.Errorf("--advertise %s: give the host name or address at which other nodes reach this one", advertise)
	}
	return p, nil
}

// fixedPort is "" for a listener that is off, or that picks its port.
func fixedPort(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return strings.TrimLeft(port, "0")
}

func (p peerPorts) at(port string) string { return net.JoinHostPort(p.host, port) }

func (p peerPorts) loopback() bool { return config.Listener{Address: p.at(p.mesh)}.Loopback() }

// listenLines open both listeners to all, unless the node is advertised on loopback.
func (p peerPorts) listenLines() string {
	if !p.loopback() {
		p.host = "0.0.0.0"
	}
	return fmt.Sprintf("  mesh: %q\n  consensus: %q\n", p.at(p.mesh), p.at(p.consensus))
}

func (p peerPorts) servedBy(listener, port string) bool {
	return fixedPort(listener) == port && (p.loopback() || !config.Listener{Address: listener}.Loopback())
}

func writeConfig(dir, text string) error {
	return durable.WriteFile(filepath.Join(dir, config.FileName), []byte(text), 0o644)
}

const nodeConfig = `# Node %s of member %s. 'waybill config check' checks this file.

listen:
  # Clients connect here. An address other than loopback needs auth.password_file or auth.allow_anonymous.
  mqtt: 127.0.0.1:1883
  http: 127.0.0.1:8183
  # For TLS, add these and the tls section, and set the two above to "".
  # mqtts: 127.0.0.1:8883
  # https: 127.0.0.1:8184
  # The network's other nodes connect here, at the addresses in card.json, always encrypted.
  # In your firewall, open the mesh port for TCP and UDP, and the consensus port for TCP.
%s
# tls: {cert: server.pem, key: server.key}

# auth:
#   password_file: passwords   # written by 'waybill passwd'
#   acl_file: acl
#   admins: [admin]            # may vote, register actors and put models

# No topic crosses to or from another member unless one side exports it and the other imports it.
# The ledger is visible to every member.
# mesh:
#   export:
#     - {topics: ["dock/#"], members: [partner]}
#   import:
#     - {topics: ["orders/#"], members: [partner]}
`
