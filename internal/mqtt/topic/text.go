package topic

import (
	"fmt"
	"unicode"
)

// IsDisallowed reports whether r is a control character or a non-character. A client may close its connection when a
// string holds one (section 1.5.4), as libmosquitto does, so a server must not pass it on (section 5.4.9).
func IsDisallowed(r rune) bool {
	return unicode.IsControl(r) || r >= 0xFDD0 && (r <= 0xFDEF || r&0xFFFE == 0xFFFE)
}

// CheckCharacters returns an error that names the first disallowed character of a topic or any other MQTT string.
func CheckCharacters[T string | []byte](text T) error {
	plain := 0
	for plain < len(text) && text[plain] >= ' ' && text[plain] <= '~' {
		plain++
	}
	for _, r := range string(text[plain:]) {
		if IsDisallowed(r) {
			return fmt.Errorf("%U is a control character or a non-character, which MQTT clients may reject; remove or escape it", r)
		}
	}
	return nil
}
