package query

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/goccy/go-yaml"

	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt/topic"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// MaxPolicy is the most bytes of a policy.
const MaxPolicy = 256 << 10

const policyExample = `write rules: [{topics: ["patients/#"], users: [nurse]}]`

// Policy says who may have been given which messages. Every rule that covers a topic must allow the recipient.
type Policy struct {
	Rules []Rule `yaml:"rules"`
}

// Rule allows some topics to the recipients that any of its lists names. "*" names all.
type Rule struct {
	Name    string   `yaml:"name"`
	Topics  []string `yaml:"topics"`
	Users   []string `yaml:"users"`
	Clients []string `yaml:"clients"`
	Nodes   []string `yaml:"nodes"`   // peers
	Members []string `yaml:"members"` // their peers
}

// ParsePolicy reads a policy in YAML or JSON.
func ParsePolicy(data []byte) (*Policy, error) {
	if len(data) > MaxPolicy {
		return nil, fmt.Errorf("a policy holds at most %d bytes: split it", MaxPolicy)
	}
	text, err := textfile.Clean(data)
	if err != nil {
		return nil, err
	}
	text = textfile.YAMLSpaces(text)
	if err := textfile.CheckYAML(text); err != nil {
		return nil, err
	}
	var p Policy
	if err := yaml.UnmarshalWithOptions([]byte(text), &p, yaml.Strict()); err != nil {
		return nil, fmt.Errorf("%s; the keys of a rule are name, topics, users, clients, nodes and members: %s",
			yaml.FormatError(err, false, false), policyExample)
	}
	if len(p.Rules) == 0 {
		return nil, errors.New("the policy has no rules: " + policyExample)
	}
	for i := range p.Rules {
		rule := &p.Rules[i]
		if rule.Name == "" {
			rule.Name = fmt.Sprint("rule ", i+1)
		}
		if len(rule.Topics) == 0 {
			return nil, fmt.Errorf("%s has no topics: %s", rule.Name, policyExample)
		}
		for _, filter := range rule.Topics {
			if err := topic.CheckFilter(filter); err != nil {
				return nil, fmt.Errorf("%s: topic %q: %w", rule.Name, filter, err)
			}
		}
	}
	return &p, nil
}

// Breach is a message that went where a policy does not allow. Its Recipients and Hops are only those at fault.
type Breach struct {
	trail.Record
	Rules []string `json:"rules"`
}

// Check yields the messages that broke the policy. memberOf gives a peer's member.
func Check(ctx context.Context, source Source, f Filter, p *Policy, memberOf func(node string) string) iter.Seq2[*Breach, error] {
	return func(yield func(*Breach, error) bool) {
		for r, err := range Records(ctx, source, f.messages()) {
			if err != nil {
				yield(nil, err)
				return
			}
			if breach := p.judge(r, memberOf); breach != nil && !yield(breach, nil) {
				return
			}
		}
	}
}

func (p *Policy) judge(r *trail.Record, memberOf func(string) string) *Breach {
	var covering []*Rule
	for i := range p.Rules {
		if slices.ContainsFunc(p.Rules[i].Topics, func(filter string) bool { return topic.Matches(filter, r.Topic) }) {
			covering = append(covering, &p.Rules[i])
		}
	}
	if len(covering) == 0 {
		return nil
	}
	breach := &Breach{Record: *r}
	breach.Recipients, breach.Hops = []trail.Recipient{}, nil
	breaks := func(allows func(*Rule) bool) (broken bool) {
		for _, rule := range covering {
			if allows(rule) {
				continue
			}
			broken = true
			if !slices.Contains(breach.Rules, rule.Name) {
				breach.Rules = append(breach.Rules, rule.Name)
			}
		}
		return broken
	}
	for _, to := range r.Recipients {
		if to.Sent && breaks(func(rule *Rule) bool { return names(rule.Users, to.User) || names(rule.Clients, to.Client) }) {
			breach.Recipients = append(breach.Recipients, to)
		}
	}
	for _, hop := range r.Hops {
		if hop.Outcome == trail.Forwarded &&
			breaks(func(rule *Rule) bool { return names(rule.Nodes, hop.Node) || names(rule.Members, memberOf(hop.Node)) }) {
			breach.Hops = append(breach.Hops, hop)
		}
	}
	if len(breach.Rules) == 0 {
		return nil
	}
	return breach
}

func names(list []string, name string) bool {
	return slices.Contains(list, "*") || name != "" && slices.Contains(list, name)
}
