package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/broker"
	mqttserver "github.com/waybill-broker/waybill/internal/protocol/mqtt"
)

const sample = `# a site
listen:
  mqtt:
    - 127.0.0.1:1883
    - {address: "0.0.0.0:1884", allow_anonymous: true}
  http: ""
auth:
  admins: [007, ada]
  auditors: bob
limits:
  max_packet_size: 1.5MiB
  connect_timeout: 3s
geo:
  area: {"type": "Polygon", "coordinates": [[[1.50, 2], [3, 4]]]}
  maps:
    hall: {origin: "1,2", rotation: 12.5}
mesh:
  export:
    - {topics: &dock ["dock/#"], members: ["*"]}
  local: *dock
`

func load(t *testing.T, text string, sets ...string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, FileName), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(dir, sets)
}

func expect(t *testing.T, text string, sets []string, change func(*Config)) {
	t.Helper()
	got, err := load(t, text, sets...)
	if err != nil {
		t.Fatal(err)
	}
	want := Default(got.Dir)
	want.positions = got.positions
	change(want)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func asSample(c *Config) {
	c.Listen.MQTT, c.Listen.HTTP = Listeners{{Address: "127.0.0.1:1883"}, {Address: "0.0.0.0:1884", AllowAnonymous: new(true)}}, nil
	c.Auth.Admins, c.Auth.Auditors = []string{"007", "ada"}, []string{"bob"}
	c.Limits.MaxPacketSize, c.Limits.ConnectTimeout = 3<<19, 3*time.Second
	c.Geo.Area = `{"type":"Polygon","coordinates":[[[1.50,2],[3,4]]]}`
	c.Geo.Maps = map[string]Map{"hall": {Origin: "1,2", Rotation: 12.5}}
	c.Mesh.Export, c.Mesh.Local = []Export{{[]string{"dock/#"}, []string{"*"}}}, []string{"dock/#"}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(sample)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"clean":    sample,
		"Windows":  "\ufeff" + strings.ReplaceAll(sample, "\n", "\r\n"),
		"UTF-16":   string(wide),
		"tabs":     strings.ReplaceAll(sample, "  ", "\t"),
		"one tab":  strings.Replace(sample, "  http", "\thttp", 1),
		"pasted":   strings.ReplaceAll(sample, ": ", ":\u00a0"),
		"spaces":   strings.ReplaceAll(sample, "\n", "  \n\n"),
		"case":     strings.NewReplacer("limits", "Limits", "true", "TRUE", "MiB", " mib").Replace(sample),
		"document": "---\n" + sample + "...\n",
	} {
		t.Run(name, func(t *testing.T) { expect(t, text, nil, asSample) })
	}
}

func TestNothingMeansTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "listen:\nlimits:\n"} {
		expect(t, text, nil, func(*Config) {})
	}
}

func TestSetOverridesOneKey(t *testing.T) {
	expect(t, sample, []string{
		"listen.http=[::1]:0", "listen.http.allow_anonymous=no", "listen.mqtt=", "auth.admins=[eve]", "mesh.routing=Events",
		"geo.zones.dock=circle:1,2,3", "geo.maps.hall.level=2", "mesh.local=#",
	}, func(c *Config) {
		asSample(c)
		c.Listen.MQTT, c.Listen.HTTP = nil, Listeners{{Address: "[::1]:0", AllowAnonymous: new(false)}}
		c.Auth.Admins, c.Mesh.Routing, c.Mesh.Local = []string{"eve"}, "events", []string{"#"}
		c.Geo.Zones = map[string]Fence{"dock": "circle:1,2,3"}
		c.Geo.Maps["hall"] = Map{"1,2", 12.5, 2}
	})
}

func TestErrorsNameThePlaceAndTheRemedy(t *testing.T) {
	for _, c := range []struct{ text, set, want string }{
		{"listen:\n  mqt: x", "", `waybill.yaml:2: unknown key "listen.mqt": the nearest valid key is listen.mqtt`},
		{"\npassword_file: p", "", `waybill.yaml:2: unknown key "password_file": the nearest valid key is auth.password_file`},
		{"", "limit.retained=1", `--set: unknown key "limit.retained": the nearest valid key is limits.retained`},
		{"mesh:\n  export:\n    - topic: a", "", "yaml:3: unknown key \"mesh.export[0].topic\": the nearest valid key is mesh.export[0].topics"},
		{"limits:\n  max_connections: 1", "", "the nearest valid key is limits.connections"},
		{"listen:\n  port: 1", "", `yaml:2: unknown key "listen.port": the valid keys there are mqtt, mqtts, ws`},
		{"frobnicate: 1", "", `unknown key "frobnicate": the valid keys there are listen, tls, auth`},
		{"", "limits.zzz=1", `unknown key "limits.zzz": the valid keys there are max_packet_size`},
		{"log:\n  level: verbose", "", `yaml:2: log.level: "verbose" is not one of debug, info, warn, error`},
		{"", "log.format=xml", "is not one of text, json"},
		{"", "mesh.transport=udp", "is not one of tcp, quic"},
		{"geo:\n  locate: {format: gpx}", "", "is not one of owntracks, vda5050"},
		{"limits:\n  sessions: 1.9", "", "not a whole number"},
		{"limits:\n  retained: 1,5GiB", "", "yaml:2: limits.retained: \"1,5GiB\" is not a size"},
		{"limits:\n  max_keepalive: 70000", "", "from 0 to 65535"},
		{"limits:\n  sessions: 0", "", "yaml:2: limits.sessions: this must be above 0"},
		{"audit:\n  max_age: 30", "", "not a duration"},
		{"mesh:\n  routing: flood", "", "not one of events, subscriptions, both"},
		{"listen:\n  mqtt: 1883", "", "127.0.0.1:1883"},
		{"listen:\n  ws: :9001", "", "yaml:2: listen.ws: :9001 can be reached from other machines"},
		{"listen:\n  ws: 127.0.0.1:1883", "", "listen.mqtt has the address"},
		{"listen:\n  wss: 127.0.0.1:1", "", "set tls.cert"},
		{"auth:\n  admins: [a\n", "", "not valid YAML"},
		{"auth: {}\nAuth: {}", "", "yaml:2: auth is given twice"},
		{"auth:\n  allowed_origins: [example.com]", "", "not an origin"},
		{"mesh:\n  local:\n    - #\n", "", "an item is empty"},
		{"auth: {}\n---\nlog: {}", "", "second document"},
		{"geo:\n  area: &a {x: *a}", "", "too deeply"},
		{strings.Repeat("[", 100_000), "", "nested too deeply, past 32 levels"},
		{"", "auth", "KEY=VALUE"},
	} {
		if _, err := load(t, c.text, strings.Fields(c.set)...); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.60q %s: got %v, want %q", c.text, c.set, err, c.want)
		}
	}
}

func TestEveryLimitOfTheBrokerHasAKey(t *testing.T) {
	var sets []string
	for _, key := range Keys() {
		if strings.HasPrefix(key, "limits.") {
			sets = append(sets, key+"=777"+map[string]string{"limits.connect_timeout": "s", "limits.session_expiry": "s"}[key])
		}
	}
	c, err := load(t, "", sets...)
	if err != nil {
		t.Fatal(err)
	}
	for defaults, got := range map[any]any{broker.DefaultLimits(): c.Limits.Broker(), mqttserver.DefaultLimits(): c.Limits.MQTT()} {
		for field, value := range reflect.ValueOf(got).Fields() {
			if value.IsZero() || value.Equal(reflect.ValueOf(defaults).FieldByIndex(field.Index)) {
				t.Errorf("no key sets %s", field.Name)
			}
		}
	}
}

func TestMergeKeepsEveryOtherValue(t *testing.T) {
	const overlay = "listen:\n  ws: 127.0.0.1:9\nlimits:\n  connect_timeout: 5s\n"
	const odd = "console: {attribution: \"<a>: #1\\n'x'\"}\nLog: {Format: json}\ntls: {cert: dropped.pem}\naudit:\n"
	text, kept, err := Merge("f", sample+odd, overlay, []string{"tls.cert"})
	assert.NoError(t, err)
	assert.Equal(t, strings.Join(kept, " "), "listen.mqtt listen.http auth.admins auth.auditors limits.max_packet_size "+
		"geo.area geo.maps mesh.export mesh.local console.attribution log.format")
	expect(t, text, nil, func(c *Config) {
		asSample(c)
		c.Listen.WS, c.Limits.ConnectTimeout = Listeners{{Address: "127.0.0.1:9"}}, 5*time.Second
		c.Console.Attribution, c.Log.Format = "<a>: #1\n'x'", "json"
	})
	again, _, err := Merge("f", text, overlay, nil)
	assert.NoError(t, err)
	assert.Equal(t, again, text)

	_, _, err = Merge("f", "\nmesh: [a]", overlay, nil)
	assert.ErrorContains(t, err, "f:2: this takes keys")
}

func FuzzParse(f *testing.F) {
	f.Add(sample, "geo.maps.a.level=1")
	f.Fuzz(func(t *testing.T, text, set string) {
		if c, err := Parse(".", "f", text, []string{set}); err == nil && c.Limits.ReceiveMaximum == 0 {
			t.Error("a bad limit passed")
		}
	})
}

func TestABrokenLinkIsNotTakenForNoConfig(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink("gone.yaml", filepath.Join(dir, FileName)); err != nil {
		t.Skip("this system makes no links:", err)
	}
	if _, err := Load(dir, nil); err == nil || !strings.Contains(err.Error(), "link to gone.yaml") {
		t.Fatal(err)
	}
}
