package node

import (
	"errors"

	"github.com/waybill-broker/waybill/internal/auth"
	"github.com/waybill-broker/waybill/internal/mesh/policy"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/web/console"
)

// settings is what a config comes to once its files are read and its texts parsed.
type settings struct {
	tls    tlsByListener
	policy *auth.Policy
	geo    geoSettings
	rules  policy.Rules
	tiles  console.Tiles
}

// Check finds all that is wrong with a config and the files that it names, and changes nothing.
func Check(cfg *config.Config) (*auth.Policy, error) {
	s, err := settingsOf(cfg)
	return s.policy, err
}

func settingsOf(cfg *config.Config) (*settings, error) {
	s := &settings{}
	var tlsErr, authErr, geoErr, rulesErr, tilesErr error
	s.tls, tlsErr = readTLS(cfg)
	s.policy, authErr = readPolicy(cfg, s.tls)
	s.geo, geoErr = readGeo(cfg)
	s.rules, rulesErr = readRules(cfg)
	s.tiles, tilesErr = readTiles(cfg)
	return s, errors.Join(
		tlsErr,
		authErr,
		geoErr,
		checkCache(cfg),
		checkAudit(cfg),
		checkAliases(cfg),
		checkOutbound(cfg),
		rulesErr,
		tilesErr,
	)
}

func (n *Node) readSettings() (err error) {
	n.settings, err = settingsOf(n.cfg)
	return err
}
