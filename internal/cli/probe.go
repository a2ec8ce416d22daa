package cli

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/tool/probe"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
	"github.com/waybill-broker/waybill/internal/tool/probe/transport"
)

// probeFlags holds the flags that are not yet in the form of probe.Options.
type probeFlags struct {
	options                      probe.Options
	login                        remote
	protocol, link, side, report string
	overrides                    link.Profile
	json                         *bool
}

func probeCommand() *cobra.Command {
	f := &probeFlags{options: probe.Defaults()}
	cmd := &cobra.Command{
		Use:   "probe --broker URL",
		Short: "Measure the overhead, latency and loss of each QoS level against an MQTT or CoAP broker",
		Example: `  waybill probe --broker mqtt://127.0.0.1:1883
  waybill probe --broker mqtt://127.0.0.1:1883 --link cellular --size 16,256 --report qos.html
  waybill probe --broker mqtt://127.0.0.1:1883 --drop 2 --no-repeats --fleet 500 --every 10s`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	o, flags := &f.options, cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.login.url, "broker", "", "the broker's mqtt, mqtts, ws, wss, coap or coaps `URL`")
	flags.StringVar(&f.protocol, "protocol", o.Protocol.String(), "the MQTT `version`: 3.1.1 or 5")
	f.login.credentialFlags(cmd)
	flags.DurationVar(&o.Timeout, "timeout", o.Timeout, "how long to wait for each answer of the broker; six times as long during a measurement")

	flags.StringVar(&o.Topic, "topic", "", "publish on this `topic` and one below it (default waybill-probe/RANDOM)")
	flags.IntSliceVar(&o.Sizes, "size", o.Sizes, "the payload sizes to measure, in `bytes`")
	flags.IntSliceVar(&o.QoS, "qos", o.QoS, "the QoS `levels` to measure")
	flags.IntVar(&o.Count, "count", o.Count, "the `number` of messages for each QoS level and size")
	flags.IntVar(&o.Rate, "rate", o.Rate, "the `number` of messages to publish each second")
	flags.IntVar(&o.InFlight, "in-flight", o.InFlight, "the largest `number` of unacknowledged messages; for CoAP, 1 unless given")
	flags.BoolVar(&o.Remedies, "remedies", o.Remedies, "also measure deduplication with $once, and a long topic with and without a topic alias; --remedies=false skips them")

	flags.StringVar(&f.link, "link", "none", "simulate a poor network link with this `profile`: "+link.Names)
	flags.DurationVar(&f.overrides.Delay, "delay", 0, "the simulated link's latency in each direction")
	flags.DurationVar(&f.overrides.Jitter, "jitter", 0, "the most random latency that the link adds")
	flags.IntVar(&f.overrides.Bandwidth, "bandwidth", 0, "the link's bandwidth in `kbit/s`, in each direction")
	flags.Var((*percentage)(&f.overrides.Stall), "stall", "the percentage of writes that stall the link")
	flags.DurationVar(&f.overrides.StallTime, "stall-time", 0, "how long a stall lasts")
	flags.Var((*percentage)(&f.overrides.Drop), "drop", "the percentage of writes that are lost, and break an MQTT connection")
	flags.StringVar(&f.side, "side", string(o.Side), "the `client` that has the poor link: publisher, subscriber or both")
	flags.DurationVar(&o.Reconnect, "reconnect", o.Reconnect, "a client's first delay before it reconnects; it doubles up to 5s")
	flags.Uint64Var(&o.Seed, "seed", o.Seed, "the random seed that decides which writes stall or drop")

	flags.Var((*percentage)(&o.Needs.MaxLoss), "max-loss", "for the recommendation: the highest acceptable loss (default none)")
	flags.DurationVar(&o.Needs.MaxDelay, "max-delay", 0, "for the recommendation: the highest acceptable latency, at the 99th percentile")
	flags.BoolVar(&o.Needs.NoRepeats, "no-repeats", false, "for the recommendation: no message may arrive twice")
	flags.IntVar(&o.Needs.Fleet, "fleet", o.Needs.Fleet, "for the recommendation: the `number` of devices")
	flags.DurationVar(&o.Needs.Every, "every", o.Needs.Every, "for the recommendation: the time between each device's messages")

	flags.StringVar(&f.report, "report", "", "also write an HTML report to this `file`")
	f.json = jsonFlag(cmd)
	return cmd
}

func (f *probeFlags) run(cmd *cobra.Command) error {
	login, err := f.parse(cmd)
	if err != nil {
		return usageError{err}
	}
	if err := f.logIn(cmd, login); err != nil {
		return err
	}
	if err := checkReportPath(f.report); err != nil {
		return err
	}
	var clearBar func()
	f.options.Progress, clearBar = progressBar(cmd)
	report, err := probe.Run(cmd.Context(), f.options)
	clearBar()
	if len(report.Results) == 0 {
		if err == nil {
			err = errors.New(strings.Join(report.Notes, " "))
		}
		return err
	}
	if *f.json {
		err = errors.Join(err, printJSON(cmd.OutOrStdout(), report))
	} else {
		err = errors.Join(err, report.WriteText(cmd.OutOrStdout()))
	}
	if f.report != "" {
		err = errors.Join(err, report.Page().Save(f.report))
	}
	return err
}

// parse completes the options, and returns the login that the URL holds, if any.
func (f *probeFlags) parse(cmd *cobra.Command) (login *url.Userinfo, err error) {
	o := &f.options
	if f.login.url == "" {
		return nil, errors.New("name the broker to measure, as in --broker mqtt://127.0.0.1:1883")
	}
	if o.Broker, login, err = transport.Parse(f.login.url); err != nil {
		return nil, err
	}
	if o.Protocol, err = probe.ParseProtocol(f.protocol); err != nil {
		return nil, err
	}
	if o.Link, err = link.Named(f.link); err != nil {
		return nil, err
	}
	override(cmd, "delay", &o.Link.Delay, f.overrides.Delay)
	override(cmd, "jitter", &o.Link.Jitter, f.overrides.Jitter)
	override(cmd, "bandwidth", &o.Link.Bandwidth, f.overrides.Bandwidth)
	override(cmd, "stall", &o.Link.Stall, f.overrides.Stall)
	override(cmd, "stall-time", &o.Link.StallTime, f.overrides.StallTime)
	override(cmd, "drop", &o.Link.Drop, f.overrides.Drop)
	if o.Broker.IsCoAP() && !cmd.Flags().Changed("in-flight") {
		o.InFlight = 1 // RFC 7252, section 4.7
	}
	o.Side = probe.Side(strings.ToLower(f.side))
	return login, o.Check()
}

func override[T any](cmd *cobra.Command, flag string, setting *T, value T) {
	if cmd.Flags().Changed(flag) {
		*setting = value
	}
}

func (f *probeFlags) logIn(cmd *cobra.Command, inURL *url.Userinfo) (err error) {
	o := &f.options
	if o.TLS, err = f.login.tlsConfig(); err != nil {
		return err
	}
	given := false
	if o.User = f.login.user; o.User == "" {
		o.User = inURL.Username()
		o.Password, given = inURL.Password()
	}
	if o.User != "" && !given {
		o.Password, err = loginPassword(cmd, o.User)
	}
	return err
}

// checkReportPath refuses a mistyped path before minutes of measuring rather than after.
func checkReportPath(path string) error {
	if path == "" {
		return nil
	}
	if folder, err := os.Stat(filepath.Dir(path)); err != nil || !folder.IsDir() {
		return fmt.Errorf("--report: there is no directory %s", filepath.Dir(path))
	}
	if file, err := os.Stat(path); err == nil && file.IsDir() {
		return fmt.Errorf("--report: %s is a directory; name a file, such as report.html", path)
	}
	return nil
}

// percentage is a flag that reads 2 and 2% alike.
type percentage float64

func (p *percentage) Set(text string) error {
	value, err := strconv.ParseFloat(strings.TrimSpace(strings.TrimSuffix(text, "%")), 64)
	if err != nil {
		return errors.New("give a percentage, such as 0.5 or 2%")
	}
	*p = percentage(value)
	return nil
}

func (p *percentage) String() string { return fmt.Sprint(float64(*p)) }
func (*percentage) Type() string     { return "percent" }
