package query

import "time"

// GapReason says why a part of the trail cannot be searched.
type GapReason string

// The reasons for a Gap.
const (
	GapExpired  GapReason = "expired"  // the oldest records have gone, and are past audit.max_age
	GapTrimmed  GapReason = "trimmed"  // the oldest records have gone, some before their age
	GapCrash    GapReason = "crash"    // the node did not stop cleanly
	GapRestored GapReason = "restored" // the node was restored from a backup
	GapLost     GapReason = "lost"     // the ledger has anchors for records that are not on the disk
	GapRekeyed  GapReason = "rekeyed"  // the records are there, but their digests were made with an earlier key
)

// Gap is a part of the trail that a question could not search.
type Gap struct {
	Reason GapReason `json:"reason"`
	// It lies between the records with these two numbers. After is 0 at the start of the trail.
	After  uint64    `json:"after"`
	Before uint64    `json:"before"`
	Since  time.Time `json:"since,omitzero"` // zero if it is not known
	Until  time.Time `json:"until"`
	Detail string    `json:"detail"`
}

// Affects reports whether the gap could hide a record that passes the filter.
func (g *Gap) Affects(f *Filter) bool {
	if g.Reason == GapRekeyed && f.Digest == "" {
		return false
	}
	skipped := f.After >= g.Before || f.After > g.After && f.After+1 == g.Before // The caller has had all of it.
	if skipped || f.Through != 0 && f.Through <= g.After {
		return false
	}
	if g.Until.Before(g.Since) { // The clock was set back, so the dates rule nothing out.
		return true
	}
	return !g.Until.Before(f.Since) && (f.Until.IsZero() || !g.Since.After(f.Until))
}
