package op

import "time"

// The limits of the ledger's newest rules.
const (
	MaxBodyBytes   = 64 << 10         // an op's JSON; many must fit a block
	MaxSignedBytes = 96 << 10         // the same in base64, with a header and a signature
	MaxDataBytes   = 128 << 10        // an asset's data, which is stored again with each event
	MaxDepth       = 32               // arrays and objects inside each other, counting the body
	MaxIDBytes     = 256              // an asset id
	MaxLabelBytes  = 128              // a type, a state, a user, a service or an op_id
	MaxNameBytes   = 63               // a member or a node
	MaxAddressees  = 64               // of one offer
	MaxServices    = 64               // of one actor
	MaxDuration    = 3650 * RetryTime // of an offer, a lease or a waiting update

	// RetryTime is how long an op_id is remembered, and so how far ahead a signed op may expire.
	RetryTime = 24 * time.Hour
)
