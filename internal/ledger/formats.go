package ledger

// This file checks a node's directory before the ledger is opened.

import (
	"errors"
	"log/slog"
	"path/filepath"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/store"
)

// CheckFormats refuses a node's directory if a later release wrote its card, its genesis file or its ledger. It writes
// nothing, and leaves any other fault for LoadIdentity and Open to name.
func CheckFormats(dir string) error {
	if err := checkFileFormats(dir); err != nil {
		return err
	}
	return store.CheckFormat(filepath.Join(dir, DataDir, stateDir))
}

// Verify is CheckFormats, and also refuses a damaged state. Its result is for Options.Verified.
func Verify(dir string, log *slog.Logger) (found bool, err error) {
	if err := checkFileFormats(dir); err != nil {
		return false, err
	}
	return store.Verify(filepath.Join(dir, DataDir, stateDir), log)
}

func checkFileFormats(dir string) error {
	_, cardErr := readFile(filepath.Join(dir, CardFile), op.ParseCard)
	_, genesisErr := readFile(filepath.Join(dir, GenesisFile), op.ParseGenesis)
	for _, err := range []error{cardErr, genesisErr} {
		if errors.Is(err, op.ErrTooNew) {
			return err
		}
	}
	return nil
}
