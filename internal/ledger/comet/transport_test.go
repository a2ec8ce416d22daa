package comet

import (
	"context"
	"net"
	"syscall"
	"testing"

	"github.com/cometbft/cometbft/p2p"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/assert"
)

// failOnce returns an accept whose first listener has failed.
func failOnce[Config any](accept func(*p2p.MultiplexTransport, Config) (p2p.Peer, error)) func(*p2p.MultiplexTransport, Config) (p2p.Peer, error) {
	var failed *p2p.MultiplexTransport
	return func(listener *p2p.MultiplexTransport, config Config) (p2p.Peer, error) {
		if failed == nil || failed == listener {
			failed = listener
			return nil, &net.OpError{Op: "accept", Err: syscall.EMFILE}
		}
		return accept(listener, config)
	}
}

func TestThePortTakesConnectionsAfterAFailedAccept(t *testing.T) {
	t.Parallel()
	engines := twoEngines(t)
	listening, dialing := engines[0], engines[1]
	port := assert.Must(listening.listen())
	sw := p2p.NewSwitch(newConfig("").P2P, assert.Must(newPortTransport(port, failOnce((*p2p.MultiplexTransport).Accept))))
	assert.NoError(t, sw.Start())
	defer func() { _, _ = sw.Stop(), port.close() }()
	dialer := assert.Must(dialing.newSwitch(dialing.newPort(), nil))
	assert.Eventually(t, "the handshake succeeds", func() bool { return dialer.DialPeerWithAddress(listening.address) == nil })
}

func TestEveryAddressOfAPeersNameIsTried(t *testing.T) {
	t.Parallel()
	engines := twoEngines(t)
	a, b := engines[0], engines[1]
	a.LookupHost = func(_ context.Context, host string) ([]string, error) {
		assert.Equal(t, host, "b.example")
		return []string{"::1", "127.0.0.1"}, nil // b listens on the second alone.
	}
	assert.NoError(t, a.Start())
	assert.NoError(t, b.Start())
	_, port, err := net.SplitHostPort(b.Addr())
	assert.NoError(t, err)
	a.AddPeers([]Peer{{Key: op.PublicKeyOf(b.Key), Consensus: "b.example:" + port}})
	assert.Eventually(t, "they are connected", func() bool { return a.Peers() == 1 && b.Peers() == 1 })
}
