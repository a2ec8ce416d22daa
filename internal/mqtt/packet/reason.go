package packet

// Reason is an MQTT 5 reason code (section 2.4). Those from 0x80 up are failures.
type Reason byte

// The reason codes that a broker sends or acts on.
const (
	Success                    Reason = 0x00
	DisconnectWithWill         Reason = 0x04
	NoMatchingSubscribers      Reason = 0x10
	NoSubscriptionExisted      Reason = 0x11
	UnspecifiedError           Reason = 0x80
	MalformedPacket            Reason = 0x81
	ProtocolError              Reason = 0x82
	ImplementationError        Reason = 0x83
	UnsupportedProtocolVersion Reason = 0x84
	ClientIDNotValid           Reason = 0x85
	BadUserNameOrPassword      Reason = 0x86
	NotAuthorized              Reason = 0x87
	ServerUnavailable          Reason = 0x88
	ServerBusy                 Reason = 0x89
	ServerShuttingDown         Reason = 0x8B
	BadAuthenticationMethod    Reason = 0x8C
	KeepAliveTimeout           Reason = 0x8D
	SessionTakenOver           Reason = 0x8E
	TopicFilterInvalid         Reason = 0x8F
	TopicNameInvalid           Reason = 0x90
	PacketIDInUse              Reason = 0x91
	PacketIDNotFound           Reason = 0x92
	ReceiveMaximumExceeded     Reason = 0x93
	TopicAliasInvalid          Reason = 0x94
	PacketTooLarge             Reason = 0x95
	QuotaExceeded              Reason = 0x97
	AdministrativeAction       Reason = 0x98
	PayloadFormatInvalid       Reason = 0x99
	UseAnotherServer           Reason = 0x9C
	ConnectionRateExceeded     Reason = 0x9F
	WildcardsNotSupported      Reason = 0xA2
)

// Failed reports whether the code is a failure.
func (r Reason) Failed() bool { return r >= UnspecifiedError }

// allowedIn reports whether an acknowledgement or a DISCONNECT may carry the code
// [MQTT-3.4.2-1, MQTT-3.5.2-1, MQTT-3.6.2-1, MQTT-3.7.2-1, MQTT-3.14.2-1].
func (r Reason) allowedIn(t Type) bool {
	switch r {
	case Success:
		return true
	case PacketIDNotFound:
		return t == TypePubrel || t == TypePubcomp
	case NoMatchingSubscribers, PacketIDInUse:
		return t == TypePuback || t == TypePubrec
	case UnspecifiedError, ImplementationError, NotAuthorized, TopicNameInvalid, QuotaExceeded, PayloadFormatInvalid:
		return t == TypePuback || t == TypePubrec || t == TypeDisconnect
	case DisconnectWithWill, MalformedPacket, ProtocolError, ServerBusy, ServerShuttingDown, BadAuthenticationMethod,
		KeepAliveTimeout, SessionTakenOver, TopicFilterInvalid:
		return t == TypeDisconnect
	default:
		return t == TypeDisconnect && r >= ReceiveMaximumExceeded && r <= WildcardsNotSupported
	}
}
