package mqtt

import (
	"fmt"

	"github.com/waybill-broker/waybill/internal/mqtt/reason"
)

// Cause is a stable word for why something was refused, dropped or ended. Logs, metrics, $reply and the audit
// trail all use it.
type Cause string

// Why a request is refused, or a message does not reach someone.
const (
	CauseInvalid         Cause = "invalid"
	CauseUnauthenticated Cause = "unauthenticated"
	CauseForbidden       Cause = "forbidden"
	CauseOverloaded      Cause = "overloaded"
	CauseTooLarge        Cause = "too_large"
	CauseLimit           Cause = "limit"
	CauseDiskLow         Cause = "disk_low"
	CauseNoSubscriber    Cause = "no_subscriber"
	CauseFence           Cause = "fence" // the topic matched, but a publisher or a subscriber was outside a fence
	CauseRepeat          Cause = "repeat"
	CauseExpired         Cause = "expired"
	CauseQueueFull       Cause = "queue_full"
	CauseOffline         Cause = "offline"     // QoS 0 is not kept for a client that is away
	CauseRejected        Cause = "rejected"    // the subscriber answered with a failure code
	CauseSuperseded      Cause = "superseded"  // a will or a replayed value whose topic has a later value
	CauseUnconfirmed     Cause = "unconfirmed" // it was in flight at QoS 2 when its client had to start afresh on another node
	CauseSessionEnded    Cause = "session_ended"
)

// Why a connection ends.
const (
	CauseClosed         Cause = "closed" // by DISCONNECT
	CauseConnectionLost Cause = "connection_lost"
	CauseTimeout        Cause = "timeout"
	CauseTakeover       Cause = "takeover"
	CauseProtocol       Cause = "protocol_error"
	CauseShutdown       Cause = "shutdown"
	CauseDamaged        Cause = "damaged"    // the client's queue cannot be read
	CauseRedirected     Cause = "redirected" // to the node whose area it is in
	CauseAdmin          Cause = "admin"
)

// Refusal is input that was turned away. Detail says what to do about it.
type Refusal struct {
	Reason reason.Code
	Cause  Cause
	Detail string
	// Reply, if set, is what a 3.1.1 publisher finds on $reply, in place of the broker's own JSON.
	Reply []byte
	// Response, if set, is an answer on the topic that the publisher named. The broker delivers it: see its Respond.
	Response *Message
	// Server, if set, is the Server Reference of the CONNACK or DISCONNECT.
	Server string
}

// Refuse makes a Refusal.
func Refuse(code reason.Code, cause Cause, format string, args ...any) *Refusal {
	return &Refusal{Reason: code, Cause: cause, Detail: fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.Detail }
