package aop

// This file defines the frames, and encodes them.

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// Version is that of the wire format, which docs/mesh-protocol.md specifies.
const Version = 1

// A frame is
//
//	+---------+-----------------+------+
//	| verb: 1 | number: uvarint | body |
//	+---------+-----------------+------+
//
// The number of a control frame counts the link's control frames from 1. That of a data frame is the length of all
// data frames before it.
const (
	verbHello byte = iota + 1
	verbPort
	verbCredit
	verbWant
	verbUnwant
	verbHave
	verbFork
)

const (
	verbEntry byte = iota + 0x10
	verbGap
	verbExcerpt
	verbDatagram
	verbMark
)

// Frame is a frame that has been decoded, and whose signatures hold.
type Frame struct {
	Number uint64
	Size   int
	Body   Body
}

// IsData reports whether the frame belongs on the data lane.
func (f Frame) IsData() bool { return f.Body.verb() >= verbEntry }

// Body is a pointer to one of the types below.
type Body interface {
	verb() byte
	appendTo(b []byte) []byte
}

// Hello opens a link. Who speaks is known from the transport.
type Hello struct {
	Version uint64
	Network string
}

// Port lists further addresses at which the sender can be dialled.
type Port struct{ Addresses []string }

// Credit is the link's flow control, and its heartbeat.
type Credit struct {
	Limit  uint64 // a data frame may start before this offset
	Seen   uint64 // the end of the last data frame to arrive
	Losses uint64 // how often a frame was found missing; when it rises, all that is unacknowledged is sent again
}

// Want asks for a log after a position, and acknowledges it up to there.
type Want struct {
	Log    siglog.ID
	Round  uint64 // a new round rewinds the sender to the position
	Seq    uint64
	Hash   siglog.Hash
	Credit uint64 // entries after Seq
}

// Unwant ends a Want.
type Unwant struct{ Log siglog.ID }

// Have offers the entries after Base, up to and including Head. Without a Head, it withdraws the offer.
type Have struct {
	Log  siglog.ID
	Base uint64
	Head siglog.Seal
}

// Fork proves that a log's producer signed two histories.
type Fork struct {
	Log   siglog.ID
	Proof *siglog.Fork
}

// Entry is the next entry of a log.
type Entry struct {
	Log   siglog.ID
	Entry siglog.Entry
}

// Gap stands for entries that the sender has trimmed.
type Gap struct {
	Log siglog.ID
	Gap siglog.Gap
}

// Excerpt stands for an entry of the sender's own that holds records which may no longer be sent. The seal keeps
// the chain whole; the link vouches for the records that remain, so a host takes none from a relay.
type Excerpt struct {
	Log  siglog.ID
	Seal siglog.Seal
	Kept []byte // a plain body
}

// Datagram is data that belongs to no log. It is sent at most once.
type Datagram struct{ Content []byte }

// mark follows data that has not been seen yet, so that the loss of the last frame shows. It costs no credit.
type mark struct{}

func (*Hello) verb() byte    { return verbHello }
func (*Port) verb() byte     { return verbPort }
func (*Credit) verb() byte   { return verbCredit }
func (*Want) verb() byte     { return verbWant }
func (*Unwant) verb() byte   { return verbUnwant }
func (*Have) verb() byte     { return verbHave }
func (*Fork) verb() byte     { return verbFork }
func (*Entry) verb() byte    { return verbEntry }
func (*Gap) verb() byte      { return verbGap }
func (*Excerpt) verb() byte  { return verbExcerpt }
func (*Datagram) verb() byte { return verbDatagram }
func (*mark) verb() byte     { return verbMark }

// Encode makes a frame.
func Encode(number uint64, body Body) []byte {
	return body.appendTo(binary.AppendUvarint(append(make([]byte, 0, 256), body.verb()), number))
}

func (h *Hello) appendTo(b []byte) []byte {
	return record.AppendBytes(appendNumbers(b, h.Version), h.Network)
}

func (p *Port) appendTo(b []byte) []byte {
	for _, address := range p.Addresses {
		b = record.AppendBytes(b, address)
	}
	return b
}

func (c *Credit) appendTo(b []byte) []byte { return appendNumbers(b, c.Limit, c.Seen, c.Losses) }

func (w *Want) appendTo(b []byte) []byte {
	return append(appendNumbers(appendLog(b, w.Log), w.Round, w.Seq, w.Credit), w.Hash[:]...)
}

func (h *Have) appendTo(b []byte) []byte {
	b = appendLog(b, h.Log)
	if h.Head.Seq == 0 {
		return b
	}
	return h.Head.Append(appendNumbers(b, h.Base))
}

func (u *Unwant) appendTo(b []byte) []byte { return appendLog(b, u.Log) }
func (f *Fork) appendTo(b []byte) []byte   { return f.Proof.Append(appendLog(b, f.Log)) }
func (e *Entry) appendTo(b []byte) []byte  { return append(appendLog(b, e.Log), e.Entry.Raw...) }
func (g *Gap) appendTo(b []byte) []byte    { return g.Gap.Append(appendLog(b, g.Log)) }
func (e *Excerpt) appendTo(b []byte) []byte {
	return append(e.Seal.Append(appendLog(b, e.Log)), e.Kept...)
}
func (n *Datagram) appendTo(b []byte) []byte { return append(b, n.Content...) }
func (*mark) appendTo(b []byte) []byte       { return b }

// appendLog leaves out the network, which Hello has settled.
func appendLog(b []byte, id siglog.ID) []byte {
	id.Network = ""
	return id.Append(b)
}

func appendNumbers(b []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		b = binary.AppendUvarint(b, n)
	}
	return b
}
