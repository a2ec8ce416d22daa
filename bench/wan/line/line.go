// Package line joins network namespaces with links that delay every packet, so that TCP and QUIC feel the distance.
//
// Each host has a TUN device, and this process carries the packets between them, because not every kernel has netem.
// A link has no rate limit, and loses a packet only when its queue is full.
package line

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/sys/netns"
)

const (
	device = "wan0"
	// A frame is a virtio header and an IP packet. The header lets TCP pass up to 64 KiB of segments as one.
	headerBytes = 10
	maxFrame    = headerBytes + 1<<16
	addressAt   = headerBytes + 16 // of the destination, in IPv4
	queueFrames = 1 << 14
)

// Host is one end of the links.
type Host struct {
	*netns.Namespace
	Address netip.Addr
	tun     *os.File
}

// Net is a set of hosts with a link between each two.
type Net struct {
	Hosts   []*Host
	tally   tally
	running sync.WaitGroup
}

// frame is on its way.
type frame struct {
	bytes []byte
	due   time.Time
}

// New makes hosts, and links on which a packet takes delay(from, to).
func New(hosts int, delay func(from, to int) time.Duration) (*Net, error) {
	n := &Net{}
	for i := range hosts {
		h, err := newHost(netip.AddrFrom4([4]byte{198, 18, 0, byte(i + 1)})) // RFC 2544 keeps these for benchmarks.
		if err != nil {
			return nil, errors.Join(err, n.Close())
		}
		n.Hosts = append(n.Hosts, h)
	}
	for from, h := range n.Hosts {
		links := map[netip.Addr]link{}
		for to, other := range n.Hosts {
			l := link{delay(from, to), make(chan frame, queueFrames)}
			links[other.Address] = l
			n.running.Go(func() { l.carry(other.tun, &n.tally) })
		}
		n.running.Go(func() { n.route(h.tun, links) })
	}
	return n, nil
}

func newHost(address netip.Addr) (*Host, error) {
	ns, err := netns.New()
	if err != nil {
		return nil, err
	}
	h := &Host{Namespace: ns, Address: address}
	err = ns.Do(func() (err error) {
		// Every kernel has Reno. Without loss it behaves as CUBIC, the usual choice, does: it starts slowly after each pause.
		if err = os.WriteFile("/proc/sys/net/ipv4/tcp_congestion_control", []byte("reno"), 0); err == nil {
			h.tun, err = openTUN()
		}
		return err
	})
	if err != nil {
		return nil, errors.Join(err, ns.Close())
	}
	err = ns.IP(fmt.Sprintf("address add %s/24 dev %s", address, device), fmt.Sprintf("link set %s txqueuelen %d up", device, queueFrames))
	if err != nil {
		return nil, errors.Join(err, h.close())
	}
	return h, nil
}

func (h *Host) close() error { return errors.Join(h.tun.Close(), h.Close()) }

// route puts what one host sends on its links, until its device is closed.
func (n *Net) route(tun *os.File, links map[netip.Addr]link) {
	for buffer := make([]byte, maxFrame); ; {
		size, err := tun.Read(buffer)
		if err != nil {
			break
		}
		if size < addressAt+4 || buffer[headerBytes]>>4 != 4 {
			continue
		}
		if l, ok := links[netip.AddrFrom4([4]byte(buffer[addressAt:]))]; ok {
			select {
			case l.queue <- frame{slices.Clone(buffer[:size]), time.Now().Add(l.delay)}:
			default:
				n.tally.dropped.Add(1)
			}
		}
	}
	for _, l := range links {
		close(l.queue)
	}
}

// link is one direction between two hosts.
type link struct {
	delay time.Duration
	queue chan frame
}

func (l link) carry(to *os.File, count *tally) {
	for f := range l.queue {
		time.Sleep(time.Until(f.due))
		_, _ = to.Write(f.bytes) // It fails only once the device is closed.
		count.carried.Add(1)
		count.late.Add(int64(time.Since(f.due)))
	}
}

// Close takes the links and the hosts away.
func (n *Net) Close() (err error) {
	for _, h := range n.Hosts {
		err = errors.Join(err, h.close())
	}
	n.running.Wait()
	return err
}
