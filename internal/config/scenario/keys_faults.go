package scenario

type faultKeys struct {
	Faults  at[[]at[fault]] `yaml:"faults" alias:"fault" flag:"fault" value:"SPEC" verbs:"observes capacity" group:"faults" doc:"a kind from 'mcpquake list faults', or none, then any of at=D, every=D, count=N, for=D, share=F and upstream=NAME, as in kill,count=2; replaces the default set" capacity:"none, to leave out the kill that measures recovery"`
	Overlap at[bool]        `yaml:"overlap" verbs:"observes" group:"faults" to:"Overlap" doc:"let faults strike at the same time"`
}
