package backup

// A restore checks all that it can, builds the new directory inside the old, and only then changes places.

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/backupfile"
	"github.com/waybill-broker/waybill/internal/node/config"
)

// Options configure Restore.
type Options struct {
	File              string
	Dir               string
	KeysFrom          string // it may be Dir, and is otherwise only read
	AcceptHistoryLoss bool
	Progress          func(label string, done, total int) // may be nil
}

// Restored is what Restore did.
type Restored struct {
	Summary
	Dir string `json:"dir"`
	// HistoryLost is set for a sole validator, whose ledger goes on from the backup.
	HistoryLost bool `json:"history_lost"`
	// SignedHeight is that of the signer state that was carried over, or 0.
	SignedHeight int64    `json:"signed_height"`
	Copied       []string `json:"copied"`              // from the directory with the keys
	SetAside     string   `json:"set_aside,omitempty"` // where the data now is that Dir held
	Warnings     []string `json:"warnings"`
}

type restore struct {
	Options
	file    *os.File
	backup  checked
	key     ed25519.PrivateKey
	past    ledger.Past
	nodes   []backupfile.Node // the latest directory that is known
	inPlace bool
	locks   []io.Closer
	result  Restored
}

// Restore makes Dir the directory of the node that File is a backup of. It deletes no data. If it refuses, it has
// written nothing; if it is cut short, Dir does not start until it has been run again.
func Restore(ctx context.Context, opt Options) (Restored, error) {
	opt.Dir, opt.KeysFrom = filepath.Clean(opt.Dir), filepath.Clean(opt.KeysFrom)
	r := &restore{Options: opt, result: Restored{Dir: opt.Dir, Copied: []string{}, Warnings: []string{}}}
	var err error
	if r.file, err = os.Open(opt.File); err != nil {
		return r.result, err
	}
	defer r.file.Close()
	defer r.unlock()
	for _, step := range []func() error{
		func() error { return r.checkFile(ctx) },
		r.checkKeys,
		r.checkDir,
		r.lockNodes,
		r.readPast,
		r.checkHistory,
		r.checkReplicas,
		func() error { return r.write(ctx) },
	} {
		if err := step(); err != nil {
			return r.result, err
		}
	}
	cfg, err := config.Load(r.Dir, nil)
	if err == nil {
		_, err = node.Check(cfg)
	}
	if err != nil {
		r.warn("The node will not start until its config is corrected, and the files that it names are there: %v", err)
	}
	return r.result, nil
}

func (r *restore) warn(format string, args ...any) {
	r.result.Warnings = append(r.result.Warnings, fmt.Sprintf(format, args...))
}

func (r *restore) checkFile(ctx context.Context) error {
	from, err := r.readFromStart(ctx, "checking")
	if err != nil {
		return err
	}
	r.backup, err = check(from)
	r.result.Summary = r.backup.Summary
	switch {
	case errors.Is(err, backupfile.ErrTooNew):
		return fmt.Errorf("%s was %w: restore it with that release or a later one", r.File, err)
	case errors.Is(err, backupfile.ErrDamaged):
		return fmt.Errorf("%s is %w; nothing was written: restore another copy, or an earlier backup", r.File, err)
	case errors.Is(err, backupfile.ErrNotABackup):
		return fmt.Errorf("%s is %w: name a file that waybill backup wrote", r.File, err)
	case err != nil:
		return fmt.Errorf("cannot read %s: %w", r.File, err)
	}
	return nil
}

// readFromStart reads the file from its front, for as long as ctx lasts.
func (r *restore) readFromStart(ctx context.Context, label string) (*countingReader, error) {
	info, err := r.file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file: a backup is checked before it is used, so save it as one first", r.File)
	}
	return &countingReader{from: io.NewSectionReader(r.file, 0, info.Size()), seen: func(read int64) error {
		if r.Progress != nil {
			r.Progress(label, int(read>>10), int(info.Size()>>10)+1)
		}
		return ctx.Err()
	}}, nil
}
