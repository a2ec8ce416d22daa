package ledger

// The ledger's part in backups and restores, and starting from a peer's snapshot.

import (
	"crypto/ed25519"
	"errors"
	"path/filepath"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/comet"
	"github.com/waybill-broker/waybill/internal/ledger/state"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
)

// ErrNotRunning is the error of Snapshot before the ledger has started, or after it failed to.
var ErrNotRunning = comet.ErrNotRunning

// Snapshot is the ledger and the store of its journal, as they agree with each other.
type Snapshot struct {
	State, Journal *store.Snapshot
	Blocks         *comet.Snapshot

	Height    int64
	Seq       uint64
	Directory *op.Directory
	Links     []string // the networks that are or were linked
}

func linkedNetworks(links []op.Link) (names []string) {
	for i := range links {
		names = append(names, links[i].Network)
	}
	return names
}

// Snapshot holds up consensus only for a moment. Close it before the ledger.
//
// While no block commits, nothing in the journal's store can point past the state: no cursor has passed an event that
// it lacks, and no op has been trimmed that it has not taken. The blocks may be one ahead, as after a crash. The
// journal comes after them, so it has the reply addresses of that block's ops.
func (l *Ledger) Snapshot() (*Snapshot, error) {
	s := &Snapshot{}
	err := l.state.Freeze(func(db *store.Store, head *state.Head) (err error) {
		s.Height, s.Seq, s.Directory = head.Height, head.Commitment.Seq, head.Directory
		s.Links = linkedNetworks(head.Links)
		if s.Blocks, err = l.engine.Snapshot(); err != nil {
			return err
		}
		if s.State, err = db.Snapshot(); err != nil {
			return errors.Join(err, s.Blocks.Close())
		}
		if s.Journal, err = l.opt.Journal.Snapshot(); err != nil {
			return errors.Join(err, s.Blocks.Close(), s.State.Close())
		}
		return nil
	})
	return s, err
}

// Close lets go of the stores' files.
func (s *Snapshot) Close() error {
	return errors.Join(s.Blocks.Close(), s.State.Close(), s.Journal.Close())
}

// SigningPaused reports whether this node was restored and signs nothing yet.
func (l *Ledger) SigningPaused() bool { return l.engine.SigningPaused() }

// FillState gives a node's directory the State of a Snapshot.
func FillState(dir string, rows store.Rows) error {
	return state.Fill(filepath.Join(dir, DataDir, stateDir), rows)
}

// FillBlocks gives it the Blocks.
func FillBlocks(dir string, rows store.Rows) error {
	return comet.Fill(filepath.Join(dir, DataDir), rows)
}

// Past is what stopped nodes' directories know of one key's time after a backup. The zero value knows nothing.
type Past struct {
	comet.Signed
	Directory       *op.Directory // nil if no state could be read
	DirectoryHeight int64
	Links           []string // the networks that were linked at that height, or before
}

// Read takes in what a directory knows beyond p. It changes nothing there, and there may be no ledger at all.
func (p *Past) Read(dir string, genesis op.Genesis, key ed25519.PrivateKey) error {
	if path := filepath.Join(dir, DataDir, stateDir); exists(path) {
		if last, err := state.Inspect(path, genesis); err == nil && last.Genesis == genesis.Hash() && last.Height >= p.DirectoryHeight {
			p.Directory, p.DirectoryHeight, p.Links = last.Directory, last.Height, linkedNetworks(last.Links)
		}
	}
	signed, err := comet.ReadSigned(filepath.Join(dir, DataDir), key)
	if signed.After(p.Signed) {
		p.Signed = signed
	}
	return err
}

// PauseSigning gives a node's directory the signer state of the past, and has it sign nothing until it has caught up.
func (p Past) PauseSigning(dir string, key ed25519.PrivateKey) error {
	return p.Signed.PauseSigning(filepath.Join(dir, DataDir), key)
}

// SetTrust has the stopped node in dir start from a peer's snapshot that passes through a trusted point, if that is ahead
// of its own ledger. The zero point undoes that.
func SetTrust(dir string, trust receipt.Trust) error {
	if err := replica.CheckNotReplica(dir); err != nil && trust != (receipt.Trust{}) {
		return err
	}
	return comet.SetTrust(filepath.Join(dir, DataDir), trust)
}
