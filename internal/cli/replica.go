package cli

// This file holds the commands that manage a node's replicas, and what status prints of them.

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/store/replica"
)

const (
	replicaPollInterval = 50 * time.Millisecond
	switchTimeout       = 30 * time.Second
	// absenceTimeout is how long a replica that is being added may be out of reach before the command stops waiting.
	absenceTimeout = 30 * time.Second
)

func replicaCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "replica", Short: "Run a node on several machines, for high availability and automatic failover",
		Long: "Replicas are copies of one node on different machines. The active replica serves clients, and the others are standbys.\n" +
			"If the active one fails, a standby takes over (failover), as long as a majority of the replicas is running.\n\n" +
			"ADDRESS is a replica's replication.listen. --url may name any replica of the node. A change needs an admin.",
		SuggestFor: []string{"failover", "cluster"},
	}
	cmd.AddCommand(replicaListCommand(), replicaAddCommand(), replicaRemoveCommand(), replicaSwitchCommand(), replicaRecoverCommand())
	return cmd
}

// replicaAction carries a command out, and returns the replicas as they are afterwards.
type replicaAction func(ctx context.Context, e *endpoint, address string) ([]replica.Status, error)

func withReplicaAction(cmd *cobra.Command, act replicaAction) *cobra.Command {
	remote, asJSON := remoteFlags(cmd), jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e, err := remote.connect(cmd)
		if err != nil {
			return err
		}
		replicas, err := act(cmd.Context(), e, strings.TrimSpace(append(args, "")[0]))
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd.OutOrStdout(), node.ReplicaList{Replicas: replicas})
		case len(replicas) == 0:
			fmt.Fprintln(cmd.OutOrStdout(), "This node has no replicas. To add some, set replication.listen and restart it.")
			return nil
		}
		t := newTable(cmd.OutOrStdout(), "REPLICA", "ROLE", "MQTT", "HTTP", "VERSION", "STATE")
		for _, r := range replicas {
			t.row(r.Address, r.Role, r.MQTT, r.HTTP, r.Version, replicaState(r))
		}
		if err := t.flush(); err != nil {
			return err
		}
		if warning := groupWarning(replicas); warning != "" {
			warn(cmd, warning)
		}
		return nil
	}
	return cmd
}

func replicaListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List a node's replicas, with their roles and replication lag", Args: cobra.NoArgs}
	return withReplicaAction(cmd, func(ctx context.Context, e *endpoint, _ string) ([]replica.Status, error) { return e.replicas(ctx) })
}

func replicaAddCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "add ADDRESS", Short: "Add a replica to a running node, and wait until it has caught up", Args: cobra.ExactArgs(1),
		Long: "Adds a replica to a running node. The node must already have been restarted with a replication.listen.\n\n" +
			"First copy node.key, card.json, genesis.json, waybill.yaml and the files that it names to a new directory, but no data.\n" +
			"Give the copy its own replication.listen, which is the ADDRESS here, and start it with 'waybill serve'.",
		Example: "  waybill replica add 10.0.0.2:7885",
	}
	return withReplicaAction(cmd, func(ctx context.Context, e *endpoint, address string) ([]replica.Status, error) {
		if _, err := e.changeReplicas(ctx, replica.Add, address); err != nil {
			return nil, err
		}
		var seen time.Time
		return e.awaitReplicas(ctx, func(replicas []replica.Status) (bool, error) {
			added := findReplica(replicas, func(r replica.Status) bool { return r.Address == address })
			if added.Connected || seen.IsZero() {
				seen = time.Now()
			}
			if time.Since(seen) > absenceTimeout {
				return false, fmt.Errorf("%s has been added, but cannot be reached: it catches up when it is back", address)
			}
			return added.Connected && added.Role != replica.Joining, nil
		})
	})
}

func replicaRemoveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "remove ADDRESS", Short: "Remove a standby replica, whether or not it is running", Args: cobra.ExactArgs(1)}
	return withReplicaAction(cmd, func(ctx context.Context, e *endpoint, address string) ([]replica.Status, error) {
		replicas, err := e.changeReplicas(ctx, replica.Remove, address)
		// A standby's list may be a moment behind.
		return slices.DeleteFunc(replicas, func(r replica.Status) bool { return r.Address == address }), err
	})
}

func replicaSwitchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "switch [ADDRESS]", Short: "Fail over to a standby on purpose, and wait until it serves clients", Args: cobra.MaximumNArgs(1),
		Long: "Makes a standby the active replica: the one at ADDRESS, or else the most up-to-date one.\nClients reconnect, and no will is published.",

		SuggestFor: []string{"failover", "promote"},
	}
	return withReplicaAction(cmd, func(ctx context.Context, e *endpoint, address string) ([]replica.Status, error) {
		before, err := e.replicas(ctx)
		if err == nil {
			_, err = e.changeReplicas(ctx, replica.Switch, address)
		}
		if err != nil {
			return nil, err
		}
		began, old := time.Now(), findReplica(before, isActive).Address
		return e.awaitReplicas(ctx, func(replicas []replica.Status) (bool, error) {
			if time.Since(began) > switchTimeout {
				return false, fmt.Errorf("no other replica has taken over in %v: look at waybill replica list, and at their logs", switchTimeout)
			}
			active := findReplica(replicas, isServing).Address
			return active != "" && (active == address || address == "" && active != old), nil
		})
	})
}

func replicaRecoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "recover --dir DIR --accept-data-loss", Short: "Let a stopped replica run alone after the majority is permanently lost", Args: cobra.NoArgs,
		Long: "Makes a stopped replica the only one of its node. Acknowledged messages and operations that had not reached it are lost.\n" +
			"If the other replicas can be started again, do that instead.",
	}
	load := configFlags(cmd)
	accepted := cmd.Flags().Bool("accept-data-loss", false, "confirm that the other replicas are gone, and will not be started again")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*accepted {
			return usagef("this replica may lack the last messages and ops that the others acknowledged: if those cannot be " +
				"started again, add --accept-data-loss")
		}
		cfg, err := load()
		if err == nil {
			err = node.RecoverReplica(cfg)
		}
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "%s is the only replica of its node. Start it, and then add new ones with waybill replica add.\n", cfg.Dir)
		}
		return err
	}
	return cmd
}

func (e *endpoint) replicas(ctx context.Context) ([]replica.Status, error) {
	var list node.ReplicaList
	err := e.call(ctx, http.MethodGet, "/v1/replicas", nil, &list)
	return list.Replicas, err
}

func (e *endpoint) changeReplicas(ctx context.Context, action replica.Action, address string) ([]replica.Status, error) {
	var list node.ReplicaList
	err := e.call(ctx, http.MethodPost, "/v1/replicas/"+string(action), node.ReplicaRequest{Address: address}, &list)
	return list.Replicas, err
}

// awaitReplicas passes no replicas to done while there is no answer, as when the one that is asked changes its role.
func (e *endpoint) awaitReplicas(ctx context.Context, done func([]replica.Status) (bool, error)) ([]replica.Status, error) {
	for {
		replicas, _ := e.replicas(ctx)
		if finished, err := done(replicas); finished || err != nil {
			return replicas, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(replicaPollInterval):
		}
	}
}

func isActive(r replica.Status) bool  { return r.Role == replica.Active }
func isServing(r replica.Status) bool { return isActive(r) && r.Problem == "" }

// findReplica returns the zero value if none matches.
func findReplica(replicas []replica.Status, match func(replica.Status) bool) replica.Status {
	if i := slices.IndexFunc(replicas, match); i >= 0 {
		return replicas[i]
	}
	return replica.Status{}
}

func replicaState(r replica.Status) string {
	switch {
	case !r.Connected && r.Problem != "":
		return "not connected (" + r.Problem + ")"
	case !r.Connected:
		return "not connected"
	case r.Problem != "":
		return r.Problem
	case r.LagEntries > 0:
		return fmt.Sprintf("%s behind, lag %v", counted(r.LagEntries, "write"), time.Duration(r.LagSeconds*float64(time.Second)).Round(time.Millisecond))
	}
	return "connected"
}

// groupWarning says what the operator should do something about, or is "".
func groupWarning(replicas []replica.Status) string {
	switch {
	case len(replicas) == 1 && replicas[0].Role == replica.Joining:
		return ""
	case len(replicas) > 0 && !slices.ContainsFunc(replicas, isActive):
		return "no replica is active, so nothing is acknowledged: start a majority of them, or if they are lost for good, see waybill replica recover"
	case len(replicas) == 2:
		return "with two replicas the node stops when either does: add a third"
	}
	return ""
}

func replicaRows(t *table, replicas []replica.Status) {
	for _, r := range replicas {
		text := fmt.Sprintf("%s %s, %s", r.Address, r.Role, replicaState(r))
		if r.Self {
			text += " (this one)"
		}
		t.row("replica", text)
	}
	if warning := groupWarning(replicas); warning != "" {
		t.row("replicas", warning)
	}
}
