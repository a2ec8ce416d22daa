package node

import (
	"slices"

	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// ExposedSecrets has a warning for each of a node's key and password files that others can read or change.
// They stop nothing: a volume that a container is given often has modes that its user cannot change.
func ExposedSecrets(cfg *config.Config) []string {
	return slices.DeleteFunc([]string{
		textfile.Exposure(cfg.Path(ledger.NodeKeyFile), textfile.GroupAndOthers),
		textfile.Exposure(cfg.Path(ledger.MemberKeyFile), textfile.GroupAndOthers),
		textfile.Exposure(cfg.Path(cfg.TLS.Key), textfile.Others),
		textfile.Exposure(cfg.Path(cfg.Auth.PasswordFile), textfile.Others),
		textfile.Exposure(cfg.Path(cfg.Auth.JWT.ClientSecretFile), textfile.Others),
	}, func(warning string) bool { return warning == "" })
}
