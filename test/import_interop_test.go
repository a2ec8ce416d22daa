//go:build interop

package test

// This file checks an imported site against the Mosquitto that it was imported from.

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropAnImportAllowsWhatMosquittoAllows(t *testing.T) {
	t.Parallel()
	site, dir := harness.New(t), filepath.Join(t.TempDir(), "node")
	open, closed := site.Port+4, site.Port+5
	assert.NoError(t, os.Mkdir(filepath.Join(site.Dir, "conf.d"), 0o700))
	acl := site.WriteFile("acl", "pattern readwrite home/#\npattern deny home/cam-%u/#\npattern write x/%c-%u\npattern write p/%%u\n")
	site.WriteFile("conf.d/a.conf", fmt.Sprintf("listener %d 127.0.0.1\nacl_file %s\nallow_anonymous true\nlistener %d 127.0.0.1\n", open, acl, closed))
	site.WriteFile("conf.d/b.conf", "allow_anonymous true\n")
	conf := site.WriteFile("mosquitto.conf", "user root\nper_listener_settings true\ninclude_dir "+filepath.Join(site.Dir, "conf.d"))

	check := func(t *testing.T) {
		expectLoginRefused(t, harness.Loopback(closed), harness.Login{}, reasonNotAuthorized)
		bob := harness.Dial(t, harness.Loopback(open), harness.Login{ID: "c", User: "bob"})
		for topic, allowed := range map[string]bool{
			"home/cam-bob/x": false, "home/cam-ada/x": true, "x/c-bob": true, "x/%c-%u": false, "p/%bob": true, "p/%%u": false,
		} {
			reason, err := bob.Send(&paho.Publish{Topic: topic, QoS: 1})
			assert.NoError(t, err)
			if (reason != reasonNotAuthorized) != allowed {
				t.Errorf("%s: reason %#x, want allowed = %v", topic, reason, allowed)
			}
		}
	}
	t.Run("Mosquitto", func(t *testing.T) {
		startLogged(t, harness.Program(t, "mosquitto", "-c", conf), " running")
		check(t)
	})
	t.Run("Waybill", func(t *testing.T) {
		harness.Run(t, "config", "import", conf, "--dir", dir).Expect(t, 1, "b.conf:1: allow_anonymous")
		harness.Open(t, dir, site.Args[2:]...).Start() // all but listen.mqtt
		check(t)
	})
}
