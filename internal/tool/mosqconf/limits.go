package mosqconf

// This file converts Mosquitto's numeric limits.

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/goccy/go-yaml"

	"github.com/waybill-broker/waybill/internal/broker"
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
		if n, ok := im.limits["receive_maximum"]; ok { // Mosquitto's one number holds in both directions.
			im.limits["max_inflight"] = min(n, broker.MaxInflight)
		}
	case "persistent_client_expiration":
		im.setSessionExpiry(d)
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
		im.limits[to.key] = n
	}
}

// setCount converts a limit for which Mosquitto writes -1 to mean none.
func (im *importer) setCount(d directive, key string) {
	n, err := strconv.ParseInt(d.word(), 10, 32)
	switch {
	case err != nil:
		im.reportNotANumber(d)
	case n > 0:
		im.limits[key] = n
	default:
		im.reportUnneeded(d, "limits."+key+" keeps its default")
	}
}

func (im *importer) lowerLimit(key string, n int64) {
	if earlier, ok := im.limits[key]; !ok || n < earlier {
		im.limits[key] = n
	}
}

// setSessionExpiry reads a number of hours, days, weeks, months or years.
func (im *importer) setSessionExpiry(d directive) {
	hoursIn := map[string]uint64{"h": 1, "d": 24, "w": 7 * 24, "m": 30 * 24, "y": 365 * 24}
	word := d.word()
	last := max(0, len(word)-1)
	n, err := strconv.ParseUint(word[:last], 10, 32)
	if err != nil || hoursIn[word[last:]] == 0 {
		im.reportLost(d, fmt.Sprintf("%q is not a number followed by h, d, w, m or y", d.value))
		return
	}
	im.sessionExpiry = fmt.Sprint(min(n*hoursIn[word[last:]], 100*hoursIn["y"]), "h")
}

func (im *importer) convertLimits() {
	for _, key := range slices.Sorted(maps.Keys(im.limits)) {
		im.out.Limits = append(im.out.Limits, yaml.MapItem{Key: key, Value: im.limits[key]})
	}
	if im.sessionExpiry != "" {
		im.out.Limits = append(im.out.Limits, yaml.MapItem{Key: "session_expiry", Value: im.sessionExpiry})
	}
}

// maxConnections returns a listener's own limit, or 0 if it has none.
func (im *importer) maxConnections(l *listener) int64 {
	d := l.settings["max_connections"]
	n, err := strconv.ParseInt(d.word(), 10, 32)
	if err != nil {
		if d.given() {
			im.reportNotANumber(d)
		}
		return 0
	}
	return max(n, 0)
}

func (im *importer) reportNotANumber(d directive) {
	im.reportLost(d, fmt.Sprintf("%q is not a whole number", d.value))
}
