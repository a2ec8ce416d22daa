package directory

// This file counts the votes to admit and expel members.

import (
	"bytes"
	"slices"
	"time"

	"github.com/waybill-broker/waybill/client/op"
)

const (
	voteTime          = op.Duration(7 * 24 * time.Hour) // from a proposal's first vote
	maxVotesPerMember = 16                              // open at once
)

// Cast counts a member's vote, and carries out whatever then has enough votes.
// A vote for what has been done already succeeds, since the last voters cannot know that they are not needed.
func Cast(before *op.Directory, voter string, vote op.Vote, now op.Time) (*op.Directory, *op.Refusal) {
	if (vote.Admit == nil) == (vote.Expel == "") {
		return nil, op.Refuse(op.Invalid, "a vote has either admit, a card, or expel, a member's name")
	}
	if done(before, vote) {
		return before, nil
	}
	if vote.Expel == voter {
		return nil, op.Refuse(op.Forbidden, "a member has no vote on its own expulsion")
	}
	if _, refusal := carryOut(before, vote); refusal != nil {
		return nil, refusal
	}
	d := clone(Lapse(before, now))
	i := slices.IndexFunc(d.Votes, func(open op.OpenVote) bool { return same(open.Vote, vote) })
	if i < 0 {
		if opened(d, voter) >= maxVotesPerMember {
			return nil, op.Refuse(op.Overloaded, "%s has opened %d votes: wait until one passes or lapses", voter, maxVotesPerMember)
		}
		i, d.Votes = len(d.Votes), append(d.Votes, op.OpenVote{Vote: vote, Expires: now.Add(voteTime)})
	}
	if open := &d.Votes[i]; !slices.Contains(open.Voters, voter) {
		open.Voters = append(slices.Clip(open.Voters), voter)
	}
	return tally(d), nil
}

// AuthenticateVote checks that a member's key signed a vote, and uses up its serial so that it cannot be replayed.
func AuthenticateVote(before *op.Directory, voter string, v op.SignedVote) (*op.Directory, *op.Refusal) {
	d := clone(before)
	member := d.Member(voter)
	if !member.Key.Verify(v.Message(d.Network, voter), v.Signature) {
		return nil, op.Refuse(op.Unauthenticated, "the vote is not signed for this network by the key of member %s", voter)
	}
	if member.Serial++; v.Serial != member.Serial {
		return nil, op.Refuse(op.VersionConflict, "the next order of %s has serial %d, not %d: sign it again", voter, member.Serial, v.Serial)
	}
	return d, nil
}

// Lapse drops the votes that have been open for too long.
func Lapse(before *op.Directory, now op.Time) *op.Directory {
	lapsed := func(open op.OpenVote) bool { return open.Expires <= now }
	if !slices.ContainsFunc(before.Votes, lapsed) {
		return before
	}
	d := clone(before)
	d.Votes = slices.DeleteFunc(d.Votes, lapsed)
	return d
}

func opened(d *op.Directory, voter string) (n int) {
	for _, open := range d.Votes {
		if open.Voters[0] == voter {
			n++
		}
	}
	return n
}

func same(a, b op.Vote) bool {
	if a.Admit != nil && b.Admit != nil {
		return bytes.Equal(a.Admit.Message(), b.Admit.Message())
	}
	return a.Expel == b.Expel
}

func done(d *op.Directory, vote op.Vote) bool {
	if vote.Admit == nil {
		return slices.Contains(d.Expelled, vote.Expel)
	}
	node := d.Node(vote.Admit.Node)
	return node != nil && node.Key == vote.Admit.Key && node.Member == vote.Admit.Member
}

// tally counts every open vote against the present members. One that passes changes them, so it then starts again.
func tally(d *op.Directory) *op.Directory {
	for i := 0; i < len(d.Votes); i++ {
		open := &d.Votes[i]
		open.Voters = slices.DeleteFunc(slices.Clone(open.Voters), func(voter string) bool { return d.Member(voter) == nil })
		if open.Needed = len(d.Members)*2/3 + 1; open.Admit == nil {
			open.Needed = max(2, (len(d.Members)-1)*2/3+1)
		}
		vote, passed := open.Vote, len(open.Voters) >= open.Needed
		if !passed && len(open.Voters) > 0 && !done(d, vote) {
			continue
		}
		d.Votes, i = slices.Delete(d.Votes, i, i+1), -1
		if !passed {
			continue
		}
		// It is dropped if it has become impossible, as when its node's name has been taken meanwhile.
		if after, refusal := carryOut(d, vote); refusal == nil {
			d = after
		}
	}
	return d
}

func carryOut(before *op.Directory, vote op.Vote) (*op.Directory, *op.Refusal) {
	d := clone(before)
	if card := vote.Admit; card != nil {
		if d.Member(card.Member) != nil {
			return nil, op.Refuse(op.Exists, "%s is a member already: it adds its own nodes with waybill network add", card.Member)
		}
		return d, op.RefusalOf(d.Add(*card))
	}
	if d.Member(vote.Expel) == nil {
		return nil, noMember(vote.Expel)
	}
	d.Members = slices.DeleteFunc(d.Members, func(m op.Member) bool { return m.Name == vote.Expel })
	d.Nodes = slices.DeleteFunc(d.Nodes, func(n op.Node) bool { return n.Member == vote.Expel })
	d.Expelled = append(d.Expelled, vote.Expel)
	return settle(d)
}
