// Package share takes turns among the members of a shared subscription.
package share

import "slices"

// Ring is a set of members with a turn. The zero Ring is empty.
type Ring[M comparable] struct {
	members []M
	turn    int
}

// Len is the number of members.
func (r *Ring[M]) Len() int { return len(r.members) }

// Add adds a member that the ring does not have.
func (r *Ring[M]) Add(m M) { r.members = append(r.members, m) }

// Remove removes a member, and keeps the turn with the one that had it.
func (r *Ring[M]) Remove(m M) {
	if i := slices.Index(r.members, m); i >= 0 {
		r.members = slices.Delete(r.members, i, i+1)
		if i < r.turn {
			r.turn--
		}
	}
}

// Any reports whether some member fits.
func (r *Ring[M]) Any(fits func(M) bool) bool { return slices.ContainsFunc(r.members, fits) }

// Pick returns the first member that fits, starting with the one whose turn it is, and passes the turn on from it.
func (r *Ring[M]) Pick(fits func(M) bool) (m M, ok bool) {
	for i := range r.members {
		if at := (r.turn + i) % len(r.members); fits(r.members[at]) {
			r.turn = at + 1
			return r.members[at], true
		}
	}
	return m, false
}

// Nth counts round the members that fit, and leaves the turn where it is.
func (r *Ring[M]) Nth(n uint64, fits func(M) bool) (m M, ok bool) {
	fitting := slices.DeleteFunc(slices.Clone(r.members), func(m M) bool { return !fits(m) })
	if len(fitting) == 0 {
		return m, false
	}
	return fitting[n%uint64(len(fitting))], true
}
