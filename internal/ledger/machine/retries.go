package machine

// What the ledger remembers so that no op takes effect twice, or long after it was refused.

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

const (
	// clockSkew is how far a signer's clock may run ahead of the block's time.
	clockSkew = op.Duration(time.Minute)
	// retryTime is how long an op_id is remembered: as long as a signature can be valid, which is what stops a replay.
	retryTime = op.Duration(24*time.Hour) + clockSkew
	// maxBindTime is how long a refused op whose exp lies too far ahead is remembered.
	maxBindTime = 3650 * retryTime
	// maxSweeps is how many blocks' op_ids one block forgets.
	maxSweeps = 4
)

// firstVerdict answers an op whose op_id is remembered.
func (r *run) firstVerdict(j *job, key row.Key, digest op.Hash) (row.Verdict, bool) {
	first, found := row.GetRetry(r.w, key, r.State.Time)
	if !found || first.Code == op.Aborted {
		return row.Verdict{}, false
	}
	first.OpID = j.OpID
	if j.signed != nil && j.signed.Expires > first.Until {
		first.Until = j.signed.Expires // or anyone could replay this later signature once the op_id was forgotten
		r.remember(key, first)
	}
	if first.Digest != digest {
		return verdict(j.OpID, 0, op.Refuse(op.OpIDConflict, "%s used this op_id for another op within the last day: choose a new one", j.Actor)), true
	}
	return first.Verdict, true
}

// bindToCarrier is for a signed op that was refused without using up its op_id. It stands in a block for all to see,
// and the reason may pass: a cap ends at midnight, a key gets registered. Only the member that carried it may try again.
func (r *run) bindToCarrier(node *op.Node, j *job) {
	now := r.State.Time
	if !r.rules.bindsRefusedOps || j.signed == nil || j.signed.Expires <= now {
		return
	}
	key := signatureKey(j)
	if _, bound := row.GetRetry(r.w, key, now); !bound {
		r.remember(key, row.Retry{Until: min(j.signed.Expires, now.Add(maxBindTime)), Digest: sha256.Sum256([]byte(node.Member))})
	}
}

// checkCarrier refuses a signed op that is bound to another member.
func (r *run) checkCarrier(node *op.Node, j *job) *op.Refusal {
	if !r.rules.bindsRefusedOps || j.signed == nil || j.signed.Expires == 0 {
		return nil
	}
	first, bound := row.GetRetry(r.w, signatureKey(j), r.State.Time)
	if bound && first.Digest != sha256.Sum256([]byte(node.Member)) {
		return op.Refuse(op.Unauthenticated, "this signature was refused when another member carried it: sign the op again, with another exp")
	}
	return nil
}

func signatureKey(j *job) row.Key {
	sum := canon.Digest("waybill/signature/2", j.signed.Input, j.signed.Signature)
	return row.Retries.Key().Bytes(sum[:row.RetryKeySize-1])
}

// remember keeps a retry until its time, and for at least retryTime on the disk.
func (r *run) remember(key row.Key, retry row.Retry) {
	r.w.Set(key, retry.Encode())
	forget := max(retry.Until, r.State.Time.Add(retryTime))
	if r.rules.hashesAllState {
		r.retries[forget] = retry.AppendListed(r.retries[forget], key)
	} else {
		r.retries[forget] = append(r.retries[forget], key...)
	}
}

func (r *run) retryLists() row.Key {
	if r.rules.hashesAllState {
		return row.RetryLists.Key()
	}
	return row.RetrySweep.Key()
}

func (r *run) storeRetries() {
	for forget, list := range r.retries {
		r.w.Set(r.retryLists().Number(uint64(forget)).Number(uint64(r.State.Height)), list)
	}
}

// forgetRetries deletes op_ids whose day is over. Nothing reads them by then.
func (r *run) forgetRetries() {
	s, sweeps := r.State, 0
	if s.Time < s.Swept {
		return
	}
	from := row.Key{}.Number(uint64(s.Swept))
	s.Swept = s.Time.Add(retryTime)
	r.w.Scan(r.retryLists(), from, func(rest, list []byte) bool {
		if at := op.Time(row.Number(rest)); at > s.Time || sweeps == maxSweeps+len(r.retries) {
			s.Swept = min(s.Swept, at)
			return false
		}
		r.forgetList(r.retryLists().Bytes(rest), list)
		sweeps++
		return true
	})
}

func (r *run) forgetList(listKey row.Key, list []byte) {
	forget := func(key row.Key, _ row.Retry) {
		if _, usedAgain := row.GetRetry(r.w, key, r.State.Time); !usedAgain {
			r.w.Delete(key)
		}
	}
	if !r.rules.hashesAllState {
		for key := range slices.Chunk(list, row.RetryKeySize) {
			forget(key, row.Retry{})
		}
	} else if err := row.EachListed(list, forget); err != nil {
		r.w.Fail(listKey, err)
	}
	r.w.Delete(listKey)
}
