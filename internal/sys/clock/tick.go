package clock

import "time"

// NextTick is time.After for the next whole multiple of an interval. Periodic work all over a node waits with it, so
// that an idle process is woken once for all of that work, and not once for each part.
func NextTick(interval time.Duration) <-chan time.Time {
	return time.After(interval - time.Duration(time.Now().UnixNano())%interval)
}
