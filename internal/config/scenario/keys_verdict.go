package scenario

type judgingKeys struct {
	Asserts       at[[]assertion] `yaml:"assert" alias:"asserts" value:"EXPR" verbs:"observes" group:"verdict" to:"Asserts" doc:"fail unless it holds: 'p99<50ms', 'throughput>1000', 'chaos:errors<1%' for one arm, 'get_order.p99<10ms' for one operation"`
	Strict        at[bool]        `yaml:"strict" verbs:"observes contract gate trend" group:"verdict" to:"Strict" doc:"fail on a warning too"`
	Allow         at[[]checkName] `yaml:"allow" value:"CHECK" verbs:"observes" group:"verdict" to:"Allow" doc:"make this check's failure a warning"`
	Only          at[[]checkName] `yaml:"only" value:"CHECK" verbs:"audit" group:"verdict" to:"Only" doc:"run what this check needs, and report it alone"`
	RecoverWithin at[span]        `yaml:"recover-within" value:"D" verbs:"observes capacity" group:"verdict" default:"5s" to:"RecoverWithin" doc:"how soon calls must succeed after a fault"`
}

type outputKeys struct {
	Out     at[path]        `yaml:"out" value:"DIR" verbs:"saves" group:"output" doc:"where results go (default: a new folder under mcpquake-results)"`
	Journal at[journalKind] `yaml:"journal" value:"KIND" verbs:"observes replay" group:"output" default:"sample" doc:"sample, or full to keep every event, up to 1 GiB an arm, for 'mcpquake judge'"`
	JSON    at[bool]        `yaml:"json" verbs:"saves" group:"output" to:"JSON" doc:"print result.json on stdout, and the rest on stderr"`
}
