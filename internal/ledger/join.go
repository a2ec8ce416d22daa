package ledger

// This file moves a stopped node from one network to another.
//
// The genesis file decides which network a node is in. If a join is interrupted, the ledger of that network may be in
// the archive, and the next start or join brings it back.

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/replica"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// Join ties a stopped node to a network. The ledger of another network is archived, and all else stays.
// If the node has been in this network before, it gets that ledger back.
func Join(dir string, genesis op.Genesis, seeds []string) error {
	if !exists(filepath.Join(dir, CardFile)) {
		return fmt.Errorf("%s has no %s: run waybill init first", dir, CardFile)
	}
	if err := CheckFormats(dir); err != nil {
		return err
	}
	if err := checkStopped(dir); err != nil {
		return err
	}
	genesisPath := filepath.Join(dir, GenesisFile)
	if exists(genesisPath) {
		old, err := ReadGenesis(dir)
		if err == nil && old.Hash() != genesis.Hash() {
			err = archive(dir, old)
		}
		if err != nil {
			return err
		}
	}
	if err := WriteSeeds(dir, seeds); err != nil {
		return err
	}
	if err := durable.WriteFile(genesisPath, genesis.File(), 0o644); err != nil {
		return err
	}
	return unarchive(dir, genesis)
}

func checkStopped(dir string) error {
	path := filepath.Join(dir, DataDir, stateDir)
	if !exists(path) {
		return nil
	}
	lock, err := store.Lock(path)
	if errors.Is(err, store.ErrLocked) {
		return fmt.Errorf("the node in %s is running: stop it first", dir)
	}
	if err != nil {
		return err
	}
	return lock.Close()
}

// unarchive gives a node without a ledger the latest one that it has archived for this network. That keeps a validator
// from voting again without the record of its votes.
func unarchive(dir string, genesis op.Genesis) error {
	if exists(filepath.Join(dir, DataDir)) {
		return nil
	}
	entries, err := os.ReadDir(filepath.Join(dir, ArchiveDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range slices.Backward(entries) {
		place := filepath.Join(dir, ArchiveDir, entry.Name())
		if !strings.HasPrefix(entry.Name(), genesis.Network) || !exists(filepath.Join(place, DataDir)) {
			continue
		}
		archived, err := ReadGenesis(place)
		if err != nil {
			return err
		}
		if archived.Hash() == genesis.Hash() {
			return durable.Rename(filepath.Join(place, DataDir), filepath.Join(dir, DataDir))
		}
	}
	return nil
}

func archive(dir string, old op.Genesis) error {
	if err := replica.CheckNotReplica(dir); err != nil {
		return err
	}
	place := filepath.Join(dir, ArchiveDir, old.Network)
	if exists(filepath.Join(place, DataDir)) && exists(filepath.Join(dir, DataDir)) {
		place += time.Now().UTC().Format("-20060102T150405")
	}
	if err := os.MkdirAll(place, 0o700); err != nil {
		return err
	}
	durable.SyncDir(filepath.Dir(place))
	if err := durable.WriteFile(filepath.Join(place, GenesisFile), old.File(), 0o644); err != nil {
		return err
	}
	if !exists(filepath.Join(dir, DataDir)) {
		return nil
	}
	return durable.Rename(filepath.Join(dir, DataDir), filepath.Join(place, DataDir))
}
