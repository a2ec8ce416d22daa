package store

import "bytes"

// Prefix is the first byte of a key. It names the package that owns the key and documents the rest of it.
type Prefix byte

// The prefixes of the broker's store. The ledger's and the audit trail's stores have one owner each, which may
// use any first byte but 0, under which the store keeps its own keys.
const (
	prefixFormat  Prefix = 0
	Accounts      Prefix = 'a' // auth/managed under 'r': users, roles and bans; node under 'k': the identity provider's keys
	Sessions      Prefix = 's' // broker: sessions, their subscriptions, wills and QoS 2 state
	Queues        Prefix = 'q' // broker/queue: messages
	QueueCursors  Prefix = 'c' // broker/queue: how far each queue has got
	Devices       Prefix = 'd' // broker: where the devices behind a session are
	QueueBodies   Prefix = 'b' // broker/queue: messages that many queues share
	Groups        Prefix = 'g' // broker/share
	Retained      Prefix = 'r' // broker/retain
	Repeats       Prefix = 'o' // broker/once
	LedgerJournal Prefix = 'j' // ledger: ops that wait for a block
	Gateway       Prefix = 'w' // gateway: the relay's cursor
	Mesh          Prefix = 'm' // mesh
	Roaming       Prefix = 'v' // roaming: the sessions, wills and groups of the member's other nodes
	SignedLogs    Prefix = 'l' // logstore
	Entities      Prefix = 'e' // entity: context entities, their subscriptions and queued notifications
	Private       Prefix = 'p' // private: values, and the names of files
	Aliases       Prefix = 'n' // private/alias
	Forgetting    Prefix = 'f' // private/forget: the orders that a node has yet to carry out
	NodeClock     Prefix = 't' // node: the state of sys/clock, under this byte alone
)

// Key joins the prefix and parts into a new key.
func (p Prefix) Key(parts ...string) []byte {
	size := 1
	for _, part := range parts {
		size += len(part)
	}
	key := append(make([]byte, 0, size), byte(p))
	for _, part := range parts {
		key = append(key, part...)
	}
	return key
}

// PrefixEnd is the first key after all that start with prefix, or nil if there is none.
func PrefixEnd(prefix []byte) []byte {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			end := bytes.Clone(prefix[:i+1])
			end[i]++
			return end
		}
	}
	return nil
}
