package scenario

import (
	"time"
)

type loadKeys struct {
	Rate        at[rate]          `yaml:"rate" value:"N" verbs:"loads -capacity" group:"load" doc:"open loop: calls a second; with journeys, new agents a second"`
	Arrivals    at[arrivals]      `yaml:"arrivals" value:"NAME" verbs:"loads" group:"load" default:"constant" doc:"how an open loop spaces calls: constant or poisson"`
	Concurrency at[inFlight]      `yaml:"concurrency" value:"N" verbs:"loads" group:"load" doc:"closed loop: calls in flight, or with journeys agents at once; with a rate, a cap on them" capacity:"a cap on calls in flight; with journeys, about how many agents to expect"`
	Duration    at[span]          `yaml:"duration" value:"D" verbs:"loads" group:"load" doc:"how long each arm lasts, such as 30s or 8h" gate:"the whole time budget, such as 40s" capacity:"the whole time budget, such as 40s"`
	Calls       at[total]         `yaml:"calls" value:"N" verbs:"run audit" group:"load" doc:"stop each arm after this many calls instead; with journeys, agents"`
	Stages      at[[]at[stage]]   `yaml:"stages" flag:"-" verbs:"observes" doc:"stretches of load, one after another"`
	Warmup      at[time.Duration] `yaml:"warmup" value:"D" verbs:"loads" group:"load" doc:"load that is not measured (default: at most 1s)"`
	Timeout     at[span]          `yaml:"timeout" value:"D" verbs:"connects" group:"load" default:"10s" to:"Timeout" doc:"the limit for each call"`
	Arms        at[arms]          `yaml:"arms" value:"LIST" verbs:"loads" group:"load" doc:"of pooled, per-call, chaos and per-call-chaos (default: the first three)" soak:"of pooled, per-call, chaos and per-call-chaos (default chaos)" audit:"chaos, the only arm of an audit that has load" gate:"pooled or per-call (default pooled)" capacity:"of pooled and per-call (default pooled)"`
	Seed        at[int64]         `yaml:"seed" value:"N" verbs:"loads" group:"load" doc:"the same seed gives the same calls and faults (default: random)"`
	Shard       at[shard]         `yaml:"shard" value:"I/N" verbs:"run soak" group:"load" doc:"send part I of N of the load; merge joins the results"`
}

type poolKeys struct {
	IdleTTL    at[span]    `yaml:"idle-ttl" value:"D" verbs:"loads -audit" group:"pool" to:"IdleTTL" doc:"close an entry that is idle this long (default 5m)"`
	MaxEntries at[entries] `yaml:"max-entries" value:"N" verbs:"loads -audit" group:"pool" to:"MaxEntries" doc:"the most entries that it holds (default 16384)"`
	Driver     at[program] `yaml:"driver" value:"FILE" verbs:"run soak capacity" group:"pool" doc:"send the load from another build of mcpquake"`
}
