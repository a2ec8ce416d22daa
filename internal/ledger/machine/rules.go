package machine

// The versions of the rules. Each is a table, in a file of its own: rules1.go, rules2.go.
//
// To add an op, write its function in a file and name it in the newest table. To add a field, add it to that op's
// entry, and to parse.Syntax.set if the op is on an asset. Older tables refuse both, whatever the client's types hold.
// To add rows to the state, see row.Table.Hashed.

import (
	"slices"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/ledger/machine/asset"
	"github.com/waybill-broker/waybill/internal/ledger/machine/parse"
)

// Rules is one version of what the machine takes, refuses and charges. It is never changed once it is built.
type Rules struct {
	version int
	ops     map[op.Name]*opRule
	syntax  parse.Syntax
	limits  limits
	costs   costs

	// migrate turns the state of the version before into this version's.
	migrate func(r *run, lastChanges []Change)

	hashesAllState  bool // the app hash covers all of the present state
	chargesAllBytes bool // every byte in a block counts against some member's daily cap
	metersModels    bool // compiling a model, and comparing long numbers, are charged
	bindsRefusedOps bool // see bindToCarrier
	fullEvents      bool // an event holds its asset's type, state and holder, and its actor's signature
	ordersEpochs    bool // see Pack.Superseded
	atomicBatches   bool // an entry may be an Atomic batch
}

// opRule is one op.
type opRule struct {
	// fields lists what its body may hold. An op that is not on an asset lists nested fields too, as dotted paths.
	fields []string
	// run carries it out, and returns the seq of its event or 0. With a refusal it must have changed nothing.
	run func(r *run, node *op.Node, q *Request, body []byte) (uint64, *op.Refusal)

	maxBodyBytes int // if it is not that of the syntax

	onAsset   bool // its subject is an asset, and its actor may sign it
	adminOnly bool
	uncapped  bool // it is taken even after its member has used up the day's bytes
}

type limits struct {
	// A block takes ops until it has done blockWork, and those left over are sent again. This bounds its time and
	// memory even if each small op rewrites a large asset or runs a costly schema.
	blockWork  int
	expiries   int // deadlines that one block acts on unasked; their events bring about the next block
	dataBytes  int // of an asset
	services   int // of an actor
	validators int
	modelWork  int // of compiling one model, if models are metered
}

// costs are in units of work. Writing a byte is one unit, which takes about 30 ns.
type costs struct {
	transaction int // besides its bytes
	op          int // besides its bytes
	signedOp    int // checking an actor's signature
	signature   int // checking a card or a member's order
	schemaStep  int
	putModel    int
	// freeCompiling is how much compiling a member may cause in a block before it counts against its daily cap.
	// A member that sends one op at a time would otherwise pay for its model with each.
	freeCompiling int
}

var versions = [op.Rules + 1]*Rules{1: rules1().build(), 2: rules2().build()}

// RulesOf is a version from 1 to op.Rules.
func RulesOf(version int) *Rules { return versions[version] }

func (rules *Rules) build() *Rules {
	rules.syntax.Ops = map[op.Name][]string{}
	for name, rule := range rules.ops {
		if rule.onAsset {
			rules.syntax.Ops[name] = rule.fields
		}
	}
	return rules
}

// assetOp is an op that changes one asset, and makes one event.
func assetOp(change asset.Change, fields ...string) *opRule {
	return &opRule{
		onAsset: true, fields: slices.Concat(fields, []string{"op_id", "if_version", "message"}),
		run: func(r *run, node *op.Node, q *Request, body []byte) (uint64, *op.Refusal) {
			return r.changeAsset(node, q, body, change)
		},
	}
}

// adminOp is an admin's op that makes no event, and whose body is a T.
func adminOp[T any](apply func(r *run, node *op.Node, subject string, body T) *op.Refusal, fields ...string) *opRule {
	return &opRule{
		adminOnly: true, fields: fields,
		run: func(r *run, node *op.Node, q *Request, body []byte) (uint64, *op.Refusal) {
			decoded, refusal := decode[T](q, body)
			if refusal != nil {
				return 0, refusal
			}
			return 0, apply(r, node, q.Asset, decoded)
		},
	}
}

// with adds fields to an op.
func (rule *opRule) with(fields ...string) *opRule {
	rule.fields = slices.Concat(rule.fields, fields)
	return rule
}

// decode reads a body into a type that may have more fields than the op's rule allows.
func decode[T any](q *Request, body []byte) (decoded T, _ *op.Refusal) {
	if unknown := parse.UnknownField(q.object.Without("op_id"), q.rule.fields); unknown != "" {
		return decoded, op.Refuse(op.Invalid, "unknown field %s%s", unknown, upgradeHint(q.rules.version < op.Rules))
	}
	decoded, err := canon.Decode[T](body)
	if err != nil {
		return decoded, op.Refuse(op.Invalid, "%.300s", err.Error())
	}
	return decoded, nil
}

func upgradeHint(newerRulesExist bool) string {
	if newerRulesExist {
		return " under the rules in force: if newer rules have it, the members must first run waybill network upgrade"
	}
	return ""
}

// cardFields lists a field that holds a card, and the card's own.
func cardFields(name string) []string {
	paths := []string{name}
	for _, field := range []string{
		"format", "member", "member_key", "node", "key", "mesh", "consensus", "follower", "member_signature", "node_signature",
	} {
		paths = append(paths, name+"."+field)
	}
	return paths
}
