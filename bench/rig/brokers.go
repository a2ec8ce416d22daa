package rig

// The brokers that are compared, and how each is configured.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/waybill-broker/waybill/bench/load"
)

// The brokers that the rig can start.
const (
	Waybill   = "waybill"
	Mosquitto = "mosquitto"
	NATS      = "nats"
)

const natsVersion = "v2.15.3"

// Both peers have their queue limits lifted, so that neither drops or holds back a message, and Nagle off.
const (
	mosquittoConfig = `listener %d %s
allow_anonymous true
user %s
persistence true
persistence_location %s/
max_inflight_messages 0
max_queued_messages 0
set_tcp_nodelay true
log_type error
`
	bridgeConfig = `connection bench
address %s
topic # out 1
notifications false
`
	natsConfig = `server_name: bench
listen: "127.0.0.1:-1"
max_pending: 1GB
jetstream {store_dir: %q}
mqtt {listen: %q, max_ack_pending: 65535}
`
)

var mosquittoVersion = regexp.MustCompile(`mosquitto version (\S+)`)

// Broker is a contender.
type Broker struct {
	Name  string // as --brokers has it
	Title string // with its version, for tables

	// Start runs a fresh one with its data in dir.
	Start func(ctx context.Context, dir string, cpus CPUs) (*Server, error)
}

// CheckBroker refuses a value of --brokers that is neither a known name nor a loopback address.
func CheckBroker(choice string) error {
	if choice == Waybill || choice == Mosquitto || choice == NATS {
		return nil
	}
	if !strings.Contains(choice, ":") {
		return fmt.Errorf("unknown broker %q: choose %s, %s, %s or [NAME=]HOST:PORT", choice, Waybill, Mosquitto, NATS)
	}
	_, address := splitChoice(choice)
	return load.CheckLoopback(address)
}

func splitChoice(choice string) (name, address string) {
	if name, address, named := strings.Cut(choice, "="); named {
		return name, address
	}
	return choice, choice
}

// Contenders returns the chosen brokers. A peer that cannot be had is skipped, with a note in the output.
func (r *Rig) Contenders(ctx context.Context) ([]Broker, error) {
	var brokers []Broker
	for _, choice := range r.Brokers {
		broker, err := r.Broker(ctx, choice)
		switch {
		case err == nil:
			brokers = append(brokers, broker)
		case choice == Waybill || ctx.Err() != nil:
			return nil, err
		default:
			r.Printf("Skipped %s: %v.", choice, err)
		}
	}
	return brokers, nil
}

// Broker returns the broker with that name or address.
func (r *Rig) Broker(ctx context.Context, choice string) (Broker, error) {
	switch choice {
	case Waybill:
		_, err := r.Waybill(ctx)
		start := func(ctx context.Context, dir string, cpus CPUs) (*Server, error) { return r.Lone(ctx, dir, cpus) }
		return Broker{Name: Waybill, Title: "Waybill", Start: start}, err
	case Mosquitto:
		return r.mosquitto(ctx, anyPort, "")
	case NATS:
		return r.nats(ctx)
	}
	name, address := splitChoice(choice)
	start := func(context.Context, string, CPUs) (*Server, error) { return &Server{MQTT: address}, nil }
	return Broker{Name: choice, Title: name, Start: start}, CheckBroker(choice)
}

// BridgedMosquitto is a Mosquitto that passes all its messages on to another, at up to QoS 1.
func (r *Rig) BridgedMosquitto(ctx context.Context, to *Server) (Broker, error) {
	return r.mosquitto(ctx, anyPort, fmt.Sprintf(bridgeConfig, to.MQTT))
}

// MosquittoAt listens on HOST:PORT. It is for a network namespace, since it lets anyone in.
func (r *Rig) MosquittoAt(ctx context.Context, address string) (Broker, error) {
	return r.mosquitto(ctx, address, "")
}

func (r *Rig) mosquitto(ctx context.Context, listen, moreConfig string) (Broker, error) {
	program, err := exec.LookPath("mosquitto")
	if err != nil {
		// Debian puts it where only root's PATH looks.
		if program, err = exec.LookPath("/usr/sbin/mosquitto"); err != nil {
			return Broker{}, errors.New("it is not installed (on Debian: apt-get install mosquitto)")
		}
	}
	me, err := user.Current()
	if err != nil {
		return Broker{}, err
	}
	title := "Mosquitto"
	help, _ := exec.CommandContext(ctx, program, "-h").Output() // exits 3
	if match := mosquittoVersion.FindSubmatch(help); match != nil {
		title += " " + string(match[1])
	}
	return Broker{Name: Mosquitto, Title: title, Start: r.peer(program, listen, func(dir string, address *net.TCPAddr) string {
		return fmt.Sprintf(mosquittoConfig, address.Port, address.IP, me.Username, dir) + moreConfig
	})}, nil
}

func (r *Rig) nats(ctx context.Context) (Broker, error) {
	bin := filepath.Join(r.cache, "nats-"+natsVersion)
	program := filepath.Join(bin, "nats-server")
	if _, err := os.Stat(program); err != nil {
		r.Logf("installing NATS %s in %s", natsVersion, bin)
		install := exec.CommandContext(ctx, "go", "install", "github.com/nats-io/nats-server/v2@"+natsVersion)
		install.Env = append(os.Environ(), "GOBIN="+bin)
		if err := run(install); err != nil {
			return Broker{}, err
		}
	}
	return Broker{Name: NATS, Title: "NATS " + natsVersion[1:], Start: r.peer(program, anyPort, func(dir string, address *net.TCPAddr) string {
		return fmt.Sprintf(natsConfig, dir, address)
	})}, nil
}

// peer starts a program that takes its config file with -c.
func (r *Rig) peer(program, listen string, config func(dir string, address *net.TCPAddr) string) func(context.Context, string, CPUs) (*Server, error) {
	return func(ctx context.Context, dir string, cpus CPUs) (*Server, error) {
		address, err := freeAddress(ctx, listen)
		if err != nil {
			return nil, err
		}
		file := filepath.Join(dir, "broker.conf")
		if err := os.WriteFile(file, []byte(config(dir, address)), 0o600); err != nil {
			return nil, err
		}
		return r.start(ctx, cpus, dir, accepting(ctx, address.String()), program, "-c", file)
	}
}
