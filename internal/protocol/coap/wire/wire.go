// Package wire gives CoAP messages (RFC 7252) typed fields. The bytes are read and written by go-coap's coder.
package wire

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"time"

	"github.com/plgd-dev/go-coap/v3/message"
	"github.com/plgd-dev/go-coap/v3/message/codes"
	"github.com/plgd-dev/go-coap/v3/udp/coder"
)

const (
	// HeaderSize is the size of the shortest message.
	HeaderSize = 4
	// MaxOptions is how many options a message may have. Each level of a topic takes one.
	MaxOptions = 128
	// UDPHeaders is what IPv4 and UDP add to a datagram.
	UDPHeaders = 28
	// amplification is how many times the size of its datagram an unverified address is sent at most, with UDPHeaders
	// counted on both (RFC 9175, section 2.4).
	amplification = 3

	// AckTimeout is the least that a sender waits before it sends a confirmable message again. It adds up to half as
	// much at random, and doubles the wait for each of its MaxRetransmit further attempts (section 4.8).
	AckTimeout    = 2 * time.Second
	MaxRetransmit = 4
	// ExchangeLifetime is how long a message id stays in use (section 4.8.2).
	ExchangeLifetime = 247 * time.Second
)

// Allowance is the size of the largest answer to a datagram from an address that is not verified.
func Allowance(size int) int { return amplification*(size+UDPHeaders) - UDPHeaders }

// The types of message.
const (
	Confirmable     = message.Confirmable
	NonConfirmable  = message.NonConfirmable
	Acknowledgement = message.Acknowledgement
	Reset           = message.Reset
)

// The values of the Observe option in a request (RFC 7641).
const (
	Register   = 0
	Deregister = 1
)

// NoSuccess is the value of the No-Response option that asks for an answer only if the request fails (RFC 7967).
const NoSuccess = 2

// Message is a request, a response or an empty message. An option that is nil or empty is absent.
type Message struct {
	Type    message.Type
	Code    codes.Code
	ID      uint16
	Token   []byte
	Payload []byte

	Path, Query, LocationPath []string
	ETag, Echo, RequestTag    []byte
	Block1, Block2            *Block

	Observe, ContentFormat, Accept, MaxAge, Size1, Size2, NoResponse *uint32

	// Unsupported is a critical option that has no field here, has a bad length or is wrongly repeated, or 0. Only
	// Decode sets it.
	Unsupported message.OptionID
}

// Block is the value of a Block1 or Block2 option (RFC 7959).
type Block struct {
	Number int
	More   bool
	Size   int // a power of two from MinBlockSize to MaxBlockSize; Decode gives twice that for the reserved size
}

// The bounds of Block.Size.
const (
	MinBlockSize = 16
	MaxBlockSize = 1024
)

// Offset is where the block starts in its body.
func (b Block) Offset() int { return b.Number * b.Size }

// HasReservedSize reports whether there is a block, and it has the size that RFC 7959 forbids (section 2.2).
func (b *Block) HasReservedSize() bool { return b != nil && b.Size > MaxBlockSize }

func (b *Block) value() *uint32 {
	if b == nil {
		return nil
	}
	value := uint32(b.Number<<4 | bits.TrailingZeros(uint(b.Size/MinBlockSize)))
	if b.More {
		value |= 8
	}
	return &value
}

// IsRequest reports whether the code is that of a method.
func (m *Message) IsRequest() bool { return m.Code != codes.Empty && m.Class() == 0 }

// AsksForProxy reports whether the request is meant for another server.
func (m *Message) AsksForProxy() bool {
	return m.Unsupported == message.ProxyURI || m.Unsupported == message.ProxyScheme
}

// Class is the digit before the dot of the code: 2 for success, 4 for a client's error and 5 for a server's.
func (m *Message) Class() int { return int(m.Code >> 5) }

// Status is the code as people write it, such as 4.04.
func (m *Message) Status() string { return fmt.Sprintf("%d.%02d", m.Class(), int(m.Code&31)) }

// Decode reads a datagram, and keeps parts of it. With an error, the message has its Type and ID if the datagram has a
// header of CoAP's version 1, and is nil otherwise.
func Decode(datagram []byte) (*Message, error) {
	raw := message.Message{Options: make(message.Options, 0, min(len(datagram), MaxOptions)), MessageID: -1}
	_, err := coder.DefaultCoder.Decode(datagram, &raw)
	if raw.MessageID < 0 {
		return nil, err
	}
	m := &Message{Type: raw.Type, Code: raw.Code, ID: uint16(raw.MessageID), Token: raw.Token, Payload: raw.Payload}
	if err != nil {
		return m, err
	}
	for i, option := range raw.Options {
		isCritical := option.ID%2 == 1
		isExtra := i > 0 && option.ID == raw.Options[i-1].ID && !isRepeatable(option.ID) // section 5.4.5
		if (isExtra || !m.set(option)) && isCritical {
			m.Unsupported = option.ID
		}
	}
	return m, nil
}

func isRepeatable(id message.OptionID) bool {
	return id == message.URIPath || id == message.URIQuery || id == message.LocationPath
}

func (m *Message) set(option message.Option) (supported bool) {
	if !message.VerifyOptLen(option.ID, len(option.Value)) {
		return false
	}
	number := func() *uint32 {
		value, _, _ := message.DecodeUint32(option.Value) // Its length has been checked.
		return &value
	}
	switch option.ID {
	case message.URIHost, message.URIPort: // Every host name is served alike.
	case message.URIPath:
		m.Path = append(m.Path, string(option.Value))
	case message.URIQuery:
		m.Query = append(m.Query, string(option.Value))
	case message.LocationPath:
		m.LocationPath = append(m.LocationPath, string(option.Value))
	case message.ETag:
		m.ETag = option.Value
	case message.Echo:
		m.Echo = option.Value
	case message.RequestTag:
		m.RequestTag = option.Value
	case message.Block1:
		m.Block1 = blockOf(*number())
	case message.Block2:
		m.Block2 = blockOf(*number())
	case message.Observe:
		m.Observe = number()
	case message.ContentFormat:
		m.ContentFormat = number()
	case message.Accept:
		m.Accept = number()
	case message.MaxAge:
		m.MaxAge = number()
	case message.Size1:
		m.Size1 = number()
	case message.Size2:
		m.Size2 = number()
	case message.NoResponse:
		m.NoResponse = number()
	default:
		return false
	}
	return true
}

func blockOf(value uint32) *Block {
	return &Block{Number: int(value >> 4), More: value&8 != 0, Size: MinBlockSize << (value & 7)}
}

// Encode returns the datagram. It panics if the token is over 8 bytes, which Decode never gives.
func (m *Message) Encode() []byte {
	raw := message.Message{Type: m.Type, Code: m.Code, MessageID: int32(m.ID), Token: m.Token, Payload: m.Payload, Options: m.options()}
	size, err := coder.DefaultCoder.Size(raw)
	datagram := make([]byte, max(size, 0))
	if err == nil {
		_, err = coder.DefaultCoder.Encode(raw, datagram)
	}
	if err != nil {
		panic(fmt.Sprintf("cannot encode a CoAP message: %v", err))
	}
	return datagram
}

// options lists the options in the order of their numbers, as the format demands.
func (m *Message) options() (options message.Options) {
	addBytes := func(id message.OptionID, value []byte) {
		if len(value) > 0 {
			options = append(options, message.Option{ID: id, Value: value})
		}
	}
	addTexts := func(id message.OptionID, texts []string) {
		for _, text := range texts {
			options = append(options, message.Option{ID: id, Value: []byte(text)})
		}
	}
	addNumber := func(id message.OptionID, number *uint32) {
		if number != nil {
			value := binary.BigEndian.AppendUint32(nil, *number)
			options = append(options, message.Option{ID: id, Value: value[bits.LeadingZeros32(*number)/8:]})
		}
	}
	addBytes(message.ETag, m.ETag)
	addNumber(message.Observe, m.Observe)
	addTexts(message.LocationPath, m.LocationPath)
	addTexts(message.URIPath, m.Path)
	addNumber(message.ContentFormat, m.ContentFormat)
	addNumber(message.MaxAge, m.MaxAge)
	addTexts(message.URIQuery, m.Query)
	addNumber(message.Accept, m.Accept)
	addNumber(message.Block2, m.Block2.value())
	addNumber(message.Block1, m.Block1.value())
	addNumber(message.Size2, m.Size2)
	addNumber(message.Size1, m.Size1)
	addBytes(message.Echo, m.Echo)
	addNumber(message.NoResponse, m.NoResponse)
	addBytes(message.RequestTag, m.RequestTag)
	return options
}

// Empty returns the datagram of an empty message: an acknowledgement, a reset or, if it is confirmable, a ping.
func Empty(kind message.Type, id uint16) []byte { return (&Message{Type: kind, ID: id}).Encode() }
