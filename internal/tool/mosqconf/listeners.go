package mosqconf

// This file converts listeners. Mosquitto gives each its own files, where Waybill has one set for all.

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

// settings holds directives by name. One that was not given is the zero directive.
type settings map[string]directive

type listener struct {
	origin     directive
	host, port string
	settings   settings
	unsafe     bool // it has a restriction that cannot be kept, and so is left out
}

// current is the listener to which a directive belongs.
func (im *importer) current() *listener {
	if len(im.listeners) == 0 {
		return im.fallback
	}
	return im.listeners[len(im.listeners)-1]
}

func (im *importer) takeListener(d directive) bool {
	switch d.name {
	case "listener":
		port, rest := textfile.Word(d.value)
		host, _ := textfile.Word(rest)
		if strings.HasPrefix(host, "#") {
			host = ""
		}
		im.listeners = append(im.listeners, &listener{origin: d, host: host, port: port, settings: settings{}})
	case "port":
		im.fallback.origin, im.fallback.port = d, d.word()
	case "bind_address":
		im.fallback.origin, im.fallback.host = d, d.word()
	case "protocol", "cafile", "certfile", "keyfile", "require_certificate", "use_identity_as_username", "max_connections":
		im.current().settings[d.name] = d
	case "mount_point", "psk_hint", "bind_interface":
		im.current().unsafe = true
		im.lose(d, "Waybill has no such setting; its listener was left out, as it would be more open without it")
	default:
		return false
	}
	return true
}

func (im *importer) convertListeners() {
	switch {
	case im.fallback.origin.name != "":
		im.listeners = slices.Insert(im.listeners, 0, im.fallback)
	case len(im.listeners) == 0: // Mosquitto 2 then serves this machine only, and lets anyone in.
		im.fallback.host, im.listeners = "127.0.0.1", []*listener{im.fallback}
		if im.global["allow_anonymous"].name == "" && im.global["password_file"].name == "" {
			im.global["allow_anonymous"] = directive{name: "allow_anonymous", value: "true"}
		}
	default:
		for _, name := range slices.Sorted(maps.Keys(im.fallback.settings)) {
			im.lose(im.fallback.settings[name], "it stands before the first listener, and belongs to none")
		}
	}
	var kept, secured []*listener
	for _, l := range im.listeners {
		for name, d := range im.global {
			l.settings[name] = cmp.Or(l.settings[name], d)
		}
		if kind, ok := im.convert(l); ok {
			kept = append(kept, l)
			if kind.TLS() {
				secured = append(secured, l)
			}
		}
	}
	im.out.Auth = authSection{im.sharedPath(kept, "password_file"), im.sharedPath(kept, "acl_file")}
	im.convertTLS(secured)
	im.convertConnections(kept)
	if len(im.out.Listen[config.WS])+len(im.out.Listen[config.WSS]) > 0 {
		im.advise("A page in a browser can use WebSocket only if its site is in auth.allowed_origins.")
	}
}

func (im *importer) convert(l *listener) (kind config.Kind, ok bool) {
	if port, err := strconv.ParseUint(l.port, 10, 16); err != nil || port == 0 {
		im.lose(l.origin, "a listener needs a TCP port from 1 to 65535; Unix sockets are not served")
		return "", false
	}
	switch protocol := l.settings["protocol"]; protocol.word() {
	case "", "mqtt":
		kind = config.MQTT
	case "websockets":
		kind = config.WS
	default:
		im.lose(protocol, "Waybill serves mqtt and websockets; this listener was left out")
		return "", false
	}
	if l.settings["certfile"].name != "" || l.settings["keyfile"].name != "" {
		kind += "s"
	}
	if !l.unsafe {
		im.out.Listen[kind] = append(im.out.Listen[kind], address{
			Address:        net.JoinHostPort(cmp.Or(strings.Trim(l.host, "[]"), "0.0.0.0"), l.port),
			AllowAnonymous: new(im.flag(l.settings["allow_anonymous"])),
		})
	}
	return kind, !l.unsafe
}

// sharedPath is the first listener's file of that name. Any listener that differs is reported.
func (im *importer) sharedPath(listeners []*listener, name string) string {
	first := slices.IndexFunc(listeners, func(l *listener) bool { return l.settings[name].name != "" })
	if first < 0 {
		return ""
	}
	path := im.path(listeners[first].settings[name])
	for _, l := range listeners {
		if d := l.settings[name]; d.name == "" {
			im.lose(l.origin, "it has no %s, but all listeners share one: %s now applies to it", name, path)
		} else if im.path(d) != path {
			im.lose(d, "all listeners share one, %s: merge this into it", path)
		}
	}
	return path
}

func (im *importer) convertTLS(listeners []*listener) {
	im.out.TLS = tlsSection{Cert: im.sharedPath(listeners, "certfile"), Key: im.sharedPath(listeners, "keyfile")}
	var strict, lax []*listener
	for _, l := range listeners {
		required := l.settings["require_certificate"]
		if !im.flag(required) {
			lax = append(lax, l)
			continue
		}
		strict = append(strict, l)
		if !im.flag(l.settings["use_identity_as_username"]) {
			im.lose(required, "a certificate's common name is always the user, and no password is asked for besides")
		}
	}
	if len(strict) == 0 {
		return
	}
	im.out.TLS.ClientCA, im.out.TLS.RequireClientCert = im.sharedPath(strict, "cafile"), true
	for _, l := range lax {
		im.lose(l.origin, "another listener requires client certificates, so all TLS listeners now do; "+
			"set tls.require_client_cert to false to take passwords as well")
	}
}

// convertConnections adds up the listeners' limits.
func (im *importer) convertConnections(listeners []*listener) {
	var sum int64
	var limited []directive
	for _, l := range listeners {
		d := l.settings["max_connections"]
		if n, err := strconv.ParseInt(d.word(), 10, 32); err != nil && d.name != "" {
			im.lose(d, "%q is not a whole number", d.value)
		} else if n > 0 {
			sum, limited = sum+n, append(limited, d)
		}
	}
	if sum > 0 && len(limited) == len(listeners) {
		im.out.Limits["connections"] = sum
		return
	}
	for _, d := range limited {
		im.lose(d, "limits.connections counts all listeners together, and another one has no limit")
	}
}
