package scenario

type gateKeys struct {
	Base       at[command]  `yaml:"base" value:"CMD" verbs:"gate" group:"sides" doc:"the old server: one shell-quoted command, or the URL of one that is running"`
	Head       at[command]  `yaml:"head" value:"CMD" verbs:"gate" group:"sides" doc:"the new server, likewise"`
	BaseDriver at[program]  `yaml:"base-driver" value:"FILE" verbs:"gate" group:"sides" doc:"to gate the client instead: the old build of mcpquake"`
	HeadDriver at[program]  `yaml:"head-driver" value:"FILE" verbs:"gate" group:"sides" doc:"the new build of mcpquake"`
	Margin     at[fraction] `yaml:"margin" value:"SHARE" verbs:"gate compare" group:"verdict" default:"5%" to:"Gate.Margin" doc:"the slowdown that is tolerated"`
	FailOn     at[failOn]   `yaml:"fail-on" value:"WHAT" verbs:"gate compare" group:"verdict" default:"doubt" doc:"doubt, or regression to exit 0 when the verdict is inconclusive"`
}

// Gate holds what gate and compare add.
type Gate struct {
	// Head is the head side's upstream. It equals Upstreams[0] when drivers are gated.
	Head       Upstream
	BaseDriver string
	HeadDriver string
	// Margin is a fraction, and always set.
	Margin float64
	// ForgivesDoubt makes an inconclusive comparison exit 0.
	ForgivesDoubt bool
}
