package rig

// The brokers that are compared, and how each is configured.

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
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
	mosquittoConfig = `listener {mqtt} {host}
allow_anonymous true
user %s
persistence true
persistence_location {dir}/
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
jetstream {store_dir: "{dir}"}
`
)

// What is added to their configs for each transport.
var (
	mosquittoListeners = map[load.Transport]string{
		load.TLS:       "listener {mqtts} {host}\ncertfile {cert}\nkeyfile {key}\n",
		load.WebSocket: "listener {ws} {host}\nprotocol websockets\nsocket_domain ipv4\n",
	}
	natsListeners = map[load.Transport]string{
		load.TCP:       `mqtt {listen: "{host}:{mqtt}", max_ack_pending: 65535}`,
		load.TLS:       `mqtt {listen: "{host}:{mqtts}", max_ack_pending: 65535, tls {cert_file: "{cert}", key_file: "{key}"}}`,
		load.WebSocket: `mqtt {listen: "{host}:{mqtt}", max_ack_pending: 65535}, websocket {listen: "{host}:{ws}", no_tls: true}`,
	}
)

var mosquittoVersion = regexp.MustCompile(`mosquitto version (\S+)`)

// Broker is a contender.
type Broker struct {
	Name  string // as --brokers has it
	Title string // with its version, for tables

	StartWith starter
}

// starter runs a fresh broker with its data in dir.
type starter func(ctx context.Context, dir string, cpus CPUs, setup Setup) (*Server, error)

// Start runs a fresh one for plain TCP, with its data in dir.
func (b Broker) Start(ctx context.Context, dir string, cpus CPUs) (*Server, error) {
	return b.StartWith(ctx, dir, cpus, Setup{})
}

// CheckBroker refuses a value of --brokers that is neither a known name nor a loopback address.
func (o Options) CheckBroker(choice string) error {
	if choice == Waybill || choice == Mosquitto || choice == NATS || strings.TrimSpace(o.Programs[choice]) != "" {
		return nil
	}
	if !strings.Contains(choice, ":") {
		return fmt.Errorf("unknown broker %q: choose %s, %s, %s, the name of a --program, or [NAME=]HOST:PORT", choice, Waybill, Mosquitto, NATS)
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
	if command, given := r.Programs[choice]; given {
		return r.givenProgram(choice, strings.Fields(command))
	}
	switch choice {
	case Waybill:
		_, err := r.Waybill(ctx)
		return Broker{Name: Waybill, Title: "Waybill", StartWith: r.loneWith}, err
	case Mosquitto:
		return r.mosquitto(ctx, anyPort, "")
	case NATS:
		return r.nats(ctx)
	}
	name, address := splitChoice(choice)
	start := func(_ context.Context, _ string, _ CPUs, setup Setup) (*Server, error) {
		if setup != (Setup{}) {
			return nil, errors.New("this load needs a broker that the benchmark starts; use --program")
		}
		return &Server{MQTT: address}, nil
	}
	return Broker{Name: choice, Title: name, StartWith: start}, r.CheckBroker(choice)
}

func (r *Rig) givenProgram(name string, command []string) (Broker, error) {
	var config []byte
	if file := r.ProgramConfigs[name]; file != "" {
		var err error
		if config, err = os.ReadFile(file); err != nil {
			return Broker{}, err
		}
	}
	return Broker{Name: name, Title: name, StartWith: r.peer(command, anyPort, func(Setup) string { return string(config) })}, nil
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
	return Broker{Name: Mosquitto, Title: title, StartWith: r.peer(withConfig(program), listen, func(setup Setup) string {
		return fmt.Sprintf(mosquittoConfig, me.Username) + mosquittoListeners[setup.Transport] + moreConfig
	})}, nil
}

func natsTitle() string { return "NATS " + natsVersion[1:] }

func (r *Rig) natsProgram(ctx context.Context) (string, error) {
	bin := filepath.Join(r.cache, "nats-"+natsVersion)
	program := filepath.Join(bin, "nats-server")
	if _, err := os.Stat(program); err != nil {
		r.Logf("installing NATS %s in %s", natsVersion, bin)
		install := exec.CommandContext(ctx, "go", "install", "github.com/nats-io/nats-server/v2@"+natsVersion)
		install.Env = append(os.Environ(), "GOBIN="+bin)
		if err := run(install); err != nil {
			return "", err
		}
	}
	return program, nil
}

func (r *Rig) nats(ctx context.Context) (Broker, error) {
	program, err := r.natsProgram(ctx)
	if err != nil {
		return Broker{}, err
	}
	return Broker{Name: NATS, Title: natsTitle(), StartWith: r.peer(withConfig(program), anyPort, func(setup Setup) string {
		return natsConfig + natsListeners[setup.Transport]
	})}, nil
}

// withConfig is the command of a program that takes its config file with -c.
func withConfig(program string) []string { return []string{program, "-c", "{config}"} }

// peer starts a command. It and its config may have the placeholders of site.fill.
func (r *Rig) peer(command []string, listen string, config func(Setup) string) starter {
	return func(ctx context.Context, dir string, cpus CPUs, setup Setup) (*Server, error) {
		site, err := r.newSite(ctx, dir, listen, cpus)
		if err != nil {
			return nil, err
		}
		if err := os.WriteFile(site.config, []byte(site.fill(config(setup))), 0o600); err != nil {
			return nil, err
		}
		command := slices.Clone(command)
		for i := range command {
			command[i] = site.fill(command[i])
		}
		return r.start(ctx, cpus, dir, accepting(ctx, site.addresses[setup.Transport].String()), command[0], command[1:]...)
	}
}
