package test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	paho3 "github.com/eclipse/paho.mqtt.golang"
	"github.com/eclipse/paho.mqtt.golang/packets"
	"golang.org/x/sync/errgroup"

	"github.com/waybill-broker/waybill/internal/assert"
	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/test/harness"
)

func awaitToken(t *testing.T, token paho3.Token) {
	t.Helper()
	if !token.WaitTimeout(harness.Patience) || token.Error() != nil {
		t.Fatalf("Paho failed or timed out: %v", token.Error())
	}
}

func TestBothPahoClientsMeetOnEveryListener(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t, "site")
	n := harness.New(t).UseTLS(authority)
	n.Set("listen.mqtt=[127.0.0.1:0, 127.0.0.1:0]", "listen.mqtts=127.0.0.1:0", "listen.ws=[127.0.0.1:0, 127.0.0.1:0]",
		"listen.wss=127.0.0.1:0", "listen.https=127.0.0.1:0").Start()
	var status node.Status
	if n.Get("/v1/status", &status); len(status.Listeners) != 8 {
		t.Fatalf("the listeners are %v", status.Listeners)
	}
	urls := map[string]string{
		"mqtt": "tcp://%s", "mqtts": "ssl://%s", "ws": "ws://%s/any/path", "wss": "wss://%s", "http": "ws://%s/mqtt", "https": "wss://%s/mqtt",
	}
	five := harness.Dial(t, n.MQTT, harness.Login{}).Subscribe("up", 2)
	for i, l := range status.Listeners {
		received := make(chan []byte, 1)
		three := paho3.NewClient(paho3.NewClientOptions().AddBroker(fmt.Sprintf(urls[l.Kind], l.Address)).SetAutoReconnect(false).
			SetClientID(fmt.Sprint("three", i)).SetProtocolVersion(uint(3 + i%2)).SetTLSConfig(authority.Trusted(nil)))
		awaitToken(t, three.Connect())
		defer three.Disconnect(0)
		down := fmt.Sprint("down/", i)
		awaitToken(t, three.Subscribe(down, 2, func(_ paho3.Client, m paho3.Message) { received <- m.Payload() }))
		for qos := range byte(3) {
			payload := strings.Repeat(l.Kind, 1+int(qos)*50_000)
			awaitToken(t, three.Publish("up", qos, false, payload))
			five.Expect("up", payload)
			five.Publish(down, payload, qos)
			select {
			case got := <-received:
				if string(got) != payload {
					t.Fatalf("%s at QoS %d: got %d bytes, %.40q; want %d bytes, %.40q", l.Kind, qos, len(got), got, len(payload), payload)
				}
			case <-time.After(harness.Patience):
				t.Fatalf("%s lost a message at QoS %d", l.Kind, qos)
			}
		}
	}
	n.Stop() // with a client on each
}

func TestASilentConnectionIsClosedOnEveryListener(t *testing.T) {
	t.Parallel()
	n := harness.New(t).UseTLS(harness.NewAuthority(t, "site"))
	for i, kind := range []string{"mqtts", "ws", "wss", "https"} {
		n.Set("listen." + kind + "=" + harness.Loopback(n.Port+4+i))
	}
	n.Start("--set", "limits.connect_timeout=50ms")
	for _, offset := range []int{0, 1, 4, 5, 6, 7} {
		conn, err := net.Dial("tcp", harness.Loopback(n.Port+offset))
		assert.NoError(t, err)
		assert.NoError(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		if _, err := io.ReadAll(conn); err != nil {
			t.Errorf("listener %d: %v", offset, err)
		}
		conn.Close()
	}
}

func TestFiveThousandClientsWithPasswordsReconnectAtOnce(t *testing.T) {
	t.Parallel()
	const clients = 5000
	// From mosquitto_passwd 2.0.11, for "secret". The node still hashes once for each user.
	const hashed = "$7$101$2ukEiBR4XmUoBIfM$F6TZj2rLuOZWrJmlT+OuT7HkLslrUPlLwijlCNaIk+FX9Eex333SK6SNOKtznFrLLvCUNf1i1ewmB69bG4USBQ=="
	var passwords strings.Builder
	for i := range clients {
		fmt.Fprintf(&passwords, "device%d:%s\n", i, hashed)
	}
	n := harness.New(t).Set("auth.password_file=passwords", "limits.connect_timeout=2m")
	n.WriteFile("passwords", passwords.String())
	n.Start()
	n.User, n.Password = "device0", "secret"

	// The second wave finds the first still connected, as after a network outage, and takes its sessions over.
	conns := make([]net.Conn, clients)
	for range 2 {
		var wave errgroup.Group
		for i := range clients {
			wave.Go(func() error {
				old := conns[i]
				var err error
				if conns[i], err = connectDevice(n.MQTT, fmt.Sprint("device", i)); old != nil {
					old.Close()
				}
				return err
			})
		}
		assert.NoError(t, wave.Wait())
	}
	var status node.Status
	if n.Get("/v1/status", &status); status.Clients != clients {
		t.Errorf("%d clients are connected, want %d", status.Clients, clients)
	}
	for _, conn := range conns {
		conn.Close()
	}
}

// connectDevice tries again, as a device would, if it is told that the node is busy or the listen queue overflows.
func connectDevice(address, name string) (conn net.Conn, err error) {
	connect := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	connect.ProtocolName, connect.ProtocolVersion, connect.ClientIdentifier = "MQTT", 4, name
	connect.UsernameFlag, connect.Username, connect.PasswordFlag, connect.Password = true, name, true, []byte("secret")
	for range 5 {
		if conn, err = net.DialTimeout("tcp", address, harness.Patience); err != nil {
			continue
		}
		var ack [4]byte
		if err = errors.Join(conn.SetDeadline(time.Now().Add(harness.Patience)), connect.Write(conn)); err == nil {
			_, err = io.ReadFull(conn, ack[:])
		}
		if err == nil && ack[3] == packets.Accepted {
			return conn, nil
		}
		if conn.Close(); err == nil {
			if err = fmt.Errorf("%s was refused with code %d", name, ack[3]); ack[3] != packets.ErrRefusedServerUnavailable {
				break
			}
		}
	}
	return nil, err
}
