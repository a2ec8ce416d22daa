package op

import (
	"fmt"
	"time"

	"github.com/waybill-broker/waybill/client/op/canon"
)

// Time is the ledger's time, in milliseconds since 1970. In JSON it is RFC 3339, in UTC.
type Time int64

// TimeOf rounds t down to a millisecond.
func TimeOf(t time.Time) Time { return Time(t.UnixMilli()) }

// Std is t as the standard library has it.
func (t Time) Std() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Add is the time d later.
func (t Time) Add(d Duration) Time { return t + Time(time.Duration(d).Milliseconds()) }

// String is t in RFC 3339, with milliseconds.
func (t Time) String() string {
	text, _ := t.AppendText(nil)
	return string(text)
}

// AppendText implements encoding.TextAppender. It never fails.
func (t Time) AppendText(b []byte) ([]byte, error) {
	b = t.Std().AppendFormat(b, time.RFC3339)
	ms := (t%1000 + 1000) % 1000
	return append(b[:len(b)-1], '.', byte('0'+ms/100), byte('0'+ms/10%10), byte('0'+ms%10), 'Z'), nil
}

// MarshalText implements encoding.TextMarshaler.
func (t Time) MarshalText() ([]byte, error) { return t.AppendText(nil) }

// UnmarshalText reads RFC 3339 in any zone.
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339, string(text))
	if err != nil {
		return fmt.Errorf("%s is not a time such as 2026-01-05T08:00:00Z", canon.Quote(string(text)))
	}
	*t = TimeOf(parsed)
	return nil
}

// Duration is written as "30s" or "1h30m".
type Duration time.Duration

// String is d as package time writes it.
func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads a duration from a millisecond to MaxDuration, and keeps whole milliseconds.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil || parsed < time.Millisecond || parsed > MaxDuration {
		return fmt.Errorf(`%s is not a duration from 1ms to ten years, such as "30s" or "48h"`, canon.Quote(string(text)))
	}
	*d = Duration(parsed.Truncate(time.Millisecond))
	return nil
}
