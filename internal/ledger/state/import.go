package state

// Checking a snapshot, and building a state from it in a store of its own.

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/client/receipt"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/ledger/machine/tree"
	"github.com/waybill-broker/waybill/internal/store"
)

// ErrBadSnapshot is in the error for a snapshot that is not the state with the trusted app hash.
var ErrBadSnapshot = errors.New("the snapshot is not the state that the validators signed")

// An import holds this much in memory.
const (
	importBatchBytes = 16 << 20
	importLeaves     = 1 << 19
)

// lostDetail stands for the wording of a refusal, which a snapshot does not carry.
const lostDetail = "the op was refused when it was first sent with this op_id"

// Trusted is what verified headers say of a state: the height and time of its last block, and the app hash after that.
type Trusted struct {
	Height  int64
	Time    op.Time
	AppHash op.Hash
}

// Import replaces the state and all history with a snapshot, in one atomic step once every row has been checked.
// Until then reads go on, and after an error nothing has changed. No block may be applied meanwhile.
func (s *Store) Import(rows store.Rows, at Trusted) error {
	staging, err := s.openStaging()
	if err != nil {
		return err
	}
	im := &importer{db: staging, batch: newBatch(staging, 0), at: at, genesis: s.Head().Genesis, salt: []byte(rand.Text())}
	err = rows(im.add)
	if err == nil {
		err = im.finish()
	}
	if err == nil {
		err = s.replaceWith(staging)
	}
	return errors.Join(err, staging.Close(), s.removeStaging())
}

type importer struct {
	db      *store.Store
	batch   *Batch
	at      Trusted
	genesis op.Hash

	state   *machine.State // from the first row
	lastKey []byte
	leaves  []receipt.Leaf
	root    op.Hash

	// The creators that the assets name must be those in row.Creators, which has another order. Each pair is hashed
	// with a salt that the sender cannot know, and added in from both sides, so the sum must end at zero.
	salt     []byte
	creators op.Hash
}

func badSnapshot(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrBadSnapshot, fmt.Sprintf(format, args...))
}

func (im *importer) add(key, value []byte) error {
	if im.state == nil {
		return im.addMeta(key, value)
	}
	if bytes.Compare(key, im.lastKey) <= 0 || !inSnapshot(row.Table(key[0])) {
		return badSnapshot("the row %.80q is out of place", key)
	}
	key, value = bytes.Clone(key), append([]byte{}, value...)
	im.lastKey = key
	var err error
	switch row.Table(key[0]) {
	case row.Assets:
		err = im.addAsset(key, value)
	case row.Anchors:
		err = im.addAnchor(key, value)
	default:
		err = im.addHashed(key, value)
	}
	if err != nil {
		return badSnapshot("the row %.80q: %v", key, err)
	}
	if len(im.leaves) >= importLeaves {
		im.growTree()
	} else if im.batch.size < importBatchBytes {
		return nil
	}
	return im.flush()
}

// addMeta checks the row that holds the roots, which all others are then checked against.
func (im *importer) addMeta(key, value []byte) error {
	s := &machine.State{}
	if !bytes.Equal(key, row.Meta.Key()) || json.Unmarshal(value, s) != nil || s.Commitment.Hash() != im.at.AppHash {
		return badSnapshot("it does not begin with the app hash %s", im.at.AppHash)
	}
	if s.Rules > op.Rules {
		return fmt.Errorf("the snapshot was %w (rules %d; this one runs up to %d): upgrade this binary", op.ErrTooNew, s.Rules, op.Rules)
	}
	again, _ := row.CanonicalJSON(s.WithoutLastBlock()) // An error leaves nothing to be equal to.
	digest, _ := s.Digest()
	if !bytes.Equal(again, value) || digest != s.Commitment.Rest || s.Genesis != im.genesis {
		return badSnapshot("its first row was altered, or is of another network")
	}
	s.Height, s.Time = im.at.Height, im.at.Time
	im.state = s
	return nil
}

func (im *importer) addAsset(key row.Key, value []byte) error {
	id := string(key[1:])
	creator, text, _ := bytes.Cut(value, []byte{0})
	a := &op.Asset{}
	if err := json.Unmarshal(text, a); err != nil {
		return err
	}
	if a.Location != nil && !a.Location.Valid() {
		return errors.New("its location is not on the globe")
	}
	im.leaves = append(im.leaves, receipt.LeafOf(receipt.AssetKey(id), text))
	im.addCreator(id, string(creator))
	record := row.Record{Version: a.Version, Time: a.Updated, Asset: id, Type: a.Type, Location: a.Location, State: text}
	im.batch.write(key, row.Current{Record: record, Creator: string(creator)}.Detached())
	im.batch.indexAsset(&machine.Change{After: a})
	if a.Parent != "" {
		im.batch.write(row.ContentsKey(a.Parent, id), []byte{})
	}
	if due, _ := asset.Deadline(a); due != 0 {
		im.batch.write(row.DeadlineKey(due, id), []byte{})
	}
	return nil
}

func (im *importer) addCreator(id, member string) {
	sum := canon.Digest("", im.salt, []byte(id), []byte(member))
	subtle.XORBytes(im.creators[:], im.creators[:], sum[:])
}

func (im *importer) addAnchor(key row.Key, value []byte) error {
	node, place, _ := bytes.Cut(key[1:], []byte{0})
	if len(place) != 16 {
		return errors.New("its key is malformed")
	}
	im.leaves = append(im.leaves, receipt.LeafOf(receipt.AnchorKey(string(node), row.Number(place), row.Number(place[8:])), value))
	im.batch.write(key, value)
	im.batch.Set(row.AnchorTips.Key().Name(string(node)), value) // A node's anchors come in order, so the last stands.
	return nil
}

// addHashed stores a row that is a leaf, and the rows that follow from it.
func (im *importer) addHashed(key row.Key, value []byte) error {
	im.leaves = append(im.leaves, receipt.LeafOf(receipt.RowKey(key), value))
	im.batch.write(key, value)
	switch row.Table(key[0]) {
	case row.Creators:
		return row.EachCreator(value, im.addCreator)
	case row.RetryLists:
		return row.EachListed(value, func(key row.Key, retry row.Retry) {
			if retry.Code != "" {
				retry.Detail = lostDetail
			}
			im.batch.write(key, retry.Encode())
		})
	default:
		return nil
	}
}

func (im *importer) growTree() {
	if len(im.leaves) > 0 {
		im.root, im.leaves = tree.Put(im.batch, im.leaves), im.leaves[:0]
	}
}

func (im *importer) flush() error {
	b := im.batch
	if b.err != nil {
		return b.err
	}
	runs := b.sorted()
	im.batch = newBatch(im.db, 0)
	return im.db.UpdateSync(context.Background(), func(batch *store.Batch) { b.stage(batch, runs) })
}

func (im *importer) finish() error {
	s := im.state
	if s == nil {
		return badSnapshot("it is empty")
	}
	im.growTree()
	if im.batch.err == nil && (im.root != s.Commitment.Tree || im.creators != op.Hash{}) {
		return badSnapshot("a row was altered, added or left out")
	}
	row.SetJSON(im.batch, row.Meta.Key(), s)
	im.batch.setIndexed(s.Commitment.Seq)
	if s.Commitment.Seq > 0 {
		row.SetPruned(im.batch, s.Commitment.Seq, s.Time)
		tree.StartLog(im.batch, s.Frontier, s.Commitment.Seq)
	}
	return im.flush()
}
