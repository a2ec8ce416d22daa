package config

import (
	"strings"
	"time"
)

// Replication makes the directory one of a node's replicas.
type Replication struct {
	Listen string `yaml:"listen"` // for the other replicas; "" is a node without any
	// WillGrace is how long the clients of a replica that has stopped have to reconnect, before their wills are published.
	WillGrace time.Duration `yaml:"will_grace"`
}

func (c *Config) checkReplication() error {
	if strings.HasSuffix(c.Replication.Listen, ":0") {
		return c.Errorf("replication.listen", "the other replicas remember this port, so it cannot be 0: choose one, such as 7885")
	}
	return nil
}
