package audit

// This file trims the trail to audit.max_size and audit.max_age.

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"time"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/siglog"
	"github.com/waybill-broker/waybill/internal/store"
	"github.com/waybill-broker/waybill/internal/store/logstore"
)

const (
	// Trims are about this fraction of a limit apart, or a minute.
	trimFraction = 32
	// lowDiskSize is what the trail may hold however full the disk is.
	lowDiskSize = 1 << 20
	// trimNoteInterval is the least time between two reports that records were trimmed before their age.
	trimNoteInterval = time.Minute
	// After a trim, sweepKeysPerRecord terms are checked for each record that it removed, and at least minSweepKeys.
	sweepKeysPerRecord = 4
	minSweepKeys       = 4096
)

// retainer is the state of trimming.
type retainer struct {
	oldest       summary     // the first entry held; zero if it must be read
	oldestAt     mqtt.Millis // when that was written, in node time
	lowDisk      uint64      // the size at which the disk ran low, or 0
	trimmedEarly uint64      // records trimmed by size and not yet reported
	noteDue      mqtt.Millis
	sweepFrom    []byte
	failing      bool

	peopleTrimmed uint64 // the segment before which no person is left
}

// retain trims what is too old or too much. The newest entry always stays.
func (r *Recorder) retain() (err error) {
	state, newest, now := &r.retainer, &r.index.last, r.nodeTime()
	if state.trimmedEarly > 0 && now >= state.noteDue {
		r.reportTrimmed()
	}
	if state.oldest.count == 0 {
		oldest, _, err := r.summaryAfter(0)
		if err != nil {
			return err
		}
		if state.oldestAt, err = r.writtenAt(&oldest); err != nil {
			return err
		}
		state.oldest = oldest
	}
	size := newest.total - state.oldest.total + state.oldest.cost
	r.size.Store(size)
	limit, cutoff := r.sizeLimit(size), mqtt.Millis(math.MinInt64)
	if r.opt.MaxAge > 0 && r.exports.Load() == 0 {
		cutoff = now.Add(-r.opt.MaxAge)
	}
	overdue := state.oldestAt.Add(min(r.opt.MaxAge/trimFraction, time.Minute)) < cutoff
	if size <= limit && !overdue || state.oldest.last == newest.last {
		return nil
	}
	if size > limit {
		limit -= limit / trimFraction
	}
	var through summary
	var early uint64
	err = r.summaries(state.oldest.first()-1, func(s *summary) (bool, error) {
		written, err := r.writtenAt(s)
		if err != nil {
			return false, err
		}
		old := written < cutoff
		if s.last == newest.last || !old && newest.total-s.total+s.cost <= limit {
			return false, nil
		}
		through = *s
		if !old {
			early += s.count
		}
		return true, nil
	})
	if err != nil || through.count == 0 {
		return err
	}
	if err := r.trim(&through); err != nil {
		return err
	}
	trimmed := through.last - state.oldest.first() + 1
	state.oldest, state.trimmedEarly = summary{}, state.trimmedEarly+early
	r.trimPeople(through.segment)
	if err := r.sweep(through.segment, sweepKeysPerRecord*trimmed); err != nil {
		return err
	}
	return r.retain()
}

// sizeLimit is MaxSize, with room for an export to get ahead of the trimming. On a low disk the trail stops growing.
func (r *Recorder) sizeLimit(size uint64) uint64 {
	limit := uint64(math.MaxInt64)
	if r.opt.MaxSize > 0 {
		limit = uint64(r.opt.MaxSize)
	}
	if r.exports.Load() > 0 {
		limit += limit / 8
	}
	if !r.opt.Store.DiskLow() {
		r.retainer.lowDisk = 0
		return limit
	}
	if r.retainer.lowDisk == 0 {
		r.retainer.lowDisk = max(size, lowDiskSize)
	}
	return min(limit, r.retainer.lowDisk)
}

func (r *Recorder) trim(through *summary) error {
	var ended []*logstore.Log
	var cut *logstore.Log
	var seal siglog.Seal
	for _, log := range r.logs.All() {
		switch epoch := log.ID().Epoch; {
		case epoch < through.epoch:
			ended = append(ended, log)
		case epoch == through.epoch:
			var err error
			if seal, err = log.Seal(through.seq); err != nil {
				return err
			}
			cut = log
		}
	}
	eras, err := r.numbers(key(keyEra), key(keyEra, through.last+1))
	if err != nil {
		return err
	}
	return r.opt.Store.UpdateSync(context.Background(), func(batch *store.Batch) {
		for _, log := range ended {
			log.Drop(batch)
		}
		if cut != nil {
			cut.Trim(batch, seal)
		}
		for _, era := range eras {
			batch.Delete(key(keyEra, era))
		}
		batch.DeleteRange(key(keySummary), key(keySummary, through.last+1))
		batch.DeleteRange(key(keyWritten), key(keyWritten, through.last+1))
		batch.DeleteRange(key(keyLost), key(keyLost, through.last+1))
		batch.Set(key(keyTrimmed), binary.BigEndian.AppendUint64(nil, uint64(through.latest)))
	})
}

// sweep goes on round the terms, and deletes those of the segments before this one.
func (r *Recorder) sweep(segment, keys uint64) error {
	from := r.retainer.sweepFrom
	if from == nil {
		from = key(keyTerm)
	}
	r.retainer.sweepFrom = nil
	var stale [][]byte
	left := min(max(keys, minSweepKeys), segmentRecords)
	err := r.opt.Store.Scan(from, key(keyTerm+1), func(k, _ []byte) (bool, error) {
		if lastNumber(k) < segment {
			stale = append(stale, bytes.Clone(k))
		}
		left--
		if left == 0 {
			r.retainer.sweepFrom = bytes.Clone(k)
		}
		return left > 0, nil
	})
	r.opt.Store.Update(func(batch *store.Batch) {
		for _, k := range stale {
			batch.Delete(k)
		}
	})
	return err
}

// reportTrimmed says, in the log and in the trail, that records went before their time.
func (r *Recorder) reportTrimmed() {
	state := &r.retainer
	if state.trimmedEarly == 0 {
		return
	}
	remedy := "raise audit.max_size to keep more"
	if state.lowDisk != 0 {
		remedy = "the disk is nearly full"
	}
	r.opt.Log.Warn("the audit trail is full, and its oldest records were trimmed; "+remedy, "records", state.trimmedEarly)
	r.note(trail.Trimmed, state.trimmedEarly, "the oldest records made room for new ones; "+remedy)
	state.trimmedEarly, state.noteDue = 0, r.nodeTime().Add(trimNoteInterval)
}
