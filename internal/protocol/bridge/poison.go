package bridge

// This file finds poison messages, which the remote broker will never take. Before MQTT 5 a broker cannot refuse a message:
// it closes the connection, or never answers. A failing network looks the same, so a message is given up only after it
// has been alone on several connections that had worked until it was sent.

import (
	"errors"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/mqtt/reason"
	"github.com/waybill-broker/waybill/internal/protocol/mqttclient"
)

const (
	// maxFailures is how many connections in a row a message must end.
	maxFailures = 5
	// answerTimeout is how long a broker that answers pings may leave every message unanswered.
	answerTimeout = 30 * time.Second
)

var errUnanswered = errors.New("the remote broker answers pings but not messages; if it lacks QoS 2, set max_qos: 1")

// mayBeCausedByMessage reports whether a connection has ended as it would after a message that the broker does not take.
func mayBeCausedByMessage(err error) bool {
	if refusal := new(mqttclient.Refusal); errors.As(err, &refusal) {
		return !isTemporary(refusal.Reason)
	}
	return mqttclient.ClosedByBroker(err) || errors.Is(err, errUnanswered)
}

// isTemporary reports whether a broker that gives this reason may take the same message later.
func isTemporary(code reason.Code) bool {
	const messageRateTooHigh, serverMoved, maximumConnectTime = 0x96, 0x9D, 0xA0
	return slices.Contains([]reason.Code{
		reason.Success, reason.ServerUnavailable, reason.ServerBusy, reason.ServerShuttingDown, reason.KeepAliveTimeout,
		reason.SessionTakenOver, reason.PacketIDInUse, reason.ReceiveMaximumExceeded, messageRateTooHigh, reason.QuotaExceeded,
		reason.AdministrativeAction, reason.UseAnotherServer, serverMoved, reason.ConnectionRateExceeded, maximumConnectTime,
	}, code)
}

// poisonDetector lasts through a bridge's connections. The mutex of the present connection guards it.
type poisonDetector struct {
	remaining int            // the next so many messages are sent one at a time
	message   mqtt.MessageID // the last that was alone when a connection ended
	failures  int            // how often in a row that has happened to it
	// noQoS2 is set once a message has reached maxFailures at QoS 2, which some cloud brokers lack. It is tried at QoS 1 next.
	noQoS2, noQoS2Proved bool
}

// connectionEnded takes the messages that the broker had not answered when it closed the connection or fell silent.
// It reports whether that counts as a failure of one of them.
func (s *poisonDetector) connectionEnded(unanswered []flight) (blamed bool) {
	if s.remaining == 0 || len(unanswered) != 1 {
		for _, f := range unanswered {
			if f.duplicate { // These have failed twice. Once is an ordinary outage.
				s.remaining = len(unanswered)
			}
		}
		return false
	}
	f := unanswered[0]
	if f.message != s.message {
		s.message, s.failures = f.message, 0
	}
	if s.failures++; s.failures == maxFailures && f.qos == 2 {
		s.failures, s.noQoS2 = 1, true
	}
	return true
}

// giveUp reports whether a message has reached maxFailures, and then forgets it.
func (s *poisonDetector) giveUp(id mqtt.MessageID) bool {
	if s.failures < maxFailures || id != s.message {
		return false
	}
	s.failures, s.noQoS2 = 0, s.noQoS2Proved
	s.remaining = max(0, s.remaining-1)
	return true
}

// answered is called for each message that the broker has answered.
func (s *poisonDetector) answered() {
	s.remaining, s.failures, s.noQoS2Proved = max(0, s.remaining-1), 0, s.noQoS2
}
