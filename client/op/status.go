package op

// LedgerStatus is how the ledger stands on one node.
type LedgerStatus struct {
	Network    string     `json:"network"`
	Height     int64      `json:"height"`
	Seq        uint64     `json:"seq"`
	AppHash    Hash       `json:"app_hash"`
	Quorum     bool       `json:"quorum"`      // more than two thirds of the power is in reach
	CatchingUp bool       `json:"catching_up"` // it is fetching blocks, or looking for a peer that has them
	Validator  bool       `json:"validator"`
	Listed     bool       `json:"listed"` // the directory has this node, with this key
	Members    int        `json:"members"`
	Survives   int        `json:"survives"` // how many members can fail or lie
	Peers      int        `json:"peers"`    // connected for consensus
	Waiting    int64      `json:"waiting"`  // ops in this node's journal
	Evidence   []Evidence `json:"evidence"`
	Failure    string     `json:"failure,omitempty"` // why the ledger has stopped on this node

	Incompatible []Incompatible `json:"incompatible,omitempty"`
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
