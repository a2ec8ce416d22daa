package comet

// A replica that takes over must know what the key has signed, or it could sign twice. It must also have the consensus
// log of that height, or it would forget which block it is locked on, and could not cast its own votes again. Both are
// files, so on a replicated node they are copied into the block database before each signature leaves:
//
//	"r" "s" signer file's name  ->  that file
//	"r" "h"                     ->  the height of the last signature(8)
//	"r" "w" number(8)           ->  frames of the consensus log, since the end of the last block
//
// At its start the engine writes the files from these rows. It then stands as after a crash just past that signature.

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	dbm "github.com/cometbft/cometbft-db"
	"github.com/cometbft/cometbft/consensus"
	cmtjson "github.com/cometbft/cometbft/libs/json"
	"github.com/cometbft/cometbft/privval"

	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	signerRowPrefix, heightRow, framesRowPrefix = "s", "h", "w"

	// A frame of the consensus log is a checksum(4), a size(4) and a message.
	walFrameHeader = 8
	// maxEndHeightFrame spares decoding the frames that hold parts of blocks.
	maxEndHeightFrame = 64
)

// votingRecord is guarded by the signingGuard's lock.
type votingRecord struct {
	engine *Engine
	rows   dbm.DB

	height int64       // of the last signature
	frames uint64      // how many rows of frames there are
	head   fs.FileInfo // the file of the log that was read last; nil if it must be read afresh
	offset int64       // how far that was read
}

func framesRow(number uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte(framesRowPrefix), number)
}

// openVotingRecord brings the files up to date, given the last block. It returns nil on a node without replicas.
func (s *services) openVotingRecord(e *Engine, lastBlock int64) (*votingRecord, error) {
	r := &votingRecord{engine: e, rows: s.db.part("r")}
	frames, err := r.load()
	if err != nil {
		return nil, err
	}
	recorded, err := r.restoreFiles(frames, lastBlock)
	if err != nil {
		return nil, err
	}
	if e.Replicator == nil {
		return nil, r.delete() // The files go on without the rows, which would then be out of date.
	}
	signer, err := loadSigner(e.Dir, e.Key)
	switch {
	case err != nil || recorded:
		return r, err
	case signer.LastSignState.Height > 0: // It signed before it had replicas.
		return r, r.save(&signer.LastSignState)
	}
	return r, os.RemoveAll(filepath.Dir(walPath(e.Dir))) // It is from an earlier turn of this replica.
}

func (r *votingRecord) load() (frames []byte, err error) {
	height, err := r.rows.Get([]byte(heightRow))
	if err != nil || len(height) != 8 {
		return nil, err
	}
	r.height = int64(binary.BigEndian.Uint64(height))
	it, err := r.rows.Iterator([]byte(framesRowPrefix), store.PrefixEnd([]byte(framesRowPrefix)))
	if err != nil {
		return nil, err
	}
	for ; it.Valid(); it.Next() {
		frames = append(frames, it.Value()...)
		r.frames++
	}
	return frames, errors.Join(it.Error(), it.Close())
}

func (r *votingRecord) delete() error {
	if r.height == 0 {
		return nil
	}
	batch := r.rows.NewBatch()
	defer batch.Close()
	it, err := r.rows.Iterator(nil, nil)
	if err != nil {
		return err
	}
	for ; it.Valid(); it.Next() {
		err = errors.Join(err, batch.Delete(it.Key()))
	}
	if err = errors.Join(err, it.Error(), it.Close()); err != nil {
		return err
	}
	return batch.WriteSync()
}

// restoreFiles reports whether the files now say what the rows do. On a replica the rows decide even if its own file is
// later, because a signature that was not replicated has never left it. That does not hold for rows from a backup.
func (r *votingRecord) restoreFiles(frames []byte, lastBlock int64) (recorded bool, err error) {
	e := r.engine
	file, err := r.rows.Get([]byte(signerRowPrefix + signerFile(e.Key)))
	if err != nil || file == nil {
		return false, err
	}
	if e.Replicator == nil || e.SigningPaused() {
		var state privval.FilePVLastSignState
		if err := cmtjson.Unmarshal(file, &state); err != nil {
			return true, store.Damaged("the record of the node's votes", err)
		}
		own, err := loadSigner(e.Dir, e.Key)
		if err != nil || (Signed{Height: own.LastSignState.Height, state: &own.LastSignState}).After(Signed{Height: state.Height, state: &state}) {
			return false, err
		}
	}
	if err := os.RemoveAll(filepath.Dir(walPath(e.Dir))); err != nil {
		return true, err
	}
	if r.height == lastBlock+1 {
		if err := writeWAL(e.Dir, lastBlock, frames); err != nil {
			return true, err
		}
	}
	return true, durable.WriteFile(filepath.Join(e.Dir, signerFile(e.Key)), file, 0o600)
}

// save returns once a majority of the replicas have the signer's state. Consensus has flushed its log before it signs.
func (r *votingRecord) save(signed *privval.FilePVLastSignState) error {
	if r == nil {
		return nil
	}
	if signed.Height > r.height+1 {
		r.head = nil // The file may have been rotated, and its identity been used again.
	}
	frames, replaces, err := r.readNewFrames()
	if err != nil {
		return err
	}
	file, err := cmtjson.Marshal(signed)
	if err != nil {
		return err
	}
	batch := r.rows.NewBatch()
	defer batch.Close()
	for ; replaces && r.frames > 0; r.frames-- {
		err = errors.Join(err, batch.Delete(framesRow(r.frames-1)))
	}
	if len(frames) > 0 {
		err = errors.Join(err, batch.Set(framesRow(r.frames), frames))
		r.frames++
	}
	r.height = signed.Height
	err = errors.Join(err, batch.Set([]byte(heightRow), binary.BigEndian.AppendUint64(nil, uint64(r.height))),
		batch.Set([]byte(signerRowPrefix+signerFile(r.engine.Key)), file))
	if err != nil {
		return err
	}
	return batch.WriteSync()
}

// readNewFrames returns what the log has gained since the last call. replaces is set if the earlier frames are of
// an earlier height, or are among these.
func (r *votingRecord) readNewFrames() (frames []byte, replaces bool, err error) {
	last, offset := r.head, r.offset
	r.head, r.offset = nil, 0
	file, err := os.Open(walPath(r.engine.Dir))
	if err == nil {
		defer file.Close()
		r.head, err = file.Stat()
	}
	continues := err == nil && last != nil && os.SameFile(last, r.head)
	if continues {
		r.offset = offset
	}
	if err == nil {
		frames, err = io.ReadAll(io.NewSectionReader(file, r.offset, r.head.Size()-r.offset))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // It is missing just after it was rotated.
		return nil, false, err
	}
	frames, size, marked := framesOfLastHeight(frames)
	r.offset += int64(size)
	if continues || marked {
		return frames, marked, nil
	}
	for _, path := range slices.Backward(rotatedWALFiles(r.engine.Dir)) {
		if info, err := os.Stat(path); err != nil || r.head != nil && os.SameFile(info, r.head) {
			continue // It has just been deleted, or just been rotated.
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return nil, false, err
		}
		earlier, _, marked := framesOfLastHeight(content)
		if frames = append(earlier, frames...); marked {
			break
		}
	}
	return frames, true, nil
}

// framesOfLastHeight returns the whole frames after the last end of a block, and the size of all whole frames.
func framesOfLastHeight(log []byte) (frames []byte, size int, marked bool) {
	start := 0
	for len(log)-size >= walFrameHeader {
		end := size + walFrameHeader + int(binary.BigEndian.Uint32(log[size+4:]))
		if end > len(log) {
			break
		}
		if end-size <= maxEndHeightFrame && isEndHeight(log[size:end]) {
			start, marked = end, true
		}
		size = end
	}
	return log[start:size:size], size, marked
}

func isEndHeight(frame []byte) bool {
	timed, err := consensus.NewWALDecoder(bytes.NewReader(frame)).Decode()
	if err != nil {
		return false
	}
	_, ends := timed.Msg.(consensus.EndHeightMessage)
	return ends
}
