package rig

// Brokers that keep their data on three machines, here all on loopback.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const natsClusterConfig = `server_name: bench%d
listen: "127.0.0.1:-1"
max_pending: 1GB
jetstream {store_dir: "{dir}"}
cluster {name: bench, listen: %q, routes: [%s]}
mqtt {listen: "{host}:{mqtt}", max_ack_pending: 65535, stream_replicas: %d}
`

// Replicas starts one node on so many replicas. It does not wait for their election.
func (r *Rig) Replicas(ctx context.Context, dir string, count int) (Network, error) {
	_, err := r.Command(ctx, "testnet", "--dir", dir, "--nodes", "1", "--replicas", strconv.Itoa(count), "--base-port", strconv.Itoa(basePort()))
	if err != nil {
		return nil, err
	}
	profile := r.Profile
	defer func() { r.Profile = profile }()
	var group Network
	for i := range count {
		name := "n1"
		if i > 0 {
			name, r.Profile = fmt.Sprint("n1.", i+1), "" // The profile is of the first, which is elected.
		}
		s, err := r.Serve(ctx, filepath.Join(dir, name), nil)
		if err != nil {
			group.Stop()
			return nil, err
		}
		group = append(group, s)
	}
	return group, nil
}

// Active waits until one of a node's replicas serves.
func (n Network) Active(ctx context.Context) (*Server, error) {
	for end := time.Now().Add(startTimeout); time.Now().Before(end) && ctx.Err() == nil; time.Sleep(startPoll) {
		for _, s := range n {
			if _, err := s.Call(ctx, http.MethodGet, "/readyz", ""); err == nil {
				return s, nil
			}
		}
	}
	return nil, errors.Join(fmt.Errorf("no replica served within %s: %s", startTimeout, n[0].Output()), ctx.Err())
}

// NATSCluster starts so many servers, each of which holds a copy of every stream. It does not wait for their election.
func (r *Rig) NATSCluster(ctx context.Context, dir string, count int) (title string, cluster Network, err error) {
	program, err := r.natsProgram(ctx)
	if err != nil {
		return "", nil, err
	}
	var listens, routes []string
	for i := range count {
		listens = append(listens, "127.0.0.1:"+strconv.Itoa(basePort()+i))
		routes = append(routes, strconv.Quote("nats://"+listens[i]))
	}
	for i := range count {
		own := filepath.Join(dir, strconv.Itoa(i))
		var s *Server
		if err = os.Mkdir(own, 0o700); err == nil {
			s, err = r.peer(withConfig(program), anyPort, func(Setup) string {
				return fmt.Sprintf(natsClusterConfig, i, listens[i], strings.Join(routes, ", "), count)
			})(ctx, own, nil, Setup{})
		}
		if err != nil {
			cluster.Stop()
			return "", nil, err
		}
		cluster = append(cluster, s)
	}
	return natsTitle(), cluster, nil
}
