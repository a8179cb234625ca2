package scenario

type faultKeys struct {
	Faults   at[[]at[fault]] `yaml:"faults" alias:"fault" flag:"fault" value:"SPEC" verbs:"observes capacity" group:"faults" doc:"a kind from 'mcpquake list faults', or none, then any of at=D, every=D, count=N, for=D, share=F, upstream=NAME, backend=HOST, status=N and by=D, as in kill,count=2; replaces the default set" capacity:"a backend fault, to measure the recovery from that and not from a kill; or none"`
	Backends at[backendMode] `yaml:"backends" value:"MODE" verbs:"loads" group:"faults" to:"Backends" doc:"how to stand between the server and its APIs: replay answers repeats from what was seen, live forwards everything, off stands nowhere (default: replay in an audit, else live with a {backend:URL} or a backend fault, otherwise off)"`
	Overlap  at[bool]        `yaml:"overlap" verbs:"observes" group:"faults" to:"Overlap" doc:"let faults strike at the same time"`
}
