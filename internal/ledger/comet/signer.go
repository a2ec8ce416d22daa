package comet

// What a key has signed, and what of that a restore takes over.

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/cometbft/cometbft/consensus"
	cmted25519 "github.com/cometbft/cometbft/crypto/ed25519"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/privval"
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
	// Shared is set if the key was not the only one to vote, as the last votes or a hold that still stands show.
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
	s.votes, s.Shared, _ = readHold(dir) // Votes only help to go on, so those that cannot be read are done without.
	wal := newConfig(dir).Consensus.WalFile()
	for _, path := range append(lastRotated(wal), wal) {
		eachVote(path, func(vote *types.Vote) {
			switch {
			case vote.Height < s.Height-1:
			case !bytes.Equal(vote.ValidatorAddress, signer.GetAddress()):
				s.Shared = true
			case !slices.ContainsFunc(s.votes, func(v *types.Vote) bool { return bytes.Equal(v.Signature, vote.Signature) }):
				s.votes = append(s.votes, vote)
			}
		})
	}
	return s, nil
}

// lastRotated lists the file of the write-ahead log that comes before its head, if there is one.
func lastRotated(wal string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Dir(wal))
	highest := -1
	for _, entry := range entries {
		var index int
		if _, err := fmt.Sscanf(filepath.Ext(entry.Name()), ".%d", &index); err == nil && index > highest {
			highest, paths = index, []string{filepath.Join(filepath.Dir(wal), entry.Name())}
		}
	}
	return paths
}

// eachVote reads one file of the write-ahead log as far as it can.
func eachVote(path string, visit func(*types.Vote)) {
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	for decoder := consensus.NewWALDecoder(fullReader{bufio.NewReader(file)}); ; {
		timed, err := decoder.Decode()
		if err != nil {
			return
		}
		message, err := consensus.WALToProto(timed.Msg)
		if err != nil || message.GetMsgInfo() == nil || message.GetMsgInfo().Msg.GetVote() == nil {
			continue
		}
		if vote, err := types.VoteFromProto(message.GetMsgInfo().Msg.GetVote().Vote); err == nil {
			visit(vote)
		}
	}
}

// fullReader makes no short reads, which CometBFT's decoder takes for damage.
type fullReader struct{ io.Reader }

func (r fullReader) Read(p []byte) (int, error) { return io.ReadFull(r.Reader, p) }

// Hold gives a restored directory this signer state, and has it sign nothing until it has caught up.
func (s Signed) Hold(dir string, key ed25519.PrivateKey) error {
	if s.state != nil {
		file, err := cmtjson.MarshalIndent(s.state, "", "  ")
		if err == nil {
			err = durable.WriteFile(filepath.Join(dir, signerFile(key)), file, 0o600)
		}
		if err != nil {
			return err
		}
	}
	return writeHold(dir, s.votes)
}

// beginWAL starts a missing write-ahead log at the last block. CometBFT would start it at block 0, and then after a
// crash replay none of the next height, whose votes it may not sign again.
func beginWAL(path string, height int64) error {
	if _, err := os.Stat(filepath.Dir(path)); height == 0 || !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var mark bytes.Buffer
	err := consensus.NewWALEncoder(&mark).Encode(&consensus.TimedWALMessage{Msg: consensus.EndHeightMessage{Height: height}})
	if err = errors.Join(err, os.Mkdir(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	return durable.WriteFile(path, mark.Bytes(), 0o600)
}
