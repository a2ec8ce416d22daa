package managed

// This file is how one node fetches the records that another has and it lacks. Nothing is remembered between
// exchanges, so the same steps serve a single change, the end of a partition, a new node and one restored from a backup.
//
// Records fall into buckets by their ids. The asker sends the XOR of all its checksums. If the other's differs, the
// answer has one such digest for each bucket, and the asker requests the buckets that differ, in pages.
//
//	'd' has-changes(1) digest(8)                ->  nothing, or digest(8) for each bucket
//	'r' after-id(bytes) bucket(uvarint)...      ->  more(1), then id(16) record(bytes) for each record

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/store"
)

const (
	bucketBits  = 10
	bucketCount = 1 << bucketBits
	// pageSize is where a page ends. With one entry of MaxEntrySize more, it still fits an answer of the mesh.
	pageSize = 256 << 10

	requestDigests = 'd'
	requestRecords = 'r'
)

// requestFunc sends a request to one other node, and returns its answer.
type requestFunc func(ctx context.Context, request []byte) ([]byte, error)

// errUnreadable marks an answer that will not get better by asking again.
var errUnreadable = errors.New("the node's users, roles and bans cannot be read")

func bucketOf(id recordID) int { return int(binary.BigEndian.Uint16(id[:]) >> (16 - bucketBits)) }

// bucketRange returns the keys in the store from which and up to which a bucket reaches.
func bucketRange(bucket uint64) (start, end []byte) {
	first := uint16(bucket << (16 - bucketBits))
	last := first | (1<<(16-bucketBits) - 1)
	return recordKey(binary.BigEndian.AppendUint16(nil, first)), store.PrefixEnd(recordKey(binary.BigEndian.AppendUint16(nil, last)))
}

func (d *Directory) readDigests() (buckets [bucketCount]uint64, all uint64) {
	d.mu.RLock()
	defer d.mu.RUnlock()
	for _, digest := range d.digests {
		all ^= digest
	}
	return d.digests, all
}

// answer serves another node's request. hasChanges is set if that node has said that it has something new.
func (d *Directory) answer(ctx context.Context, request []byte) (answer []byte, hasChanges bool, err error) {
	r := record.NewReader(request)
	switch r.Byte() {
	case requestDigests:
		announced, theirs := r.Byte() == 1, r.Uint64()
		buckets, ours := d.readDigests()
		if r.End() != nil || theirs == ours {
			return nil, false, r.Err()
		}
		for _, digest := range buckets {
			answer = binary.BigEndian.AppendUint64(answer, digest)
		}
		return answer, announced, nil
	case requestRecords:
		answer, err = d.readPage(ctx, &r)
		return answer, false, err
	default:
		return nil, false, errors.New("it takes no such request about users")
	}
}

func (d *Directory) readPage(ctx context.Context, request *record.Reader) (page []byte, err error) {
	if err := d.store.Sync(ctx); err != nil { // The store shows only what has been written.
		return nil, err
	}
	from := append(recordKey(request.Bytes()), 0)
	page = []byte{0}
	for request.Len() > 0 && len(page) < pageSize {
		bucket := request.Uvarint()
		if bucket >= bucketCount {
			return nil, record.ErrMalformed
		}
		start, end := bucketRange(bucket)
		if bytes.Compare(from, end) >= 0 {
			continue
		}
		if bytes.Compare(from, start) > 0 {
			start = from
		}
		err := d.store.Scan(start, end, func(key, value []byte) (more bool, err error) {
			page = record.AppendBytes(append(page, key[len(key)-len(recordID{}):]...), value)
			return len(page) < pageSize, nil
		})
		if err != nil {
			return nil, err
		}
	}
	if len(page) >= pageSize {
		page[0] = 1
	}
	return page, request.Err()
}

// pull takes from another node all that is newer there. With announce, that node is asked to pull from this one too.
func (d *Directory) pull(ctx context.Context, send requestFunc, announce bool) error {
	ours, all := d.readDigests()
	request := []byte{requestDigests, 0}
	if announce {
		request[1] = 1
	}
	theirs, err := send(ctx, binary.BigEndian.AppendUint64(request, all))
	if err != nil || len(theirs) == 0 {
		return err
	}
	if len(theirs) != 8*bucketCount {
		return errUnreadable
	}
	var differing []byte
	for bucket, digest := range ours {
		if digest != binary.BigEndian.Uint64(theirs[8*bucket:]) {
			differing = binary.AppendUvarint(differing, uint64(bucket))
		}
	}
	for after := []byte{}; ; {
		page, err := send(ctx, append(record.AppendBytes([]byte{requestRecords}, after), differing...))
		if err != nil {
			return err
		}
		records, more, err := decodePage(page)
		if err != nil {
			return fmt.Errorf("%w: %w", errUnreadable, err)
		}
		if err := d.merge(records); err != nil || !more || len(records) == 0 {
			return err
		}
		after = records[len(records)-1].id[:]
	}
}

func decodePage(page []byte) (records []entryRecord, more bool, err error) {
	r := record.NewReader(page)
	more = r.Byte() == 1
	for r.Len() > 0 {
		id, encoded := r.Take(uint64(len(recordID{}))), r.Bytes()
		if r.Err() != nil {
			break
		}
		rec, err := decodeRecord(recordID(id), encoded)
		if err != nil {
			return nil, false, err
		}
		records = append(records, rec)
	}
	return records, more, r.Err()
}

// merge stores the records that are newer than this node's.
func (d *Directory) merge(records []entryRecord) error {
	return d.Update(func(tx *Tx) error {
		for _, rec := range records {
			if rec.compare(d.versionOf(rec.id)) > 0 {
				tx.records = append(tx.records, rec)
			}
		}
		return nil
	})
}
