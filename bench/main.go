// Bench measures Waybill beside other brokers on this machine, and prints Markdown.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/bench/rig"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func command() *cobra.Command {
	var options rig.Options
	cmd := &cobra.Command{
		Use:  "bench [SUITE]...",
		Long: "Runs the named suites, or all. Markdown goes to stdout and progress to stderr.\n\nSuites and their loads:\n" + catalogue(),
		Example: `  go run ./bench
  go run ./bench broker --loads pairs0 --brokers waybill --cores 1 --runs 1 --cpu-profile cpu.pprof
  go run ./bench broker --brokers waybill,flashmq --program 'flashmq=flashmq -c {config}' --program-config flashmq=bench/flashmq.conf`,
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, names []string) error {
			chosen, err := choose(names, options.Loads)
			if err = errors.Join(err, check(options)); err != nil {
				return err
			}
			r, err := rig.New(options, cmd.OutOrStdout(), cmd.ErrOrStderr())
			if err != nil {
				return err
			}
			return errors.Join(run(cmd.Context(), r, chosen), r.Close())
		},
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&options.Loads, "loads", nil, "run only these loads")
	flags.StringSliceVar(&options.Brokers, "brokers", []string{rig.Waybill, rig.Mosquitto, rig.NATS},
		"brokers to compare; [NAME=]HOST:PORT is one that you started on loopback")
	flags.StringToStringVar(&options.Programs, "program", nil, "`NAME=COMMAND` starts a further broker, for --brokers; see docs/benchmarks.md")
	flags.StringToStringVar(&options.ProgramConfigs, "program-config", nil, "`NAME=FILE` is the template of that broker's {config}")
	flags.IntSliceVar(&options.Cores, "cores", []int{1, 2}, "cores for the broker: a table for each count")
	flags.IntVar(&options.Runs, "runs", 3, "runs to take the median of")
	flags.DurationVar(&options.Duration, "duration", 2*time.Second, "length of a run")
	flags.DurationVar(&options.SoakTime, "soak-time", 30*time.Minute, "length of the soak suite")
	flags.StringVar(&options.Binary, "waybill", "", "a prebuilt waybill `program`, in place of this checkout")
	flags.StringArrayVar(&options.Sets, "set", nil, "`KEY=VALUE` for Waybill's config; may be repeated")
	flags.StringVar(&options.Profile, "cpu-profile", "", "write a CPU profile of Waybill's last run to this `file`")
	return cmd
}

func catalogue() string {
	var lines []string
	for _, suite := range suites() {
		line := fmt.Sprintf("  %-8s %s", suite.Name, strings.Join(suite.Loads, ", "))
		if suite.Apart {
			line = strings.TrimRight(line, " ") + " (only when it is named)"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

// choose returns the named suites, or all, less those that have none of the named loads.
func choose(names, loads []string) ([]rig.Suite, error) {
	chosen := suites()
	for _, name := range names {
		if !slices.ContainsFunc(chosen, func(s rig.Suite) bool { return s.Name == name }) {
			return nil, fmt.Errorf("unknown suite %q; there are:\n%s", name, catalogue())
		}
	}
	chosen = slices.DeleteFunc(chosen, func(s rig.Suite) bool {
		hasLoad := slices.ContainsFunc(loads, func(load string) bool { return slices.Contains(s.Loads, load) })
		return (len(names) > 0 || s.Apart) && !slices.Contains(names, s.Name) || len(loads) > 0 && !hasLoad
	})
	for _, load := range loads {
		if !slices.ContainsFunc(chosen, func(s rig.Suite) bool { return slices.Contains(s.Loads, load) }) {
			return nil, fmt.Errorf("no load %q in the chosen suites; there are:\n%s", load, catalogue())
		}
	}
	return chosen, nil
}

func check(options rig.Options) error {
	if options.Runs < 1 || options.Duration <= 0 || options.SoakTime <= 0 || len(options.Cores) == 0 || slices.Min(options.Cores) < 1 {
		return errors.New("--runs, --duration, --soak-time and --cores must be above zero")
	}
	for _, choice := range options.Brokers {
		if err := options.CheckBroker(choice); err != nil {
			return err
		}
	}
	return nil
}

// run goes on after a suite fails, so that one failure does not cost the other figures.
func run(ctx context.Context, r *rig.Rig, chosen []rig.Suite) error {
	r.Printf("# Benchmarks")
	r.Printf("%s. Each figure is the median of its runs: %d × %s.", r.Hardware(), r.Runs, r.Duration)
	if len(r.Sets) > 0 {
		r.Printf("Waybill ran with `%s`.", strings.Join(r.Sets, "`, `"))
	}
	defer r.NoteSteal()
	var failures error
	for _, suite := range chosen {
		if err := suite.Run(ctx, r); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", suite.Name, err))
		}
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
	}
	return failures
}
