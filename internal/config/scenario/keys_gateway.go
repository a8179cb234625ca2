package scenario

type gatewayKeys struct {
	Front            at[front]            `yaml:"front" value:"NAME" verbs:"audit replay" group:"gateway" doc:"http or sse at that URL (default: sse if it ends in /sse)"`
	UpstreamProtocol at[upstreamProtocol] `yaml:"upstream-protocol" value:"REVISION" verbs:"audit replay" group:"gateway" default:"2025-11-25" doc:"the newest revision that the server behind it speaks, or 2026-07-28-only"`
	Template         at[path]             `yaml:"template" value:"FILE" verbs:"audit replay" group:"gateway" doc:"a configuration file with placeholders; {config} is the filled-in copy"`
	SetupCmd         at[word]             `yaml:"setup-cmd" value:"CMD" verbs:"audit replay" group:"gateway" doc:"runs once it listens, to register its servers; takes placeholders"`
	NoProbes         at[bool]             `yaml:"no-probes" verbs:"audit" group:"gateway" doc:"leave out the probes, for which a gateway is started again"`
	Policy           at[policy]           `yaml:"policy" value:"NAME" verbs:"audit" group:"gateway" doc:"the upstream sessions that it promises: shared, per-client or per-call (default: what it does before the first fault)"`
}
