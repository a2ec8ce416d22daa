package op

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Rules is the newest version of the ledger's rules. New networks start with it, and others move to it by vote.
const Rules = 2

// DefaultDailyBytes is how much each member may add to the ledger in a day, unless the genesis file says otherwise.
const DefaultDailyBytes = 16 << 30

// Genesis is where a network starts, and all that is needed to check its receipts.
type Genesis struct {
	Format     int    `json:"format"`
	Network    string `json:"network"`
	Time       Time   `json:"time"`
	Rules      int    `json:"rules"` // of the first block
	DailyBytes uint64 `json:"daily_bytes"`
	Cards      []Card `json:"cards"`
}

// NewGenesis founds a network. Its name is derived from the cards and the time.
func NewGenesis(cards []Card, now time.Time) (Genesis, error) {
	// The first block has this time, and a node whose clock is behind must not find it in the future.
	start := now.Add(-time.Hour)
	g := Genesis{Format: Format, Time: TimeOf(start), Rules: Rules, DailyBytes: DefaultDailyBytes, Cards: cards}
	g.Network = "waybill-" + g.Hash().String()[:16]
	_, err := g.Directory()
	return g, err
}

// ParseGenesis reads and checks a genesis file.
func ParseGenesis(file []byte) (Genesis, error) {
	g, err := canon.DecodeFile[Genesis](file, "the genesis file", Format, "it is not a genesis file, such as waybill network create prints")
	if err != nil {
		return g, err
	}
	_, err = g.Directory()
	return g, err
}

// File is the genesis file as it is saved.
func (g Genesis) File() []byte { return indented(g) }

// Hash covers all that the file says, however it is laid out.
func (g Genesis) Hash() Hash {
	parts := [][]byte{[]byte(g.Network), []byte(g.Time.String()), []byte(strconv.Itoa(g.Rules)), strconv.AppendUint(nil, g.DailyBytes, 10)}
	for _, card := range g.Cards {
		parts = append(parts, card.Message())
	}
	return canon.Digest("waybill/genesis/1", parts...)
}

// Directory checks the genesis file and returns the directory that the network starts with.
func (g Genesis) Directory() (*Directory, error) {
	const maxNetworkBytes = 50 // CometBFT's limit
	if err := canon.CheckFormat("the genesis file", g.Format, Format); err != nil {
		return nil, err
	}
	switch {
	case g.Rules > Rules:
		return nil, fmt.Errorf("the genesis file was %w (rules %d; this one runs up to %d): upgrade this binary", ErrTooNew, g.Rules, Rules)
	case g.Rules < 1:
		return nil, errors.New("the genesis file names no rules: get it again from its source")
	case CheckName("network", g.Network) != nil || len(g.Network) > maxNetworkBytes:
		return nil, fmt.Errorf("the genesis file's network must be 1 to %d letters, digits, '-', '_' or '.'", maxNetworkBytes)
	case g.Time <= 0 || g.DailyBytes == 0:
		return nil, errors.New("the genesis file needs a time, and daily_bytes above zero")
	case !slices.ContainsFunc(g.Cards, func(c Card) bool { return !c.Follower }):
		return nil, errors.New("a network needs a validator: give at least one card that is not a follower's")
	}
	d := &Directory{Network: g.Network, Votes: []OpenVote{}, Expelled: []string{}}
	for _, card := range g.Cards {
		if err := d.Add(card); err != nil {
			return nil, err
		}
		d.Node(card.Node).Ready = true
	}
	if g.Rules > 1 && d.Validators() > MaxValidators {
		return nil, fmt.Errorf("a network has at most %d validators: make the other nodes followers", MaxValidators)
	}
	d.SharePower()
	return d, nil
}
