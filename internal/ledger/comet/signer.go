package comet

// What a key has signed, and what of that a restore takes over.

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	cmted25519 "github.com/cometbft/cometbft/crypto/ed25519"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/libs/protoio"
	"github.com/cometbft/cometbft/privval"
	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// signerFile names the file that holds what this key last signed.
func signerFile(key ed25519.PrivateKey) string {
	return fmt.Sprintf("signed-%x.json", cmted25519.PrivKey(key).PubKey().Address().Bytes()[:8])
}

// loadSigner reads what this key last signed, which is all that keeps it from signing twice at one height.
func loadSigner(dir string, key ed25519.PrivateKey) (*privval.FilePV, error) {
	path := filepath.Join(dir, signerFile(key))
	signer := privval.NewFilePV(cmted25519.PrivKey(key), "", path)
	file, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return signer, nil
	}
	if err == nil {
		err = cmtjson.Unmarshal(file, &signer.LastSignState)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s, which keeps this node from signing twice: %w; give the node a new key with waybill network rekey", path, err)
	}
	return signer, nil
}

// Signed is what a stopped node's directory knows of its key's last signatures. The zero value knows of none.
type Signed struct {
	Height int64
	// Shared is set if the key was not the only one to vote, as the last votes or a pause of signing that has not ended show.
	Shared bool
	state  *privval.FilePVLastSignState
	// votes are those of the last two heights. The node may have stopped before its peers had them, and cannot sign
	// them again, so a network that needs its every vote would wait for ever.
	votes []*types.Vote
}

// After reports whether s is the later state.
func (s Signed) After(other Signed) bool {
	if s.Height != other.Height || s.Height == 0 {
		return s.Height > other.Height
	}
	return cmp.Or(cmp.Compare(s.state.Round, other.state.Round), cmp.Compare(s.state.Step, other.state.Step)) > 0
}

// ReadSigned changes nothing in dir, which need not exist.
func ReadSigned(dir string, key ed25519.PrivateKey) (Signed, error) {
	signer, err := loadSigner(dir, key)
	if err != nil || signer.LastSignState.Height == 0 {
		return Signed{}, err
	}
	s := Signed{Height: signer.LastSignState.Height, state: &signer.LastSignState}
	s.votes, s.Shared, _ = readVotes(filepath.Join(dir, pauseFile)) // Votes only help to go on, so those that cannot be read are done without.
	keep := func(vote *types.Vote) {
		switch {
		case vote.Height < s.Height-1:
		case !bytes.Equal(vote.ValidatorAddress, signer.GetAddress()):
			s.Shared = true
		case !slices.ContainsFunc(s.votes, func(v *types.Vote) bool { return bytes.Equal(v.Signature, vote.Signature) }):
			s.votes = append(s.votes, vote)
		}
	}
	eachRecentVote(dir, keep)
	if vote := lastSignedVote(signer); vote != nil {
		keep(vote)
	}
	return s, nil
}

// lastSignedVote rebuilds the vote that the signer signed last, but for its ValidatorIndex, or returns nil if that was
// no vote. A vote is signed before it enters the write-ahead log, so a node that stopped between the two has it only here.
func lastSignedVote(signer *privval.FilePV) *types.Vote {
	var signed cmtproto.CanonicalVote
	if protoio.UnmarshalDelimited(signer.LastSignState.SignBytes, &signed) != nil || !types.IsVoteTypeValid(signed.Type) {
		return nil
	}
	vote := &types.Vote{
		Type: signed.Type, Height: signed.Height, Round: int32(signed.Round), Timestamp: signed.Timestamp,
		ValidatorAddress: signer.GetAddress(), Signature: signer.LastSignState.Signature,
	}
	if id := signed.BlockID; id != nil {
		vote.BlockID = types.BlockID{Hash: id.Hash, PartSetHeader: types.PartSetHeader{Total: id.PartSetHeader.Total, Hash: id.PartSetHeader.Hash}}
	}
	return vote
}

// PauseSigning gives a restored directory this signer state, and has it sign nothing until it has caught up.
func (s Signed) PauseSigning(dir string, key ed25519.PrivateKey) error {
	if s.state != nil {
		file, err := cmtjson.MarshalIndent(s.state, "", "  ")
		if err == nil {
			err = durable.WriteFile(filepath.Join(dir, signerFile(key)), file, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return writePauseFile(dir, s.votes)
}
