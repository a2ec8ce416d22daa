package machine

// The way of an op through the machine: its place in its node's order, its actor, its op_id, then its effect.

import (
	"time"

	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// retryTime has a minute to spare, because a signer's clock runs ahead of the block's time. An op_id is remembered
// for as long as a signature can be valid, which is what stops a replay.
const retryTime = op.Duration(op.RetryTime + time.Minute)

// maxSweeps is how many blocks' op_ids one block forgets.
const maxSweeps = 4

// job is a request on its way.
type job struct {
	Request
	refusal *op.Refusal
	checked *op.PublicKey // the key that the batch tried its signature against
	genuine bool          // and what it found
}

// take runs those of a pack's ops that are next in their node's order.
func (r *run) take(pack Pack) {
	node := pack.Sender(r.State.Directory)
	if node == nil {
		return
	}
	next := row.NextOp(r.w, pack.Node, pack.Epoch)
	if pack.End() <= next {
		return
	}
	taken := Taken{Node: pack.Node, Epoch: pack.Epoch, First: next}
	if pack.First <= next && r.work < maxBlockWork {
		taken.Verdicts = r.runAll(node, pack.Entries[next-pack.First:])
		next += uint64(len(taken.Verdicts))
		r.w.Set(row.Counters.Key().Name(pack.Node).Number(pack.Epoch), row.Key{}.Number(next))
	}
	taken.Short = next < pack.End()
	r.Taken = append(r.Taken, taken)
}

func (r *run) runAll(node *op.Node, entries [][]byte) []row.Verdict {
	jobs := make([]job, len(entries))
	for i, entry := range entries {
		jobs[i].Request, jobs[i].refusal = ReadEntry(entry, node.Member)
	}
	r.checkSignatures(jobs)
	verdicts := make([]row.Verdict, 0, len(jobs))
	for i := 0; i < len(jobs) && r.work < maxBlockWork; i++ {
		// An earlier op of this pack may have removed or rekeyed its node.
		if now := r.State.Directory.Node(node.Name); now == nil || now.Key != node.Key {
			break
		}
		before := r.work
		verdict := r.runOne(node, &jobs[i])
		r.work += len(entries[i])
		r.State.Used[node.Member] += int64(r.work - before)
		r.note(entries[i], verdict.Code)
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

// checkSignatures verifies the signed ops together, which takes half the time of doing so one by one.
func (r *run) checkSignatures(jobs []job) {
	options := &voi.Options{Verify: voi.VerifyOptionsZIP_215}
	batch, keys := voi.NewBatchVerifier(), map[op.PublicKey]*voi.ExpandedPublicKey{}
	var added []*job
	for i := range jobs {
		j := &jobs[i]
		if j.refusal != nil || j.signed == nil || r.actor(j.Actor).Key == nil {
			continue
		}
		j.checked = r.actor(j.Actor).Key
		if keys[*j.checked] == nil {
			keys[*j.checked], _ = voi.NewExpandedPublicKey(j.checked[:]) // Only sound keys are registered.
		}
		batch.AddExpandedWithOptions(keys[*j.checked], j.signed.Input, j.signed.Signature, options)
		added = append(added, j)
	}
	if len(added) == 0 {
		return
	}
	// The batch draws random weights. Under ZIP-215 its answers are those of single checks, whatever it draws.
	_, genuine := batch.Verify(nil)
	for i, j := range added {
		j.genuine = genuine[i]
	}
}

func (r *run) runOne(node *op.Node, j *job) row.Verdict {
	refusal := j.refusal
	if refusal == nil {
		refusal = r.authenticate(j)
	}
	if refusal != nil {
		return verdict(j.OpID, 0, refusal)
	}
	body := j.object.Without("op_id").JSON()
	var key row.Key
	var digest op.Hash
	if j.OpID != "" {
		key, digest = row.RetryKey(j.Actor, j.OpID), canon.Digest("waybill/op/1", []byte(j.Op.Op), []byte(j.Asset), body)
		first, found := row.GetRetry(r.w, key, r.State.Time)
		if found && j.signed != nil && j.signed.Expires > first.Until {
			first.Until = j.signed.Expires // or anyone could replay this later signature once the op_id was forgotten
			r.remember(key, first)
		}
		if found && first.Digest == digest {
			return first.Verdict
		} else if found {
			return verdict(j.OpID, 0, op.Refuse(op.OpIDConflict, "%s used this op_id for another op within the last day: choose a new one", j.Actor))
		}
	}
	if Capped(j.Op.Op) && r.State.UsedBy(node.Member, r.State.Time) >= r.genesis.DailyBytes {
		return verdict(j.OpID, 0, OverCap(node.Member, r.genesis.DailyBytes))
	}
	var seq uint64
	if onDirectory(j.Op.Op) {
		refusal = r.administer(node, &j.Request, body)
	} else {
		seq, refusal = r.changeAsset(node, &j.Request, body)
	}
	v := verdict(j.OpID, seq, refusal)
	if key != nil {
		r.remember(key, row.Retry{Until: r.State.Time.Add(retryTime), Digest: digest, Verdict: v})
	}
	return v
}

// remember keeps an op_id for at most retryTime from now.
func (r *run) remember(key row.Key, retry row.Retry) {
	r.w.Set(key, retry.Encode())
	r.retries = append(r.retries, key...)
}

func verdict(opID string, seq uint64, refusal *op.Refusal) row.Verdict {
	if refusal != nil {
		return row.Verdict{Code: refusal.Code, Detail: refusal.Detail, OpID: opID}
	}
	return row.Verdict{Seq: seq, OpID: opID}
}

// authenticate decides whether an op is its actor's. The directory is run by nodes' admins, whatever keys they have.
func (r *run) authenticate(j *job) *op.Refusal {
	if onDirectory(j.Op.Op) {
		return nil
	}
	info, now := r.actor(j.Actor), r.State.Time
	switch s := j.signed; {
	case info.Revoked:
		return op.Refuse(op.Unauthenticated, "%s was revoked: an admin must register it again", j.Actor)
	case s == nil && info.Key != nil:
		return op.Refuse(op.Unauthenticated, "%s has a registered key, so its ops must be signed with that", j.Actor)
	case s == nil:
		return nil
	case info.Key == nil || r.State.Directory.Member(j.Actor.Member()) == nil:
		return op.Refuse(op.Unauthenticated, "%s has no registered key", j.Actor)
	case info.Key == j.checked && !j.genuine, info.Key != j.checked && !info.Key.Verify(s.Input, s.Signature):
		return op.Refuse(op.Unauthenticated, "the signature is not that of %s", j.Actor)
	case s.Network != r.genesis.Network:
		return op.Refuse(op.Unauthenticated, "it is signed for the network %s, and this is %s", canon.Quote(s.Network), r.genesis.Network)
	case s.Expires <= now:
		return op.Refuse(op.Unauthenticated, "the signature expired at %s: sign it again", s.Expires)
	case s.Expires > now.Add(retryTime):
		return op.Refuse(op.Invalid, "exp may be at most 24 hours ahead")
	}
	return nil
}

// forgetRetries deletes op_ids whose day is over. Nothing reads them by then, so the app hash stays as it is.
func (r *run) forgetRetries() {
	s, sweeps := r.State, 0
	if s.Time < s.Swept {
		return
	}
	from := row.Key{}.Number(uint64(s.Swept))
	s.Swept = s.Time.Add(retryTime)
	r.w.Scan(row.RetrySweep.Key(), from, func(rest, keys []byte) bool {
		if at := op.Time(row.Number(rest)); at > s.Time || sweeps == maxSweeps {
			s.Swept = at
			return false
		}
		for ; len(keys) >= row.RetryKeySize; keys = keys[row.RetryKeySize:] {
			if _, usedAgain := row.GetRetry(r.w, keys[:row.RetryKeySize], s.Time); !usedAgain {
				r.w.Delete(keys[:row.RetryKeySize])
			}
		}
		r.w.Delete(row.RetrySweep.Key().Bytes(rest))
		sweeps++
		return true
	})
}
