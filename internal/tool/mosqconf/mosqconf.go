// Package mosqconf turns a mosquitto.conf into a Waybill config, and accounts for every directive in it.
package mosqconf

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/goccy/go-yaml"

	"github.com/waybill-broker/waybill/internal/node/config"
)

// Result is a config, and what became of the directives that are not in it.
type Result struct {
	YAML     string   `json:"-"`
	Lost     []Note   `json:"not_carried_over"` // the node will behave differently
	Unneeded []Note   `json:"not_needed"`
	Advice   []string `json:"advice"`
}

// Note is about one directive. It leaves out the value, which may be a bridge's password.
type Note struct {
	Place     string `json:"place"`
	Directive string `json:"directive"`
	Reason    string `json:"reason"`
}

// file is the part of Waybill's config that has a counterpart in Mosquitto's.
type file struct {
	Listen map[config.Kind][]address `yaml:"listen"`
	TLS    tlsSection                `yaml:"tls,omitempty"`
	Auth   authSection               `yaml:"auth,omitempty"`
	Limits map[string]int64          `yaml:"limits,omitempty"`
}

type address struct {
	Address        string `yaml:"address"`
	AllowAnonymous *bool  `yaml:"allow_anonymous,omitzero"`
}

type tlsSection struct {
	Cert              string `yaml:"cert,omitempty"`
	Key               string `yaml:"key,omitempty"`
	ClientCA          string `yaml:"client_ca,omitempty"`
	RequireClientCert bool   `yaml:"require_client_cert,omitempty"`
}

type authSection struct {
	PasswordFile string `yaml:"password_file,omitempty"`
	ACLFile      string `yaml:"acl_file,omitempty"`
}

type importer struct {
	Result
	dir         string
	out         file
	perListener bool
	inBridge    bool
	global      settings
	fallback    *listener // the one that port and bind_address describe
	listeners   []*listener
}

// Import reads a mosquitto.conf. It writes nothing.
func Import(path string) (*Result, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	im := &importer{
		Result: Result{Lost: []Note{}, Unneeded: []Note{}, Advice: []string{}},
		dir:    filepath.Dir(absolute), global: settings{}, fallback: &listener{port: "1883", settings: settings{}},
		out: file{Listen: map[config.Kind][]address{config.MQTT: {}}, Limits: map[string]int64{}},
	}
	directives, err := im.read(path, true)
	if err != nil {
		return nil, err
	}
	for _, d := range directives {
		im.take(d)
	}
	im.convertListeners()
	if im.out.Limits["max_packet_size"] == 0 {
		im.advise("Packets over 2 MiB are refused: raise limits.max_packet_size if clients send larger ones.")
	}
	text, err := yaml.MarshalWithOptions(im.out, yaml.IndentSequence(true))
	im.YAML = "# Imported from Mosquitto. 'waybill config check' shows what it means.\n" + string(text)
	return &im.Result, err
}

func (im *importer) lose(d directive, format string, args ...any) {
	im.Lost = append(im.Lost, Note{d.place, d.name, fmt.Sprintf(format, args...)})
}

func (im *importer) unneeded(d directive, reason string) {
	im.Unneeded = append(im.Unneeded, Note{d.place, d.name, reason})
}

func (im *importer) advise(sentences ...string) {
	im.Advice = append(im.Advice, strings.Join(sentences, " "))
}
