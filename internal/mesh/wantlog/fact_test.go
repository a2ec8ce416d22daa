package wantlog

import (
	"bytes"
	"testing"
)

func TestGoldenFacts(t *testing.T) {
	for want, f := range map[string]Fact{
		"\x02\x00dock/#":     {Want: Want{Import, "dock/#"}},
		"\x03\x01$feed/n1/+": {Want: Want{Feed, "$feed/n1/+"}, Gone: true},
		"\x04\x00abc":        {Want: Want{Token, "abc"}},
	} {
		if got, err := Decode([]byte(want)); string(f.Append(nil)) != want || got != f || err != nil {
			t.Errorf("%q is %+v, %v", f.Append(nil), got, err)
		}
	}
}

func TestBadFactsAreRefused(t *testing.T) {
	for _, b := range []string{"", "\x01", "\x02", "\x02\x02a", "\x02\x00#/a", "\x02\x00$SYS/#", "\x03\x00#", "\x09\x00a"} {
		if _, err := Decode([]byte(b)); err == nil {
			t.Errorf("%q passes", b)
		}
	}
}

func FuzzFacts(f *testing.F) {
	f.Add([]byte("\x02\x00dock/#"))
	f.Add([]byte("\x01\x01"))
	f.Fuzz(func(t *testing.T, b []byte) {
		fact, err := Decode(b)
		if err != nil {
			return
		}
		if again, err := Decode(fact.Append(nil)); err != nil || again.key() != fact.key() || !bytes.Equal(again.Append(nil), fact.Append(nil)) {
			t.Fatalf("%x does not survive: %v", b, err)
		}
	})
}
