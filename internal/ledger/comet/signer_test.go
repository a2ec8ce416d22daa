package comet

import (
	"bytes"
	"crypto/ed25519"
	"path/filepath"
	"testing"
	"time"

	cmtproto "github.com/cometbft/cometbft/proto/tendermint/types"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestARestoreKeepsAVoteThatWasSignedButNeverLogged(t *testing.T) {
	dir, key := t.TempDir(), ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	signer, hash := assert.Must(loadSigner(dir, key)), bytes.Repeat([]byte{7}, 32)
	block := cmtproto.BlockID{Hash: hash, PartSetHeader: cmtproto.PartSetHeader{Total: 1, Hash: hash}}

	assert.NoError(t, signer.SignProposal("net", &cmtproto.Proposal{Type: cmtproto.ProposalType, Height: 5, PolRound: -1, BlockID: block}))
	assert.Equal(t, len(assert.Must(ReadSigned(dir, key)).votes), 0)

	for _, vote := range []cmtproto.Vote{
		{Type: cmtproto.PrevoteType, Height: 5, BlockID: block, Timestamp: time.Unix(100, 1)},
		{Type: cmtproto.PrecommitType, Height: 5, Round: 2, Timestamp: time.Unix(101, 0)},
	} {
		assert.NoError(t, signer.SignVote("net", &vote))
		restored := t.TempDir()
		assert.NoError(t, assert.Must(ReadSigned(dir, key)).PauseSigning(restored, key))
		kept, _, err := readVotes(filepath.Join(restored, pauseFile))
		assert.NoError(t, err)
		assert.Equal(t, len(kept), 1)
		assert.Equal(t, kept[0].Type, vote.Type)
		assert.NoError(t, kept[0].Verify("net", signer.Key.PubKey))
	}
}
