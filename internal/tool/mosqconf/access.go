package mosqconf

// This file decides who may use each listener. Mosquitto can give each listener its own password file and ACL file,
// where Waybill has one of each for the node.

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// resolveAccess combines the global directives, the listener's own and its plugins.
func (im *importer) resolveAccess(l *listener) {
	for _, kind := range []string{"password_file", "acl_file"} {
		if d := cmp.Or(l.settings[kind], im.global[kind]); d.given() {
			im.setAccessFile(l, kind, d)
		}
	}
	for _, p := range slices.Concat(im.globalPlugins, l.plugins) {
		im.convertPlugin(l, p)
	}
	d := cmp.Or(l.settings["allow_anonymous"], im.global["allow_anonymous"])
	switch {
	case !d.given():
		// Mosquitto 2 allows anonymous clients by default only if the config declares no listener.
		l.anonymous = !l.origin.given() && !l.accessFiles["password_file"].given()
	case d.isTrue():
		l.anonymous = true
	case !d.isFalse():
		im.reportLost(d, fmt.Sprintf("%q is neither true nor false, and was taken as false", d.value))
	}
}

// setAccessFile gives a listener its password_file or its acl_file, as kind says.
func (im *importer) setAccessFile(l *listener, kind string, d directive) {
	earlier := l.accessFiles[kind]
	switch {
	case im.path(d) == "":
		im.exclude(l, d, "it names no file")
	case earlier.given() && im.path(earlier) != im.path(d):
		im.exclude(l, d, fmt.Sprintf("%s applies too, and Waybill reads one %s: merge them", im.path(earlier), kind))
	default:
		l.accessFiles[kind] = d
	}
}

// checkRestrictions leaves out a listener that limits its clients in a way that Waybill cannot.
func (im *importer) checkRestrictions(l *listener) {
	for _, d := range l.settings.sorted() {
		var restricts bool
		switch d.name {
		case "mount_point", "bind_interface", "psk_hint", "enable_proxy_protocol":
			restricts = true
		case "use_username_as_clientid", "proxy_protocol_v2_require_tls":
			restricts = !d.isFalse()
		case "accept_protocol_versions":
			versions := strings.Fields(strings.ReplaceAll(d.value, ",", " "))
			restricts = !slices.Contains(versions, "3") || !slices.Contains(versions, "4") || !slices.Contains(versions, "5")
		case "socket_domain": // One specific address has one IP version anyway.
			ip, err := netip.ParseAddr(l.host)
			restricts = err != nil || ip.IsUnspecified()
		default:
			continue
		}
		if restricts {
			im.exclude(l, d, noSuchRestriction)
		} else {
			im.reportUnneeded(d, sameBehavior)
		}
	}
}

// convertAccessFiles chooses the node's ACL file and password file, and leaves out the listeners that they would open.
func (im *importer) convertAccessFiles(all []*listener) {
	acl := im.firstAccessFile(included(all), "acl_file")
	for _, l := range included(all) {
		if d := l.accessFiles["acl_file"]; d.given() && im.path(d) != acl {
			im.exclude(l, d, "all listeners share one ACL file, "+acl)
		}
	}
	byPassword := slices.DeleteFunc(included(all), (*listener).identifiesByCertificate)
	passwords := im.firstAccessFile(slices.Concat(byPassword, included(all)), "password_file")
	for _, l := range byPassword {
		switch d := l.accessFiles["password_file"]; {
		case d.given() && im.path(d) != passwords:
			im.exclude(l, d, "all listeners share one password file, "+passwords)
		case !d.given() && passwords != "" && !l.anonymous:
			im.exclude(l, l.origin, "it lets nobody in, and would accept the users of "+passwords)
		case !d.given() && passwords != "":
			im.reportLost(l.origin, "it has no password_file, but all listeners share one: "+passwords+" applies to it")
		}
	}
	kept := included(all)
	for _, l := range kept {
		if !l.accessFiles["acl_file"].given() && acl != "" {
			im.reportLost(l.origin, "it has no acl_file, but all listeners share one: "+acl+" applies to it")
		}
	}
	if len(kept) == 0 { // The files still protect the HTTP API, and any listener that is added by hand.
		passwords, acl = im.firstAccessFile(all, "password_file"), im.firstAccessFile(all, "acl_file")
	}
	im.out.Auth = authSection{PasswordFile: passwords, ACLFile: acl}

	// Without a password file, the HTTP listener on loopback would let anyone in.
	needsNoLogin := func(l *listener) bool { return l.anonymous && !l.requiresCertificate() }
	if passwords == "" && !slices.ContainsFunc(kept, needsNoLogin) {
		im.out.Auth.AllowAnonymous = new(false)
		im.advise("No listener is open to anonymous clients, so the HTTP API is not either. To use it, set auth.password_file and auth.admins.")
	}
}

func (im *importer) firstAccessFile(listeners []*listener, kind string) string {
	for _, l := range listeners {
		if d := l.accessFiles[kind]; d.given() {
			return im.path(d)
		}
	}
	return ""
}
