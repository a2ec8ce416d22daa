package machine_test

// The stories in testdata have a step on each line:
//
//	NODE USER OP SUBJECT [BODY] => ok | CODE [part of the detail]    a user named admin is one
//	NODE jws:ACTOR:KEY:EXPIRY OP SUBJECT BODY => ...                 signed with the key of that name
//	wait DURATION => the events of the block after it
//	asset ID => part of its JSON
//	power => each node's share of its member's power, then the open votes
//
// In a body, KEY(NAME) is a public key and CARD(MEMBER,NODE,KEY) or FOLLOWER(...) a card. The subject of a node op
// names the key that signs it, and after a + the new key that signs too. That of a vote may name the member that signs.

import (
	"crypto/ed25519"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/client/op/canon"
	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/ledger/machine"
	"github.com/waybill-broker/waybill/internal/ledger/query"
	"github.com/waybill-broker/waybill/internal/ledger/state"
)

var macro = regexp.MustCompile(`(KEY|CARD|FOLLOWER)\(([^)]*)\)`)

// stories lists those that hold under a version of the rules: the ones in testdata, and in testdata/rulesN from N on.
func stories(rules int) []string {
	paths := assert.Must(filepath.Glob("testdata/*.txt"))
	for since := 2; since <= rules; since++ {
		paths = append(paths, assert.Must(filepath.Glob(fmt.Sprintf("testdata/rules%d/*.txt", since)))...)
	}
	return paths
}

func TestStories(t *testing.T) {
	for rules := 1; rules <= op.Rules; rules++ {
		for _, path := range stories(rules) {
			t.Run(fmt.Sprintf("rules%d/%s", rules, filepath.Base(path)), func(t *testing.T) {
				c := newChain(fourMembersUnder(rules))
				defer c.close()
				c.tell(t, path)
			})
		}
	}
}

func (c *chain) tell(t *testing.T, path string) {
	for i, line := range strings.Split(string(assert.Must(os.ReadFile(path))), "\n") {
		if step, want, found := strings.Cut(strings.TrimSpace(line), " => "); found && line[0] != '#' {
			got := c.step(strings.SplitN(step, " ", 5))
			first, rest, _ := strings.Cut(want, " ")
			if matches := strings.HasPrefix(got, first+" ") && strings.Contains(got, rest); !matches && got != want &&
				(!strings.HasPrefix(step, "asset") || !strings.Contains(got, want)) {
				t.Fatalf("%s:%d: %s\n got %s\nwant %s", path, i+1, step, got, want)
			}
		}
	}
}

func (c *chain) step(words []string) string {
	switch words[0] {
	case "wait":
		c.now = c.now.Add(op.Duration(assert.Must(time.ParseDuration(words[1]))))
		var events []string
		for _, change := range c.block().Changes {
			events = append(events, string(change.Event.Op))
		}
		return "[" + strings.Join(events, ",") + "]"
	case "asset":
		return string(read(c, func(v state.View) (query.Record, error) { return query.Asset(v, words[1]) }).State)
	case "power":
		var parts []string
		for _, node := range c.Head().Directory.Nodes {
			parts = append(parts, fmt.Sprint(node.Name, "=", float64(node.Power)/op.MemberPower))
		}
		for _, vote := range c.Head().Directory.Votes {
			parts = append(parts, fmt.Sprint("vote=", len(vote.Voters), "/", vote.Needed))
		}
		return strings.Join(parts, ",")
	}
	verdict := c.do(words[0], c.entryOf(words[1], op.Name(words[2]), words[3], expand(append(words, "")[4])))[0]
	if verdict.Code == "" {
		return fmt.Sprint("ok seq=", verdict.Seq, ";")
	}
	return string(verdict.Code) + " " + verdict.Detail
}

func expand(body string) string {
	return macro.ReplaceAllStringFunc(body, func(call string) string {
		args := strings.Split(macro.FindStringSubmatch(call)[2], ",")
		if len(args) == 1 {
			return `"` + op.PublicKeyOf(keyOf(args[0])).String() + `"`
		}
		card := op.Card{Member: args[0], Node: args[1], Follower: strings.HasPrefix(call, "FOLLOWER")}
		return string(assert.Must(json.Marshal(card.Sign(keyOf(args[0]), keyOf(args[2])))))
	})
}

func (c *chain) entryOf(user string, name op.Name, subject, body string) machine.Entry {
	if parts := strings.Split(user, ":"); parts[0] == "jws" {
		signer := op.Signer{Actor: op.Actor(parts[1]), Key: keyOf(parts[2]), Network: append(parts, c.genesis.Network)[4]}
		o := op.Op{Op: name, Asset: subject, Body: assert.Must(canon.Decode[op.Body]([]byte(body)))}
		return machine.Entry{Body: []byte(assert.Must(signer.Sign(o, c.now.Std().Add(assert.Must(time.ParseDuration(parts[3]))))))}
	}
	if name == machine.ChangeNode {
		change := assert.Must(canon.Decode[op.NodeChange]([]byte(body)))
		change.Network = c.genesis.Network
		key, newKey, rotates := strings.Cut(subject, "+")
		if rotates {
			change.NewKeySignature = ed25519.Sign(keyOf(newKey), change.Message())
		}
		body = string(assert.Must(json.Marshal(change.Sign(keyOf(key)))))
	}
	if name == machine.CastVote && strings.HasPrefix(subject, "m") {
		vote := assert.Must(canon.Decode[op.SignedVote]([]byte(body)))
		vote.Signature = ed25519.Sign(keyOf(subject), vote.Message(c.genesis.Network, subject))
		body = string(assert.Must(json.Marshal(vote)))
	}
	e := machine.Entry{Admin: user == "admin", Op: name, Subject: subject, User: user, Body: []byte(body)}
	if strings.Contains(body, `"location":"dock"`) {
		e.Location = &op.Location{Lat: 52_520_000_001, Lon: -500_000_000, Level: -1, HasLevel: true}
	}
	return e
}
