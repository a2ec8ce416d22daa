// Package netns makes network namespaces, so that tests and benchmarks can have several hosts on one machine. It
// needs Linux, root and iproute2, and nftables for Filter.
//
// A namespace has no name that two runs could share. It lasts while its maker holds it or a process runs in it, so
// even a run that is killed leaves nothing behind. The machine's own addresses and rules are never touched.
package netns

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
)

// ErrUnavailable says that this system or user cannot make namespaces.
var ErrUnavailable = errors.New("network namespaces need Linux and root")

// Namespace is one host's network stack.
type Namespace struct{ file *os.File }

// New makes a namespace that has only a loopback.
func New() (*Namespace, error) {
	file, err := create()
	if err != nil {
		return nil, err
	}
	n := &Namespace{file}
	if err := n.IP("link set lo up"); err != nil {
		return nil, errors.Join(err, n.Close())
	}
	return n, nil
}

// Close lets go of the namespace. It ends, with its devices and rules, once its processes and sockets have.
func (n *Namespace) Close() error { return n.file.Close() }

// Do calls f inside the namespace. The sockets and devices that f opens and the processes that it starts stay there,
// but its goroutines run outside. So n.Do(cmd.Start) starts a process.
func (n *Namespace) Do(f func() error) error { return within(n.file, f) }

// Dial connects from inside the namespace. The address must be an IP address and a port, since a name would be
// resolved outside.
func (n *Namespace) Dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("%q is not an IP address and a port", address)
	}
	err = n.Do(func() (err error) {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// IP runs commands of ip(8), such as "address add 192.0.2.1/24 dev eth0".
func (n *Namespace) IP(commands ...string) error {
	return n.run(strings.Join(commands, "\n"), "ip", "-batch", "-")
}

// Filter replaces all the namespace's nftables rules, in one step.
func (n *Namespace) Filter(ruleset string) error {
	return n.run("flush ruleset\n"+ruleset, "nft", "-f", "-")
}

// Cable joins two namespaces with a pair of devices that are up and have no addresses.
func Cable(a *Namespace, deviceA string, b *Namespace, deviceB string) error {
	peer := fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), b.file.Fd())
	if err := a.IP(fmt.Sprintf("link add %s up type veth peer name %s netns %s", deviceA, deviceB, peer)); err != nil {
		return err
	}
	return b.IP("link set " + deviceB + " up")
}

func (n *Namespace) run(input, program string, args ...string) error {
	var output bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input+"\n"), &output, &output
	err := n.Do(cmd.Start)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s, given %q: %w: %s", program, input, err, bytes.TrimSpace(output.Bytes()))
	}
	return nil
}
