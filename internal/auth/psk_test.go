package auth

import (
	"testing"

	"github.com/waybill-broker/waybill/internal/assert"
)

func TestKeyFilesAsPeopleWriteThem(t *testing.T) {
	for line, identity := range map[string]string{
		"lamp:0a1b":                  "lamp",
		"\t lamp : 0A1B  ":           "lamp",
		"lamp:0x0a1b # since: May":   "lamp",
		"urn:imei:490154203237:0a1b": "urn:imei:490154203237",
		"lamp#2:0a1b\nlamp#2:0A1B":   "lamp#2",
		"lamp #2:0a1b # hall":        "lamp #2",
	} {
		file, err := parseKeys("keys", "# devices\n\n"+line)
		assert.NoError(t, err)
		assert.DeepEqual(t, sortedNames(file.byIdentity), []string{identity})
		assert.DeepEqual(t, file.byIdentity[identity].key, []byte{0x0a, 0x1b})
	}
}

func TestBadKeyFilesAreRefusedWithoutShowingAKey(t *testing.T) {
	for text, want := range map[string]string{
		"lamp 0a1b":            "keys:1: this is not IDENTITY:KEY",
		":0a1b":                "not IDENTITY:KEY",
		"lamp:":                "not IDENTITY:KEY",
		"lamp:0a1b-secret":     "hexadecimal",
		"lamp:0a1b2":           "hexadecimal",
		"lamp:0a1b 2c3d":       "hexadecimal",
		"lamp:0a:1b:2c":        "colons",
		"l\xe4mp:0a1b":         "UTF-8",
		"lamp:0a1b\nlamp:0a1c": "keys:2: this identity already has a key on line 1",
	} {
		_, err := parseKeys("keys", text)
		assert.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "0a")
	}
}

func FuzzParseKeys(f *testing.F) {
	f.Add("urn:a:0a1b # c\n")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := parseKeys("keys", text)
		if err != nil {
			return
		}
		for identity, entry := range file.byIdentity {
			if identity == "" || len(entry.key) == 0 {
				t.Errorf("got the identity %q with a key of %d bytes", identity, len(entry.key))
			}
		}
	})
}
