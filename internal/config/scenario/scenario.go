// Package scenario turns flags and files into one validated description of a run.
package scenario

import "time"

// Scenario is everything that a verb needs. It is plain data that survives a
// JSON round trip, and it holds no token: only where to get one. A zero value
// means "not given" wherever the default depends on the arm or the upstream.
type Scenario struct {
	// Verb is run, audit, contract, gate, compare, soak, capacity or init.
	Verb string
	// Repeat is the command line that runs this again: with the seed, without
	// --out, and with its secrets masked.
	Repeat string
	// Notes tell the user of input that was accepted but has no effect.
	Notes []string
	// Upstreams has at least one entry. In a gate it is the base side.
	Upstreams []Upstream
	// Audit is set for the audit of a gateway; Upstreams is then the built-in server.
	Audit *Audit
	// ServerAudit is set for the audit of a server. Arms is then empty if it gets the probes alone.
	ServerAudit bool
	// Front is set too if that server is the front of a gateway.
	Front bool `json:",omitempty"`
	// LoadAsked says that the user asked for load, and ChosenLoad that no user said how heavy.
	LoadAsked, ChosenLoad bool
	// ChosenMix says that Mix is what an audit chose, and not the user.
	ChosenMix bool `json:",omitempty"`
	// Tools has the patterns of --tools. ListsWillDo says that with no tool to call, the load is lists.
	Tools       []string `json:",omitempty"`
	ListsWillDo bool     `json:",omitempty"`
	// Budget is how long a server's audit may take.
	Budget time.Duration `json:",omitempty"`
	// Mix is empty when the run should choose a read-only tool.
	Mix           []Operation
	Journeys      Journeys `json:",omitempty"`
	Subscriptions []Subscription
	// Rows is nil in a gate, whose sides must make the same calls.
	Rows *RowCount `json:",omitempty"`
	// Users is 0 when not given.
	Users int

	Rate float64
	// Poisson spaces an open loop's calls at random instead of evenly.
	Poisson     bool
	Concurrency int
	Duration    time.Duration
	Calls       int64
	// Stages replaces Rate, Concurrency, Duration and Calls.
	Stages []Stage
	// Warmup is nil when not given.
	Warmup *time.Duration
	// Timeout is per call, and always set.
	Timeout time.Duration
	// StartTimeout is how long a server may take to start and answer.
	StartTimeout time.Duration

	// Arms is always set.
	Arms []string
	// Faults is nil for the default set, and empty but not nil for `--fault none`.
	Faults []Fault
	// Overlap lets the shared schedule run faults at the same time.
	Overlap bool
	// Backends is replay or live, or empty if we stand nowhere.
	Backends string `json:",omitempty"`
	// StoodAside says why Backends is empty, if the audit found the proxy to be in the way.
	StoodAside string `json:",omitempty"`
	// RecoverWithin is the bound of the recovers check, and always set.
	RecoverWithin time.Duration
	// Asserts and SLO have been parsed once, so they are well-formed.
	Asserts []string
	// Strict makes a warning fail the run. Allow and Only hold names of checks.
	Strict      bool
	Allow, Only []string
	// RepeatOnly is an audit's Repeat without any --only, cut in two where one goes.
	// If a secret was masked, it names the flags to add to the user's own command instead.
	RepeatOnly [2]string
	// Replay is the command that plays a file of steps on the same server, cut in two where that goes. It may be empty.
	Replay [2]string

	// FullJournal keeps every event of a tapped arm, not a sample.
	FullJournal bool

	// IdleTTL and MaxEntries configure the pool; 0 keeps its defaults.
	IdleTTL    time.Duration
	MaxEntries int
	// Driver is another build of mcpquake to run the load in.
	Driver string

	// Seed is always set.
	Seed int64
	// Shard is part Index, from 1, of Count; both are 1 for a whole run. Rate,
	// Concurrency and Calls are those of the whole.
	Shard struct{ Index, Count int }
	Out   string
	JSON  bool

	Gate     Gate
	Soak     Soak
	Capacity Capacity
}

// The arms of a run.
const (
	Pooled       = "pooled"
	PerCall      = "per-call"
	Chaos        = "chaos"
	PerCallChaos = "per-call-chaos"
)

// The transports of an upstream.
const (
	HTTP  = "http"
	Stdio = "stdio"
	SSE   = "sse"
)

// Upstream is one server. With neither Command nor URL it is the built-in one;
// with Command alone a stdio server; with both an HTTP server that we start.
type Upstream struct {
	// Name is always set, and unique.
	Name string
	// Shown is the command or URL for reports: as it was written, so without the
	// secrets that variables or a URL's credentials hold. It is always set.
	Shown   string
	Command []string
	// Env holds K=V pairs, added to our own environment.
	Env []string
	Dir string
	// URL may hold {port} when there is a Command.
	URL string
	// Transport is always set.
	Transport string
	// TLS is for the built-in server; a URL's scheme speaks for itself.
	TLS   bool
	HTTP2 bool
	// Protocol is a revision or "auto", and always set.
	Protocol string
	// Headers holds "Name: value" lines.
	Headers  []string
	CACert   string
	TokenEnv string
	// TokenCmd, RestartCmd and DeployCmd are run by the shell, in Dir.
	TokenCmd   string
	RestartCmd string
	DeployCmd  string
	// DeployTo is the build that a deploy rolls to, or nil for the same one. PreStop is nil when not given.
	DeployTo *Upstream      `json:",omitempty"`
	PreStop  *time.Duration `json:",omitempty"`
	// Replicas is 0 when not given, and Balance is then empty.
	Replicas int
	Balance  string
	// MetricsURL, which may hold {port}, or PID says where to read its resources.
	MetricsURL string
	PID        int
	// ClientID, which may hold UserMark, gets tokens by the client-credentials grant.
	ClientID, ClientSecretEnv, Scope string
}

// BuiltIn reports whether this is the reference server.
func (u Upstream) BuiltIn() bool { return len(u.Command) == 0 && u.URL == "" }

// Owned reports whether mcpquake starts the server's process.
func (u Upstream) Owned() bool { return u.BuiltIn() || len(u.Command) > 0 }

// Audit describes a foreign subject.
type Audit struct {
	// Subject is the program and its front. Its Command and Env, the template and SetupCmd may hold placeholders.
	Subject Upstream
	// Template is the text of --template, and TemplateName its file's base name.
	Template     string
	TemplateName string
	// Policy is shared, per-client or per-call.
	Policy string
	// SetupCmd is run by the shell, once the subject listens.
	SetupCmd string
	NoProbes bool
}

// Subscription keeps Subscribers listening to a resource, for each user.
type Subscription struct {
	Upstream    int
	Resource    string
	Subscribers int
}

// Stage is one stretch of load.
type Stage struct {
	Rate        float64
	Concurrency int
	Duration    time.Duration
}

// Fault is one --fault. At is nil, and the rest 0, when not given.
type Fault struct {
	Kind  string
	At    *time.Duration
	Every time.Duration
	Count int
	For   time.Duration
	Share float64
	// Backend, Status and By are those of a fault behind the server.
	Backend string        `json:",omitempty"`
	Status  int           `json:",omitempty"`
	By      time.Duration `json:",omitempty"`
	// Upstream is an index into Upstreams, or -1 to take them in turn.
	Upstream int
}
