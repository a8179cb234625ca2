package scenario

import (
	"time"

	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

type at[T any] = yamlfile.At[T]

// document is what the user said, before any default: the scenario file, and
// then the flags written over it. A key that has a flag takes its description
// in the schema from that flag, and any other from its doc tag.
type document struct {
	server
	Upstreams at[[]at[namedServer]] `yaml:"upstreams" doc:"several servers behind one pool"`

	Template         at[path]             `yaml:"template"`
	Policy           at[policy]           `yaml:"policy"`
	Front            at[front]            `yaml:"front"`
	UpstreamProtocol at[upstreamProtocol] `yaml:"upstream-protocol"`
	SetupCmd         at[word]             `yaml:"setup-cmd"`
	NoProbes         at[bool]             `yaml:"no-probes"`

	Base       at[command] `yaml:"base"`
	Head       at[command] `yaml:"head"`
	BaseDriver at[program] `yaml:"base-driver"`
	HeadDriver at[program] `yaml:"head-driver"`

	Tool       at[word]               `yaml:"tool"`
	Args       at[yamlfile.Object]    `yaml:"args" alias:"arguments"`
	Idempotent at[bool]               `yaml:"idempotent"`
	Resources  at[[]word]             `yaml:"resources" alias:"resource"`
	Mix        at[[]at[operation]]    `yaml:"mix" doc:"requests, drawn by weight"`
	Journeys   at[[]at[journey]]      `yaml:"journeys" alias:"journey" doc:"what agents do, each on a session of its own; rate, concurrency and calls then count agents"`
	Subscribe  at[[]at[subscription]] `yaml:"subscriptions" alias:"subscribe"`
	Users      at[users]              `yaml:"users"`

	Rate        at[rate]          `yaml:"rate"`
	Arrivals    at[arrivals]      `yaml:"arrivals"`
	Concurrency at[inFlight]      `yaml:"concurrency"`
	Duration    at[span]          `yaml:"duration"`
	Calls       at[total]         `yaml:"calls"`
	Stages      at[[]at[stage]]   `yaml:"stages" doc:"stretches of load, one after another"`
	Warmup      at[time.Duration] `yaml:"warmup"`
	Timeout     at[span]          `yaml:"timeout"`
	Arms        at[arms]          `yaml:"arms"`

	Faults        at[[]at[fault]] `yaml:"faults" alias:"fault"`
	Overlap       at[bool]        `yaml:"overlap"`
	RecoverWithin at[span]        `yaml:"recover-within"`
	Asserts       at[[]assertion] `yaml:"assert" alias:"asserts"`
	Strict        at[bool]        `yaml:"strict"`
	Allow         at[[]checkName] `yaml:"allow"`
	Only          at[[]checkName] `yaml:"only"`

	Margin      at[fraction]    `yaml:"margin"`
	FailOn      at[failOn]      `yaml:"fail-on"`
	SLO         at[[]assertion] `yaml:"slo"`
	PlanRate    at[rate]        `yaml:"plan-rate"`
	PlanAgents  at[total]       `yaml:"plan-agents"`
	Headroom    at[fraction]    `yaml:"headroom"`
	PprofURL    at[word]        `yaml:"pprof-url"`
	MetricsAddr at[word]        `yaml:"metrics-addr"`
	Churn       at[churn]       `yaml:"churn"`
	SessionTTL  at[span]        `yaml:"session-ttl"`

	IdleTTL    at[span]    `yaml:"idle-ttl"`
	MaxEntries at[entries] `yaml:"max-entries"`
	Driver     at[program] `yaml:"driver"`

	Seed    at[int64]       `yaml:"seed"`
	Shard   at[shard]       `yaml:"shard"`
	Out     at[path]        `yaml:"out"`
	Journal at[journalKind] `yaml:"journal"`
	JSON    at[bool]        `yaml:"json"`
}

type server struct {
	Command    at[command]     `yaml:"command" doc:"the server's command: a list of words, or one shell-quoted line"`
	URL        at[address]     `yaml:"url"`
	Env        at[environment] `yaml:"env"`
	Dir        at[path]        `yaml:"dir"`
	Config     at[path]        `yaml:"config"`
	Entry      at[word]        `yaml:"server"`
	Transport  at[transport]   `yaml:"transport"`
	TLS        at[bool]        `yaml:"tls"`
	HTTP2      at[bool]        `yaml:"http2"`
	Protocol   at[protocol]    `yaml:"protocol"`
	Headers    at[headers]     `yaml:"headers" alias:"header"`
	CACert     at[path]        `yaml:"ca-cert"`
	TokenEnv   at[word]        `yaml:"token-env"`
	TokenCmd   at[word]        `yaml:"token-cmd"`
	RestartCmd at[word]        `yaml:"restart-cmd"`
	DeployCmd  at[word]        `yaml:"deploy-cmd"`
	Replicas   at[replicas]    `yaml:"replicas"`
	Balance    at[balance]     `yaml:"balance"`
	MetricsURL at[word]        `yaml:"metrics-url"`
	PID        at[processID]   `yaml:"pid"`

	ClientID        at[word] `yaml:"client-id"`
	ClientSecretEnv at[word] `yaml:"client-secret-env"`
	Scope           at[word] `yaml:"scope"`
}

type namedServer struct {
	Name at[word] `yaml:"name" doc:"what operations, subscriptions and faults call this server"`
	server
}

type operation struct {
	request
	Weight   at[weight] `yaml:"weight" doc:"its share of the calls, against the other weights (default 1)"`
	Upstream at[word]   `yaml:"upstream" doc:"the server to call (default: each of them)"`
}

// subscription is also written as the URI alone.
type subscription struct {
	Resource    at[word]        `yaml:"resource" doc:"the URI to subscribe to"`
	Subscribers at[subscribers] `yaml:"subscribers" doc:"subscribers for each user (default 1)"`
	Upstream    at[word]        `yaml:"upstream" doc:"the server to subscribe on (default: each of them)"`
}

func (s *subscription) DecodeNode(n yamlfile.Node) error {
	if n.IsScalar() {
		return n.Decode(&s.Resource)
	}
	type keys subscription
	return n.Decode((*keys)(s))
}

type stage struct {
	Rate        at[rate]     `yaml:"rate"`
	Concurrency at[inFlight] `yaml:"concurrency"`
	Duration    at[span]     `yaml:"duration" doc:"how long the stage lasts"`
}
