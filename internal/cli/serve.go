package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/targets/reference"
)

func serveVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [flags]",
		Short: "Run the built-in server alone",
		Example: `# On a free loopback port; it prints its URL
mcpquake serve

# As a stdio server that is slow, and runs four calls at a time
mcpquake serve --transport stdio --delay 20ms --workers 4

# With TLS and a token
mcpquake serve --addr 127.0.0.1:8443 --token-env MCP_TOKEN \
  --tls --cert cert.pem --key key.pem`,
		Long: "Its tools are echo, wait, fail, bytes, effect, create-resource, progress, elicit, sample, change-tools, resume, unicode and region. The resource quake://ticks publishes an update every 100 ms. On SIGTERM or Ctrl-C, calls in flight get one second to finish.",
	}
	var options reference.Options
	cmd.Flags().SortFlags = false
	options.Flags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return Usage(fmt.Errorf("serve takes only flags, not %s", yamlfile.Quote(args[0])))
		}
		if err := options.Validate(); err != nil {
			return Usage(err)
		}
		options.Stdin, options.Stdout, options.Stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
		return reference.Serve(cmd.Context(), options)
	}
	return cmd
}
