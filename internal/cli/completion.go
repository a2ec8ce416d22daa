package cli

// This file tells the shell what may come next. It goes by the placeholders in a command's usage and in its flags',
// so a new command completes without being named here.

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waybill-broker/waybill/internal/audit/prov"
	"github.com/waybill-broker/waybill/internal/audit/trail"
	"github.com/waybill-broker/waybill/internal/mqtt/packet"
	"github.com/waybill-broker/waybill/internal/node/config"
	"github.com/waybill-broker/waybill/internal/tool/probe"
	"github.com/waybill-broker/waybill/internal/tool/probe/link"
	"github.com/waybill-broker/waybill/internal/tool/sim/world"
)

// addCompletion adds the command completion, and teaches it the others. The root must have its output already.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	var teach func(*cobra.Command)
	teach = func(cmd *cobra.Command) {
		if !cmd.HasSubCommands() && cmd.ValidArgsFunction == nil {
			cmd.ValidArgsFunction = completeArgument
		}
		for _, flags := range []*pflag.FlagSet{cmd.Flags(), cmd.PersistentFlags()} {
			flags.VisitAll(func(flag *pflag.Flag) {
				if flag.NoOptDefVal == "" {
					_ = cmd.RegisterFlagCompletionFunc(flag.Name, flagCompletion(cmd, flag)) // It fails only for one that has its own.
				}
			})
		}
		for _, child := range cmd.Commands() {
			teach(child)
		}
	}
	teach(root)
}

func completeFiles() cobra.CompletionFunc {
	return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
}

func completeWords(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

func completeArgument(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	placeholders, placeholder := strings.Fields(cmd.Use)[1:], ""
	if len(args) < len(placeholders) {
		placeholder = placeholders[len(args)]
	} else if strings.HasSuffix(cmd.Use, "...") {
		placeholder = placeholders[len(placeholders)-1]
	}
	complete := cobra.NoFileCompletions
	switch strings.Trim(placeholder, "[].") {
	case "FILE", "CARD", "MOSQUITTO_CONF":
		complete = completeFiles()
	case "ID":
		if cmd.Name() != "create" {
			complete = fromNode(assetIDs)
		}
	case "MEMBER":
		complete = fromDirectory(memberNames)
	case "NODE":
		complete = fromDirectory(nodeNames)
	case "USER":
		complete = fromDirectory(actorNames)
	}
	return complete(cmd, args, typed)
}

func flagCompletion(cmd *cobra.Command, flag *pflag.Flag) cobra.CompletionFunc {
	if choices := flagChoices(cmd.Name(), flag.Name); choices != nil {
		return completeWords(choices...)
	}
	switch placeholder, _ := pflag.UnquoteUsage(flag); placeholder {
	case "file", "key":
		return completeFiles()
	case "directory":
		return cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
	case "KEY=VALUE":
		return completeSetting
	case "type":
		return fromDirectory(modelTypes)
	case "actor":
		return fromDirectory(actorNames)
	case "addressee", "addressees":
		return fromDirectory(addressees)
	}
	return cobra.NoFileCompletions
}

// flagChoices returns the values of a flag that takes one of a few fixed words, and nil for any other flag.
func flagChoices(command, flag string) (choices []string) {
	switch command + " --" + flag {
	case "passwd --hash":
		return hashForms()
	case "export --format":
		return append(asStrings(prov.Formats()...), signedFormat)
	case "plans --format":
		return asStrings(prov.Formats()...)
	case "probe --protocol":
		return []string{packet.V311.String(), packet.V5.String()}
	case "probe --side":
		return asStrings(probe.Sides()...)
	case "probe --link":
		return strings.Fields(strings.NewReplacer(",", "", " or ", " ").Replace(link.Names))
	case "sim --scenario":
		for _, scenario := range world.Scenarios() {
			choices = append(choices, scenario.Name)
		}
		return choices
	}
	return map[string][]string{
		"action":  asStrings(trail.Actions()...),
		"outcome": asStrings(trail.Done, trail.Refused),
		"order":   {"oldest", "newest"},
	}[flag]
}

func asStrings[T ~string](values ...T) []string {
	words := make([]string, len(values))
	for i, value := range values {
		words[i] = string(value)
	}
	return words
}

func completeSetting(_ *cobra.Command, _ []string, typed string) (words []string, _ cobra.ShellCompDirective) {
	if !strings.Contains(typed, "=") {
		for _, key := range config.Keys() {
			words = append(words, key+"=")
		}
	}
	return words, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
