package backup

// This file writes a restore.
//
//	DIR/restoring/new/    the new directory is built here
//	DIR/restoring/NAME    what DIR held as NAME, set aside for the new
//	DIR/restoring/ASIDE   says that all the old data has been set aside, so that any in DIR is from the backup
//
// No node starts while DIR/restoring is there. The last step moves it into DIR/archive, or removes it if it is empty.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/backupfile"
	"github.com/waybill-broker/waybill/internal/private"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const (
	stageDir     = "new"
	lockFile     = "LOCK" // of store.Lock
	setAsideFile = "ASIDE"
)

// dataDirs are what a restore replaces in a node's directory.
func dataDirs() []string {
	return []string{node.BrokerStore, node.AuditStore, ledger.DataDir, private.Dir, replica.Dir}
}

func (r *restore) write(ctx context.Context) error {
	work := filepath.Join(r.Dir, node.RestoringDir)
	stage := filepath.Join(work, stageDir)
	made, resumed := !durable.Exists(r.Dir), durable.Exists(work)
	lock, err := store.Lock(work)
	if errors.Is(err, store.ErrLocked) {
		return fmt.Errorf("another restore into %s is running: wait for it", r.Dir)
	}
	if err != nil {
		return err
	}
	r.locks = append(r.locks, lock)
	if err := r.build(ctx, stage, made || resumed && isBareRootDir(r.Dir)); err != nil {
		r.unlock()
		left := work
		if resumed {
			left = stage
		}
		err = errors.Join(fmt.Errorf("cannot restore into %s, which is left as it was: %w", r.Dir, err), os.RemoveAll(left))
		if made {
			err = errors.Join(err, os.Remove(r.Dir))
		}
		return err
	}
	r.unlock() // Windows moves no directory that holds an open file.
	if err := r.swap(work, stage); err != nil {
		return fmt.Errorf("the restore into %s is not finished (%w): fix the cause and run it again", r.Dir, err)
	}
	return nil
}

func (r *restore) build(ctx context.Context, stage string, madeDir bool) error {
	if err := os.RemoveAll(stage); err != nil {
		return err
	}
	if err := r.fillStores(ctx, stage); err != nil {
		return err
	}
	if err := r.holdSigner(stage); err != nil {
		return err
	}
	if err := r.writeFiles(stage); err != nil {
		return err
	}
	note, err := json.Marshal(node.Restore{Taken: r.backup.Taken, At: time.Now().UTC()})
	if err == nil {
		err = durable.WriteFile(filepath.Join(stage, node.RestoreFile), append(note, '\n'), 0o644)
	}
	if err != nil {
		return err
	}
	if madeDir {
		return chownLike(r.Dir, r.KeysFrom)
	}
	return chownLike(filepath.Dir(stage), r.Dir)
}

func (r *restore) fillStores(ctx context.Context, stage string) error {
	from, err := r.readFromStart(ctx, "restoring")
	if err != nil {
		return err
	}
	backup, err := backupfile.NewReader(from)
	if err != nil {
		return err
	}
	if !backup.Header.Taken.Equal(r.backup.Taken) {
		return fmt.Errorf("%s has changed since it was checked: wait until it is completely written, and try again", r.File)
	}
	return backup.Sections(func(section backupfile.Section, rows store.Rows) error {
		switch section {
		case backupfile.Broker:
			return store.Fill(filepath.Join(stage, node.BrokerStore), store.Options{}, rows, logstore.MarkRestored)
		case backupfile.LedgerState:
			return ledger.FillState(stage, rows)
		case backupfile.LedgerBlocks:
			return ledger.FillBlocks(stage, rows)
		case backupfile.Files:
			return private.Fill(stage, rows)
		default:
			return store.Fill(filepath.Join(stage, node.AuditStore), store.Options{LargeValues: true}, rows, logstore.MarkRestored)
		}
	})
}

// holdSigner drops the signer state only for a sole validator, which must sign the lost heights anew.
func (r *restore) holdSigner(stage string) error {
	switch {
	case !r.result.HistoryLost:
		r.result.SignedHeight = r.past.Height
		return r.past.PauseSigning(stage, r.key)
	case len(r.nodes) > 1:
		return ledger.Past{}.PauseSigning(stage, r.key)
	}
	return nil
}

// swap may be cut short anywhere, and be run again with a new stage.
func (r *restore) swap(work, stage string) error {
	for _, name := range dataDirs() {
		var err error
		present := filepath.Join(r.Dir, name)
		if durable.Exists(work, name) || durable.Exists(work, setAsideFile) {
			err = os.RemoveAll(present) // It is from a run that was cut short, and no node has used it.
		} else if durable.Exists(present) {
			err = os.Rename(present, filepath.Join(work, name))
		}
		if err != nil {
			return err
		}
	}
	durable.SyncDir(work)
	durable.SyncDir(r.Dir)
	if err := durable.WriteFile(filepath.Join(work, setAsideFile), nil, 0o600); err != nil {
		return err
	}
	if err := moveInto(r.Dir, stage); err != nil {
		return err
	}
	err := errors.Join(os.RemoveAll(stage), os.Remove(filepath.Join(work, lockFile)), os.Remove(filepath.Join(work, setAsideFile)))
	if err != nil {
		return err
	}
	defer durable.SyncDir(r.Dir)
	if !slices.ContainsFunc(dataDirs(), func(name string) bool { return durable.Exists(work, name) }) {
		return os.Remove(work)
	}
	archive := filepath.Join(r.Dir, ledger.ArchiveDir)
	if err := os.Mkdir(archive, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := chownLike(archive, r.Dir); err != nil {
		return err
	}
	r.result.SetAside = filepath.Join(archive, time.Now().UTC().Format("replaced-20060102T150405.000"))
	return os.Rename(work, r.result.SetAside)
}

// moveInto moves all that from holds, and merges directories that are in both.
func moveInto(to, from string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		target, source := filepath.Join(to, entry.Name()), filepath.Join(from, entry.Name())
		if entry.IsDir() && durable.Exists(target) {
			err = moveInto(target, source)
		} else {
			err = os.Rename(source, target)
		}
		if err != nil {
			return err
		}
	}
	durable.SyncDir(to)
	return nil
}
