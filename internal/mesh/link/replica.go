package link

import (
	"crypto/ed25519"
	"crypto/tls"
	"errors"
)

// Replication is the purpose of a connection between two replicas of one node.
const Replication Purpose = "waybill-replication/1"

// ErrOtherNode is the error of a handshake between replicas whose keys differ.
var ErrOtherNode = errors.New("it has another node's key: every replica needs the same node.key")

// ReplicationConfig serves for both ends of such a connection. It takes only a peer that has this node's own key.
func (id *Identity) ReplicationConfig() *tls.Config {
	config := id.tlsConfig(func(key ed25519.PublicKey) bool { return key.Equal(id.key.Public()) }, Replication)
	verify := config.VerifyConnection
	config.VerifyConnection = func(state tls.ConnectionState) error {
		err := verify(state)
		if errors.Is(err, ErrUnknownKey) {
			return ErrOtherNode
		}
		return err
	}
	return config
}
