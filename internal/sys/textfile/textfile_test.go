package textfile

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestCleanReadsEveryWayOfSavingText(t *testing.T) {
	for data, want := range map[string]string{
		"":                             "",
		"a":                            "a",
		"\xef\xbb\xbf":                 "",
		"\xef\xbb\xbfä\r\nb\rc\x1a":    "ä\nb\nc",
		"a\n\xef\xbb\xbfb":             "a\nb",
		"\xff\xfe\xe4\x00\r\x00\n\x00": "ä\n",
		"\xfe\xff\x00\xe4\x00\r\x00\n": "ä\n",
		// Other encodings are left as they are, so that a parser can ignore them in a comment and name the line elsewhere.
		"\xe4b":             "\xe4b",
		"\xef\xbb\xbf\xe4b": "\xe4b",
	} {
		got, err := Clean([]byte(data))
		assert.NoError(t, err)
		assert.Equal(t, got, want)
	}
	_, err := Clean([]byte("a\x00b\x00"))
	assert.ErrorContains(t, err, "save it as UTF-8")
}
