package comet

// CometBFT's write-ahead log (WAL) holds the messages of the height that is being voted on, for replay after a crash.
// CometBFT appends to the file wal, renames that to wal.N at 10 MB, and by itself keeps a gigabyte of such files.

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cometbft/cometbft/consensus"
	"github.com/cometbft/cometbft/types"

	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	walTrimInterval = time.Second
	// walKeptHeights is how many blocks a file outlives its rotation by. A replay starts at the end of the last block, and
	// a restore reads the votes of the last two heights.
	walKeptHeights = 3
)

func walPath(dir string) string { return filepath.Join(dir, "wal", "wal") }

// rotatedWALFiles lists the files before the one that is being written, oldest first.
func rotatedWALFiles(dir string) (paths []string) {
	index := func(path string) (int, error) { return strconv.Atoi(strings.TrimPrefix(path, walPath(dir)+".")) }
	entries, _ := os.ReadDir(filepath.Dir(walPath(dir))) // There is none before the first round.
	for _, entry := range entries {
		path := filepath.Join(filepath.Dir(walPath(dir)), entry.Name())
		if _, err := index(path); err == nil {
			paths = append(paths, path)
		}
	}
	slices.SortFunc(paths, func(a, b string) int {
		i, _ := index(a)
		j, _ := index(b)
		return cmp.Compare(i, j)
	})
	return paths
}

// trimWAL deletes each rotated file once nothing in it can be needed.
func (e *Engine) trimWAL(ctx context.Context) {
	var rotated []string
	var listedAt int64 // the height when they were listed
	repeat(ctx, walTrimInterval, func() {
		// A replay opens the files by number, and makes anew any that is missing. Consensus has replayed before it commits.
		if len(rotated) > 0 && e.State.Head().Height >= listedAt+walKeptHeights {
			for _, path := range rotated {
				if err := os.Remove(path); err != nil {
					e.Log.Warn("cannot delete an old file of the consensus log", "error", err)
				}
			}
			rotated = nil
		}
		if len(rotated) == 0 && e.inConsensus() {
			rotated = rotatedWALFiles(e.Dir)
			listedAt = e.State.Head().Height
		}
	})
}

// beginWAL starts a missing log at the last block. CometBFT would start it at block 0, and then after a crash replay
// none of the next height, whose votes it may not sign again.
func beginWAL(dir string, height int64) error {
	if height == 0 || durable.Exists(walPath(dir)) || len(rotatedWALFiles(dir)) > 0 {
		return nil
	}
	return writeWAL(dir, height, nil)
}

// writeWAL writes a log that starts at the end of a block, and goes on with these frames.
func writeWAL(dir string, height int64, frames []byte) error {
	var mark bytes.Buffer
	err := consensus.NewWALEncoder(&mark).Encode(&consensus.TimedWALMessage{Msg: consensus.EndHeightMessage{Height: height}})
	if err = errors.Join(err, os.MkdirAll(filepath.Dir(walPath(dir)), 0o700)); err != nil {
		return err
	}
	return durable.WriteFile(walPath(dir), append(mark.Bytes(), frames...), 0o600)
}

// eachRecentVote reads the last two files of the log, each as far as it can.
func eachRecentVote(dir string, visit func(*types.Vote)) {
	paths := append(rotatedWALFiles(dir), walPath(dir))
	for _, path := range paths[max(0, len(paths)-2):] {
		eachVote(path, visit)
	}
}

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
