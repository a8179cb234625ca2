package scenario

import (
	"time"
)

type soakKeys struct {
	Churn       at[churn]         `yaml:"churn" value:"N" verbs:"soak" group:"load" to:"Soak.Churn" doc:"open and end up to this many sessions a second beside the calls, or 0 (default: up to 50, for an HTTP server that mcpquake starts with no scenario file)"`
	SessionTTL  at[span]          `yaml:"session-ttl" value:"D" verbs:"soak" group:"verdict" to:"Soak.SessionTTL" doc:"how long the server may keep an abandoned session: half of the churned ones are abandoned, and growth is judged only past it"`
	FollowUp    at[time.Duration] `yaml:"follow-up" value:"D" verbs:"soak" group:"load" default:"4m" to:"Soak.FollowUp" doc:"if the server grew, how long at most to go on, running each operation and the sessions apart to name the one that leaks; 0 for not at all"`
	PprofURL    at[word]          `yaml:"pprof-url" value:"URL" verbs:"soak" group:"monitoring" to:"Soak.PprofURL" doc:"the server's /debug/pprof, for its heap and goroutines"`
	MetricsAddr at[word]          `yaml:"metrics-addr" value:"ADDR" verbs:"soak" group:"monitoring" to:"Soak.MetricsAddr" doc:"serve Prometheus metrics at this host:port"`
}

// Soak holds what soak adds.
type Soak struct {
	PprofURL    string
	MetricsAddr string
	// Churn is the sessions a second beside the calls, of all shards together. ChosenChurn says that no user asked for any.
	Churn       float64
	ChosenChurn bool
	// SessionTTL is 0 when not given.
	SessionTTL time.Duration
	// FollowUp is 0 for none.
	FollowUp time.Duration
}

type capacityKeys struct {
	SLO        at[[]assertion] `yaml:"slo" value:"EXPR" verbs:"capacity" group:"verdict" to:"Capacity.SLO" doc:"what must hold (repeatable; default 'p99<100ms' and 'errors<1%')"`
	PlanRate   at[rate]        `yaml:"plan-rate" value:"N" verbs:"capacity" group:"verdict" to:"Capacity.PlanRate" doc:"say how many instances this many calls a second need"`
	PlanAgents at[total]       `yaml:"plan-agents" value:"N" verbs:"capacity" group:"verdict" to:"Capacity.PlanAgents" doc:"with journeys: say how many instances this many agents at once need"`
	Headroom   at[fraction]    `yaml:"headroom" value:"SHARE" verbs:"capacity" group:"verdict" default:"30%" to:"Capacity.Headroom" doc:"what that plan leaves unused of each"`
}

// Capacity holds what capacity adds.
type Capacity struct {
	// SLO is always set for that verb.
	SLO        []string
	PlanRate   float64
	PlanAgents int
	// Headroom is the fraction of each instance that a plan leaves unused.
	Headroom float64
}
