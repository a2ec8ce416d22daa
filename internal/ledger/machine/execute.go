package machine

// This file executes the ops of a pack. It checks each op's place in its node's order, its actor and its op_id, and then
// applies it.

import (
	voi "github.com/oasisprotocol/curve25519-voi/primitives/ed25519"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/row"
)

// job is a request that is being executed, with what has been found out about it.
type job struct {
	Request
	refusal        *op.Refusal
	checkedKey     *op.PublicKey // the key that the batch tried its signature against
	validSignature bool          // whether it was valid under that key
}

// applyPack runs those of a pack's ops that are next in their node's order. It reports whether the pack held any.
func (r *run) applyPack(pack Pack, size int) bool {
	node := pack.Sender(r.State.Directory)
	if node == nil || pack.Switches != 0 && !r.rules.ordersEpochs {
		return false
	}
	next, current := row.NextOp(r.w, pack.Node, pack.Epoch), row.GetCurrentEpoch(r.w, pack.Node)
	if pack.End() <= next || pack.Superseded(current) {
		return false
	}
	result, isNext := PackResult{Node: pack.Node, Epoch: pack.Epoch, First: next}, pack.First <= next
	if isNext && !r.full() {
		entries := pack.Entries[next-pack.First:]
		r.runEntries(node, entries, &result)
		for _, entry := range entries[:len(result.Verdicts)] {
			size -= len(entry) // It has been charged with its op.
		}
		next += uint64(len(result.Verdicts))
		r.w.Set(row.Counters.Key().Name(pack.Node).Number(pack.Epoch), row.Key{}.Number(next))
		if r.rules.ordersEpochs && !pack.IsSignal() && pack.Epoch != current.Epoch {
			row.SetCurrentEpoch(r.w, pack.Node, row.CurrentEpoch{Epoch: pack.Epoch, Switches: current.Switches + 1})
		}
	}
	if isNext && r.rules.chargesAllBytes {
		r.State.Used[node.Member] += int64(size + r.rules.costs.transaction)
	}
	result.Incomplete = next < pack.End()
	r.Packs = append(r.Packs, result)
	return isNext
}

func (r *run) runEntries(node *op.Node, entries [][]byte, result *PackResult) {
	jobs := r.readJobs(node, entries)
	result.Verdicts = make([]row.Verdict, 0, len(jobs))
	for i := 0; i < len(jobs) && !r.full(); i++ {
		// An earlier op of this pack may have removed or rekeyed its node.
		if now := r.State.Directory.Node(node.Name); now == nil || now.Key != node.Key {
			break
		}
		before := r.work
		r.payer = node.Member
		var verdict row.Verdict
		if batch := jobs[i].batch; batch != nil {
			verdict = result.addBatch(i, r.runAtomic(node, batch))
		} else {
			verdict = r.runOp(node, &jobs[i])
		}
		r.work += len(entries[i]) + r.rules.costs.op
		r.State.Used[node.Member] += int64(r.work - before)
		r.hashVerdict(entries[i], verdict.Code)
		result.Verdicts = append(result.Verdicts, verdict)
	}
}

func (r *run) readJobs(node *op.Node, entries [][]byte) []job {
	jobs := make([]job, len(entries))
	for i, entry := range entries {
		jobs[i].Request, jobs[i].refusal = r.rules.ReadEntry(entry, node.Member)
	}
	r.checkSignatures(jobs)
	return jobs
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
		j.checkedKey = r.actor(j.Actor).Key
		if keys[*j.checkedKey] == nil {
			keys[*j.checkedKey], _ = voi.NewExpandedPublicKey(j.checkedKey[:]) // Only sound keys are registered.
		}
		batch.AddExpandedWithOptions(keys[*j.checkedKey], j.signed.Input, j.signed.Signature, options)
		added = append(added, j)
	}
	if len(added) == 0 {
		return
	}
	// The batch draws random weights. Under ZIP-215 its answers are those of single checks, whatever it draws.
	_, validSignature := batch.Verify(nil)
	for i, j := range added {
		j.validSignature = validSignature[i]
	}
}

func (r *run) runOp(node *op.Node, j *job) row.Verdict {
	if j.signed != nil {
		r.work += r.rules.costs.signedOp
	}
	if refusal := r.checkCarrier(node, j); refusal != nil {
		return verdict(j.OpID, 0, refusal)
	}
	if j.refusal != nil {
		// This binds no signature, or any member could spoil an op that it saw on its way by carrying it badly.
		return verdict(j.OpID, 0, j.refusal)
	}
	refusal := r.authenticate(j)
	if refusal != nil {
		r.bindToCarrier(node, j)
		return verdict(j.OpID, 0, refusal)
	}
	body := j.object.Without("op_id").JSON()
	var key row.Key
	var digest op.Hash
	if j.OpID != "" {
		key, digest = row.RetryKey(j.Actor, j.OpID), j.digest(body)
		if first, found := r.firstVerdict(j, key, digest); found {
			return first
		}
	}
	if j.Capped() && r.State.UsedBy(node.Member, r.State.Time) >= r.genesis.DailyBytes {
		r.bindToCarrier(node, j)
		return verdict(j.OpID, 0, OverCap(node.Member, r.genesis.DailyBytes))
	}
	var seq uint64
	if j.rule.adminOnly && !j.entry.Admin {
		refusal = op.Refuse(op.Forbidden, "only an admin may do that: name the user in auth.admins")
	} else {
		seq, refusal = j.rule.run(r, node, &j.Request, body)
	}
	v := verdict(j.OpID, seq, refusal)
	if key != nil {
		r.remember(key, row.Retry{Until: r.State.Time.Add(retryTime), Digest: digest, Verdict: v})
	}
	return v
}

// digest tells a retry of the op from another op with the same op_id.
func (j *job) digest(body []byte) op.Hash {
	return canon.Digest("waybill/op/1", []byte(j.Op.Op), []byte(j.Asset), j.withoutDigests(body))
}

func verdict(opID string, seq uint64, refusal *op.Refusal) row.Verdict {
	if refusal != nil {
		return row.Verdict{Code: refusal.Code, Detail: refusal.Detail, OpID: opID}
	}
	return row.Verdict{Seq: seq, OpID: opID}
}

// authenticate decides whether an op is its actor's. The directory is run by nodes' admins, whatever keys they have.
func (r *run) authenticate(j *job) *op.Refusal {
	if !j.rule.onAsset {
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
	case info.Key == j.checkedKey && !j.validSignature, info.Key != j.checkedKey && !info.Key.Verify(s.Input, s.Signature):
		return op.Refuse(op.Unauthenticated, "the signature is not that of %s", j.Actor)
	case s.Network != r.genesis.Network:
		return op.Refuse(op.Unauthenticated, "it is signed for the network %s, and this is %s", canon.Quote(s.Network), r.genesis.Network)
	case s.Expires <= now:
		return op.Refuse(op.Unauthenticated, "the signature expired at %s: sign it again", s.Expires)
	case s.Expires > now.Add(retryTime):
		return op.Refuse(op.Invalid, "exp may be at most 24 hours ahead")
	case s.NotBefore > now.Add(clockSkew):
		return op.Refuse(op.Unauthenticated, "the signature is not valid before %s", s.NotBefore)
	}
	return nil
}
