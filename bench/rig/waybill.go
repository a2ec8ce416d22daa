package rig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/waybill-broker/waybill/bench/load"
)

const waybillPackage = "github.com/waybill-broker/waybill/cmd/waybill"

var readyLine = regexp.MustCompile(`(?m)^ready mqtt=(\S+) http=(\S+).*\n`)

// Waybill returns the path of the program under test, building it on the first call.
func (r *Rig) Waybill(ctx context.Context) (string, error) {
	if r.Binary != "" {
		return r.Binary, nil
	}
	r.Logf("building waybill")
	binary := filepath.Join(r.scratch, "waybill")
	if err := run(exec.CommandContext(ctx, "go", "build", "-o", binary, waybillPackage)); err != nil {
		return "", fmt.Errorf("run this in a checkout, or pass --waybill: %w", err)
	}
	r.Binary = binary
	return binary, nil
}

// Command runs a waybill command, and returns its standard output.
func (r *Rig) Command(ctx context.Context, args ...string) ([]byte, error) {
	binary, err := r.Waybill(ctx)
	if err != nil {
		return nil, err
	}
	output, err := exec.CommandContext(ctx, binary, args...).Output()
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		err = fmt.Errorf("waybill %s: %w: %s", strings.Join(args, " "), err, bytes.TrimSpace(failed.Stderr))
	}
	return output, err
}

// Lone starts a network of one on free ports, with its data in dir. Each of sets is KEY=VALUE.
func (r *Rig) Lone(ctx context.Context, dir string, cpus CPUs, sets ...string) (*Server, error) {
	return r.Serve(ctx, dir, cpus, append(freePorts(), sets...)...)
}

func freePorts() []string {
	return []string{"listen.mqtt=" + anyPort, "listen.http=" + anyPort, "listen.mesh=" + anyPort, "listen.consensus=" + anyPort}
}

func (r *Rig) loneWith(ctx context.Context, dir string, cpus CPUs, setup Setup) (*Server, error) {
	site, err := r.newSite(ctx, dir, anyPort, cpus)
	if err != nil {
		return nil, err
	}
	address, sets := site.addresses[setup.Transport].String(), freePorts()
	switch setup.Transport {
	case load.TLS:
		sets = append(sets, "listen.mqtts="+address, "tls.cert="+site.cert, "tls.key="+site.key)
	case load.WebSocket:
		sets = append(sets, "listen.ws="+address)
	}
	s, err := r.serve(ctx, dir, cpus, setup, sets)
	if err == nil && setup.Transport != load.TCP {
		s.MQTT = address
	}
	return s, err
}

// Serve starts the node in dir, on the ports that its config names.
func (r *Rig) Serve(ctx context.Context, dir string, cpus CPUs, sets ...string) (*Server, error) {
	return r.serve(ctx, dir, cpus, Setup{}, sets)
}

func (r *Rig) serve(ctx context.Context, dir string, cpus CPUs, setup Setup, sets []string) (*Server, error) {
	binary, err := r.Waybill(ctx)
	if err != nil {
		return nil, err
	}
	args := []string{"serve", "--dir", dir}
	for _, set := range slices.Concat(sets, r.Sets) {
		args = append(args, "--set", set)
	}
	if r.Profile != "" {
		// Removing the file leaves a node that still runs writing to one without a name.
		_ = os.Remove(r.Profile)
		args = append(args, "--cpu-profile", r.Profile)
	}
	command := setup.command(binary, args...)
	return r.start(ctx, cpus, dir, printedReady, command[0], command[1:]...)
}

func printedReady(s *Server) bool {
	output, _ := os.ReadFile(s.output)
	match := readyLine.FindSubmatch(output)
	if match != nil {
		s.MQTT, s.HTTP = string(match[1]), string(match[2])
	}
	return match != nil
}

// Network is the nodes of a testnet, n1 first.
type Network []*Server

// Stop stops every node.
func (n Network) Stop() {
	for _, s := range n {
		s.Stop()
	}
}

// basePort begins a block of ports that lies below those of outgoing connections, and differs between invocations.
func basePort() int {
	const firstPort, blocks, blockSize = 22000, 40, 250
	return firstPort + os.Getpid()%blocks*blockSize
}

// WriteTestnet writes a network into dir with `waybill testnet`.
func (r *Rig) WriteTestnet(ctx context.Context, dir string, nodes, members int) error {
	_, err := r.Command(ctx, "testnet", "--dir", dir,
		"--nodes", strconv.Itoa(nodes), "--members", strconv.Itoa(members), "--base-port", strconv.Itoa(basePort()))
	return err
}

// Testnet writes a network into dir, and starts its nodes on cpus. It does not wait for their links or a quorum.
func (r *Rig) Testnet(ctx context.Context, dir string, nodes, members int, cpus CPUs, sets ...string) (Network, error) {
	if err := r.WriteTestnet(ctx, dir, nodes, members); err != nil {
		return nil, err
	}
	var network Network
	for i := range nodes {
		s, err := r.Serve(ctx, filepath.Join(dir, fmt.Sprint("n", i+1)), cpus, sets...)
		if err != nil {
			network.Stop()
			return nil, err
		}
		network = append(network, s)
	}
	return network, nil
}
