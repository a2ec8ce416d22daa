package config

import "errors"

// Mesh says how this node links to others, and what crosses between members.
type Mesh struct {
	// The strategy for routing between nodes.
	Routing string `yaml:"routing" oneof:"events subscriptions both auto"`
	// With `member`, a session follows its client between the member's nodes.
	Sessions string `yaml:"sessions" oneof:"node member"`
	// How this node dials. It accepts both.
	Transport string `yaml:"transport" oneof:"tcp quic"`
	// Further addresses at which peers can reach `listen.mesh`.
	Advertise []string `yaml:"advertise"`
	// What other members may receive.
	Export []Export `yaml:"export"`
	// What this node accepts from other members.
	Import []Import `yaml:"import"`
	// Topic filters that never leave this node.
	Local []string `yaml:"local"`
}

// Export lets topics leave for other members. "*" is every member.
type Export struct {
	// Topic filters.
	Topics []string `yaml:"topics"`
	// The recipients; "*" is all.
	Members []string `yaml:"members"`
}

// Import lets other members' topics in, with Prefix put before them.
type Import struct {
	// Topic filters.
	Topics []string `yaml:"topics"`
	// The senders.
	Members []string `yaml:"members"`
	// Levels to put before each topic.
	Prefix string `yaml:"prefix"`
}

// maxAdvertised leaves room, among the addresses that a link can carry, for that of the listener.
const maxAdvertised = 7

func (c *Config) checkMesh() error {
	var errs []error
	for i, address := range c.Mesh.Advertise {
		if err := checkAddress(address); err != nil {
			errs = append(errs, c.Errorf(Item("mesh.advertise", i), "%w", err))
		}
	}
	if len(c.Mesh.Advertise) > maxAdvertised {
		errs = append(errs, c.Errorf("mesh.advertise", "peers are told at most %d addresses: remove some", maxAdvertised))
	}
	return errors.Join(errs...)
}
