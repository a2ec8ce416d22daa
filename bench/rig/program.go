package rig

import (
	"context"
	"os/exec"
	"path/filepath"
)

// Program builds a main package of this module, and starts it on cpus. Its argument is the HOST:PORT to listen on,
// which becomes the server's HTTP.
func (r *Rig) Program(ctx context.Context, pkg string, cpus CPUs) (*Server, error) {
	dir, err := r.Dir()
	if err != nil {
		return nil, err
	}
	binary := filepath.Join(dir, "program")
	if err := run(exec.CommandContext(ctx, "go", "build", "-o", binary, pkg)); err != nil {
		return nil, err
	}
	address, err := FreeAddress(ctx)
	if err != nil {
		return nil, err
	}
	s, err := r.start(ctx, cpus, dir, accepting(ctx, address), binary, address)
	if err == nil {
		s.MQTT, s.HTTP = "", address
	}
	return s, err
}

// FreeAddress returns a HOST:PORT on loopback on which nothing listens.
func FreeAddress(ctx context.Context) (string, error) {
	free, err := freeAddresses(ctx, anyPort)
	if err != nil {
		return "", err
	}
	return free[0].String(), nil
}
