package analysis

import (
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
)

// Setup is what the checks must know that no event says. A journal's header holds it, so it must hold no secret.
type Setup struct {
	Upstreams []Upstream `json:"upstreams"`
	// Audit says what is audited, and is empty in any other run.
	Audit Audit `json:"audit,omitempty"`
	// Probes marks an arm that only probes a server. It has no client to judge.
	Probes bool `json:"probes,omitempty"`
	// Contract marks such an arm whose only checks are the cases of a contract.
	Contract bool `json:"contract,omitempty"`
	// Replay marks such an arm that plays a saved history, in which to find nothing is to pass.
	Replay bool `json:"replay,omitempty"`
	// Front marks such an arm whose server is the front of a gateway.
	Front bool `json:"front,omitempty"`
	// Agents is true if the load is journeys, in which each agent is a client of its own.
	Agents bool `json:"agents,omitempty"`
	// Foreign marks a client that is not our pool. It is held only to what any sound program must do.
	Foreign bool `json:"foreign,omitempty"`
	// Policy is the number of sessions that the client promises: Shared, PerClient or PerCall.
	Policy Policy `json:"policy"`
	// InfersPolicy is true if it promised none. Policy then stands only until the load has shown another.
	InfersPolicy bool `json:"infers_policy,omitempty"`
	Users        int  `json:"users"`
	// Clients is how many users a gateway can tell apart at its front. With ClientTokens, each has a token of their own.
	Clients      int  `json:"clients,omitempty"`
	ClientTokens bool `json:"client_tokens,omitempty"`
	// Planned is what the faults that were asked for do, together.
	Planned journal.Effects `json:"planned,omitempty"`
	// CanRace is true if the load is dense enough for calls to meet at a handshake.
	CanRace       bool          `json:"can_race,omitempty"`
	Subscribers   int           `json:"subscribers,omitempty"`
	Timeout       time.Duration `json:"timeout_ns"`
	RecoverWithin time.Duration `json:"recover_within_ns"`
	// IdleTTL is how long a session must idle before closing it counts as a cause for a new one.
	IdleTTL time.Duration `json:"idle_ttl_ns"`
	// Crowded is true if there are more keys than the pool may keep.
	Crowded bool `json:"crowded,omitempty"`
	// LoadSockets is the most of a foreign subject's sockets that calls in flight can explain.
	LoadSockets int `json:"load_sockets,omitempty"`
	// MadeUpArgs and ChosenLoad are true if we chose the calls' arguments, or the load, and the user did not.
	MadeUpArgs bool `json:"made_up_args,omitempty"`
	ChosenLoad bool `json:"chosen_load,omitempty"`
	// Forgetful marks an arm that opens a session for each step of a journey, and OnlyArm one with no other beside it that keeps them.
	Forgetful bool `json:"forgetful,omitempty"`
	OnlyArm   bool `json:"only_arm,omitempty"`
	// ErrorsAsserted names the operations whose errors the user has bounded. An empty name stands for all.
	ErrorsAsserted []string `json:"errors_asserted,omitempty"`
	// ErrorsExpected has, under the same names, the percentages of assertions that name no arm and judge another.
	ErrorsExpected map[string]float64 `json:"errors_expected,omitempty"`
	// Strict and Allow are the user's terms for the run's verdict. No check reads them.
	Strict bool     `json:"strict,omitempty"`
	Allow  []string `json:"allow,omitempty"`
	// Only, if set, names the checks to report.
	Only []string `json:"only,omitempty"`
}

// Upstream describes one observed server.
type Upstream struct {
	Name    string `json:"name,omitempty"`
	Stdio   bool   `json:"stdio,omitempty"`
	BuiltIn bool   `json:"built_in,omitempty"`
	// Identified is true if the tap can tell users apart by their tokens.
	Identified bool `json:"identified,omitempty"`
	// SelfRefreshing is true if an audited program gets its tokens for this server by itself.
	SelfRefreshing bool `json:"self_refreshing,omitempty"`
	// Replicas is the number of its copies that we started behind a balancer, and Balance how that routes.
	Replicas int    `json:"replicas,omitempty"`
	Balance  string `json:"balance,omitempty"`
}

// Audit is the kind of program under audit.
type Audit string

// A gateway is any program that stands between the driver and the built-in server.
const (
	ServerAudit  Audit = "server"
	GatewayAudit Audit = "gateway"
)

// Policy is what a client promises about its sessions.
type Policy string

// A client keeps one session for each key, for each of its own clients, or for each call.
const (
	Shared    Policy = "shared"
	PerClient Policy = "per-client"
	PerCall   Policy = "per-call"
)
