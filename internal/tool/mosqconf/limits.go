package mosqconf

// This file converts Mosquitto's numeric limits.

import (
	"fmt"
	"math"
	"strconv"
)

const (
	maxPacketSize = 256 << 20
	// headerAllowance turns a limit on payloads into a limit on packets.
	headerAllowance = 4096
)

// limit describes how a directive's number becomes the value of a key under limits.
type limit struct {
	key     string
	ifZero  int64 // the value for 0, which in Mosquitto mostly means no limit
	add     int64
	maximum int64
}

func (im *importer) applyLimit(d directive) bool {
	switch d.name {
	case "max_packet_size":
		im.setLimit(d, limit{key: "max_packet_size", ifZero: maxPacketSize, maximum: maxPacketSize})
	case "message_size_limit":
		im.setLimit(d, limit{key: "max_packet_size", ifZero: maxPacketSize, add: headerAllowance, maximum: maxPacketSize})
	case "max_inflight_messages":
		im.setLimit(d, limit{key: "receive_maximum", ifZero: math.MaxUint16, maximum: math.MaxUint16})
	case "max_keepalive":
		im.setLimit(d, limit{key: "max_keepalive", maximum: math.MaxUint16})
	case "max_topic_alias":
		im.setLimit(d, limit{key: "topic_alias_maximum", maximum: math.MaxUint16})
	case "max_queued_bytes":
		im.setLimit(d, limit{key: "session_queue", ifZero: 1 << 30, maximum: 1 << 60})
	case "global_max_connections":
		im.setCount(d, "connections")
	case "global_max_clients":
		im.setCount(d, "sessions")
	default:
		return false
	}
	return true
}

func (im *importer) setLimit(d directive, to limit) {
	n, err := strconv.ParseInt(d.word(), 10, 64)
	switch {
	case err != nil || n < 0:
		im.reportNotANumber(d)
		return
	case n == 0:
		n = to.ifZero
	default:
		n = min(n, to.maximum-to.add) + to.add
	}
	if to.key == "max_packet_size" { // Two directives set it, and both hold.
		im.lowerLimit(to.key, n)
	} else {
		im.out.Limits[to.key] = n
	}
}

// setCount converts a limit for which Mosquitto writes -1 to mean none.
func (im *importer) setCount(d directive, key string) {
	n, err := strconv.ParseInt(d.word(), 10, 32)
	switch {
	case err != nil:
		im.reportNotANumber(d)
	case n > 0:
		im.out.Limits[key] = n
	default:
		im.reportUnneeded(d, "limits."+key+" keeps its default")
	}
}

func (im *importer) lowerLimit(key string, n int64) {
	if earlier, ok := im.out.Limits[key]; !ok || n < earlier {
		im.out.Limits[key] = n
	}
}

// convertMaxConnections adds up the listeners' limits.
func (im *importer) convertMaxConnections(listeners []*listener) {
	var sum int64
	var limited []directive
	for _, l := range listeners {
		d := l.settings["max_connections"]
		n, err := strconv.ParseInt(d.word(), 10, 32)
		if err != nil && d.given() {
			im.reportNotANumber(d)
		} else if n > 0 {
			sum += n
			limited = append(limited, d)
		}
	}
	if sum > 0 && len(limited) == len(listeners) {
		im.lowerLimit("connections", sum)
		return
	}
	for _, d := range limited {
		im.reportLost(d, "limits.connections counts all listeners together, and another one has no limit")
	}
}

func (im *importer) reportNotANumber(d directive) {
	im.reportLost(d, fmt.Sprintf("%q is not a whole number", d.value))
}
