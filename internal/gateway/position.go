package gateway

import (
	"encoding/binary"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// position is how far the relay has got. It is written in the batch that queues what was relayed, which makes each
// event and each result reach a session exactly once, whenever the node crashes:
//
//	version 1 | network, behind its length | seq, uvarint | ticket: epoch and n, uvarints
type position struct {
	network string
	seq     uint64        // of the last event
	ticket  ledger.Ticket // of the last result
}

const positionVersion = 1

// key differs for each network, so a node that goes back to one goes on where it left.
func (p position) key() []byte { return store.Gateway.Key("relay", p.network) }

func (p position) encode() []byte {
	b := binary.AppendUvarint(record.AppendBytes([]byte{positionVersion}, p.network), p.seq)
	return binary.AppendUvarint(binary.AppendUvarint(b, p.ticket.Epoch), p.ticket.N)
}

func decodePosition(b []byte) (p position, err error) {
	r := record.NewReader(b)
	if r.Byte() != positionVersion {
		r.Fail()
	}
	p.network, p.seq, p.ticket.Epoch, p.ticket.N = r.Text(), r.Uvarint(), r.Uvarint(), r.Uvarint()
	return p, r.End()
}

func loadPosition(s *store.Store, network string) (position, error) {
	p := position{network: network}
	stored, found, err := s.Get(p.key())
	if err != nil || !found {
		return p, err
	}
	if p, err = decodePosition(stored); err != nil {
		return p, store.Damaged("the cursor of the ledger's relay", err)
	}
	return p, nil
}

// progress shows the relay's seq to replays, which run without the store's lock.
type progress struct {
	mu       sync.Mutex
	seq      uint64
	advanced chan struct{} // closed when seq rises
}

func (p *progress) advance(seq uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.advanced != nil {
		close(p.advanced)
	}
	p.seq, p.advanced = seq, make(chan struct{})
}

// reach waits a little for the relay to get to an event, and returns where it is.
func (p *progress) reach(want uint64, patience time.Duration) uint64 {
	timeout := time.After(patience)
	for {
		p.mu.Lock()
		seq, advanced := p.seq, p.advanced
		p.mu.Unlock()
		if seq >= want {
			return seq
		}
		select {
		case <-advanced:
		case <-timeout:
			return seq
		}
	}
}
