// Package reason has the reason codes of MQTT 5, with which the broker explains a refusal in every protocol.
package reason

// Code is an MQTT 5 reason code (section 2.4). Those from 0x80 up are failures.
type Code byte

// The reason codes that a broker sends or acts on.
const (
	Success                    Code = 0x00
	DisconnectWithWill         Code = 0x04
	NoMatchingSubscribers      Code = 0x10
	NoSubscriptionExisted      Code = 0x11
	UnspecifiedError           Code = 0x80
	MalformedPacket            Code = 0x81
	ProtocolError              Code = 0x82
	ImplementationError        Code = 0x83
	UnsupportedProtocolVersion Code = 0x84
	ClientIDNotValid           Code = 0x85
	BadUserNameOrPassword      Code = 0x86
	NotAuthorized              Code = 0x87
	ServerUnavailable          Code = 0x88
	ServerBusy                 Code = 0x89
	Banned                     Code = 0x8A
	ServerShuttingDown         Code = 0x8B
	BadAuthenticationMethod    Code = 0x8C
	KeepAliveTimeout           Code = 0x8D
	SessionTakenOver           Code = 0x8E
	TopicFilterInvalid         Code = 0x8F
	TopicNameInvalid           Code = 0x90
	PacketIDInUse              Code = 0x91
	PacketIDNotFound           Code = 0x92
	ReceiveMaximumExceeded     Code = 0x93
	TopicAliasInvalid          Code = 0x94
	PacketTooLarge             Code = 0x95
	QuotaExceeded              Code = 0x97
	AdministrativeAction       Code = 0x98
	PayloadFormatInvalid       Code = 0x99
	UseAnotherServer           Code = 0x9C
	ConnectionRateExceeded     Code = 0x9F
	WildcardsNotSupported      Code = 0xA2
)

// Failed reports whether the code is a failure.
func (c Code) Failed() bool { return c >= UnspecifiedError }
