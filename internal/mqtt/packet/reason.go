package packet

import "github.com/waybill-broker/waybill/internal/mqtt/reason"

// allowedIn reports whether an acknowledgement or a DISCONNECT may carry the code
// [MQTT-3.4.2-1, MQTT-3.5.2-1, MQTT-3.6.2-1, MQTT-3.7.2-1, MQTT-3.14.2-1].
func allowedIn(t Type, r reason.Code) bool {
	switch r {
	case reason.Success:
		return true
	case reason.PacketIDNotFound:
		return t == TypePubrel || t == TypePubcomp
	case reason.NoMatchingSubscribers, reason.PacketIDInUse:
		return t == TypePuback || t == TypePubrec
	case reason.UnspecifiedError, reason.ImplementationError, reason.NotAuthorized, reason.TopicNameInvalid, reason.QuotaExceeded, reason.PayloadFormatInvalid:
		return t == TypePuback || t == TypePubrec || t == TypeDisconnect
	case reason.DisconnectWithWill, reason.MalformedPacket, reason.ProtocolError, reason.ServerBusy, reason.ServerShuttingDown, reason.BadAuthenticationMethod,
		reason.KeepAliveTimeout, reason.SessionTakenOver, reason.TopicFilterInvalid:
		return t == TypeDisconnect
	default:
		return t == TypeDisconnect && r >= reason.ReceiveMaximumExceeded && r <= reason.WildcardsNotSupported
	}
}
