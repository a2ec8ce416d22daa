package cli

import (
	"context"
	"crypto/ed25519"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/client"
	"github.com/waybill-broker/waybill/client/op"
	"github.com/waybill-broker/waybill/internal/ledger"
	"github.com/waybill-broker/waybill/internal/web/call"
)

func actorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "actor", Short: "Manage the signing keys and services of the ledger's users",
		Long: "An actor is a user as the ledger knows it, named MEMBER/USER. It can have a key with which it signs its own operations.\n" +
			"It can also provide services, such as painting, to which others offer assets.",
	}
	cmd.AddCommand(actorKeygenCommand(), actorRegisterCommand(), actorRevokeCommand(), actorListCommand())
	return cmd
}

func actorKeygenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "keygen FILE", Short: "Write a new private key to FILE, and print its public key", Args: cobra.ExactArgs(1),
		Example: "  waybill actor register picker --key $(waybill actor keygen picker.key)",
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, key, err := ed25519.GenerateKey(nil)
		if err == nil {
			err = ledger.WriteKey(args[0], key)
		}
		if err != nil {
			return err
		}
		public := op.PublicKeyOf(key)
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), op.Registration{Key: &public})
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), public)
		return err
	}
	return cmd
}

func actorRegisterCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "register USER", Short: "Set the key or the services of one of your member's users",
		Long: "Sets the key or the services of one of your member's users. A setting that you leave out does not change.\n" +
			"Once an actor has a key, the ledger accepts only operations that are signed with it.",
		Example: "  waybill actor register paint1 --service painting\n  waybill actor register picker --key picker.key",
	}
	key := cmd.Flags().String("key", "", "the actor's public `key`, or a key file; a private key is never sent")
	services := cmd.Flags().StringSlice("service", nil, "the `names` of all the services that it provides; \"\" for none")
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, name string) (done string, err error) {
		var registration op.Registration
		if cmd.Flags().Changed("service") {
			registration.Services = append([]string{}, *services...)
		}
		if cmd.Flags().Changed("key") {
			if registration.Key, err = publicKey(*key); err != nil {
				return "", err
			}
		}
		actor, user, err := ownActor(ctx, c, name)
		if err != nil {
			return "", err
		}
		return "Registered " + actor + ".", c.Register(ctx, user, registration)
	})
}

// publicKey reads a key that is given as text, or the file that the text names.
func publicKey(text string) (*op.PublicKey, error) {
	key := new(op.PublicKey)
	if key.UnmarshalText([]byte(text)) == nil {
		return key, nil
	}
	key, err := readFile(text, func(file []byte) (*op.PublicKey, error) {
		if private, err := op.ParsePrivateKey(file); err == nil {
			return new(op.PublicKeyOf(private)), nil
		}
		return key, key.UnmarshalText(file)
	})
	if err != nil {
		return nil, fmt.Errorf("--key takes an Ed25519 public key or a key file: %w", err)
	}
	return key, nil
}

// ownActor reads USER, or MEMBER/USER for the node's own member.
func ownActor(ctx context.Context, c *client.Client, name string) (actor, user string, err error) {
	status, err := c.Status(ctx)
	if err != nil {
		return "", "", err
	}
	user = strings.TrimPrefix(name, status.Member+"/")
	if strings.Contains(user, "/") {
		return "", "", fmt.Errorf("this node belongs to %s, and can manage only that member's users: set --url to a node of %s", status.Member, op.Actor(name).Member())
	}
	actor = status.Member + "/" + user
	if refusal := op.Actor(actor).Check(); refusal != nil {
		return "", "", refusal
	}
	return actor, user, nil
}

func actorRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoke USER", Short: "Block one of your member's users from the ledger until it is registered again"}
	return remoteFlags(cmd).changeCommand(cmd, func(ctx context.Context, c *client.Client, name string) (string, error) {
		actor, user, err := ownActor(ctx, c, name)
		if err != nil {
			return "", err
		}
		return "Revoked " + actor + ".", c.Revoke(ctx, user)
	})
}

func actorListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List registered actors and their services", Args: cobra.NoArgs}
	asJSON := jsonFlag(cmd)
	service := cmd.Flags().String("service", "", "list only the actors that provide the service with this `name` or MEMBER/NAME")
	cmd.RunE = remoteFlags(cmd).withClient(func(cmd *cobra.Command, c *client.Client, _ []string) error {
		network, err := c.Network(cmd.Context())
		if err != nil {
			return err
		}
		actors := slices.DeleteFunc(network.Actors, func(a op.ActorInfo) bool {
			name := strings.TrimPrefix(strings.TrimPrefix(*service, "service:"), a.Actor.Member()+"/")
			return *service != "" && !slices.Contains(a.Services, name)
		})
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), call.NewList(actors, ""))
		}
		table := newTable(cmd.OutOrStdout(), "ACTOR", "SERVICES", "KEY")
		for _, a := range actors {
			key := ""
			if a.Revoked {
				key = "revoked"
			} else if a.Key != nil {
				key = a.Key.String()
			}
			table.row(a.Actor, joined(a.Services), key)
		}
		return table.flush()
	})
	return cmd
}
