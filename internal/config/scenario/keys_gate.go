package scenario

type gateKeys struct {
	Base       at[command]  `yaml:"base" value:"CMD" verbs:"gate" group:"sides" doc:"the old server: one shell-quoted command, or the URL of one that is running"`
	Head       at[command]  `yaml:"head" value:"CMD" verbs:"gate" group:"sides" doc:"the new server, likewise"`
	BaseRef    at[word]     `yaml:"base-ref" value:"REF" verbs:"gate" group:"sides" doc:"in place of --base: run head's command in a copy of this git commit"`
	BuildCmd   at[word]     `yaml:"build-cmd" value:"CMD" verbs:"gate" group:"sides" doc:"with --base-ref: builds each side, in a copy of its files"`
	BaseDriver at[program]  `yaml:"base-driver" value:"FILE" verbs:"gate" group:"sides" doc:"to gate the client instead: the old build of mcpquake"`
	HeadDriver at[program]  `yaml:"head-driver" value:"FILE" verbs:"gate" group:"sides" doc:"the new build of mcpquake"`
	Margin     at[fraction] `yaml:"margin" value:"SHARE" verbs:"gate compare trend" group:"verdict" default:"5%" to:"Gate.Margin" doc:"the slowdown that is tolerated" trend:"the smallest change that is reported"`
	FailOn     at[failOn]   `yaml:"fail-on" value:"WHAT" verbs:"gate compare" group:"verdict" default:"doubt" doc:"doubt, or regression to exit 0 when the verdict is inconclusive"`
	Profile    at[bool]     `yaml:"profile" verbs:"gate" group:"output" to:"Gate.Profile" doc:"unless head passes, profile both builds and name the functions that slowed (Node, Python, Go)"`
}

// Gate holds what gate and compare add.
type Gate struct {
	// Head is the head side's upstream. It equals Upstreams[0] when drivers are gated.
	Head       Upstream
	BaseDriver string
	HeadDriver string
	// BaseRef is a git ref. Upstreams[0] then equals Head, until the gate has copied that commit. BuildCmd is run by the shell.
	BaseRef, BuildCmd string
	Profile           bool
	// Margin is a fraction, and always set.
	Margin float64
	// ForgivesDoubt makes an inconclusive comparison exit 0.
	ForgivesDoubt bool
}
