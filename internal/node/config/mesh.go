package config

import "errors"

// Mesh says how this node links to others, and what crosses between members.
type Mesh struct {
	Routing   string   `yaml:"routing" oneof:"events subscriptions both auto"`
	Sessions  string   `yaml:"sessions" oneof:"node member"`
	Transport string   `yaml:"transport" oneof:"tcp quic"`
	Advertise []string `yaml:"advertise"` // further addresses at which peers can reach listen.mesh
	Export    []Export `yaml:"export"`
	Import    []Import `yaml:"import"`
	Local     []string `yaml:"local"`
}

// Export lets topics leave for other members. "*" is every member.
type Export struct {
	Topics  []string `yaml:"topics"`
	Members []string `yaml:"members"`
}

// Import lets other members' topics in, with Prefix put before them.
type Import struct {
	Topics  []string `yaml:"topics"`
	Members []string `yaml:"members"`
	Prefix  string   `yaml:"prefix"`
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
