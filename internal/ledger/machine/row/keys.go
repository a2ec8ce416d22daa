// Package row lays out the ledger's store: every key, and the values that more than one package reads.
//
// Numbers in keys are eight big-endian bytes. A name is followed by a zero byte if more comes after it.
package row

import (
	"encoding/binary"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
)

// Table is the first byte of a key.
type Table byte

// The tables of the present state. Every node has the same, and from rules 2 on the app hash covers them.
const (
	Meta             Table = 'm' // JSON: where the machine stands
	Directory        Table = 'n' // JSON: members, nodes and votes
	Assets           Table = 'a' // id: see Current
	Creators         Table = 'g' // height, part: the assets that were created then, each with its creator's member
	Requests         Table = 'w' // seq: the event that opened an offer or a waiting update which is still open
	Counters         Table = 'c' // node, epoch: the n that the ledger takes next
	Epochs           Table = 'E' // node: its CurrentEpoch
	RetryLists       Table = 'q' // time, height: the Retries that a block wrote, and that may be forgotten then
	Actors           Table = 'u' // actor: JSON
	Models           Table = 'f' // type, revision: JSON. Revision 0 repeats the latest.
	Anchors          Table = 'k' // node, epoch, seq: JSON
	ValidatorChanges Table = 'b' // height: the header at that height names new validators
	Outbox           Table = 'X' // network, n: a packet that the network has not acknowledged
	Received         Table = 'R' // network: how many of its packets have been taken
	Parts            Table = 'P' // network, i: a piece of its next offer
	Loads            Table = 'L' // id: the Load of an asset that contains others
	PrivateWriters   Table = 'W' // a PrivateSeries: the seq of the event that last erased it, or 0
)

// Hashed reports whether each row of the table is a leaf of the tree, from rules 2 on. Naming a table here is all that
// it takes for the app hash to cover it, for snapshots to carry it, and for its rows to be provable. Its values must be
// the same bytes on every node. Assets and anchors have leaves of their own kind.
func (t Table) Hashed() bool {
	switch t {
	case Directory, Creators, Requests, Counters, Epochs, RetryLists, Actors, Models, ValidatorChanges, Outbox, Received, Parts, Loads, PrivateWriters:
		return true
	default:
		return false
	}
}

// The tables that follow from the present state.
const (
	Pages         Table = 't' // depth, path: a page of the tree
	Deadlines     Table = 'd' // time, id
	Retries       Table = 'o' // RetryKey: a Retry
	RetrySweep    Table = 'p' // time, height: under rules 1, the RetryKeys that may be forgotten then
	AnchorTips    Table = 'j' // node: JSON of the latest
	Terms         Table = 'x' // term, id
	Asks          Table = 'i' // addressee, seq. The empty addressee lists all.
	Contents      Table = 'C' // parent, id
	PendingLeaves Table = 'T' // height: leaves that are not in those pages yet; see package state
)

// The tables of history. A node may lack their older rows, so from rules 2 on no verdict depends on them.
const (
	Events     Table = 'e' // seq: a Record
	LogNodes   Table = 'l' // level, index: a hash in the event log
	Versions   Table = 'v' // id, version: seq
	Hashes     Table = 'h' // the first 16 bytes of an event's hash: seq
	TypeEvents Table = 'y' // type, seq
	OpEvents   Table = 'O' // op, seq
)

// The tables that belong to one node.
const (
	Results Table = 'r' // epoch, n: the reply address and outcome of one of this node's ops
	Pruned  Table = 'z' // the seq up to which this node has no events, and a time that none of them is after
	Indexed Table = 'I' // the seq up to which the indexes that the first release lacked are complete
)

// Key is a key, or the start of some. Its methods return new keys.
type Key []byte

// Key is the start of all the table's keys.
func (t Table) Key() Key { return Key{byte(t)} }

// Name adds a name and a zero byte.
func (k Key) Name(name string) Key { return append(k.Text(name), 0) }

// Text adds a last part.
func (k Key) Text(text string) Key { return append(k.grow(len(text)+1), text...) }

// Bytes adds a part of fixed length.
func (k Key) Bytes(b []byte) Key { return append(k.grow(len(b)), b...) }

// Number adds a number.
func (k Key) Number(n uint64) Key { return binary.BigEndian.AppendUint64(k.grow(8), n) }

func (k Key) grow(n int) Key { return append(make(Key, 0, len(k)+n), k...) }

// Number reads the eight bytes at the front of a value or of a part of a key. It is 0 if they are missing.
func Number(b []byte) uint64 {
	if len(b) < 8 {
		return 0
	}
	return binary.BigEndian.Uint64(b)
}

// DeadlineKey is where an asset's next deadline is listed.
func DeadlineKey(due op.Time, id string) Key { return Deadlines.Key().Number(uint64(due)).Text(id) }

// ContentsKey is where a packed asset is listed.
func ContentsKey(parent, id string) Key { return Contents.Key().Name(parent).Text(id) }

// RetryKeySize is the length of a RetryKey.
const RetryKeySize = 17

// RetryKey is where the result of an actor's op_id is remembered.
func RetryKey(actor op.Actor, opID string) Key {
	sum := canon.Digest("waybill/op-id/1", []byte(actor), []byte(opID))
	return Retries.Key().Bytes(sum[:RetryKeySize-1])
}

// Reader reads the store. After a failure it yields nothing, and whoever provided it discards the work.
type Reader interface {
	// Get returns nil if there is no such key.
	Get(key Key) []byte
	// Scan visits in order the keys that start with prefix and are not below prefix+from, less the prefix, until
	// visit returns false. What visit is given is valid only during the visit.
	Scan(prefix Key, from []byte, visit func(rest, value []byte) bool)
	// Fail reports a value that cannot be decoded.
	Fail(key Key, err error)
}

// Writer collects the changes of one block. Get sees them at once, but Scan sees only earlier blocks.
type Writer interface {
	Reader
	// Set keeps value, which must not be nil.
	Set(key Key, value []byte)
	Delete(key Key)
	// ScanMerged is a Scan of a whole table that sees the changes made before it began. It costs more.
	ScanMerged(table Table, visit func(rest, value []byte))
}

// NextOp is the n of the op that the ledger takes next from a node's epoch.
func NextOp(r Reader, node string, epoch uint64) uint64 {
	return max(1, Number(r.Get(Counters.Key().Name(node).Number(epoch))))
}

// CurrentEpoch is the epoch of a node that the ledger last took ops from. It is zero under rules 1.
type CurrentEpoch struct {
	Epoch    uint64
	Switches uint64 // how many times Epoch has changed
}

// GetCurrentEpoch reads a node's row of Epochs.
func GetCurrentEpoch(r Reader, node string) CurrentEpoch {
	value := r.Get(Epochs.Key().Text(node))
	return CurrentEpoch{Epoch: Number(value), Switches: Number(value[min(8, len(value)):])}
}

// SetCurrentEpoch writes a node's row of Epochs.
func SetCurrentEpoch(w Writer, node string, current CurrentEpoch) {
	w.Set(Epochs.Key().Text(node), Key{}.Number(current.Epoch).Number(current.Switches))
}
