package logstore

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// A log's state is written once in each commit that changes the log:
//
//	open   1 byte: 1 if this node may still append
//	id     as in siglog
//	base   a mark
//	head   a mark
//	fork   the rest: a fork proof, or nothing
//
//	mark   0 and the record number to continue from as a uvarint, before the first entry; or 1 and a seal

// Range is the part of a log that is stored: the entries after Base, up to and including Head.
type Range struct {
	Base, Head siglog.Seal
	Fork       *siglog.Fork // if set, the log is quarantined: it takes and gives no more entries
}

// Entries is the number of entries held.
func (h *Range) Entries() uint64 { return h.Head.Seq - h.Base.Seq }

// Bytes is their siglog.Cost.
func (h *Range) Bytes() uint64 { return h.Head.Bytes - h.Base.Bytes }

func (l *Log) encodeState() []byte {
	b := make([]byte, 1, 512)
	if l.open {
		b[0] = 1
	}
	b = appendMark(appendMark(l.id.Append(b), &l.staged.Base), &l.staged.Head)
	if l.staged.Fork != nil {
		b = l.staged.Fork.Append(b)
	}
	return b
}

func appendMark(b []byte, s *siglog.Seal) []byte {
	if s.Seq == 0 {
		return binary.AppendUvarint(append(b, 0), s.Records)
	}
	return s.Append(append(b, 1))
}

func (ls *Logs) decodeLog(key, value []byte) (*Log, error) {
	k, r := record.NewReader(key[2:]), record.NewReader(value)
	number, open, id := k.Uint64(), r.Byte() == 1, siglog.ReadID(&r)
	stored := Range{Base: readMark(&r, id), Head: readMark(&r, id)}
	if r.Len() > 0 {
		stored.Fork = &siglog.Fork{A: siglog.ReadSeal(&r, id), B: siglog.ReadSeal(&r, id)}
	}
	if k.End() != nil || r.End() != nil || stored.Base.Seq > stored.Head.Seq {
		return nil, record.ErrMalformed
	}
	l := ls.newLog(number, id, stored)
	l.open = open
	return l, nil
}

func readMark(r *record.Reader, id siglog.ID) siglog.Seal {
	if r.Byte() == 0 {
		return siglog.Seal{Position: siglog.Position{Records: r.Uvarint()}}
	}
	return siglog.ReadSeal(r, id)
}
