package cli

import (
	"fmt"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/tool/sim"
	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

// simMemory is the size at which the collector works harder rather than let a simulation grow.
const simMemory = 3 << 30

type simFlags struct {
	options          sim.Options
	scenario, report string
	json             *bool
}

func simCommand() *cobra.Command {
	f := new(simFlags)
	cmd := &cobra.Command{
		Use:   "sim",
		Short: "Simulate and compare nine strategies for routing between brokers",
		Example: `  waybill sim --clients 10000
  waybill sim --scenario hiking --report hiking.html
  waybill sim --brokers 256 --clients 100000 --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	cmd.Long = cmd.Short + ".\n\nScenarios:"
	for _, s := range world.Scenarios() {
		cmd.Long += fmt.Sprintf("\n  %-10s %s\n  %10s %d brokers and %d clients by default.", s.Name, s.About, "", s.Brokers, s.Clients)
	}
	flags := cmd.Flags()
	flags.IntVar(&f.options.Brokers, "brokers", 0, "the `number` of brokers (default: the scenario's)")
	flags.IntVar(&f.options.Clients, "clients", 0, "the total `number` of clients (default: the scenario's)")
	flags.Uint64Var(&f.options.Seed, "seed", 1, "the random seed that decides the cities and what the clients do")
	flags.StringVar(&f.scenario, "scenario", world.Scenarios()[0].Name, "the `name` of a scenario")
	flags.StringVar(&f.report, "report", "", "also write an HTML report to this `file`")
	f.json = jsonFlag(cmd)
	return cmd
}

func (f *simFlags) run(cmd *cobra.Command) error {
	scenario, err := world.Named(f.scenario)
	if err != nil {
		return usageError{err}
	}
	o := sim.Options{Scenario: scenario, Brokers: scenario.Brokers, Clients: scenario.Clients, Seed: f.options.Seed}
	override(cmd, "brokers", &o.Brokers, f.options.Brokers)
	override(cmd, "clients", &o.Clients, f.options.Clients)
	if err := o.Check(); err != nil {
		return usageError{err}
	}
	if err := checkReportPath(f.report); err != nil {
		return err
	}
	debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), simMemory))
	var clearBar func()
	if o.Progress, clearBar = progressBar(cmd); o.Progress == nil {
		o.Progress = func(stage string, done, _ int) {
			if done == 0 && !*f.json {
				fmt.Fprintln(cmd.ErrOrStderr(), "simulating", stage)
			}
		}
	}
	result, err := sim.Run(cmd.Context(), o)
	if clearBar(); err != nil {
		return err
	}
	if *f.json {
		err = printJSON(cmd.OutOrStdout(), result)
	} else {
		err = result.WriteText(cmd.OutOrStdout())
	}
	if err != nil || f.report == "" {
		return err
	}
	return result.Page().Save(f.report)
}
