package value

// This file reads and writes dates in the forms of ISO 8601.

import (
	"strings"
	"time"
)

// AppendDate appends a time, given in milliseconds since 1970, as YYYY-MM-DDThh:mm:ss.sssZ.
func AppendDate(b []byte, millis int64) []byte {
	t := time.UnixMilli(millis).UTC()
	b = t.AppendFormat(b, time.RFC3339) // This layout has a fast path.
	fraction := t.Nanosecond() / int(time.Millisecond)
	return append(b[:len(b)-1], '.', byte('0'+fraction/100), byte('0'+fraction/10%10), byte('0'+fraction%10), 'Z')
}

// ParseDate reads YYYY-MM-DD, then optionally Thh[:mm[:ss[.fff]]] and a zone. The colons may be left out, and a time
// without a zone is in UTC.
func ParseDate(text string) (date Value, ok bool) {
	if len(text) < len(time.DateOnly) || text[4] != '-' {
		return Value{}, false
	}
	day, clock, hasClock := strings.Cut(text, "T")
	t, err := time.Parse(time.DateOnly, day)
	if err != nil {
		return Value{}, false
	}
	if hasClock {
		sinceMidnight, ok := parseZonedTime(clock)
		if !ok {
			return Value{}, false
		}
		t = t.Add(sinceMidnight)
	}
	return OfDate(t.UnixMilli()), 0 <= t.Year() && t.Year() <= 9999
}

func parseZonedTime(text string) (sinceMidnight time.Duration, ok bool) {
	var offset time.Duration
	if sign := strings.IndexAny(text, "+-"); sign >= 0 {
		var fields int
		if offset, fields = parseClock(text[sign+1:]); fields == 0 || fields > 2 {
			return 0, false
		}
		if text[sign] == '-' {
			offset = -offset
		}
		text = text[:sign]
	} else {
		text = strings.TrimSuffix(text, "Z")
	}
	text, fraction, hasFraction := strings.Cut(text, ".")
	sinceMidnight, fields := parseClock(text)
	if fields == 0 || hasFraction && (fields < 3 || fraction == "") {
		return 0, false
	}
	unit := 100 * time.Millisecond
	for i := range len(fraction) {
		if !isDigit(fraction[i]) {
			return 0, false
		}
		if unit >= time.Millisecond {
			sinceMidnight, unit = sinceMidnight+time.Duration(fraction[i]-'0')*unit, unit/10
		}
	}
	return sinceMidnight - offset, true
}

// parseClock reads hh[[:]mm[[:]ss]], and returns how many of the three fields it has, or 0 if it is malformed.
func parseClock(text string) (d time.Duration, fields int) {
	units, limits := [...]time.Duration{time.Hour, time.Minute, time.Second}, [...]byte{23, 59, 60}
	for ; text != ""; fields++ {
		if fields > 0 {
			text = strings.TrimPrefix(text, ":")
		}
		if fields == len(units) || len(text) < 2 || !isDigit(text[0]) || !isDigit(text[1]) {
			return 0, 0
		}
		n := (text[0]-'0')*10 + text[1] - '0'
		if n > limits[fields] {
			return 0, 0
		}
		d, text = d+time.Duration(n)*units[fields], text[2:]
	}
	return d, fields
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }
