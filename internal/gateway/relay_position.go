package gateway

import (
	"encoding/binary"
	"sync"
	"time"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

// relayPosition is the last event and the last result that were relayed. It is written in the same batch that queues
// them, so each event and each result reaches a session exactly once, even if the node crashes:
//
//	version 1 | network, length-prefixed | seq, uvarint | ticket: epoch and n, uvarints
type relayPosition struct {
	network string
	seq     uint64        // of the last event
	ticket  ledger.Ticket // of the last result
}

const relayPositionVersion = 1

// key differs for each network, so that a node that rejoins a network resumes where it stopped.
func (p relayPosition) key() []byte { return store.Gateway.Key("relay", p.network) }

func (p relayPosition) encode() []byte {
	b := binary.AppendUvarint(record.AppendBytes([]byte{relayPositionVersion}, p.network), p.seq)
	return binary.AppendUvarint(binary.AppendUvarint(b, p.ticket.Epoch), p.ticket.N)
}

func decodeRelayPosition(b []byte) (p relayPosition, err error) {
	r := record.NewReader(b)
	if r.Byte() != relayPositionVersion {
		r.Fail()
	}
	p.network, p.seq, p.ticket.Epoch, p.ticket.N = r.Text(), r.Uvarint(), r.Uvarint(), r.Uvarint()
	return p, r.End()
}

func loadRelayPosition(s *store.Store, network string) (relayPosition, error) {
	p := relayPosition{network: network}
	stored, found, err := s.Get(p.key())
	if err != nil || !found {
		return p, err
	}
	if p, err = decodeRelayPosition(stored); err != nil {
		return p, store.Damaged("the cursor of the ledger's relay", err)
	}
	return p, nil
}

// relayProgress exposes the relay's seq to replays, which run without the store's lock.
type relayProgress struct {
	mu       sync.Mutex
	seq      uint64
	advanced chan struct{} // closed when seq rises
}

func (p *relayProgress) advance(seq uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.advanced != nil {
		close(p.advanced)
	}
	p.seq, p.advanced = seq, make(chan struct{})
}

// waitFor waits until the relay has reached an event or maxWait has passed, and returns the relay's seq.
func (p *relayProgress) waitFor(want uint64, maxWait time.Duration) uint64 {
	timeout := time.After(maxWait)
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
