package mosqconf

// This file decides who may use each listener.

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/waybill-broker/waybill/internal/node/config"
)

// securityFile is the kind of access file that the dynamic security plugin reads.
const securityFile = "dynamic security file"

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
		case "mount_point":
			if !config.IsMountPoint(d.value) {
				im.exclude(l, d, "a mount point must end with a slash, and not start with $")
			}
			continue
		case "bind_interface", "psk_hint":
			restricts = true
		case "use_username_as_clientid", "proxy_protocol_v2_require_tls":
			restricts = !d.isFalse()
		case "accept_protocol_versions":
			versions := strings.Fields(strings.ReplaceAll(d.value, ",", " "))
			restricts = !slices.Contains(versions, "3") || !slices.Contains(versions, "4") || !slices.Contains(versions, "5")
		case "socket_domain":
			if d.word() != "ipv4" && d.word() != "ipv6" {
				im.exclude(l, d, "it must be ipv4 or ipv6")
			}
			continue
		case "enable_proxy_protocol":
			if l.socketPath != "" {
				im.exclude(l, d, "Waybill takes the PROXY protocol over TCP only")
			}
			continue
		default:
			continue
		}
		if restricts {
			im.exclude(l, d, noSuchSetting)
		} else {
			im.reportUnneeded(d, sameBehavior)
		}
	}
}

// convertDynamicSecurity turns on managed users. Those hold for the whole node, so the plugin must have decided alone,
// and for every listener.
func (im *importer) convertDynamicSecurity(all []*listener) {
	path := im.firstAccessFile(included(all), securityFile)
	differs := func(l *listener) bool {
		return im.path(l.accessFiles[securityFile]) != path || len(l.accessFiles) > 1 || l.settings["mount_point"].given()
	}
	if path == "" {
		return
	}
	if !slices.ContainsFunc(included(all), differs) {
		im.SecurityFile, im.out.Auth.ManagedUsers = path, true
		return
	}
	for _, l := range included(all) {
		if d := l.accessFiles[securityFile]; d.given() {
			im.exclude(l, d, "dynamic security is carried over only if all listeners use it, with no password_file, acl_file or mount_point")
		}
	}
}

// convertAccessFiles makes the password file and the ACL file the node's, if they are all that restricts every listener
// alike. Otherwise each listener keeps its own, since the node's would give their users more through the HTTP API.
func (im *importer) convertAccessFiles(all []*listener) {
	byPassword := slices.DeleteFunc(included(all), (*listener).identifiesByCertificate)
	passwords := im.firstAccessFile(slices.Concat(byPassword, included(all)), "password_file")
	for _, l := range byPassword {
		if passwords != "" && !l.accessFiles["password_file"].given() && !l.anonymous && !l.requiresCertificate() {
			im.exclude(l, l.origin, "it lets nobody in")
		}
	}
	kept := included(all)
	acl := im.firstAccessFile(kept, "acl_file")
	if len(kept) == 0 { // The files still protect the HTTP API, and any listener that is added by hand.
		passwords, acl = im.firstAccessFile(all, "password_file"), im.firstAccessFile(all, "acl_file")
	}
	differs := func(l *listener) bool {
		otherLogin := im.path(l.accessFiles["password_file"]) != passwords || l.requiresCertificate()
		return im.path(l.accessFiles["acl_file"]) != acl || l.settings["mount_point"].given() || otherLogin && !l.identifiesByCertificate()
	}
	perListener := slices.ContainsFunc(kept, differs)
	if perListener {
		for _, l := range kept {
			l.out.PasswordFile, l.out.ACLFile = im.path(l.accessFiles["password_file"]), im.path(l.accessFiles["acl_file"])
		}
	} else {
		im.out.Auth.PasswordFile, im.out.Auth.ACLFile = passwords, acl
	}

	// Without a password file, the HTTP listener on loopback would let anyone in.
	needsNoLogin := func(l *listener) bool { return l.anonymous && !l.requiresCertificate() }
	hasLogins := im.out.Auth.PasswordFile != "" || im.out.Auth.ManagedUsers
	if !hasLogins && (perListener || !slices.ContainsFunc(kept, needsNoLogin)) {
		im.out.Auth.AllowAnonymous = new(false)
		im.advise("The HTTP API is closed, since no one set of logins holds for every listener. To use it, set auth.password_file and auth.admins. " +
			"Those also hold for each listener that has none of its own.")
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
