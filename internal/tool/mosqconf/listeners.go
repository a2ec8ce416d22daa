package mosqconf

// This file collects each listener's directives, and writes the listeners that can be carried over.

import (
	"cmp"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

// settings holds the last directive of each name.
type settings map[string]directive

func (s settings) sorted() []directive {
	var all []directive
	for _, name := range slices.Sorted(maps.Keys(s)) {
		all = append(all, s[name])
	}
	return all
}

type listener struct {
	origin     directive // the line that declares it
	host, port string
	socketPath string // if it is a Unix socket
	settings   settings
	plugins    []*plugin

	// These are set once all files have been read.
	kind        config.Kind
	anonymous   bool
	accessFiles settings // the password_file and acl_file that apply, from a directive or from a plugin
	excluded    bool     // It is left out of the result.
	out         listenerSection
}

func newListener(origin directive, host, port string) *listener {
	return &listener{origin: origin, host: host, port: port, settings: settings{}, accessFiles: settings{}}
}

func (im *importer) applyListener(scope *fileScope, d directive) bool {
	switch d.name {
	case "listener":
		port, rest := textfile.Word(d.value)
		host, _ := textfile.Word(rest)
		if strings.HasPrefix(host, "#") {
			host = ""
		}
		*scope = fileScope{listener: newListener(d, host, port), plugin: scope.plugin}
		im.listeners = append(im.listeners, scope.listener)
	case "port", "bind_address":
		im.defaultListener.origin = d
		scope.afterPort = scope.listener != nil
		switch {
		case d.value == "":
			im.exclude(im.defaultListener, d, "it has no value")
		case d.name == "port":
			im.defaultListener.port = d.word()
		default:
			im.defaultListener.host = d.word()
		}
	case "listener_allow_anonymous":
		if scope.listener == nil && !im.defaultListener.origin.given() {
			im.excludeAll(d, "it needs a listener before it in its file")
		} else {
			im.setOnListener(scope, "allow_anonymous", d)
		}
	case "protocol", "max_connections", "mount_point", "bind_interface", "socket_domain", "accept_protocol_versions",
		"use_username_as_clientid", "enable_proxy_protocol", "proxy_protocol_v2_require_tls", "psk_hint",
		"certfile", "keyfile", "cafile", "capath", "crlfile", "require_certificate", "use_identity_as_username", "use_subject_as_username",
		"tls_version", "ciphers", "ciphers_tls1.3", "tls_engine", "tls_engine_kpass_sha1", "tls_keyform":
		im.setOnListener(scope, d.name, d)
	default:
		return false
	}
	return true
}

// currentListener returns the listener to which a directive belongs: the last one in the same file, or else the default one.
func (im *importer) currentListener(scope *fileScope, d directive) *listener {
	if scope.afterPort {
		const reason = "after port or bind_address, Mosquitto 2.0 and 2.1 give it to different listeners: move those to the top of the file"
		im.exclude(scope.listener, d, reason)
		im.exclude(im.defaultListener, d, reason)
	}
	return cmp.Or(scope.listener, im.defaultListener)
}

func (im *importer) setOnListener(scope *fileScope, name string, d directive) {
	if name == "allow_anonymous" && d.isTrue() && scope.afterInclude {
		im.reportLost(d, "Mosquitto may not apply it, since included listeners stand between it and its own: move it above include_dir")
		return
	}
	im.currentListener(scope, d).settings[name] = d
}

// allListeners returns the listeners that Mosquitto would open.
func (im *importer) allListeners() []*listener {
	switch {
	case im.defaultListener.origin.given():
		return slices.Insert(im.listeners, 0, im.defaultListener)
	case len(im.listeners) == 0:
		im.defaultListener.host = "localhost" // Mosquitto 2 then serves this machine only.
		return []*listener{im.defaultListener}
	}
	for _, d := range im.defaultListener.settings.sorted() {
		im.reportLost(d, "no listener comes before it in its file, so it applies to none")
	}
	return im.listeners
}

func (im *importer) convertListeners() {
	all := im.allListeners()
	for _, l := range all {
		l.excluded = l.excluded || im.allExcluded
		im.resolveKind(l)
		im.resolveAccess(l)
		im.checkRestrictions(l)
		im.checkTLS(l)
	}
	im.reportUnusedPlugins()
	im.convertDynamicSecurity(all)
	im.convertAccessFiles(all)

	kept := included(all)
	im.convertTLS(kept)
	for _, l := range kept {
		im.writeListener(l)
	}
	if len(kept) < len(all) {
		im.advise("A listener is left out if it would be more open than in Mosquitto. To accept that, remove the line that is named " +
			"from a copy of the config, and import the copy.")
	}
}

// hasIPv6Loopback reports whether this machine can bind [::1]. Mosquitto goes on without it, and a node would not.
func hasIPv6Loopback() bool {
	addresses, _ := net.InterfaceAddrs()
	return slices.ContainsFunc(addresses, func(a net.Addr) bool { return a.String() == "::1/128" })
}

// addresses returns what Mosquitto binds for a listener, and the one IP version that a wildcard is limited to, if any.
func (l *listener) addresses(ipv6Loopback bool) (addresses []string, ipVersion string) {
	ipVersion = strings.TrimPrefix(l.settings["socket_domain"].word(), "ipv")
	hosts := []string{strings.Trim(l.host, "[]")}
	switch host := hosts[0]; {
	case l.socketPath != "":
		return []string{"unix:" + l.socketPath}, ""
	case host == "localhost" && ipVersion == "":
		hosts = []string{"127.0.0.1"}
		if ipv6Loopback {
			hosts = append(hosts, "::1")
		}
	case host == "::", host == "" && ipVersion == "6":
		hosts[0], ipVersion = "::", "6"
	case host == "0.0.0.0":
		ipVersion = "4"
	case host == "":
		hosts[0] = "0.0.0.0"
	}
	for _, host := range hosts {
		addresses = append(addresses, net.JoinHostPort(host, l.port))
	}
	return addresses, ipVersion
}

func (im *importer) writeListener(l *listener) {
	section := l.out
	section.AllowAnonymous, section.MountPoint, section.MaxConnections = l.anonymous, l.settings["mount_point"].value, im.maxConnections(l)
	if l.settings["enable_proxy_protocol"].given() {
		section.ProxyProtocol = []string{"0.0.0.0/0", "::/0"}
		im.advise("As in Mosquitto, a PROXY header is believed from any address. List only your proxies in proxy_protocol.")
	}
	addresses, ipVersion := l.addresses(im.ipv6Loopback)
	for _, address := range addresses {
		section.Address, section.IPVersion = address, ipVersion
		im.out.Listen[l.kind] = append(im.out.Listen[l.kind], section)
	}
	if l.kind == config.WS || l.kind == config.WSS {
		im.advise("A WebSocket client that sends an Origin must be listed in auth.allowed_origins. That is a page's site and, behind a " +
			"proxy such as nginx, the public address that Paho Python connects to, as in https://mqtt.example.com:443. \"*\" allows all, as Mosquitto 2.0 does.")
	}
}

func (im *importer) resolveKind(l *listener) {
	switch port, err := strconv.ParseUint(l.port, 10, 16); {
	case err != nil || port == 0 && l.host == "":
		im.exclude(l, l.origin, "a listener needs a TCP port from 1 to 65535, or 0 and the path of a Unix socket")
	case port == 0:
		l.socketPath = im.path(directive{value: l.host})
	}
	l.kind = config.MQTT
	switch protocol := l.settings["protocol"]; protocol.word() {
	case "", "mqtt":
	case "websockets":
		l.kind = config.WS
	default:
		im.exclude(l, protocol, "Waybill serves mqtt and websockets")
	}
	if l.settings["certfile"].given() || l.settings["keyfile"].given() {
		l.kind += "s"
	}
}

// included returns the listeners that have not been left out so far.
func included(listeners []*listener) []*listener {
	return slices.DeleteFunc(slices.Clone(listeners), func(l *listener) bool { return l.excluded })
}
