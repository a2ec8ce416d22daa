package mosqconf

// This file converts plugins. Mosquitto 2.1 has its password file and its ACL file as plugins, and these are carried
// over, as is dynamic security. Any other plugin may refuse clients or topics, so the listeners that use one are left out.

import (
	"path"
	"strings"

	"github.com/waybill-broker/waybill/internal/sys/textfile"
)

type plugin struct {
	origin  directive
	library string // the name of its file, without the directory and the extension
	options settings
	used    bool
}

func (im *importer) applyPlugin(scope *fileScope, d directive) bool {
	option, isOption := strings.CutPrefix(d.name, "plugin_opt_")
	if !isOption {
		option, isOption = strings.CutPrefix(d.name, "auth_opt_")
	}
	switch {
	case isOption && scope.plugin == nil:
		im.excludeAll(d, "no plugin is loaded before it in its file")
	case isOption:
		scope.plugin.options[option] = d
	case d.name == "auth_plugin_deny_special_chars":
		im.reportUnneeded(d, "a user name or client id with +, # or / matches no pattern")
	case d.name == "plugin_load":
		name, library := textfile.Word(d.value)
		if im.pluginsByName[name] != nil {
			im.excludeAll(d, "another plugin has that name")
		}
		scope.plugin = im.loadPlugin(d, library)
		im.pluginsByName[name] = scope.plugin
	case d.name == "plugin_use":
		scope.plugin = im.pluginsByName[d.value]
		if scope.plugin == nil || scope.listener == nil {
			im.excludeAll(d, "it needs a listener before it in its file, and the name of an earlier plugin_load")
		} else {
			im.usePlugin(scope, d)
		}
	case d.name == "plugin" || d.name == "auth_plugin" || d.name == "global_plugin":
		library, _ := textfile.Word(d.value)
		scope.plugin = im.loadPlugin(d, library)
		if im.perListener && d.name != "global_plugin" {
			im.usePlugin(scope, d)
		} else {
			im.globalPlugins = append(im.globalPlugins, scope.plugin)
		}
	default:
		return false
	}
	return true
}

func (im *importer) loadPlugin(d directive, library string) *plugin {
	library, _, _ = strings.Cut(path.Base(strings.ReplaceAll(library, `\`, "/")), ".")
	p := &plugin{origin: d, library: strings.ToLower(library), options: settings{}}
	im.plugins = append(im.plugins, p)
	return p
}

func (im *importer) usePlugin(scope *fileScope, d directive) {
	l := im.currentListener(scope, d)
	l.plugins = append(l.plugins, scope.plugin)
}

// convertPlugin adds the plugin's password or ACL file to a listener, or else leaves the listener out.
func (im *importer) convertPlugin(l *listener, p *plugin) {
	p.used = true
	switch p.library {
	case "mosquitto_password_file", "mosquitto_acl_file":
		kind := strings.TrimPrefix(p.library, "mosquitto_")
		if !p.options[kind].given() || len(p.options) > 1 {
			im.exclude(l, p.origin, "this plugin takes one option, plugin_opt_"+kind)
			return
		}
		im.setAccessFile(l, kind, p.options[kind])
	case "mosquitto_dynamic_security":
		if !p.options["config_file"].given() {
			im.exclude(l, p.origin, "this plugin needs plugin_opt_config_file")
			return
		}
		im.setAccessFile(l, securityFile, p.options["config_file"])
	case "mosquitto_persist_sqlite", "mosquitto_sparkplug_aware": // These refuse nobody.
		im.reportLost(p.origin, "Waybill loads no plugins")
	default:
		im.exclude(l, p.origin, "Waybill loads no plugins: put users in auth.password_file and their rights in auth.acl_file")
	}
}

func (im *importer) reportUnusedPlugins() {
	for _, p := range im.plugins {
		if !p.used {
			im.reportLost(p.origin, "no listener uses this plugin")
		}
	}
}
