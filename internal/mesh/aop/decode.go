package aop

// This file decodes and checks the frames that a peer sends.

import (
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
)

// Limits of the wire format.
const (
	MaxPorts   = 8
	maxAddress = 300     // a host name and a port
	maxNumber  = 1 << 62 // so that no sum of two overflows
)

// Decode reads a frame of a network, and checks every signature in it. The frame points into b.
// It needs no Session, so that this work can be done outside the session's lock.
func Decode(network string, b []byte) (Frame, error) {
	d := decoder{record.NewReader(b), network}
	verb, number := d.Byte(), d.number()
	body, err := d.body(verb)
	if malformed := d.End(); malformed != nil {
		err = malformed
	}
	if err != nil {
		return Frame{}, fmt.Errorf("a frame with verb %#02x: %w", verb, err)
	}
	return Frame{Number: number, Size: len(b), Body: body}, nil
}

type decoder struct {
	record.Reader
	network string
}

func (d *decoder) body(verb byte) (Body, error) {
	switch verb {
	case verbHello:
		return d.hello(), nil
	case verbPort:
		return d.port(), nil
	case verbCredit:
		return &Credit{Limit: d.number(), Seen: d.number(), Losses: d.number()}, nil
	case verbWant:
		w := &Want{Log: d.log(), Round: d.number(), Seq: d.number(), Credit: d.number()}
		copy(w.Hash[:], d.Take(uint64(len(w.Hash))))
		return w, nil
	case verbUnwant:
		return &Unwant{d.log()}, nil
	case verbHave:
		return d.have()
	case verbFork:
		id := d.log()
		proof, err := siglog.VerifyFork(id, d.Rest())
		return &Fork{id, proof}, err
	case verbEntry:
		id := d.log()
		entry, err := siglog.Verify(id, d.Rest())
		return &Entry{id, entry}, err
	case verbGap:
		id := d.log()
		gap, err := siglog.VerifyGap(id, d.Rest())
		return &Gap{id, gap}, err
	case verbExcerpt:
		id := d.log()
		e := &Excerpt{id, siglog.ReadSeal(&d.Reader, id), d.Rest()}
		return e, e.Seal.Verify(id)
	case verbDatagram:
		return &Datagram{d.Rest()}, nil
	case verbMark:
		return &mark{}, nil
	}
	d.Rest()
	return nil, errors.New("there is no such verb")
}

// hello reads no more than the version of one that is not ours, so that the session can name it.
func (d *decoder) hello() *Hello {
	h := &Hello{Version: d.Uvarint()}
	if h.Version != Version {
		d.Rest()
		return h
	}
	h.Network = d.Text()
	if len(h.Network) > siglog.MaxName {
		d.Fail()
	}
	return h
}

func (d *decoder) port() *Port {
	p := &Port{}
	for d.Len() > 0 {
		address := d.Text()
		p.Addresses = append(p.Addresses, address)
		if len(address) > maxAddress || len(p.Addresses) > MaxPorts {
			d.Fail()
		}
	}
	return p
}

func (d *decoder) have() (*Have, error) {
	h := &Have{Log: d.log()}
	if d.Len() == 0 {
		return h, nil
	}
	h.Base, h.Head = d.number(), siglog.ReadSeal(&d.Reader, h.Log)
	if h.Base > h.Head.Seq {
		d.Fail()
	}
	return h, h.Head.Verify(h.Log)
}

func (d *decoder) log() siglog.ID {
	id := siglog.ReadID(&d.Reader)
	if id.Network != "" {
		d.Fail()
	}
	id.Network = d.network
	return id
}

func (d *decoder) number() uint64 {
	n := d.Uvarint()
	if n >= maxNumber {
		d.Fail()
	}
	return n
}
