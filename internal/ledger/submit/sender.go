package submit

// This file packs the journal's ops, and sends them until the ledger has taken them.

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"sync/atomic"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

const (
	// packBytes leaves room below machine.MaxPackBytes for the entry that crosses it.
	packBytes = 256 << 10
	// A smaller pack than this, or one that is sent again, is always passed on by peers.
	directBytes = 16 << 10
	// window is how many packs may be on their way. More than one goes only if each is full.
	window = 8

	pollInterval = 50 * time.Millisecond // while ops wait
	firstRetry   = 2 * time.Second
	quorumRetry  = 16 * time.Second // the longest wait while there is a quorum
	lastRetry    = time.Hour
)

// Network takes transactions. It keeps none across a restart, and may lose or reorder any.
type Network interface {
	// Broadcast reports whether this node's own mempool took the transaction.
	Broadcast(tx []byte) bool
	// Withdraw takes a transaction out of this node's mempool.
	Withdraw(tx []byte)
	// Online reports whether a transaction sent now could reach a block.
	Online() bool
	// Quorum reports whether blocks can be committed, as far as this node can see.
	Quorum() bool
	// ReachesAll reports whether this node is connected to every validator.
	ReachesAll() bool
}

// Sender sends a journal's ops until the ledger has taken them.
type Sender struct {
	Journal *Journal
	State   *state.Store
	Network Network
	Node    string
	Key     ed25519.PrivateKey

	resend   atomic.Bool
	attempt  uint64
	inFlight []sentPack
	retry    time.Duration
	retryAt  time.Time
}

// sentPack is a pack on its way.
type sentPack struct {
	header machine.Pack // without its entries
	end    uint64
	tx     []byte
}

// Resend says that a block held one of this node's packs and did not take all of it.
func (s *Sender) Resend() { s.resend.Store(true) }

// Run returns when ctx ends, or with the error of a store.
func (s *Sender) Run(ctx context.Context) error {
	s.attempt, s.retry = uint64(time.Now().UnixMicro())*2, firstRetry
	for {
		head := s.State.Head()
		waiting, err := s.step(head.Directory)
		if err != nil {
			return err
		}
		var poll <-chan time.Time
		if waiting {
			poll = time.After(pollInterval)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-head.Replaced:
		case <-s.Journal.grown:
		case <-poll:
		}
	}
}

// step trims what is committed and sends what may go now. It reports whether any op still waits.
func (s *Sender) step(d *op.Directory) (waiting bool, err error) {
	for {
		oldest := s.Journal.oldest()
		if oldest.first == oldest.end {
			return false, nil
		}
		next, err := s.State.NextOp(s.Node, oldest.epoch)
		if err != nil {
			return false, err
		}
		for len(s.inFlight) > 0 && s.inFlight[0].end <= next {
			s.inFlight, s.retry, s.retryAt = s.inFlight[1:], firstRetry, time.Now().Add(firstRetry)
		}
		if next <= oldest.first {
			return true, s.send(d, oldest, next)
		}
		if err := s.Journal.trim(oldest, next); err != nil {
			return false, err
		}
	}
}

func (s *Sender) send(d *op.Directory, oldest span, next uint64) error {
	if node := d.Node(s.Node); node == nil || node.Key != op.PublicKeyOf(s.Key) || !s.Network.Online() {
		return nil
	}
	if s.retry > quorumRetry && s.Network.Quorum() {
		s.retry, s.retryAt = quorumRetry/2, time.Now().Add(firstRetry)
	}
	late := len(s.inFlight) > 0 && time.Now().After(s.retryAt)
	if late {
		// Without a quorum each try leaves one more copy in the peers' mempools, so the wait keeps growing. Gossip
		// delivers the last copy by itself when they return.
		s.retry = min(2*s.retry, lastRetry)
	}
	current, err := s.State.CurrentEpoch(s.Node)
	if err != nil {
		return err
	}
	superseded := len(s.inFlight) > 0 && s.inFlight[0].header.Superseded(current)
	if s.resend.Swap(false) || late || superseded {
		for _, f := range s.inFlight {
			s.Network.Withdraw(f.tx)
		}
		s.inFlight = nil
	}
	for len(s.inFlight) < window {
		if len(s.inFlight) == 0 {
			s.retryAt = time.Now().Add(s.retry)
		} else if next = s.inFlight[len(s.inFlight)-1].end; !s.fillsPack(oldest.end - next) {
			return nil
		}
		pack, err := s.pack(Ticket{oldest.epoch, next}, oldest.end)
		if err != nil || len(pack.Entries) == 0 {
			return err
		}
		pack.Switches = current.Switches
		tx := pack.Sign(d.Network, s.Key)
		s.inFlight = append(s.inFlight, sentPack{machine.Pack{Epoch: pack.Epoch, Switches: pack.Switches}, pack.End(), tx})
		if !s.Network.Broadcast(tx) {
			return nil // It counts as lost, and is sent again when it is late.
		}
	}
	return nil
}

// fillsPack reports whether this many ops, of the journal's average size, fill a pack.
func (s *Sender) fillsPack(ops uint64) bool {
	return ops >= machine.MaxPackOps || int64(ops)*s.Journal.bytes.Load()/max(1, s.Journal.Len()) >= packBytes
}

func (s *Sender) pack(from Ticket, end uint64) (machine.Pack, error) {
	s.attempt += 2
	pack, size := machine.Pack{Node: s.Node, Epoch: from.Epoch, First: from.N, Attempt: s.attempt}, 0
	err := s.Journal.Read(from, end, func(t Ticket, item Item) bool {
		// Ops before the journal's first were committed once. If the ledger was since restored to before them, they
		// are gone, and empty entries take their numbers so that the rest can follow.
		for pack.End() < t.N && len(pack.Entries) < machine.MaxPackOps {
			pack.Entries = append(pack.Entries, nil)
		}
		if len(pack.Entries) < machine.MaxPackOps {
			pack.Entries, size = append(pack.Entries, bytes.Clone(item.Entry)), size+len(item.Entry)
		}
		return len(pack.Entries) < machine.MaxPackOps && size < packBytes
	})
	if size >= directBytes && s.retry == firstRetry && s.Network.ReachesAll() {
		pack.Attempt++ // See Pack.Direct.
	}
	return pack, err
}
