package config

import (
	"strings"
	"time"
)

// Replication makes the directory one of a node's replicas.
type Replication struct {
	// The address for the other replicas, usually on port 7885.
	Listen string `yaml:"listen"`
	// How long wills wait after a failover, for clients to reconnect.
	WillGrace time.Duration `yaml:"will_grace"`
}

func (c *Config) checkReplication() error {
	if strings.HasSuffix(c.Replication.Listen, ":0") {
		return c.Errorf("replication.listen", "the other replicas remember this port, so it cannot be 0: choose one, such as 7885")
	}
	return nil
}
