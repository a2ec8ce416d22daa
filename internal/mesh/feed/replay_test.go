package feed

import (
	"maps"
	"testing"
)

const goldenCursor = "\x01" + "\x0a$feed/n1/a\x07\xac\x02" + "\x0a$feed/n1/b\x01\x02"

func TestGoldenCursor(t *testing.T) {
	if got := (cursor{"$feed/n1/b": {1, 2}, "$feed/n1/a": {7, 300}}).encode(); string(got) != goldenCursor {
		t.Fatalf("%q", got)
	}
}

func FuzzCursor(f *testing.F) {
	f.Add([]byte(goldenCursor))
	f.Fuzz(func(t *testing.T, b []byte) {
		if c, err := decodeCursor(b); err == nil {
			if again, err := decodeCursor(c.encode()); err != nil || !maps.Equal(again, c) {
				t.Fatalf("%x does not survive: %v", b, err)
			}
		}
	})
}
