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

	MaxContents      = 10_000    // the assets in a container, at all levels; each gets an event when the container moves
	MaxContentsBytes = 8 << 20   // their data
	MaxNesting       = 16        // levels of assets inside each other, counting the outermost
	MaxAtomicOps     = 1000      // of an atomic batch
	MaxAtomicBytes   = 240 << 10 // all of its ops

	// RetryTime is how long an op_id is remembered, and so how far ahead a signed op may expire.
	RetryTime = 24 * time.Hour
)
