package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/node"
	"github.com/waybill-broker/waybill/internal/node/config"
)

// configFlags adds --dir and --set, and returns the function that reads the config which they name.
func configFlags(cmd *cobra.Command) func() (*config.Config, error) {
	dir := dirFlag(cmd)
	sets := cmd.Flags().StringArray("set", nil, "override a config key, as `KEY=VALUE`; may be repeated")
	return func() (*config.Config, error) { return config.Load(*dir, *sets) }
}

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node (the MQTT broker)",
		Long: "Runs a node. If its directory has no keys yet, it creates them, and starts a new network with itself as the only node.\n\n" +
			"SIGTERM stops it cleanly. SIGHUP reloads passwords, ACLs, certificates, sharing rules, bridges and webhooks.",
		Example: "  waybill serve --dir /var/lib/waybill --set listen.mqtt=127.0.0.1:1884",
		Args:    cobra.NoArgs,

		SuggestFor: []string{"start", "run"},
	}
	load := configFlags(cmd)
	var opt node.Options
	cmd.Flags().StringVar(&opt.Member, "member", "", "on the first start, the `name` of the member that owns the node (default \"local\")")
	cmd.Flags().StringVar(&opt.Name, "node", "", "on the first start, the `name` of the node (default \"local\")")
	profile := cmd.Flags().String("cpu-profile", "", "write a CPU profile of the run to this `file`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		hangups := make(chan os.Signal, 1)
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
		var err error
		if opt.Config, err = load(); err != nil {
			return err
		}
		opt.ReadConfig, opt.Log = load, newLog(cmd.ErrOrStderr(), opt.Config.Log)
		captureStandardLog(opt.Log)
		n, err := node.Serve(opt)
		if err != nil {
			return err
		}
		stopProfile, err := startProfile(*profile)
		if err != nil {
			return errors.Join(err, n.Stop())
		}
		fmt.Fprintf(cmd.OutOrStdout(), "ready mqtt=%s http=%s\n",
			cmp.Or(n.Address(config.MQTT), n.Address(config.MQTTS), "off"),
			cmp.Or(n.Address(config.HTTP), n.Address(config.HTTPS), "off"))
		for {
			select {
			case <-hangups:
				_, _ = n.Reload() // It logs the outcome.
			case <-n.Failed():
				opt.Log.Info("stopping")
				return errors.Join(stopProfile(), n.StopAfterFailure())
			case <-cmd.Context().Done():
				opt.Log.Info("stopping")
				return errors.Join(stopProfile(), n.Stop())
			}
		}
	}
	return cmd
}

func newLog(w io.Writer, cfg config.Log) *slog.Logger {
	options := &slog.HandlerOptions{Level: cfg.Level}
	if cfg.Format == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}

// captureStandardLog turns what libraries such as quic-go print with the package log into warnings in the node's log.
func captureStandardLog(log *slog.Logger) {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	slog.SetDefault(log)
}

func startProfile(path string) (stop func() error, err error) {
	if path == "" {
		return func() error { return nil }, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, fmt.Errorf("--cpu-profile: %w", err)
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
