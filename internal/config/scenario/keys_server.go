package scenario

// server is what can be said of each of several upstreams. Its values reach the Scenario through builder.upstream.
type server struct {
	Command   at[command]     `yaml:"command" flag:"-" verbs:"connects" doc:"the server's command: a list of words, or one shell-quoted line"`
	URL       at[address]     `yaml:"url" value:"URL" verbs:"connects" group:"server" doc:"an HTTP server; with a command, mcpquake starts it, and {port} is a free port" audit:"where it serves HTTP; with a command, mcpquake starts it, and {port} is a free port (default: it speaks stdio)"`
	Env       at[environment] `yaml:"env" value:"K=V" verbs:"connects" group:"server" doc:"add to the command's environment" audit:"add to its environment; takes placeholders"`
	Dir       at[path]        `yaml:"dir" value:"DIR" verbs:"connects" group:"server" doc:"the folder that the command runs in"`
	Config    at[path]        `yaml:"config" value:"FILE" verbs:"connects" group:"server" doc:"take the server from a host's mcp.json"`
	Entry     at[word]        `yaml:"server" value:"NAME" verbs:"connects" group:"server" doc:"the entry of that file, if it has several"`
	Transport at[transport]   `yaml:"transport" value:"NAME" verbs:"connects" group:"server" each:"true" doc:"http, stdio or sse (default: stdio for a command, sse for a URL that ends in /sse, else http)" audit:"what a server speaks or, for a gateway, what {upstream_url} does: http, stdio or sse"`
	Protocol  at[protocol]    `yaml:"protocol" value:"REVISION" verbs:"connects" group:"server" each:"true" doc:"an MCP revision, or auto (default auto; 2025-11-25 for the built-in server)" audit:"the MCP revision to speak to it (default auto)"`
	TLS       at[bool]        `yaml:"tls" verbs:"connects -audit" group:"server" each:"true" doc:"run the built-in server with TLS"`
	HTTP2     at[bool]        `yaml:"http2" verbs:"connects -audit" group:"server" each:"true" doc:"speak HTTP/2, which needs TLS"`

	accessKeys
	deploymentKeys
}

type accessKeys struct {
	Headers         at[headers] `yaml:"headers" alias:"header" flag:"header" value:"'K: V'" verbs:"connects" group:"access" doc:"send this header"`
	TokenEnv        at[word]    `yaml:"token-env" value:"NAME" verbs:"connects" group:"access" doc:"the environment variable that holds a bearer token"`
	TokenCmd        at[word]    `yaml:"token-cmd" value:"CMD" verbs:"connects" group:"access" secret:"true" doc:"prints a token, given the user's index; runs again on a 401 or a rotation"`
	ClientID        at[word]    `yaml:"client-id" value:"ID" verbs:"connects" group:"access" doc:"get tokens as this OAuth client, from the issuer that the server names; {user} is the user's index"`
	ClientSecretEnv at[word]    `yaml:"client-secret-env" value:"NAME" verbs:"connects" group:"access" doc:"the environment variable that holds that client's secret"`
	Scope           at[word]    `yaml:"scope" value:"SCOPES" verbs:"connects" group:"access" doc:"what that client asks for (default: what the server names)"`
	CACert          at[path]    `yaml:"ca-cert" value:"FILE" verbs:"connects" group:"access" doc:"trust this PEM certificate"`
}

type startKeys struct {
	Upstreams    at[[]at[namedServer]] `yaml:"upstreams" flag:"-" verbs:"run soak capacity" doc:"several servers behind one pool"`
	StartTimeout at[span]              `yaml:"start-timeout" value:"D" verbs:"connects" group:"server" default:"60s" to:"StartTimeout" doc:"how long a server may take to start and answer; a longer --timeout extends it"`
}

type namedServer struct {
	Name at[word] `yaml:"name" doc:"what operations, subscriptions and faults call this server"`
	server
}
