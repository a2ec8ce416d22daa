// Package mosqconf converts the config of Mosquitto 2.0 or 2.1 into Waybill's, and reports what it cannot carry over.
//
// The result is never more open than its source. A listener with a restriction that Waybill lacks, or with a directive
// that this package does not know, is left out.
//
// The import has two steps. First, apply hands each line to the function for its kind, which records it or reports it.
// Then convertListeners works out what holds for each listener, and fills in the output.
package mosqconf

import (
	"path/filepath"
	"slices"

	"github.com/goccy/go-yaml"

	"github.com/waybill-broker/waybill/internal/mqtt"
	"github.com/waybill-broker/waybill/internal/node/config"
)

const header = "# Imported from Mosquitto. 'waybill config check' shows what it means.\n"

// These reasons are given for many directives.
const (
	sameBehavior  = "that is what Waybill does"
	noSuchSetting = "Waybill has no such setting"
)

// Result is a config, and a report on the directives that are not in it.
type Result struct {
	YAML     string   `json:"-"`
	Lost     []Note   `json:"not_carried_over"` // The node will behave differently for lack of these.
	Unneeded []Note   `json:"not_needed"`
	Advice   []string `json:"advice"`
	Kept     []string `json:"kept"` // the keys that MergeExisting took from the node's earlier config

	// Secrets are the files that the config names and that must be written beside it, by their names.
	Secrets map[string][]byte `json:"-"`
	// Database and SecurityFile are the paths of mosquitto.db and of the dynamic security file, or "" if there is none.
	Database     string `json:"-"`
	SecurityFile string `json:"-"`
	// BridgeSessions gives the session here that takes over the queue of each bridge, by its local client id in Mosquitto.
	BridgeSessions map[string]mqtt.Client `json:"-"`

	replacedKeys []string // the keys of an earlier config that are dropped even if YAML does not set them
}

// Note is about one directive. It leaves out the value, which may be a bridge's password.
type Note struct {
	Place     string `json:"place"` // FILE:LINE
	Directive string `json:"directive"`
	Reason    string `json:"reason"`
}

// output is the part of Waybill's config that has a counterpart in Mosquitto's.
type output struct {
	Listen  map[config.Kind][]listenerSection `yaml:"listen"`
	TLS     tlsSection                        `yaml:"tls,omitempty"`
	Auth    authSection                       `yaml:"auth,omitzero"`
	Limits  yaml.MapSlice                     `yaml:"limits,omitempty"`
	Bridges []bridgeSection                   `yaml:"bridges,omitempty"`
}

type listenerSection struct {
	Address        string     `yaml:"address"`
	AllowAnonymous bool       `yaml:"allow_anonymous"`
	IPVersion      string     `yaml:"ip_version,omitempty"`
	ProxyProtocol  []string   `yaml:"proxy_protocol,omitempty"`
	PasswordFile   string     `yaml:"password_file,omitempty"`
	ACLFile        string     `yaml:"acl_file,omitempty"`
	MountPoint     string     `yaml:"mount_point,omitempty"`
	MaxConnections int64      `yaml:"max_connections,omitempty"`
	TLS            tlsSection `yaml:"tls,omitempty"`
}

type tlsSection struct {
	Cert              string `yaml:"cert,omitempty"`
	Key               string `yaml:"key,omitempty"`
	ClientCA          string `yaml:"client_ca,omitempty"`
	RequireClientCert bool   `yaml:"require_client_cert,omitempty"`
	CRL               string `yaml:"crl,omitempty"`
	UserFrom          string `yaml:"user_from,omitempty"`
	MinVersion        string `yaml:"min_version,omitempty"`
}

type authSection struct {
	AllowAnonymous *bool    `yaml:"allow_anonymous,omitzero"`
	PasswordFile   string   `yaml:"password_file,omitempty"`
	ACLFile        string   `yaml:"acl_file,omitempty"`
	ManagedUsers   bool     `yaml:"managed_users,omitempty"`
	AllowedOrigins []string `yaml:"allowed_origins,omitempty"`
}

type importer struct {
	Result
	dir          string // of the main file
	ipv6Loopback bool   // this machine has [::1]
	out          output
	reported     map[Note]bool

	limits        map[string]int64
	sessionExpiry string
	persistence   settings
	bridges       []*bridge

	perListener     bool
	global          settings  // allow_anonymous, password_file and acl_file, unless they are per listener
	defaultListener *listener // the one that port and bind_address describe
	listeners       []*listener
	allExcluded     bool

	plugins       []*plugin
	pluginsByName map[string]*plugin
	globalPlugins []*plugin
}

// Import reads a mosquitto.conf. It writes nothing.
func Import(path string) (*Result, error) { return importFile(path, hasIPv6Loopback()) }

func importFile(path string, ipv6Loopback bool) (*Result, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	im := &importer{
		Result:          Result{Lost: []Note{}, Unneeded: []Note{}, Advice: []string{}, Kept: []string{}},
		dir:             filepath.Dir(absolute),
		ipv6Loopback:    ipv6Loopback,
		out:             output{Listen: map[config.Kind][]listenerSection{config.MQTT: {}}},
		limits:          map[string]int64{},
		persistence:     settings{},
		reported:        map[Note]bool{},
		global:          settings{},
		defaultListener: newListener(directive{}, "", "1883"),
		pluginsByName:   map[string]*plugin{},
	}
	if err := im.readFile(path, true); err != nil {
		return nil, err
	}
	im.convertListeners()
	im.convertBridges()
	im.convertLimits()
	im.findDatabase()
	if im.limits["max_packet_size"] == 0 {
		im.advise("Packets over 2 MiB are refused: raise limits.max_packet_size if clients send larger ones.")
	}
	im.replacedKeys = []string{"listen.mqtts", "listen.ws", "listen.wss", "auth.allow_anonymous", "auth.password_file", "auth.acl_file"}
	if im.out.TLS != (tlsSection{}) { // Otherwise the earlier settings can only serve listen.https, which is kept.
		im.replacedKeys = append(im.replacedKeys, "tls.cert", "tls.key", "tls.client_ca", "tls.require_client_cert", "tls.crl", "tls.user_from")
	}
	text, err := yaml.MarshalWithOptions(im.out, yaml.IndentSequence(true))
	im.YAML = header + string(text)
	return &im.Result, err
}

// MergeExisting adds to the result whatever a node's existing config says that Mosquitto's has no say in, such as the
// addresses for other nodes, sharing rules and fences. name is the file's name in errors.
func (r *Result) MergeExisting(name, text string) error {
	merged, kept, err := config.Merge(name, text, r.YAML, r.replacedKeys)
	if err == nil && len(kept) > 0 {
		r.YAML, r.Kept = header+merged, kept
	}
	return err
}

// WithoutData reports what is lost if Database and SecurityFile are not loaded.
func (r *Result) WithoutData() {
	if r.Database != "" {
		r.Advice = append(r.Advice, "To carry over retained messages, sessions and queues, stop Mosquitto and import again with --data.")
	}
	if r.SecurityFile != "" {
		r.Lost = append(r.Lost, Note{r.SecurityFile, "plugin", "its users, groups and roles are read only with --data"})
	}
}

// exclude leaves a listener out because of a directive.
func (im *importer) exclude(l *listener, d directive, reason string) {
	l.excluded = true
	im.reportLost(d, reason+"; the listener on port "+l.port+" was left out")
}

// excludeAll leaves every listener out because of a directive that may restrict any of them.
func (im *importer) excludeAll(d directive, reason string) {
	im.allExcluded = true
	im.reportLost(d, reason+"; every listener was left out")
}

func (im *importer) reportLost(d directive, reason string) { im.report(&im.Lost, d, reason) }

func (im *importer) reportUnneeded(d directive, reason string) { im.report(&im.Unneeded, d, reason) }

// report adds a note once, although a global directive is looked at for each listener.
func (im *importer) report(notes *[]Note, d directive, reason string) {
	note := Note{d.position, d.name, reason}
	if !im.reported[note] {
		im.reported[note] = true
		*notes = append(*notes, note)
	}
}

func (im *importer) advise(advice string) {
	if !slices.Contains(im.Advice, advice) {
		im.Advice = append(im.Advice, advice)
	}
}
