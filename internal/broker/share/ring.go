package share

import "slices"

// ring takes turns among the members of a group. The zero ring is empty.
type ring struct {
	all  []member
	turn int
}

func (r *ring) add(m member) { r.all = append(r.all, m) }

// remove keeps the turn with the member that had it.
func (r *ring) remove(m member) {
	if i := slices.Index(r.all, m); i >= 0 {
		r.all = slices.Delete(r.all, i, i+1)
		if i < r.turn {
			r.turn--
		}
	}
}

func (r *ring) any(fits func(member) bool) bool { return slices.ContainsFunc(r.all, fits) }

// next returns the first member that fits, starting with the one whose turn it is, and passes the turn on from it.
func (r *ring) next(fits func(member) bool) member {
	for i := range r.all {
		if at := (r.turn + i) % len(r.all); fits(r.all[at]) {
			r.turn = at + 1
			return r.all[at]
		}
	}
	return nil
}

// nth counts round the members that fit, and leaves the turn where it is.
func (r *ring) nth(n uint64, fits func(member) bool) member {
	fitting := slices.DeleteFunc(slices.Clone(r.all), func(m member) bool { return !fits(m) })
	if len(fitting) == 0 {
		return nil
	}
	return fitting[n%uint64(len(fitting))]
}
