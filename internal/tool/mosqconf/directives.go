package mosqconf

// This file says what each directive comes to.

import (
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	maxPacketSize = 256 << 20
	// headerRoom turns a limit on payloads into one on packets.
	headerRoom = 4096
)

func (im *importer) take(d directive) {
	if im.takeListener(d) || im.takeLimit(d) {
		return
	}
	switch d.name {
	case "per_listener_settings":
		im.perListener = im.flag(d)
	case "allow_anonymous", "password_file", "acl_file":
		if im.perListener {
			im.current().settings[d.name] = d
		} else {
			im.global[d.name] = d
		}
	case "persistence":
		im.unneeded(d, "sessions and retained messages are always on disk")
		if d.word() == "true" {
			im.advise("Mosquitto's database is not read: clients must subscribe again, and retained messages be published again.")
		}
	case "persistence_location", "persistence_file", "autosave_interval", "autosave_on_changes":
		im.unneeded(d, "data is in the node's directory, and is synced before it is acknowledged")
	case "log_dest", "log_type", "log_timestamp", "log_timestamp_format", "log_facility", "connection_messages", "websockets_log_level":
		im.unneeded(d, "the log goes to standard error; see log.level and log.format")
	case "pid_file", "set_tcp_nodelay", "websockets_headers_size", "store_clean_interval", "retry_interval", "dhparamfile":
		im.unneeded(d, "there is nothing to set")
	case "connection":
		im.inBridge = true
		im.lose(d, "Waybill makes no bridges: link nodes by the mesh, or keep a Mosquitto that bridges to this node")
	case "user":
		im.lose(d, "Waybill stays the user that starts it: name the user in the service's unit")
	case "plugin", "auth_plugin", "global_plugin":
		im.lose(d, "Waybill loads no plugins: put users in auth.password_file and their rights in auth.acl_file")
	case "max_queued_messages":
		im.lose(d, "queues are bounded in bytes, on disk: limits.session_queue is 1 GiB unless it is set")
	case "crlfile":
		im.lose(d, "revocation lists are not read: take a revoked user's rights away in the ACL file")
	default:
		im.takeOther(d)
	}
}

func (im *importer) takeOther(d directive) {
	bridgeWords := []string{"address", "addresses", "topic", "cleansession", "clientid", "username", "password", "keepalive_interval",
		"idle_timeout", "notifications", "restart_timeout", "round_robin", "start_type", "threshold", "try_private"}
	bridgePrefix := func(prefix string) bool { return strings.HasPrefix(d.name, prefix) }
	switch fixed, known := fixedValue(d.name); {
	case known && d.word() == fixed:
		im.unneeded(d, "that is what Waybill does")
	case known:
		im.lose(d, "Waybill always acts as if this were %s", fixed)
	case im.inBridge && (slices.Contains(bridgeWords, d.name) || slices.ContainsFunc([]string{"bridge_", "remote_", "local_", "notification"}, bridgePrefix)):
		im.lose(d, "it belongs to a bridge")
	default:
		im.lose(d, "Waybill has no such setting")
	}
}

// fixedValue is the value of a directive that describes Waybill.
func fixedValue(name string) (value string, known bool) {
	switch name {
	case "retain_available", "allow_zero_length_clientid":
		return "true", true
	case "allow_duplicate_messages", "queue_qos0_messages", "upgrade_outgoing_qos", "use_username_as_clientid",
		"use_subject_as_username", "check_retain_source":
		return "false", true
	case "max_qos":
		return "2", true
	case "sys_interval":
		return "10", true
	case "tls_version":
		return "tlsv1.2", true
	default:
		return "", false
	}
}

// takeLimit carries over a number. In Mosquitto, 0 mostly means no limit.
func (im *importer) takeLimit(d directive) bool {
	set := func(key string, forZero, add, most int64) {
		n, err := strconv.ParseInt(d.word(), 10, 64)
		switch {
		case err != nil || n < 0:
			im.lose(d, "%q is not a whole number", d.value)
			return
		case n == 0:
			n = forZero
		default:
			n = min(n, most-add) + add
		}
		if earlier, ok := im.out.Limits[key]; ok && key == "max_packet_size" {
			n = min(n, earlier)
		}
		im.out.Limits[key] = n
	}
	switch d.name {
	case "max_packet_size":
		set("max_packet_size", maxPacketSize, 0, maxPacketSize)
	case "message_size_limit":
		set("max_packet_size", maxPacketSize, headerRoom, maxPacketSize)
	case "max_inflight_messages":
		set("receive_maximum", math.MaxUint16, 0, math.MaxUint16)
	case "max_keepalive":
		set("max_keepalive", 0, 0, math.MaxUint16)
	case "max_topic_alias":
		set("topic_alias_maximum", 0, 0, math.MaxUint16)
	case "max_queued_bytes":
		set("session_queue", 1<<30, 0, 1<<60)
	default:
		return false
	}
	return true
}

// flag reads true or false. A directive that was not given is false.
func (im *importer) flag(d directive) bool {
	if word := d.word(); d.name != "" && !slices.Contains([]string{"true", "false", "1", "0"}, word) {
		im.lose(d, "%q is neither true nor false, and was taken as false", d.value)
	}
	return d.word() == "true" || d.word() == "1"
}
