package node

// This file binds the client listeners, and hands their connections to the broker or the web server.

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/node/config"
	mqttconn "github.com/waybill-broker/waybill/internal/protocol/mqtt/conn"
	"github.com/waybill-broker/waybill/internal/sys/descriptors"
	"github.com/waybill-broker/waybill/internal/sys/netlayer"
)

// acceptPause lets connections close when the process is out of file descriptors.
const acceptPause = 250 * time.Millisecond

// descriptorWarningInterval is the least time between two warnings that a listener lacks file descriptors.
const descriptorWarningInterval = time.Minute

type listeners struct {
	bound   []*listener
	tls     atomic.Pointer[tlsByListener]
	serving sync.WaitGroup // connections that have a goroutine
}

type listener struct {
	config.ClientListener
	socket  net.Listener // nil for a kind that takes datagrams
	packets *net.UDPConn // nil for any other
}

func (l *listener) localAddr() net.Addr {
	if l.Kind.UDP() {
		return l.packets.LocalAddr()
	}
	return l.socket.Addr()
}

// Address is where the first listener of a kind is bound, or "" if there is none.
func (n *Node) Address(kind config.Kind) string {
	for _, l := range n.listeners.bound {
		if l.Kind == kind {
			return l.address()
		}
	}
	return ""
}

// address keeps the host as it was written: Go would show 0.0.0.0 as [::].
func (l *listener) address() string {
	if _, isUnix := l.UnixPath(); isUnix {
		return l.Address
	}
	host, _, _ := net.SplitHostPort(l.Address)
	boundHost, port, _ := net.SplitHostPort(l.localAddr().String())
	if host == "" {
		host = boundHost
	}
	return net.JoinHostPort(host, port)
}

// bindListeners comes early, so that a port in use stops the start before anything has happened.
func (n *Node) bindListeners() error {
	n.onStop(func() error {
		for _, l := range n.listeners.bound {
			if l.Kind.UDP() {
				_ = l.packets.Close()
			} else {
				l.socket.Close()
			}
		}
		return nil
	})
	for _, wanted := range n.cfg.Listen.Clients() {
		l := &listener{ClientListener: wanted}
		if err := n.bind(l); err != nil {
			return n.cannotListen(wanted.Key, wanted.Address, err)
		}
		n.listeners.bound = append(n.listeners.bound, l)
	}
	return nil
}

func (n *Node) bind(l *listener) (err error) {
	path, isUnix := l.UnixPath()
	switch {
	case isUnix:
		l.socket, err = netlayer.ListenUnix(n.cfg.Path(path))
	case l.Kind.UDP():
		l.packets, err = listenUDP(l.Listener)
	default:
		l.socket, err = net.Listen("tcp"+l.IPVersion, l.Address)
	}
	return err
}

// cannotListen explains why the address under a key could not be bound.
func (n *Node) cannotListen(key, address string, err error) error {
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return n.cfg.Errorf(key, "%s is already in use: stop the program that has it, or give this listener another port, "+
			"in %s or with --set", address, config.FileName)
	case strings.HasPrefix(address, "unix:"):
		return n.cfg.Errorf(key, "%w: choose a short path, in a directory that this user may write", err)
	case errors.Is(err, os.ErrPermission):
		return n.cfg.Errorf(key, "this user may not listen on %s: choose a port above 1023", address)
	default:
		return n.cfg.Errorf(key, "%w: choose a free port, on an address that this machine has", err)
	}
}

// mqttHandler owns each connection that it is given.
type mqttHandler func(net.Conn, mqtt.ConnInfo)

func (n *Node) acceptClients(serve mqttHandler) {
	n.web.HandleMQTT(serve)
	for _, l := range n.listeners.bound {
		if l.Kind.UDP() { // startCoAP serves it. A standby leaves it unread, so that its clients send again.
			continue
		}
		socket, info := mqttconn.WrapListener(n.guardDescriptors(l)), l.ConnInfo()
		if len(l.ProxyProtocol) > 0 {
			socket = netlayer.BehindProxies(socket, l.proxies(), n.cfg.Limits.ConnectTimeout, func(proxy net.Addr, err error) {
				n.log.Info("refused a connection without a valid PROXY header: have the proxy send one, or take it out of proxy_protocol",
					"listener", l.Address, "remote", proxy.String(), "error", err)
			})
		}
		if l.Encrypted() && l.Kind != config.MQTTS { // serveMQTT adds TLS itself.
			socket = tls.NewListener(socket, &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
				return n.tlsOf(info).config, nil
			}})
		}
		switch l.Kind {
		case config.MQTT, config.MQTTS:
			n.run(func(ctx context.Context) { n.accept(ctx, socket, info, serve) })
		case config.WS, config.WSS:
			n.web.ServeWebSocket(socket, info)
		case config.HTTP, config.HTTPS:
			n.web.Serve(socket, info)
		case config.NGSIv2:
			n.web.ServeForeign(socket, info, n.ngsiAPI())
		}
		n.log.Info("listening", "listener", l.Kind, "address", l.address())
	}
	n.onStop(func() error {
		n.web.Close()
		return nil
	})
}

func (n *Node) tlsOf(info mqtt.ConnInfo) serverTLS { return (*n.listeners.tls.Load())[info.ListenerID] }

func (l *listener) proxies() (prefixes []netip.Prefix) {
	for _, network := range l.ProxyProtocol {
		prefix, _ := network.Prefix() // The config has been checked.
		prefixes = append(prefixes, prefix)
	}
	return prefixes
}

// guardDescriptors turns clients away before the process runs out of file descriptors, and logs that.
func (n *Node) guardDescriptors(l *listener) net.Listener {
	use := descriptors.MQTT
	if l.Kind == config.HTTP || l.Kind == config.HTTPS {
		use = descriptors.API
	}
	var refused int
	var lastWarning time.Time
	return use.Guard(l.socket, func() {
		refused++
		if time.Since(lastWarning) >= descriptorWarningInterval {
			n.log.Warn("refusing connections, to keep file descriptors for the stores: raise the limit (ulimit -n, LimitNOFILE)",
				"listener", l.Kind, "refused", refused)
			lastWarning = time.Now()
		}
	})
}

func (n *Node) accept(ctx context.Context, socket net.Listener, info mqtt.ConnInfo, serve mqttHandler) {
	context.AfterFunc(ctx, func() { socket.Close() })
	for failing := false; ctx.Err() == nil; {
		conn, err := socket.Accept()
		if err == nil {
			n.listeners.serving.Go(func() { n.serveMQTT(ctx, conn, info, serve) })
		} else if ctx.Err() == nil {
			if !failing {
				n.log.Warn("cannot accept connections; if there are too many open files, raise the limit (ulimit -n)", "error", err)
			}
			time.Sleep(acceptPause)
		}
		failing = err != nil
	}
}

func (n *Node) serveMQTT(ctx context.Context, conn net.Conn, info mqtt.ConnInfo, serve mqttHandler) {
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	address := conn.RemoteAddr() // This waits for a proxy's header.
	stop()
	if remote, ok := address.(*net.TCPAddr); ok {
		info.Remote = netip.AddrPortFrom(remote.AddrPort().Addr().Unmap(), remote.AddrPort().Port())
	}
	if info.Listener != string(config.MQTTS) {
		serve(conn, info)
		return
	}
	settings := n.tlsOf(info)
	secured := tls.Server(netlayer.SplitHandshake(conn, settings.maxRecordSize), settings.config)
	if !n.handshake(ctx, secured, &info) {
		_ = secured.Close()
		return
	}
	serve(netlayer.LimitRecords(secured, settings.maxRecordSize), info)
}

func (n *Node) handshake(ctx context.Context, conn *tls.Conn, info *mqtt.ConnInfo) bool {
	ctx, cancel := context.WithTimeout(ctx, n.cfg.Limits.ConnectTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		n.log.Info("refused a TLS connection", "remote", info.Remote, "error", err)
		return false
	}
	if chains := conn.ConnectionState().VerifiedChains; len(chains) > 0 {
		info.Certificate = chains[0][0]
	}
	return true
}
