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

// WriteKey saves a private key, which only its owner may read. It never overwrites a file.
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

// WriteSeeds replaces the seeds in a node's directory.
func WriteSeeds(dir string, seeds []string) error {
	return durable.WriteFile(filepath.Join(dir, SeedsFile), []byte(strings.Join(append(seeds[:len(seeds):len(seeds)], ""), "\n")), 0o644)
}

// Init gives a directory a node key, unless it has one, and a card with these names and addresses.
// Without a member key it uses the directory's own, and makes that if there is none.
func Init(dir string, card op.Card, memberKey ed25519.PrivateKey) (op.Card, error) {
	if err := finishKeyChange(dir); err != nil {
		return card, err
	}
	return writeCard(dir, card, memberKey, NodeKeyFile)
}

// writeCard signs a card with the node key in keyFile, which it makes if there is none.
func writeCard(dir string, card op.Card, memberKey ed25519.PrivateKey, keyFile string) (op.Card, error) {
	// A card that is refused must leave no keys behind, so it is first tried with one that is thrown away.
	trial := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	if err := card.Sign(trial, trial).Check(); err != nil {
		return card, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return card, err
	}
	nodeKey, err := EnsureKey(filepath.Join(dir, keyFile))
	if err == nil && memberKey == nil {
		memberKey, err = EnsureKey(filepath.Join(dir, MemberKeyFile))
	}
	if err != nil {
		return card, err
	}
	card = card.Sign(memberKey, nodeKey)
	return card, durable.WriteFile(filepath.Join(dir, CardFile), card.File(), 0o644)
}

// EnsureKey reads the key in a file, and first makes one if there is no such file.
func EnsureKey(path string) (ed25519.PrivateKey, error) {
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
// It completes a first start, a change of key or a join that was interrupted.
func LoadIdentity(dir, member, node string) (id Identity, err error) {
	cardPath, genesisPath := filepath.Join(dir, CardFile), filepath.Join(dir, GenesisFile)
	if err := finishKeyChange(dir); err != nil {
		return id, err
	}
	if card, isNew := needsOwnNetwork(dir); isNew {
		card = op.Card{Member: cmp.Or(member, card.Member, "local"), Node: cmp.Or(node, card.Node, "local")}
		if err := createOwnNetwork(dir, card); err != nil {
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
	if err := unarchive(dir, id.Genesis); err != nil {
		return id, err
	}
	id.Seeds, err = ReadSeeds(dir)
	return id, err
}

// needsOwnNetwork reports whether dir is new, or its first start was interrupted before it wrote the genesis file. In
// that case it returns the card, which unlike any card from waybill init has no address.
func needsOwnNetwork(dir string) (card op.Card, isNew bool) {
	if exists(filepath.Join(dir, GenesisFile)) {
		return card, false
	}
	card, err := ReadCard(dir)
	if err != nil {
		return op.Card{}, errors.Is(err, fs.ErrNotExist)
	}
	return card, card.Mesh == "" && card.Consensus == "" && !exists(filepath.Join(dir, DataDir))
}

// createOwnNetwork makes a network of one.
func createOwnNetwork(dir string, card op.Card) error {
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
