package audit

// The index is written in the same commit as each entry. It is not signed.
//
// Entries are grouped in segments. A term leads to the segments that have it, and each entry's summary says whether
// that entry may. An era is a stretch in which the clock did not go back, so that it can be searched by time.
// Numbers in keys are 8 big-endian bytes; a segment or an era is named by its first record.
//
//	'b' last record    a summary: count, epoch, seq, segment, earliest, latest, reach, cost, total (uvarints), a Bloom filter
//	'k' era            nothing
//	'm' record         nothing: anchored records are missing before this one
//	'n' commitment     a person: the last segment that names them (uvarint), secret (16 bytes), name
//	'o'                how the last run left the trail
//	't' term segment   nothing
//	'w' last record    the node time at which the entry was written (8 bytes), if that is far from its records' dates
//	'x'                the date of the last record that was trimmed (8 bytes)

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/record"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/sys/clock"
)

const (
	keySummary = 'b'
	keyEra     = 'k'
	keyLost    = 'm'
	keyPerson  = 'n'
	keyState   = 'o'
	keyTerm    = 't'
	keyWritten = 'w'
	keyTrimmed = 'x'
)

const (
	segmentEntries = 1024
	segmentRecords = 1 << 18
	// clockSlack is how far the clock may go back within an era.
	clockSlack mqtt.Millis = 1000
	// With these, a Bloom filter is wrong about one term in two thousand.
	bloomBytesPerTerm = 2
	bloomProbes       = 8
	// keyCost is what a key is counted as.
	keyCost = 24
)

// summary describes one entry.
type summary struct {
	last, count      uint64 // its records
	epoch, seq       uint64
	segment          uint64
	earliest, latest mqtt.Millis
	reach            mqtt.Millis // the latest time of its era so far
	cost, total      uint64      // the bytes of this entry with its index, and of all so far
	bloom            []byte
}

func (s *summary) first() uint64 { return s.last - s.count + 1 }

func key(kind byte, numbers ...uint64) []byte {
	b := append(make([]byte, 0, 1+8*len(numbers)), kind)
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint64(b, n)
	}
	return b
}

// lastNumber is the number that a key ends with.
func lastNumber(key []byte) uint64 {
	r := record.NewReader(key[max(0, len(key)-8):])
	return r.Uint64()
}

func (s *summary) encode() []byte {
	var b []byte
	for _, n := range [...]uint64{s.count, s.epoch, s.seq, s.segment, uint64(s.earliest), uint64(s.latest), uint64(s.reach), s.cost, s.total} {
		b = binary.AppendUvarint(b, n)
	}
	return append(b, s.bloom...)
}

// decodeSummary's result points into value.
func decodeSummary(key, value []byte) (summary, error) {
	r := record.NewReader(value)
	s := summary{
		last: lastNumber(key), count: r.Uvarint(), epoch: r.Uvarint(), seq: r.Uvarint(), segment: r.Uvarint(),
		earliest: mqtt.Millis(r.Uvarint()), latest: mqtt.Millis(r.Uvarint()), reach: mqtt.Millis(r.Uvarint()),
		cost: r.Uvarint(), total: r.Uvarint(), bloom: r.Rest(),
	}
	if r.Err() != nil || len(s.bloom) == 0 {
		return summary{}, store.Damaged("the audit trail's index", record.ErrMalformed)
	}
	return s, nil
}

// probe is the place of one of a term's bits in the Bloom filter.
func (s *summary) probe(t trail.Term, i uint64) (at uint64, bit byte) {
	mixed := (uint64(t) + i*(uint64(t)>>32|1)) * 0x9e3779b97f4a7c15
	n := mixed >> 32 * uint64(8*len(s.bloom)) >> 32
	return n / 8, 1 << (n % 8)
}

func (s *summary) mayHave(t trail.Term) bool {
	for i := range uint64(bloomProbes) {
		if at, bit := s.probe(t, i); s.bloom[at]&bit == 0 {
			return false
		}
	}
	return true
}

// indexWriter starts a segment each time that the trail is opened.
type indexWriter struct {
	last    summary
	entries int                     // in its segment
	terms   map[trail.Term]struct{} // that the segment has
}

func (w *indexWriter) add(batch *store.Batch, epoch uint64, seal *siglog.Seal, block *trail.Finished, now mqtt.Millis) {
	s := summary{
		last: seal.Records, count: seal.Count, epoch: epoch, seq: seal.Seq, segment: w.last.segment,
		earliest: block.Earliest, latest: block.Latest, reach: max(w.last.reach, block.Latest),
		bloom: make([]byte, 4+bloomBytesPerTerm*len(block.Terms)),
	}
	if w.terms == nil || w.entries >= segmentEntries || s.last-s.segment >= segmentRecords {
		s.segment, w.entries, w.terms = s.first(), 0, map[trail.Term]struct{}{}
	}
	if s.earliest < w.last.reach-clockSlack {
		s.reach = s.latest
		batch.Set(key(keyEra, s.first()), nil)
	}
	known := len(w.terms)
	for _, t := range block.Terms {
		for i := range uint64(bloomProbes) {
			at, bit := s.probe(t, i)
			s.bloom[at] |= bit
		}
		if _, ok := w.terms[t]; !ok {
			w.terms[t] = struct{}{}
			batch.Set(key(keyTerm, uint64(t), s.segment), nil)
		}
	}
	s.cost = siglog.Cost(seal.Meta, block.Body) + uint64(len(s.bloom)+keyCost*(3+len(w.terms)-known))
	if now.Time().Sub(s.latest.Time()).Abs() > clock.Tolerance {
		batch.Set(key(keyWritten, s.last), binary.BigEndian.AppendUint64(nil, uint64(now)))
		s.cost += keyCost
	}
	s.total = w.last.total + s.cost
	batch.Set(key(keySummary, s.last), s.encode())
	w.last = s
	w.entries++
}

// writtenAt is the node time from which an entry's age counts.
func (r *Recorder) writtenAt(s *summary) (mqtt.Millis, error) {
	value, found, err := r.opt.Store.Get(key(keyWritten, s.last))
	if !found {
		return s.latest, err
	}
	return mqtt.Millis(lastNumber(value)), err
}

// summaries visits those of the entries with a record after this one.
func (r *Recorder) summaries(after uint64, visit func(*summary) (more bool, err error)) error {
	return r.opt.Store.Scan(key(keySummary, after+1), key(keySummary+1), func(k, value []byte) (bool, error) {
		s, err := decodeSummary(k, value)
		if err != nil {
			return false, err
		}
		return visit(&s)
	})
}

// summaryAfter is the first that summaries would visit, without its filter.
func (r *Recorder) summaryAfter(after uint64) (first summary, found bool, err error) {
	err = r.summaries(after, func(s *summary) (bool, error) {
		first, first.bloom, found = *s, nil, true
		return false, nil
	})
	return first, found, err
}

func (r *Recorder) lastSummary() (last summary, found bool, err error) {
	it, err := r.opt.Store.DB().NewIter(&pebble.IterOptions{LowerBound: key(keySummary), UpperBound: key(keySummary + 1)})
	if err != nil {
		return summary{}, false, err
	}
	if found = it.Last(); found {
		last, err = decodeSummary(it.Key(), it.Value())
		last.bloom = nil
	}
	return last, found, errors.Join(err, it.Close())
}

// numbers returns the last numbers of the keys in [start, end).
func (r *Recorder) numbers(start, end []byte) (all []uint64, err error) {
	err = r.opt.Store.Scan(start, end, func(k, _ []byte) (bool, error) {
		all = append(all, lastNumber(k))
		return true, nil
	})
	return all, err
}
