package coap

// This file translates between CoAP's Content-Format numbers and MQTT's Content Type.

import (
	"strconv"
	"strings"

	"github.com/plgd-dev/go-coap/v3/message"
)

// contentTypeOf writes a format that has no known name as its number, as RFC 9193 does.
func contentTypeOf(format uint32) string {
	if known, err := message.MediaTypeFromNumber(format); err == nil {
		return known.String()
	}
	return strconv.FormatUint(uint64(format), 10)
}

// isOtherFormat reports whether two formats are both known, and differ.
func isOtherFormat(a, b *uint32) bool { return a != nil && b != nil && *a != *b }

// formatOf returns nil for a content type that has no number.
func formatOf(contentType string) *uint32 {
	switch contentType = strings.ToLower(contentType); contentType {
	case "":
		return nil
	case "text/plain":
		return new(uint32(message.TextPlain))
	}
	if number, err := strconv.ParseUint(contentType, 10, 16); err == nil {
		return new(uint32(number))
	}
	if known, err := message.ToMediaType(contentType); err == nil {
		return new(uint32(known))
	}
	return nil
}
