package machine

// Atomic batches. A batch is one entry of a pack, whose body holds the entries of its ops:
//
//	(length | entry)...
//
// The ops are first tried on a copy of the run whose writes go nowhere. Only if all succeed are they run for good. So no
// op has to know how to undo itself.

import (
	"maps"
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
	"github.com/waybill-broker/waybill/internal/record"
)

// Atomic names the entry of a batch. It is no op that a client can send.
const Atomic op.Name = "atomic"

// Batch returns the entry that runs these entries, which must be ops on assets, atomically.
func (rules *Rules) Batch(entries [][]byte) ([]byte, *op.Refusal) {
	if !rules.atomicBatches {
		return nil, op.Refuse(op.Invalid, "atomic batches need rules 2: have the members run waybill network upgrade")
	}
	e := Entry{Op: Atomic}
	for _, entry := range entries {
		e.Body = record.AppendBytes(e.Body, entry)
	}
	if _, refusal := readBatch(e.Body); refusal != nil {
		return nil, refusal
	}
	return e.Append(nil), nil
}

func readBatch(body []byte) (entries [][]byte, _ *op.Refusal) {
	in := record.NewReader(body)
	for in.Len() > 0 && in.Err() == nil && len(entries) <= op.MaxAtomicOps {
		entries = append(entries, in.Bytes())
	}
	switch {
	case len(entries) > op.MaxAtomicOps || len(body) > op.MaxAtomicBytes:
		return nil, op.Refuse(op.TooLarge, "an atomic batch has at most %d ops and %d bytes: split it", op.MaxAtomicOps, op.MaxAtomicBytes)
	case len(entries) == 0 || in.Err() != nil:
		return nil, op.Refuse(op.Invalid, "the node's batch is malformed")
	}
	return entries, nil
}

// Abort is the refusal for the other ops of a batch in which the op at an index was refused.
func Abort(index int, code op.Code) *op.Refusal {
	return op.Refuse(op.Aborted, "op %d of the atomic batch was refused as %s, so none took effect", index+1, code)
}

// addBatch keeps the verdicts of a batch's ops, and returns the one that stands for the batch.
func (t *PackResult) addBatch(index int, verdicts []row.Verdict) row.Verdict {
	if t.Batches == nil {
		t.Batches = map[int][]row.Verdict{}
	}
	t.Batches[index] = verdicts
	if slices.ContainsFunc(verdicts, func(v row.Verdict) bool { return v.Code != "" }) {
		return row.Verdict{Code: op.Aborted}
	}
	return row.Verdict{}
}

// runAtomic returns a verdict for each entry.
func (r *run) runAtomic(node *op.Node, entries [][]byte) []row.Verdict {
	jobs := r.readJobs(node, entries)
	r.work += len(jobs) * r.rules.costs.op
	trial := r.newTrial()
	for i := range jobs {
		j := &jobs[i]
		switch {
		case j.refusal == nil && (j.batch != nil || !j.rule.onAsset):
			j.refusal = op.Refuse(op.Invalid, "an atomic batch holds only ops on assets")
		case j.refusal == nil && trial.full():
			j.refusal = op.Refuse(op.TooLarge, "the batch takes more work than fits a block: split it")
		}
		if v := trial.runOp(node, j); v.Code != "" {
			r.work += trial.work + trial.freeWork
			return r.abort(node, jobs, i, v, trial)
		}
	}
	// The trial takes the block's time, but the member pays only for the run that stores something.
	r.freeWork += trial.work + trial.freeWork
	verdicts := make([]row.Verdict, len(jobs))
	for i := range jobs {
		verdicts[i] = r.runOp(node, &jobs[i])
	}
	return verdicts
}

// abort gives the verdicts of a batch whose op at an index was refused, and remembers them. The refused op uses up its
// op_id as it would alone. The others can be sent again, but a signed one only by the member that carried the batch:
// it stands in a block, and whoever reads it there must not be able to run it alone.
func (r *run) abort(node *op.Node, jobs []job, refused int, cause row.Verdict, trial *run) []row.Verdict {
	verdicts, aborted, now := make([]row.Verdict, len(jobs)), Abort(refused, cause.Code), r.State.Time
	for i := range jobs {
		j := &jobs[i]
		if verdicts[i] = verdict(j.OpID, 0, aborted); i == refused {
			verdicts[i] = cause
		}
		if j.signed != nil && i > refused {
			r.work += r.rules.costs.signedOp
		}
		r.bindToCarrier(node, j)
		if cause.Code == op.Overloaded || j.OpID == "" || j.refusal != nil || j.batch != nil || r.checkCarrier(node, j) != nil || r.authenticate(j) != nil {
			continue
		}
		key := row.RetryKey(j.Actor, j.OpID)
		retry := row.Retry{Until: now.Add(retryTime), Digest: j.digest(j.object.Without("op_id").JSON()), Verdict: verdicts[i]}
		if first, found := r.firstVerdict(j, key, retry.Digest); found {
			verdicts[i] = first // Its op_id was settled before this batch.
			continue
		}
		if tried, _ := row.GetRetry(trial.w, key, now); i != refused || tried.Code == cause.Code {
			r.remember(key, retry)
		}
	}
	return verdicts
}

// newTrial returns a run that starts where r stands, and changes nothing of r. It may run only ops on assets.
func (r *run) newTrial() *run {
	state := *r.State
	trial := r.newRun(&trialWriter{Writer: r.w, values: map[string][]byte{}}, &state)
	trial.outer, trial.payer, trial.actors = r, r.payer, r.actors
	trial.compiled = maps.Clone(r.compiled)
	return trial
}

// trialWriter keeps its writes to itself. Its scans see none of them.
type trialWriter struct {
	row.Writer
	values map[string][]byte // nil is deleted
}

func (w *trialWriter) Get(key row.Key) []byte {
	if value, changed := w.values[string(key)]; changed {
		return value
	}
	return w.Writer.Get(key)
}

func (w *trialWriter) Set(key row.Key, value []byte) { w.values[string(key)] = value }

func (w *trialWriter) Delete(key row.Key) { w.values[string(key)] = nil }
