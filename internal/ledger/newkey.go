package ledger

// This file replaces a node's key.
//
// The new key is written under a name of its own, then the card, and only then do the keys change places. The card
// therefore decides which key is the node's, wherever the change is interrupted.

import (
	"crypto/ed25519"
	"errors"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/sys/durable"
)

const pendingKeyFile = NodeKeyFile + ".new"

// InitWithNewKey is Init with a new node key. It keeps the old one in a file, which the node needs again if the rekey
// is called off.
func InitWithNewKey(dir string, card op.Card, memberKey ed25519.PrivateKey) (op.Card, error) {
	card, err := writeCard(dir, card, memberKey, pendingKeyFile)
	if err != nil {
		return card, err
	}
	return card, finishKeyChange(dir)
}

// finishKeyChange puts the pending key in place, if there is one and the card names it.
func finishKeyChange(dir string) error {
	current, pending := filepath.Join(dir, NodeKeyFile), filepath.Join(dir, pendingKeyFile)
	key, err := ReadKey(pending)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	card, _ := ReadCard(dir) // A card that cannot be read names no key.
	if card.Key != op.PublicKeyOf(key) {
		return nil
	}
	if exists(current) {
		if err := durable.Rename(current, current+".until-"+time.Now().UTC().Format("20060102T150405.000")); err != nil {
			return err
		}
	}
	return durable.Rename(pending, current)
}
