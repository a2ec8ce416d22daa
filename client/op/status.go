package op

// LedgerStatus is how the ledger stands on one node.
type LedgerStatus struct {
	Network    string     `json:"network"`
	Rules      int        `json:"rules"` // the version in force
	Height     int64      `json:"height"`
	Seq        uint64     `json:"seq"`
	AppHash    Hash       `json:"app_hash"`
	Quorum     bool       `json:"quorum"`      // more than two thirds of the power is in reach, and it is not stalled
	CatchingUp bool       `json:"catching_up"` // it is fetching blocks, or looking for a peer that has them
	Validator  bool       `json:"validator"`
	Listed     bool       `json:"listed"` // the directory has this node, with this key
	Members    int        `json:"members"`
	Survives   int        `json:"survives"` // how many members can fail or lie
	Peers      int        `json:"peers"`    // connected for consensus
	Waiting    int64      `json:"waiting"`  // ops in this node's journal
	Evidence   []Evidence `json:"evidence"`
	Failure    string     `json:"failure,omitempty"` // why the ledger has stopped on this node
	Stalled    string     `json:"stalled,omitempty"` // why a block that is due has not come; it ends without a restart
	Clock      string     `json:"clock,omitempty"`   // how this node's clock disagrees with the ledger's time
	Trust      string     `json:"trust,omitempty"`   // HEIGHT:HASH of a recent block, for --trust

	// KeyDiffers is set if the directory lists this node with another key, as it does between a rekey and the restart.
	KeyDiffers bool `json:"key_differs,omitempty"`

	Incompatible []Incompatible `json:"incompatible,omitempty"`
	Links        []LinkStatus   `json:"links,omitempty"`
	Upgrade      *Upgrade       `json:"upgrade,omitempty"`   // nil unless this node or a validator can run newer rules
	RulesSince   int64          `json:"rules_since"`         // the first height under the rules in force
	NewestRules  int            `json:"newest_rules"`        // that this node can run
	PrunedTo     uint64         `json:"pruned_to,omitempty"` // this node has no events up to this seq
}

// Upgrade is how the vote for the next version of the rules stands. Only members that have a validator vote.
type Upgrade struct {
	Rules    int      `json:"rules"`
	Voted    []string `json:"voted"`     // members
	NotVoted []string `json:"not_voted"` // members
	Needed   int      `json:"needed"`    // votes; 0 in a network of one member
	NotReady []string `json:"not_ready"` // validators that have not said that they can run those rules
}

// Incompatible is a node that this one cannot run a ledger with.
type Incompatible struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// Evidence records that a validator signed two different votes at one height.
type Evidence struct {
	Member string `json:"member"`
	Node   string `json:"node"`
	Height int64  `json:"height"`
	Time   Time   `json:"time"`
}
