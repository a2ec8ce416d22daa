package ledger

// The files in a node's directory that say who it is and which network it is in.

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

// Names in a node's directory.
const (
	NodeKeyFile   = "node.key"
	MemberKeyFile = "member.key"
	CardFile      = "card.json"
	GenesisFile   = "genesis.json"
	SeedsFile     = "seeds" // mesh addresses, one a line
	DataDir       = "ledger"
	ArchiveDir    = "archive" // the ledger and genesis file of each network that the node has left

	stateDir = "state" // in DataDir
)

// Identity is who a node is.
type Identity struct {
	Card    op.Card
	Key     ed25519.PrivateKey
	Genesis op.Genesis
	Seeds   []string
}

// ReadKey reads a private key's file.
func ReadKey(path string) (ed25519.PrivateKey, error) { return readFile(path, op.ParsePrivateKey) }

// WriteKey saves a private key, for its owner's eyes alone. It never overwrites a file.
func WriteKey(path string, key ed25519.PrivateKey) error {
	if _, err := os.Lstat(path); err == nil {
		return fmt.Errorf("%s: %w, and a key is never overwritten: move it away, or choose another name", path, fs.ErrExist)
	}
	return durable.WriteFile(path, op.EncodePrivateKey(key), 0o600)
}

// ReadCard reads the card in a node's directory.
func ReadCard(dir string) (op.Card, error) {
	return readFile(filepath.Join(dir, CardFile), op.ParseCard)
}

// ReadGenesis reads the genesis file in a node's directory.
func ReadGenesis(dir string) (op.Genesis, error) {
	return readFile(filepath.Join(dir, GenesisFile), op.ParseGenesis)
}

// ReadSeeds reads the seeds in a node's directory, which need have none.
func ReadSeeds(dir string) ([]string, error) {
	file, err := os.ReadFile(filepath.Join(dir, SeedsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strings.Fields(strings.TrimPrefix(string(file), canon.ByteOrderMark)), err
}

// WriteSeeds replaces them.
func WriteSeeds(dir string, seeds []string) error {
	return durable.WriteFile(filepath.Join(dir, SeedsFile), []byte(strings.Join(append(seeds[:len(seeds):len(seeds)], ""), "\n")), 0o644)
}

// Init gives a directory a node key, unless it has one, and a card with these names and addresses.
// Without a member key it uses the directory's own, and makes that if there is none.
func Init(dir string, card op.Card, memberKey ed25519.PrivateKey) (op.Card, error) {
	// A card that is refused must leave no keys behind, so it is first tried with one that is thrown away.
	trial := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	if err := card.Sign(trial, trial).Check(); err != nil {
		return card, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return card, err
	}
	nodeKey, err := ensureKey(filepath.Join(dir, NodeKeyFile))
	if err == nil && memberKey == nil {
		memberKey, err = ensureKey(filepath.Join(dir, MemberKeyFile))
	}
	if err != nil {
		return card, err
	}
	card = card.Sign(memberKey, nodeKey)
	return card, durable.WriteFile(filepath.Join(dir, CardFile), card.File(), 0o644)
}

func ensureKey(path string) (ed25519.PrivateKey, error) {
	key, err := ReadKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if _, key, err = ed25519.GenerateKey(nil); err != nil {
		return nil, err
	}
	return key, WriteKey(path, key)
}

// LoadIdentity reads a node's directory. One without a card becomes a network of one, with these names or "local".
func LoadIdentity(dir, member, node string) (id Identity, err error) {
	cardPath, genesisPath := filepath.Join(dir, CardFile), filepath.Join(dir, GenesisFile)
	if !exists(cardPath) && !exists(genesisPath) {
		if err := found(dir, op.Card{Member: cmp.Or(member, "local"), Node: cmp.Or(node, "local")}); err != nil {
			return id, err
		}
	}
	if id.Card, err = ReadCard(dir); err != nil {
		return id, err
	}
	if id.Key, err = ReadKey(filepath.Join(dir, NodeKeyFile)); err != nil {
		return id, err
	}
	if op.PublicKeyOf(id.Key) != id.Card.Key {
		return id, fmt.Errorf("%s is not the card of the key in %s: make it again with waybill init", cardPath, NodeKeyFile)
	}
	if !exists(genesisPath) {
		return id, fmt.Errorf("%s belongs to no network yet: run waybill network join --dir %s --genesis FILE", id.Card.Node, dir)
	}
	if id.Genesis, err = ReadGenesis(dir); err != nil {
		return id, err
	}
	id.Seeds, err = ReadSeeds(dir)
	return id, err
}

// found makes a network of one.
func found(dir string, card op.Card) error {
	card, err := Init(dir, card, nil)
	if err != nil {
		return err
	}
	genesis, err := op.NewGenesis([]op.Card{card}, time.Now())
	if err != nil {
		return err
	}
	return durable.WriteFile(filepath.Join(dir, GenesisFile), genesis.File(), 0o644)
}

// Join ties a stopped node to a network. The ledger of another network is archived, and all else stays.
// If the node has been in this network before, it gets that ledger back.
func Join(dir string, genesis op.Genesis, seeds []string) error {
	if !exists(filepath.Join(dir, CardFile)) {
		return fmt.Errorf("%s has no %s: run waybill init first", dir, CardFile)
	}
	if err := CheckFormats(dir); err != nil {
		return err
	}
	if path := filepath.Join(dir, DataDir, stateDir); exists(path) {
		db, err := store.Open(path, store.Options{})
		if err == nil {
			err = db.Close()
		}
		if errors.Is(err, store.ErrLocked) {
			return fmt.Errorf("the node in %s is running: stop it first", dir)
		}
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

// unarchive keeps a validator from voting again without the record of its votes.
func unarchive(dir string, genesis op.Genesis) error {
	place := filepath.Join(dir, ArchiveDir, genesis.Network)
	if exists(filepath.Join(dir, DataDir)) || !exists(filepath.Join(place, DataDir)) {
		return nil
	}
	archived, err := ReadGenesis(place)
	if err != nil || archived.Hash() != genesis.Hash() {
		return err
	}
	return os.Rename(filepath.Join(place, DataDir), filepath.Join(dir, DataDir))
}

func archive(dir string, old op.Genesis) error {
	place := filepath.Join(dir, ArchiveDir, old.Network)
	if exists(filepath.Join(place, DataDir)) && exists(filepath.Join(dir, DataDir)) {
		place += time.Now().UTC().Format("-20060102T150405")
	}
	if err := os.MkdirAll(place, 0o700); err != nil {
		return err
	}
	if err := durable.WriteFile(filepath.Join(place, GenesisFile), old.File(), 0o644); err != nil {
		return err
	}
	if err := os.Rename(filepath.Join(dir, DataDir), filepath.Join(place, DataDir)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

func readFile[T any](path string, parse func([]byte) (T, error)) (parsed T, err error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return parsed, err
	}
	if parsed, err = parse(file); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return parsed, err
}
