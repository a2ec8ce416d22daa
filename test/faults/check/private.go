package check

// This file checks private data, and its erasure.

import (
	"slices"

	"github.com/waybill-broker/waybill/client/op"
)

func (c *checker) checkSecrets() {
	written, erased := map[string]bool{}, map[string]bool{}
	for _, e := range c.events() {
		if e.Op == op.Erase {
			erased[e.Asset] = true
		} else if len(e.Private)+len(e.Files) > 0 {
			written[e.Asset] = true
		}
	}
	for _, s := range c.Secrets {
		if erased[s.Asset] {
			c.Counts.SecretsErased++
		}
		var lacking []string
		var shown int
		for _, n := range c.Nodes {
			has := n.Shown[s.Text] || n.Stored[s.Text]
			switch reads := slices.Contains(s.Readers, n.Member); {
			case has && !reads:
				c.breach(Confidential, "%s has the secret of %s, whose readers are %v", n.Name, s.Asset, s.Readers)
			case has && erased[s.Asset]:
				c.breach(Erasure, "%s still has the secret of %s, %s", n.Name, s.Asset, s.Text)
			case n.Shown[s.Text]:
				shown++
				if n.Stored[s.Text] {
					c.Counts.SecretsFound++
				}
			case reads && written[s.Asset] && !erased[s.Asset]:
				lacking = append(lacking, n.Name)
			}
		}
		c.Counts.SecretsShown += shown
		switch {
		case len(lacking) == 0:
		case shown == 0 && c.undoneAt(s.Node, s.Sent, s.Acked): // A restore took the only copy.
			c.Counts.SecretsLostInGaps++
		default:
			c.breach(Available, "%v lack the secret of %s", lacking, s.Asset)
		}
	}
	c.Counts.Forgotten = len(c.Forgotten)
	for _, name := range c.Forgotten {
		for _, n := range c.Nodes {
			if n.Stored[name] {
				c.breach(Erasure, "%s still has the name %s", n.Name, name)
			}
		}
	}
}
