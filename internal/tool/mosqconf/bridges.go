package mosqconf

// This file converts bridges.

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/internal/mqtt"
)

// bridge is a connection line, and the directives that follow it.
type bridge struct {
	origin   directive
	settings settings
	topics   []directive
	excluded bool
}

type bridgeSection struct {
	Name          string           `yaml:"name"`
	URL           []string         `yaml:"url"`
	RoundRobin    bool             `yaml:"round_robin,omitempty"`
	BindAddress   string           `yaml:"bind_address,omitempty"`
	Protocol      string           `yaml:"protocol,omitempty"`
	ClientID      string           `yaml:"client_id"`
	User          string           `yaml:"user,omitempty"`
	PasswordFile  string           `yaml:"password_file,omitempty"`
	TLS           bridgeTLSSection `yaml:"tls,omitempty"`
	CleanStart    bool             `yaml:"clean_start,omitempty"`
	KeepAlive     string           `yaml:"keepalive,omitempty"`
	RetryMin      string           `yaml:"retry_min,omitempty"`
	RetryMax      string           `yaml:"retry_max,omitempty"`
	LocalUser     string           `yaml:"local_user,omitempty"`
	State         string           `yaml:"state"`
	StateTopic    string           `yaml:"state_topic,omitempty"`
	BridgeBit     bool             `yaml:"bridge_bit"`
	Retain        bool             `yaml:"retain"`
	MaxPacketSize uint64           `yaml:"max_packet_size,omitempty"`
	Topics        []topicSection   `yaml:"topics"`
}

type bridgeTLSSection struct {
	CA            string `yaml:"ca,omitempty"`
	Cert          string `yaml:"cert,omitempty"`
	Key           string `yaml:"key,omitempty"`
	ALPN          string `yaml:"alpn,omitempty"`
	SkipNameCheck bool   `yaml:"skip_name_check,omitempty"`
	MinVersion    string `yaml:"min_version,omitempty"`
}

type topicSection struct {
	Filter       string `yaml:"filter"`
	Direction    string `yaml:"direction"`
	QoS          uint64 `yaml:"qos"`
	LocalPrefix  string `yaml:"local_prefix,omitempty"`
	RemotePrefix string `yaml:"remote_prefix,omitempty"`
}

var (
	// bridgeSynonyms gives the usual name of each directive that has two.
	bridgeSynonyms = map[string]string{
		"addresses": "address", "clientid": "remote_clientid", "username": "remote_username", "password": "remote_password",
	}
	notInBridgeName = regexp.MustCompile(`[^\pL\pN_.-]`)
	// topicWord is a word of a topic line, where quotes allow spaces and the empty text.
	topicWord = regexp.MustCompile(`"[^"]*"|\S+`)
)

func (im *importer) applyBridge(d directive) bool {
	name := cmp.Or(bridgeSynonyms[d.name], d.name)
	names := []string{"address", "topic", "cleansession", "keepalive_interval", "idle_timeout", "restart_timeout", "round_robin",
		"start_type", "threshold", "try_private"}
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	switch {
	case name == "connection":
		im.bridges = append(im.bridges, &bridge{origin: d, settings: settings{}})
	case !slices.Contains(names, name) && !slices.ContainsFunc([]string{"bridge_", "remote_", "local_", "notification"}, hasPrefix):
		return false
	case len(im.bridges) == 0:
		im.reportLost(d, "it belongs to a bridge, and no connection comes before it")
	case name == "topic":
		last := im.bridges[len(im.bridges)-1]
		last.topics = append(last.topics, d)
	default:
		im.bridges[len(im.bridges)-1].settings[name] = d
	}
	return true
}

func (im *importer) convertBridges() {
	im.Secrets, im.BridgeSessions = map[string][]byte{}, map[string]mqtt.Client{}
	for _, b := range im.bridges {
		out := im.convertBridge(b)
		if slices.ContainsFunc(im.out.Bridges, func(other bridgeSection) bool { return other.Name == out.Name }) {
			im.excludeBridge(b, b.origin, "another bridge has the name "+out.Name)
		}
		if b.excluded {
			continue
		}
		if password := b.settings["remote_password"]; password.given() && out.User != "" {
			out.PasswordFile = "bridge-" + out.Name + ".password"
			im.Secrets[out.PasswordFile] = []byte(password.value + "\n")
		}
		id := "$bridge/" + out.Name
		im.BridgeSessions[cmp.Or(b.settings["local_clientid"].value, "local."+out.ClientID)] = mqtt.Client{ID: id, User: cmp.Or(out.LocalUser, id)}
		im.out.Bridges = append(im.out.Bridges, out)
	}
}

func (im *importer) excludeBridge(b *bridge, d directive, reason string) {
	b.excluded = true
	im.reportLost(d, reason+"; the bridge was left out")
}

// convertBridge starts from Mosquitto's defaults, which are not all Waybill's.
func (im *importer) convertBridge(b *bridge) bridgeSection {
	host, _ := os.Hostname()
	out := bridgeSection{
		Name: notInBridgeName.ReplaceAllString(b.origin.value, "-"), ClientID: host + "." + b.origin.value,
		State: "both", BridgeBit: true, Retain: true, TLS: im.bridgeTLS(b),
	}
	for _, d := range b.settings.sorted() {
		im.convertBridgeSetting(b, &out, d)
	}
	scheme := "mqtt://"
	if b.isEncrypted() {
		scheme = "mqtts://"
	}
	for address := range strings.FieldsSeq(b.settings["address"].value) {
		if strings.HasPrefix(address, "#") {
			break
		}
		host, port := address, "1883"
		if colon := strings.LastIndexByte(address, ':'); colon >= 0 { // Mosquitto writes an IPv6 address without brackets.
			host, port = address[:colon], address[colon+1:]
		}
		out.URL = append(out.URL, scheme+net.JoinHostPort(strings.Trim(host, "[]"), port))
	}
	for _, d := range b.topics {
		if t, ok := parseTopic(d.value); ok {
			out.Topics = append(out.Topics, t)
		} else {
			im.excludeBridge(b, d, "it is not PATTERN [out|in|both [QOS [LOCAL REMOTE]]]")
		}
	}
	if out.Name == "" || len(out.URL) == 0 || len(b.topics) == 0 {
		im.excludeBridge(b, b.origin, "it needs a name, an address and a topic")
	}
	return out
}

func (im *importer) convertBridgeSetting(b *bridge, out *bridgeSection, d directive) {
	switch cmp.Or(bridgeSynonyms[d.name], d.name) {
	case "address", "remote_password", "local_clientid", "bridge_cafile", "bridge_capath", "bridge_certfile", "bridge_keyfile",
		"bridge_alpn", "bridge_insecure", "bridge_tls_version", "bridge_tls_use_os_certs": // These are read elsewhere.
	case "remote_clientid":
		out.ClientID = d.value
	case "remote_username":
		out.User = d.value
	case "local_username":
		if im.out.Auth.ManagedUsers {
			out.LocalUser = d.value
		} else {
			im.reportUnneeded(d, "Mosquitto applies no ACL file to a bridge; to restrict this one, set its local_user")
		}
	case "round_robin":
		out.RoundRobin = d.isTrue()
	case "cleansession":
		out.CleanStart = d.isTrue()
	case "try_private":
		out.BridgeBit = d.isTrue()
	case "bridge_outgoing_retain":
		out.Retain = d.isTrue()
	case "bridge_bind_address":
		out.BindAddress = d.word()
	case "notification_topic":
		out.StateTopic = d.value
	case "notifications":
		if d.isFalse() {
			out.State = "off"
		}
	case "notifications_local_only":
		if d.isTrue() && out.State != "off" {
			out.State = "local"
		}
	case "bridge_protocol_version":
		out.Protocol = map[string]string{"mqttv31": "3.1", "mqttv311": "3.1.1", "mqttv50": "5"}[d.word()]
		if out.Protocol == "" {
			im.reportLost(d, "it must be mqttv31, mqttv311 or mqttv50")
		}
	case "bridge_max_packet_size":
		out.MaxPacketSize = im.bridgeNumber(d, d.word())
	case "keepalive_interval":
		out.KeepAlive = fmt.Sprint(max(5, im.bridgeNumber(d, d.word())), "s")
	case "restart_timeout":
		words := strings.Fields(d.value)
		shortest := max(1, im.bridgeNumber(d, d.word()))
		longest := shortest
		if len(words) > 1 && !strings.HasPrefix(words[1], "#") {
			longest = max(shortest, im.bridgeNumber(d, words[1]))
		}
		out.RetryMin, out.RetryMax = fmt.Sprint(shortest, "s"), fmt.Sprint(longest, "s")
	case "start_type":
		im.reportFixed(d, "automatic")
	case "local_cleansession":
		im.reportFixed(d, "false")
	case "local_password", "idle_timeout", "threshold", "bridge_attempt_unsubscribe", "bridge_reload_type":
		im.reportUnneeded(d, "there is nothing to set")
	case "bridge_require_ocsp":
		if !d.isFalse() {
			im.excludeBridge(b, d, noSuchSetting)
		}
	case "bridge_identity", "bridge_psk", "bridge_ciphers", "bridge_ciphers_tls1.3":
		im.excludeBridge(b, d, noSuchSetting)
	default:
		im.reportLost(d, noSuchSetting)
	}
}

func (im *importer) bridgeNumber(d directive, word string) uint64 {
	n, err := strconv.ParseUint(word, 10, 32)
	if err != nil {
		im.reportNotANumber(d)
	}
	return n
}

// isEncrypted is false without an authority, as in Mosquitto.
func (b *bridge) isEncrypted() bool {
	return b.settings["bridge_cafile"].given() || b.settings["bridge_capath"].given() || b.settings["bridge_tls_use_os_certs"].isTrue()
}

func (im *importer) bridgeTLS(b *bridge) bridgeTLSSection {
	file, directory := im.path(b.settings["bridge_cafile"]), im.path(b.settings["bridge_capath"])
	switch {
	case !b.isEncrypted():
		return bridgeTLSSection{}
	case b.settings["bridge_tls_use_os_certs"].isTrue() && cmp.Or(file, directory) != "":
		im.reportLost(b.settings["bridge_tls_use_os_certs"], "tls.ca replaces the system's authorities: remove it to trust those")
	case file != "" && directory != "":
		im.reportLost(b.settings["bridge_capath"], "tls.ca names one file or one directory: add these authorities to "+file)
	}
	section := bridgeTLSSection{
		CA: cmp.Or(file, directory), Cert: im.path(b.settings["bridge_certfile"]), Key: im.path(b.settings["bridge_keyfile"]),
		ALPN: b.settings["bridge_alpn"].value, SkipNameCheck: b.settings["bridge_insecure"].isTrue(),
	}
	if b.settings["bridge_tls_version"].word() == "tlsv1.3" {
		section.MinVersion = "1.3"
	}
	return section
}

// parseTopic reads PATTERN [out|in|both [QOS [LOCAL REMOTE]]].
func parseTopic(line string) (t topicSection, ok bool) {
	words := [5]string{"", "out", "0"}
	given := topicWord.FindAllString(line, len(words))
	for i, word := range given {
		if i > 0 && strings.HasPrefix(word, "#") { // It starts a comment.
			break
		}
		words[i] = strings.Trim(word, `"`)
	}
	qos, err := strconv.ParseUint(words[2], 10, 8)
	t = topicSection{Filter: words[0], Direction: strings.ToLower(words[1]), QoS: qos, LocalPrefix: words[3], RemotePrefix: words[4]}
	return t, len(given) > 0 && err == nil && qos <= 2 && slices.Contains([]string{"out", "in", "both"}, t.Direction)
}
