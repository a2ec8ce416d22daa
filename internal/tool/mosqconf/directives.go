package mosqconf

// This file sorts the directives of Mosquitto 2.0 and 2.1, and handles those that apply to the whole broker.

import (
	"cmp"
	"path/filepath"
	"strings"
)

func (im *importer) apply(scope *fileScope, d directive) {
	handled := im.applyListener(scope, d) || im.applyPlugin(scope, d) || im.applySecurity(scope, d) ||
		im.applyLimit(d) || im.applyBridge(d) || im.applyGeneral(d)
	if handled {
		return
	}
	const reason = "Mosquitto 2.0 and 2.1 have no such directive, and it may be a restriction"
	if scope.listener != nil {
		im.exclude(scope.listener, d, reason)
	} else {
		im.excludeAll(d, reason)
	}
}

// applySecurity handles the directives that are global unless per_listener_settings is true.
func (im *importer) applySecurity(scope *fileScope, d directive) bool {
	switch d.name {
	case "per_listener_settings":
		hasGlobalSettings := len(im.global) > 0
		switch {
		case !d.isTrue() && !d.isFalse():
			im.excludeAll(d, "it must be true or false")
		case d.isTrue() && !im.perListener && hasGlobalSettings:
			im.excludeAll(d, "it must come before allow_anonymous, password_file and acl_file")
		case d.isFalse() && im.perListener:
			im.excludeAll(d, "it was true before, and Mosquitto 2.0 and 2.1 disagree on which value holds")
		}
		im.perListener = im.perListener || d.isTrue()
	case "allow_anonymous", "password_file", "acl_file":
		if im.perListener {
			im.setOnListener(scope, d.name, d)
		} else {
			im.global[d.name] = d
		}
	case "clientid_prefixes":
		im.excludeAll(d, "Waybill does not restrict client ids")
	default:
		return false
	}
	return true
}

// applyGeneral handles the directives that have no bearing on who may connect or on which topics they may use.
func (im *importer) applyGeneral(d directive) bool {
	switch d.name {
	case "persistence", "retained_persistence":
		im.persistence["persistence"] = d
		im.reportUnneeded(d, "sessions and retained messages are always on disk")
	case "persistence_location", "persistence_file", "autosave_interval", "autosave_on_changes":
		im.persistence[d.name] = d
		im.reportUnneeded(d, "data is in the node's directory, and is synced before it is acknowledged")
	case "log_dest", "log_type", "log_timestamp", "log_timestamp_format", "log_facility", "connection_messages", "websockets_log_level":
		im.reportUnneeded(d, "the log goes to standard error; see log.level and log.format")
	case "pid_file", "set_tcp_nodelay", "websockets_headers_size", "packet_buffer_size", "store_clean_interval", "retry_interval", "dhparamfile":
		im.reportUnneeded(d, "there is nothing to set")
	case "user":
		im.reportUnneeded(d, "Waybill stays the user that starts it: name the user in the service's unit")
	case "max_queued_messages":
		const reason = "queues are bounded in bytes, on disk: limits.session_queue is 1 GiB unless it is set"
		if d.word() == "0" {
			im.reportUnneeded(d, reason)
		} else {
			im.reportLost(d, reason)
		}
	case "websockets_origin":
		im.out.Auth.AllowedOrigins = append(im.out.Auth.AllowedOrigins, d.word())
	case "psk_file":
		im.reportLost(d, "Waybill has pre-shared keys only for CoAP: use passwords or client certificates")
	case "auto_id_prefix", "listener_auto_id_prefix", "http_dir", "max_topic_alias_broker",
		"packet_max_auth", "packet_max_connect", "packet_max_simple", "packet_max_sub":
		im.reportLost(d, noSuchSetting)
	case "max_inflight_bytes", "memory_limit", "retain_expiry_interval":
		im.reportFixed(d, "0")
	case "retain_available", "allow_zero_length_clientid":
		im.reportFixed(d, "true")
	case "allow_duplicate_messages", "queue_qos0_messages", "upgrade_outgoing_qos", "check_retain_source", "enable_control_api",
		"disable_client_cert_date_checks":
		im.reportFixed(d, "false")
	case "max_qos", "maximum_qos":
		im.reportFixed(d, "2")
	case "sys_interval":
		im.reportFixed(d, "10")
	default:
		return false
	}
	return true
}

func (im *importer) findDatabase() {
	if !im.persistence["persistence"].isTrue() {
		return
	}
	file := cmp.Or(strings.Trim(im.persistence["persistence_file"].value, `"`), "mosquitto.db")
	if location := im.path(im.persistence["persistence_location"]); location != "" {
		file = filepath.Join(location, file)
	}
	im.Database = im.path(directive{value: file})
}

// reportFixed reports a directive for which Waybill has one behavior, the one that value describes.
func (im *importer) reportFixed(d directive, value string) {
	if d.word() == value {
		im.reportUnneeded(d, sameBehavior)
	} else {
		im.reportLost(d, "Waybill always acts as if this were "+value)
	}
}
