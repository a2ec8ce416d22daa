package op

import (
	"crypto/ed25519"
	"encoding/json"
	"net"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Format is the version of cards and genesis files.
const Format = 1

// Card is all that others need to know of a node. Its member's key and its own both sign it.
type Card struct {
	Format          int       `json:"format"`
	Member          string    `json:"member"`
	MemberKey       PublicKey `json:"member_key"`
	Node            string    `json:"node"`
	Key             PublicKey `json:"key"`
	Mesh            string    `json:"mesh"`      // HOST:PORT, or "" if it cannot be dialled
	Consensus       string    `json:"consensus"` // likewise
	Follower        bool      `json:"follower"`
	MemberSignature []byte    `json:"member_signature"`
	NodeSignature   []byte    `json:"node_signature"`
}

// Sign returns the card with its format, keys and signatures filled in.
func (c Card) Sign(memberKey, nodeKey ed25519.PrivateKey) Card {
	c.Format, c.MemberKey, c.Key = Format, PublicKeyOf(memberKey), PublicKeyOf(nodeKey)
	c.MemberSignature, c.NodeSignature = ed25519.Sign(memberKey, c.Message()), ed25519.Sign(nodeKey, c.Message())
	return c
}

// Message is what both keys sign. It names no network, because cards come before the genesis file.
func (c Card) Message() []byte {
	return canon.Message("waybill/card/1", []byte(c.Member), c.MemberKey[:], []byte(c.Node), c.Key[:],
		[]byte(c.Mesh), []byte(c.Consensus), strconv.AppendBool(nil, c.Follower))
}

// Check refuses a card that is malformed or was changed after it was signed.
func (c Card) Check() error {
	if err := canon.CheckFormat("the card", c.Format, Format); err != nil {
		return Refuse(Invalid, "%v", err)
	}
	for _, err := range []error{
		CheckName("member", c.Member), CheckName("node", c.Node), checkAddress(c.Mesh), checkAddress(c.Consensus),
	} {
		if err != nil {
			return err
		}
	}
	if !c.MemberKey.Sound() || !c.Key.Sound() ||
		!c.MemberKey.Verify(c.Message(), c.MemberSignature) || !c.Key.Verify(c.Message(), c.NodeSignature) {
		return Refuse(Invalid, "the card of %s was changed after it was signed: make it again with waybill init", c.Node)
	}
	return nil
}

func checkAddress(address string) error {
	const maxHostBytes = 253
	if address == "" {
		return nil
	}
	host, port, err := net.SplitHostPort(address)
	number, _ := strconv.ParseUint(port, 10, 64)
	if err != nil || number < 1 || number > 65535 || !isLevel(host, maxHostBytes) || strings.ContainsAny(host, " @") {
		return Refuse(Invalid, "%s is not an address: write HOST:PORT", canon.Quote(address))
	}
	return nil
}

// ParseCard reads and checks a card file.
func ParseCard(file []byte) (Card, error) {
	card, err := canon.DecodeFile[Card](file, "the card", Format, "it is not a card, such as the card.json that waybill init writes")
	if err == nil {
		err = canon.CheckFormat("the card", card.Format, Format)
	}
	if err != nil {
		return card, err
	}
	return card, card.Check()
}

// File is the card as it is saved.
func (c Card) File() []byte { return indented(c) }

func indented[T Card | Genesis](v T) []byte {
	file, _ := json.MarshalIndent(v, "", "  ") // No field of either can fail.
	return append(file, '\n')
}
