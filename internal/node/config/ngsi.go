package config

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/entity/deliver"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi/wire"
)

// NGSI configures the context broker.
type NGSI struct {
	// Each `HOST`, `HOST:PORT` or CIDR that notifications and providers may use.
	AllowedTargets []string `yaml:"allowed_targets"`
	// Tenants that are shared over MQTT.
	Tenants map[string]NGSITenant `yaml:"tenants"`
	// The memory of all entities, subscriptions and registrations.
	MaxSize Size `yaml:"max_size"`
}

// NGSITenant ties a tenant to the MQTT topics under a prefix.
type NGSITenant struct {
	// The topic prefix to publish its entities under.
	Publish string `yaml:"publish"`
	// The topic prefix to copy them from.
	Mirror string `yaml:"mirror"`
}

// NGSITargets reads ngsi.allowed_targets.
func (c *Config) NGSITargets() (targets deliver.Targets, err error) {
	for i, text := range c.NGSI.AllowedTargets {
		target, parseErr := deliver.ParseTarget(text)
		if parseErr != nil {
			err = errors.Join(err, c.Errorf(Item("ngsi.allowed_targets", i), "%w", parseErr))
		}
		targets = append(targets, target)
	}
	return targets, err
}

// NGSITenants reads ngsi.tenants. Names are in lower case, as those of requests are, and no prefix ends in a slash.
func (c *Config) NGSITenants() (tenants map[string]ngsi.Tenant, err error) {
	tenants = map[string]ngsi.Tenant{}
	var published []string
	for _, written := range slices.Sorted(maps.Keys(c.NGSI.Tenants)) {
		key, given := "ngsi.tenants."+written, c.NGSI.Tenants[written]
		trim := func(prefix string) string { return strings.TrimRight(strings.TrimSpace(prefix), "/") }
		tenant := ngsi.Tenant{Publish: trim(given.Publish), Mirror: trim(given.Mirror)}
		prefix := tenant.Publish + tenant.Mirror
		name, nameErr := wire.ParseTenant(strings.TrimSpace(written))
		_, isRepeated := tenants[name]
		var problem string
		switch {
		case nameErr != nil:
			problem = nameErr.Error()
		case isRepeated:
			problem = "this tenant is named twice: names are read in lower case"
		case name == ngsi.LedgerTenant:
			problem = "this tenant shows the ledger's assets, which every node has: choose another name"
		case (tenant.Publish == "") == (tenant.Mirror == ""):
			problem = "give a topic prefix for either publish or mirror"
		case topic.CheckName(prefix) != nil || topic.Reserved(prefix):
			problem = "the prefix must be a topic without + or #, and not start with $"
		case tenant.Publish != "" && slices.ContainsFunc(published, func(other string) bool { return topic.Overlaps(other+"/#", prefix+"/#") }):
			problem = "another tenant publishes under this prefix, or under one that overlaps it: give each its own"
		case tenant.Publish != "":
			published = append(published, prefix)
		}
		if problem != "" {
			err = errors.Join(err, c.Errorf(key, "%s", problem))
		}
		tenants[name] = tenant
	}
	return tenants, err
}

func (c *Config) checkNGSI() error {
	_, targetsErr := c.NGSITargets()
	_, tenantsErr := c.NGSITenants()
	var sizeErr error
	if c.NGSI.MaxSize <= 0 {
		sizeErr = c.Errorf("ngsi.max_size", "this must be above 0: leave it out for the default")
	}
	return errors.Join(targetsErr, tenantsErr, sizeErr)
}
