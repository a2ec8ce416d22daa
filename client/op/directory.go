package op

import (
	"slices"
	"strings"
)

// Limits of the directory.
const (
	MaxNodes               = 1024
	MaxNodesPerMember      = MaxNodes / 4 // so that no member can take all the places
	MaxValidatorsPerMember = 16
	MaxValidators          = 400 // from rules 2 on, so that a block has room for their votes and a full pack
	// MemberPower is each member's voting power. Any number of validators up to the limit divides it.
	MemberPower = 720720
)

// Directory lists who is in a network. Members and nodes are sorted by name.
type Directory struct {
	Network  string     `json:"network"`
	Members  []Member   `json:"members"`
	Nodes    []Node     `json:"nodes"`
	Votes    []OpenVote `json:"votes"`
	Expelled []string   `json:"expelled"` // these names are never used again
}

// Member is an organisation.
type Member struct {
	Name   string    `json:"name"`
	Key    PublicKey `json:"key"`
	Serial uint64    `json:"serial"` // of the last order or vote that its key signed
}

// Node is one running Waybill.
type Node struct {
	Name      string    `json:"name"`
	Member    string    `json:"member"`
	Key       PublicKey `json:"key"`
	Mesh      string    `json:"mesh"`
	Consensus string    `json:"consensus"`
	Follower  bool      `json:"follower"` // it is never to vote
	Ready     bool      `json:"ready"`    // it has caught up since it was added or rekeyed
	Power     int64     `json:"power"`    // above zero for a validator
}

// OpenVote is a proposal that does not yet have enough members behind it.
type OpenVote struct {
	Vote
	Voters  []string `json:"voters"`
	Needed  int      `json:"needed"`
	Expires Time     `json:"expires"`
}

// Member finds a member, or returns nil.
func (d *Directory) Member(name string) *Member {
	return find(d.Members, func(m Member) bool { return m.Name == name })
}

// Node finds a node, or returns nil.
func (d *Directory) Node(name string) *Node {
	return find(d.Nodes, func(n Node) bool { return n.Name == name })
}

// NodeByKey finds a node, or returns nil.
func (d *Directory) NodeByKey(key PublicKey) *Node {
	return find(d.Nodes, func(n Node) bool { return n.Key == key })
}

func find[T any](list []T, match func(T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return &list[i]
	}
	return nil
}

// Add enters a card's node, and its member if that is new. A refusal changes nothing.
func (d *Directory) Add(card Card) error {
	if err := d.canAdd(card); err != nil {
		return err
	}
	if d.Member(card.Member) == nil {
		d.Members = append(d.Members, Member{Name: card.Member, Key: card.MemberKey})
		slices.SortFunc(d.Members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	}
	d.Nodes = append(d.Nodes, Node{
		Name: card.Node, Member: card.Member, Key: card.Key, Mesh: card.Mesh, Consensus: card.Consensus, Follower: card.Follower,
	})
	slices.SortFunc(d.Nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nil
}

func (d *Directory) canAdd(card Card) error {
	if err := card.Check(); err != nil {
		return err
	}
	member := d.Member(card.Member)
	validators := d.count(func(n Node) bool { return n.Member == card.Member && !n.Follower })
	switch {
	case slices.Contains(d.Expelled, card.Member):
		return Refuse(Forbidden, "%s was expelled, and its name cannot be used again", card.Member)
	case member != nil && member.Key != card.MemberKey:
		return Refuse(Forbidden, "the card of %s is not signed by the key of member %s: make it with waybill init --member-key",
			card.Node, card.Member)
	case d.Node(card.Node) != nil:
		return Refuse(Exists, "there is already a node named %s: give each node its own name", card.Node)
	case d.NodeByKey(card.Key) != nil:
		return Refuse(Exists, "%s has the same key as %s: give each node its own directory", card.Node, d.NodeByKey(card.Key).Name)
	case len(d.Nodes) >= MaxNodes:
		return Refuse(TooLarge, "a network has at most %d nodes", MaxNodes)
	case d.count(func(n Node) bool { return n.Member == card.Member }) >= MaxNodesPerMember:
		return Refuse(TooLarge, "a member has at most %d nodes: remove one of %s first", MaxNodesPerMember, card.Member)
	case !card.Follower && validators >= MaxValidatorsPerMember:
		return Refuse(TooLarge, "a member has at most %d validators: add %s as a follower", MaxValidatorsPerMember, card.Node)
	}
	return nil
}

func (d *Directory) count(match func(Node) bool) (n int) {
	for _, node := range d.Nodes {
		if match(node) {
			n++
		}
	}
	return n
}

// Validators counts the nodes that vote, or will once they have caught up.
func (d *Directory) Validators() int { return d.count(func(n Node) bool { return !n.Follower }) }

// SharePower splits each member's power among those of its nodes that are to vote and have caught up.
func (d *Directory) SharePower() {
	validators := map[string]int64{}
	for _, node := range d.Nodes {
		if node.Ready && !node.Follower {
			validators[node.Member]++
		}
	}
	for i, node := range d.Nodes {
		d.Nodes[i].Power = 0
		if node.Ready && !node.Follower {
			d.Nodes[i].Power = MemberPower / validators[node.Member]
		}
	}
}

// Survives is how many members can fail or lie while the ledger goes on.
func (d *Directory) Survives() int {
	var power int64
	for _, node := range d.Nodes {
		power += node.Power
	}
	return max(0, int(power/MemberPower-1)/3)
}
