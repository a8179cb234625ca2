package cli

import (
	"github.com/spf13/cobra"

	"github.com/mcpquake/mcpquake/internal/verbs/audit"
)

func auditVerb() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit [SCENARIO.yaml] [flags] [-- COMMAND...]",
		Short: "Find what will go wrong with a server, or a gateway, in production",
		Example: `# Your stdio server
mcpquake audit -- node server.js

# Your HTTP server; with no command, a running one gets the probes alone
mcpquake audit --url 'http://127.0.0.1:{port}/mcp' --env 'PORT={port}' \
  -- node server.js

# A gateway with a stdio front, before an HTTP server
mcpquake audit -- my-bridge '{upstream_url}'

# An HTTP front, before a stdio server that is killed twice
mcpquake audit --url 'http://127.0.0.1:{port}/mcp' --fault kill,count=2 \
  -- my-gateway --port '{port}' --stdio '{upstream_cmd}'

# Two servers, and four users with tokens of their own
mcpquake audit --url 'http://127.0.0.1:{port}/mcp' \
  --users 4 --token-cmd ./token.sh \
  -- my-gateway --port '{port}' '{upstream_url:a}' '{upstream_url:b}'

# A subject that reads a configuration file
mcpquake audit --template gateway.json -- my-gateway --config '{config}'`,
		Long: `With no {upstream_…} placeholder, the program is audited as a server. With one it is a gateway: mcpquake calls its front, and stands behind it as the built-in server. These are filled in, in the command, in --env, in the template and in --setup-cmd:

  {upstream_url}    the built-in server, over HTTP
                    (its parts: {upstream_host} and {upstream_port})
  {upstream_cmd}    a program, with no arguments, that runs it over stdio
  {upstream_token}  its bearer token; it asks for one only if this is used
  {port}            a free port for the subject's front
  {config}          the path of the filled-in template

With a name, as in {upstream_url:a}, each is another server. A subject that gets its own tokens takes {upstream_client_id}, {upstream_client_secret} and {upstream_token_url}.`,
	}
	Drive(cmd, audit.Run)
	return cmd
}
