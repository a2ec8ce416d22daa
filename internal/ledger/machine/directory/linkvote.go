package directory

// This file counts the votes to link and unlink networks.

import (
	"slices"

	"github.com/waybill-broker/waybill/client/op"
)

// CastAmong counts a member's vote to link or unlink. Those votes are kept apart from the directory, and need as many
// members as an admission. It returns a new list.
func CastAmong(before []op.OpenVote, d *op.Directory, voter string, vote op.Vote, now op.Time) (votes []op.OpenVote, passed bool, _ *op.Refusal) {
	votes = slices.DeleteFunc(slices.Clone(before), func(open op.OpenVote) bool { return open.Expires <= now })
	i := slices.IndexFunc(votes, func(open op.OpenVote) bool {
		return open.Unlink == vote.Unlink && (vote.Link == nil || *open.Link == *vote.Link)
	})
	if i < 0 {
		if opened(&op.Directory{Votes: votes}, voter) >= maxVotesPerMember {
			return nil, false, op.Refuse(op.Overloaded, "%s has opened %d votes on links: wait until one passes or lapses", voter, maxVotesPerMember)
		}
		i, votes = len(votes), append(votes, op.OpenVote{Vote: vote, Expires: now.Add(voteTime)})
	}
	open := &votes[i]
	open.Voters = slices.DeleteFunc(slices.Clone(open.Voters), func(other string) bool { return d.Member(other) == nil })
	if !slices.Contains(open.Voters, voter) {
		open.Voters = append(open.Voters, voter)
	}
	open.Needed = len(d.Members)*2/3 + 1
	return votes, len(open.Voters) >= open.Needed, nil
}
