package comet

// Giving snapshots to peers.

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cometbft/cometbft/p2p"

	"github.com/waybill-broker/waybill/internal/ledger/state"
)

const (
	// maxSnapshotsServed is how many peers can fetch a snapshot at once. Each keeps old files of the state on disk.
	maxSnapshotsServed = 2
	// proofTimeout is how long a snapshot waits for the block that proves it.
	proofTimeout = chunkTimeout / 2
)

// snapshotServer answers requests for a snapshot.
type snapshotServer struct {
	p2p.BaseReactor
	engine   *Engine
	services *services
	ctx      context.Context // ends before the reactor is stopped

	mu        sync.Mutex
	serving   map[p2p.ID]bool
	transfers sync.WaitGroup
}

func newSnapshotServer(ctx context.Context, e *Engine, s *services) *snapshotServer {
	server := &snapshotServer{engine: e, services: s, ctx: ctx, serving: map[p2p.ID]bool{}}
	server.BaseReactor = *p2p.NewBaseReactor("Snapshot", server)
	return server
}

func (s *snapshotServer) GetChannels() []*p2p.ChannelDescriptor {
	return []*p2p.ChannelDescriptor{snapshotChannelDescriptor()}
}

func (s *snapshotServer) OnStop() {
	s.mu.Lock()
	s.serving = nil
	s.mu.Unlock()
	s.transfers.Wait()
}

func (s *snapshotServer) Receive(e p2p.Envelope) {
	message := snapshotMessage(e)
	switch {
	case len(message) == 0:
	case message[0] != kindRequest:
		addToInbox(e.Src, message)
	default:
		height, _ := binary.Uvarint(message[1:]) // A malformed one is 0.
		if !s.begin(e.Src, int64(height)) {
			_ = snapshotTransfer{peer: e.Src}.send(kindError, []byte("it is busy with other snapshots"))
		}
	}
}

// begin reports whether there was room for another transfer.
func (s *snapshotServer) begin(peer p2p.Peer, peerHeight int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving == nil || s.serving[peer.ID()] || len(s.serving) == maxSnapshotsServed {
		return false
	}
	s.serving[peer.ID()] = true
	transfer := openSnapshotTransfer(s.ctx, peer)
	s.transfers.Go(func() {
		err := catchPanic(func() error { return s.serve(transfer, peerHeight) })
		s.mu.Lock()
		delete(s.serving, peer.ID())
		s.mu.Unlock()
		// If these cannot be sent, the peer has gone.
		if errors.Is(err, errNoSnapshot) {
			_ = transfer.send(kindNone, nil)
		} else if err != nil {
			s.engine.Log.Info("a snapshot was not delivered", "peer", s.engine.targets()[peer.ID()].name, "error", err)
			_ = transfer.send(kindError, []byte(err.Error()))
		}
	})
	return true
}

func (s *snapshotServer) serve(transfer snapshotTransfer, peerHeight int64) error {
	_, err := state.Read(s.engine.State, func(v state.View) (done struct{}, _ error) {
		if !v.HashesAllState() || v.Height-1 <= max(0, peerHeight) {
			return done, errNoSnapshot
		}
		return done, s.send(transfer, v)
	})
	return err
}

func (s *snapshotServer) send(transfer snapshotTransfer, v state.View) error {
	height, err := s.provenHeight(v)
	if err != nil {
		return err
	}
	m, err := s.engine.newManifest(s.services, v, height)
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(m)
	if err != nil {
		return err
	}
	chunks := &chunkWriter{snapshotTransfer: transfer}
	stream := newStreamWriter(chunks)
	if err := stream.field(encoded); err != nil {
		return err
	}
	if err := v.Export(stream.row); err != nil {
		return err
	}
	if err := stream.Close(); err != nil {
		return err
	}
	return chunks.Close()
}

// provenHeight is a height after which the state was that in v, as the header of the next block shows. An idle ledger has
// no block after its last. But then the last changed nothing, so the state is also that after the block before.
func (s *snapshotServer) provenHeight(v state.View) (int64, error) {
	for deadline := time.Now().Add(proofTimeout); time.Now().Before(deadline); {
		for _, height := range []int64{v.Height, v.Height - 1} {
			proof, err := s.engine.Block(height + 1)
			if err == nil && proof.AppHash == v.Commitment.Hash() {
				return height, nil
			}
		}
		select {
		case <-s.ctx.Done():
			return 0, s.ctx.Err()
		case <-time.After(peerCheckInterval):
		}
	}
	return 0, fmt.Errorf("block %d, which would prove its state, has not been committed", v.Height+1)
}
