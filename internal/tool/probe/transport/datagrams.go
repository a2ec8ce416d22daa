package transport

// This file opens the UDP and DTLS connections of CoAP clients.

import (
	"context"
	"fmt"
	"net"

	"github.com/pion/dtls/v3"
	dtlsnet "github.com/pion/dtls/v3/pkg/net"

	"github.com/waybill-broker/waybill/internal/protocol/coap/dtlsmux"
)

// DialDatagrams returns a connection on which each read and each write is one CoAP message. ctx bounds the handshake only.
func (d Dialer) DialDatagrams(ctx context.Context) (net.Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "udp", d.Target.url.Host)
	if err != nil {
		return nil, Unreachable(d.Target, err)
	}
	base := socket
	if d.Through != nil {
		base = d.Through(base)
	}
	base = d.Meter.count(base)
	if !d.Target.secure {
		return base, nil
	}
	options := []dtls.ClientOption{dtls.WithServerName(d.Target.url.Hostname()), dtls.WithCipherSuites(dtlsmux.CertificateSuites()...)}
	if d.TLS != nil {
		options = append(options, dtls.WithRootCAs(d.TLS.RootCAs))
	}
	if d.TLS != nil && len(d.TLS.Certificates) > 0 {
		options = append(options, dtls.WithCertificates(d.TLS.Certificates...))
	}
	secured, err := dtls.ClientWithOptions(dtlsnet.PacketConnFromConn(base), socket.RemoteAddr(), options...)
	if err == nil {
		if err = secured.HandshakeContext(ctx); err == nil {
			return secured, nil
		}
		_ = secured.Close()
	}
	_ = base.Close()
	return nil, fmt.Errorf("DTLS with %s failed (%w): check that this port speaks DTLS with a certificate, pass its authority with --cacert, "+
		"and check whether it wants --cert and --cert-key", d.Target, err)
}
