//go:build interop

package test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/paho"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/test/harness"
)

func TestInteropMosquittoClients(t *testing.T) {
	t.Parallel()
	n := harness.New(t).UseTLS(harness.NewAuthority(t, "site"))
	passwords := n.WriteFile("passwords", "")
	run := func(program string, args ...string) harness.Result {
		t.Helper()
		return harness.Finish(t, harness.Program(t, program, args...))
	}
	run("mosquitto_passwd", "-H", "sha512", "-b", passwords, "old", "secret").Expect(t, 0)
	run("mosquitto_passwd", "-b", passwords, "new", "secret").Expect(t, 0)
	n.Set("auth.password_file=passwords", "listen.mqtts="+harness.Loopback(n.Port+4)).Start()
	plain := []string{"-h", "127.0.0.1", "-p", strconv.Itoa(n.Port), "-u", "old", "-P", "secret"}
	secure := []string{"-h", "127.0.0.1", "-p", strconv.Itoa(n.Port + 4), "-u", "new", "-P", "secret", "--cafile", filepath.Join(n.Dir, "ca.pem")}

	for _, version := range []string{"mqttv31", "mqttv311", "mqttv5"} {
		session := slices.Concat(secure, []string{"-V", version, "-c", "-i", version, "-q", "2", "-t", version + "/#"})
		run("mosquitto_sub", append(session, "-E")...).Expect(t, 0)
		for qos := range 3 {
			args := []string{"-V", version, "-t", fmt.Sprint(version, "/", qos), "-m", "hello", "-q", strconv.Itoa(qos)}
			if qos == 0 {
				args = append(args, "-r") // QoS 0 is not queued, but is retained.
			}
			run("mosquitto_pub", slices.Concat(plain, args)...).Expect(t, 0)
		}
		run("mosquitto_sub", append(session, "-C", "3", "-F", "%t %q %p")...).
			Expect(t, 0, version+"/0 0 hello", version+"/1 1 hello", version+"/2 2 hello")
	}
	run("mosquitto_pub", slices.Concat(plain, []string{"-P", "wrong", "-t", "a", "-n"})...).Expect(t, 4, "bad user name or password")
	run("mosquitto_sub", slices.Concat(plain, []string{"-t", "$SYS/broker/version", "-C", "1"})...).Expect(t, 0, "waybill version")

	service := harness.Dial(t, n.MQTT, harness.Login{User: "new", Password: "secret"}).Subscribe("ask", 1)
	go func() {
		select {
		case request := <-service.Messages:
			_, _ = service.Send(&paho.Publish{Topic: request.Properties.ResponseTopic, Payload: append(request.Payload, " pong"...)})
		case <-t.Context().Done():
		}
	}()
	run("mosquitto_rr", slices.Concat(plain, []string{"-t", "ask", "-e", "answer", "-m", "ping"})...).Expect(t, 0, "ping pong")
}

func TestInteropMQTTjsOverWebSocket(t *testing.T) {
	t.Parallel()
	dir := installNodeProject(t, "testdata/mqttjs")

	n := harness.New(t)
	ws := harness.Loopback(n.Port + 4)
	n.Set("listen.ws=" + ws).Start()
	for _, url := range []string{"ws://" + ws, strings.Replace(n.URL, "http", "ws", 1) + "/mqtt"} {
		for _, version := range []string{"4", "5"} {
			harness.Finish(t, harness.Program(t, "node", filepath.Join(dir, "roundtrip.mjs"), url, version)).
				Expect(t, 0, "js/0 0 true\njs/1 1 true\njs/2 2 true\n")
		}
	}
}

// installNodeProject returns a copy of a directory, with the npm packages that it names.
func installNodeProject(t *testing.T, source string) string {
	t.Helper()
	dir := t.TempDir()
	assert.NoError(t, os.CopyFS(dir, os.DirFS(source)))
	harness.Build(t, harness.Program(t, "npm", "install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund"))
	return dir
}
