package cli

// This file holds the command that imports from Orion, and what status prints of NGSI tenants.

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/waybill-broker/waybill/internal/entity"
	"github.com/waybill-broker/waybill/internal/protocol/ngsi"
	"github.com/waybill-broker/waybill/internal/tool/orion"
)

func ngsiCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "ngsi", Short: "Migrate NGSI-v2 data from a FIWARE Orion context broker"}
	cmd.AddCommand(ngsiImportCommand())
	return cmd
}

func ngsiImportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "import URL", Short: "Copy entities, subscriptions and registrations from a running Orion", Args: cobra.ExactArgs(1),
		Long: "Copies entities, subscriptions and registrations from the Orion at URL to the node at --url, with their ids and dates.\n" +
			"It sends no notifications, and is safe to repeat.\nIf Orion is behind an authenticating proxy, put its X-Auth-Token in ORION_TOKEN.",
		Example: "  waybill ngsi import http://orion:1026 --tenant default --tenant plant",
	}
	remote, asJSON := remoteFlags(cmd), jsonFlag(cmd)
	tenants := cmd.Flags().StringSlice("tenant", []string{"default"}, "a `tenant` to copy, since Orion cannot list them; may be repeated")
	paths := cmd.Flags().StringSlice("service-path", nil, "a `path` that has subscriptions or registrations but no entity; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		source := orion.Source{
			URL: strings.TrimSuffix(strings.TrimRight(args[0], "/"), "/v2"), Token: os.Getenv("ORION_TOKEN"), ServicePaths: *paths,
			HTTP: &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ResponseHeaderTimeout: answerTimeout}},
		}
		if u, err := url.Parse(source.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return usagef("%s is not the address of an Orion, such as http://localhost:1026", args[0])
		}
		e, err := remote.connect(cmd)
		if err != nil {
			return err
		}
		var results []orion.Result
		for _, tenant := range *tenants {
			if source.Tenant = tenant; strings.EqualFold(tenant, "default") {
				source.Tenant = ""
			}
			result, err := source.Copy(cmd.Context(), func(part *ngsi.Import) (result ngsi.ImportResult, err error) {
				err = e.call(cmd.Context(), http.MethodPost, "/v1/entities/import", part, &result)
				return result, err
			})
			if err != nil {
				return err
			}
			results = append(results, result)
		}
		return reportImport(cmd.OutOrStdout(), results, *asJSON)
	}
	return cmd
}

// reportImport fails if anything was left out, or needs attention.
func reportImport(out io.Writer, results []orion.Result, asJSON bool) (err error) {
	var lines []string
	for _, r := range results {
		lines = append(lines, fmt.Sprintf("%s: %s, %s, %s", r.Tenant,
			entitiesCounted(r.Entities), counted(r.Subscriptions, "subscription"), counted(r.Registrations, "registration")))
		if len(r.DefaultPath) > 0 {
			lines = append(lines, "  these got the default service path; if Orion has them under another, delete them and name it "+
				"with --service-path: "+strings.Join(r.DefaultPath, ", "))
		}
		for _, problem := range r.Problems {
			lines, err = append(lines, "  "+problem), errReported
		}
	}
	if asJSON {
		return cmp.Or(printJSON(out, results), err)
	}
	for _, line := range lines {
		fmt.Fprintln(out, harmless(line))
	}
	return err
}

func entitiesCounted(n int) string {
	if n == 1 {
		return "1 entity"
	}
	return fmt.Sprintf("%d entities", n)
}

func ngsiRows(t *table, tenants []entity.TenantStats) {
	for _, s := range tenants {
		t.row("tenant "+s.Tenant, fmt.Sprintf("%s, %s (%d failing), %s queued", entitiesCounted(s.Entities),
			counted(s.Subscriptions, "subscription"), s.Failing, counted(int(s.Queued), "notification")))
	}
}
