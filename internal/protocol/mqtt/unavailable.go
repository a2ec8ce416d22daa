package mqtt

// This file answers the clients of a replica that does not serve.

import (
	"context"
	"net"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// refusalTimeout is how long RefuseUnavailable waits to write its CONNACK.
const refusalTimeout = time.Second

// RefuseUnavailable reads a connection's CONNECT, answers that the server is unavailable, and closes the connection.
func RefuseUnavailable(ctx context.Context, nc net.Conn, limits Limits, detail string) {
	defer nc.Close()
	reader := Server{ctx: ctx, limits: limits}
	h, ok := reader.readConnect(nc)
	if !ok || h.refusal != nil {
		return
	}
	ack := packet.Connack{Reason: reason.ServerUnavailable, Detail: detail}
	_ = nc.SetDeadline(time.Now().Add(refusalTimeout)) // It fails only if the write will.
	_, _ = nc.Write(ack.Append(nil, h.Peer()))         // The client has gone otherwise.
}
