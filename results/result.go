// Package results is the saved form of a run, and its views.
package results

import (
	"time"
)

// Format is the version of result.json that this build writes.
const Format = 1

// Verdict is the outcome of a check or of a whole run.
type Verdict string

// Only a check can be Skipped, when it had nothing to judge, or Warn: a finding
// that fails the run only if that is Strict.
const (
	Pass         Verdict = "pass"
	Fail         Verdict = "fail"
	Inconclusive Verdict = "inconclusive"
	Skipped      Verdict = "skipped"
	Warn         Verdict = "warn"
)

// Party is whose conduct a check is about.
type Party string

// An audited gateway is a Client.
const (
	Server Party = "server"
	Client Party = "client"
)

// ProbesArm names the arm in which an audit probes a server. It may need no call.
const ProbesArm = "probes"

// Result is result.json.
type Result struct {
	Format  int     `json:"format"`
	Verdict Verdict `json:"verdict"`
	Seed    int64   `json:"seed"`
	// Reason says in one line why the verdict is not a pass.
	Reason string `json:"reason,omitempty"`
	// Obstacle is what kept the run from being made, where no check shows that. It rules out a pass.
	Obstacle string `json:"obstacle,omitempty"`
	// Excuse is what, outside the program, may have caused any failure. A failed check then counts as inconclusive.
	Excuse string `json:"excuse,omitempty"`
	// Partial says why the run is not whole: interrupted, still running, a worker lost.
	Partial string `json:"partial,omitempty"`
	// Strict makes a warning fail the run. Allow names the checks whose failure is only a warning.
	Strict bool     `json:"strict,omitempty"`
	Allow  []string `json:"allow,omitempty"`
	// Only, if set, names the checks that were asked for.
	Only    []string `json:"only,omitempty"`
	Verb    string   `json:"verb"`
	Version string   `json:"version"`
	// Scenario names what was run, and is the same whenever the same command is.
	Scenario string `json:"scenario,omitempty"`
	// Repeat is the command that runs this again, with no secret in it.
	Repeat     string    `json:"repeat,omitempty"`
	Started    time.Time `json:"started"`
	DurationMS float64   `json:"duration_ms"`
	Machine    Machine   `json:"machine"`
	Workload   Workload  `json:"workload"`
	Shard      *Shard    `json:"shard,omitempty"`
	Arms       []Arm     `json:"arms"`
	// Notes are findings that are no verdict, such as a departure from the spec.
	Notes      []string    `json:"notes,omitempty"`
	Comparison *Comparison `json:"comparison,omitempty"`
	OverTime   *OverTime   `json:"trend,omitempty"`
	Capacity   *Capacity   `json:"capacity,omitempty"`
	Tools      []Tool      `json:"tools,omitempty"`
	Backends   []Backend   `json:"backends,omitempty"`
	// Overhead and Depth are what an audited gateway costs.
	Overhead *Overhead `json:"overhead_ms,omitempty"`
	Depth    *Depth    `json:"depth,omitempty"`
}

// Machine is where the generator ran.
type Machine struct {
	OS   string `json:"os"`
	Arch string `json:"arch"`
	CPU  string `json:"cpu,omitempty"`
	CPUs int    `json:"cpus"`
}

// Workload is what was asked of whom. Two results are comparable when all of
// it but Upstream, Subject and Server is equal.
type Workload struct {
	Upstream string `json:"upstream"`
	Subject  string `json:"subject,omitempty"`
	// Server is the name and version that the upstream gave.
	Server    string `json:"server,omitempty"`
	Transport string `json:"transport"`
	Protocol  string `json:"protocol"`
	Users     int    `json:"users"`
}

// Shard marks a result as part Index, from 1, of Count.
type Shard struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Arm is one way of calling, and what came of it.
type Arm struct {
	Name string `json:"name"`
	// Calling describes the operations, such as `echo {"message":"{{id}}"}`.
	Calling string `json:"calling,omitempty"`
	// Load is what was asked for. Its zero value means that the run chose.
	Load Load `json:"load"`
	// LatencyBasis and ThroughputBasis say under which load each was measured,
	// such as "at 400 calls/s" and "at saturation, 32 in flight".
	LatencyBasis    string `json:"latency_basis,omitempty"`
	ThroughputBasis string `json:"throughput_basis,omitempty"`
	// Unsteady says why the figures cannot be compared with another arm's, if they cannot.
	Unsteady string `json:"unsteady,omitempty"`
	// Doubt says why its failed calls rule out a pass, where no check does.
	Doubt          string  `json:"doubt,omitempty"`
	DurationMS     float64 `json:"duration_ms"`
	Calls          Calls   `json:"calls"`
	PeakInFlight   int64   `json:"peak_in_flight"`
	ThroughputPerS float64 `json:"throughput_per_s"`
	// Latency is of successful calls, from the time that each was due.
	Latency    Latency      `json:"latency_ms"`
	Histograms Histograms   `json:"histograms"`
	Operations []Operation  `json:"operations,omitempty"`
	Journeys   *Journeys    `json:"journeys,omitempty"`
	Sessions   *Sessions    `json:"sessions,omitempty"`
	Errors     []ErrorCount `json:"errors,omitempty"`
	Generator  *Generator   `json:"generator,omitempty"`
	Wire       *Wire        `json:"wire,omitempty"`
	Faults     []Fault      `json:"faults"`
	Checks     []Check      `json:"checks"`
	Timeline   []Point      `json:"timeline,omitempty"`
	Resources  []Series     `json:"resources,omitempty"`
	Replicas   []Replica    `json:"replicas,omitempty"`
	Apart      []Apart      `json:"apart,omitempty"`
}

// Load is an open loop if it has a rate, and a closed one otherwise.
type Load struct {
	RatePerS    float64 `json:"rate_per_s,omitempty"`
	Concurrency int     `json:"concurrency,omitempty"`
	Arrivals    string  `json:"arrivals,omitempty"`
	Stages      string  `json:"stages,omitempty"`
}

// Calls always adds up: Scheduled = OK + Failed + Cancelled + Shed.
type Calls struct {
	Scheduled int64  `json:"scheduled"`
	OK        int64  `json:"ok"`
	Failed    int64  `json:"failed"`
	Cancelled int64  `json:"cancelled"`
	Shed      int64  `json:"shed"`
	FailedBy  Causes `json:"failed_by"`
}

// Latency holds percentiles in milliseconds. Views leave out one that has too
// few Samples behind it.
type Latency struct {
	P50     float64 `json:"p50"`
	P90     float64 `json:"p90"`
	P99     float64 `json:"p99"`
	P999    float64 `json:"p999"`
	Max     float64 `json:"max"`
	Samples int64   `json:"samples"`
}

// Histograms are HDR histograms of nanoseconds, in the library's compressed base64 form.
type Histograms struct {
	Latency string `json:"latency,omitempty"`
	// Service is timed from the send, so it leaves out waiting to be sent.
	Service string `json:"service,omitempty"`
	Failed  string `json:"failed,omitempty"`
}

// ErrorCount is one error, as the server or the client worded it.
type ErrorCount struct {
	Text  string `json:"text"`
	Count int64  `json:"count"`
}

// Generator is the load generator's account of itself.
type Generator struct {
	CPUMicrosPerCall float64 `json:"cpu_us_per_call"`
	PeakRSSBytes     int64   `json:"peak_rss_bytes"`
	LagP50MS         float64 `json:"lag_p50_ms"`
	LagP90MS         float64 `json:"lag_p90_ms,omitempty"`
	LagP99MS         float64 `json:"lag_p99_ms"`
	LagP999MS        float64 `json:"lag_p999_ms,omitempty"`
	LagMaxMS         float64 `json:"lag_max_ms,omitempty"`
	// Late counts the calls that it shed because it could not send that fast.
	Late int64 `json:"late,omitempty"`
	// StalledMS is how long in all it was kept from running, in stretches of over 200 ms.
	StalledMS float64 `json:"stalled_ms,omitempty"`
	// Limit says how the generator or a shared CPU held the figures down, if it did.
	Limit string `json:"limit,omitempty"`
	// Shortage names what this machine ran out of. The arm's failures and delays may then be its own.
	Shortage string `json:"shortage,omitempty"`
}

// Wire is what the tap and the OS saw.
type Wire struct {
	Initializes int64 `json:"initializes"`
	Connections int64 `json:"connections"`
	Processes   int64 `json:"processes"`
}

// Fault is one injection.
type Fault struct {
	Kind  string  `json:"kind"`
	AtMS  float64 `json:"at_ms"`
	ForMS float64 `json:"for_ms"`
	// RecoveryMS runs from the fault's end to the next successful call. It is
	// null if none came.
	RecoveryMS *float64 `json:"recovery_ms"`
	// OutageMS is the longest time without a successful call, from the fault's start to the recovery.
	OutageMS float64 `json:"outage_ms"`
	// LostCalls failed because of it, and LostSessions were seen to be gone.
	LostCalls    int64 `json:"lost_calls"`
	LostSessions int64 `json:"lost_sessions"`
	Missed       bool  `json:"missed,omitempty"`
	// Nth counts the faults of its kind that have landed, up to this one, also those that
	// a long run no longer lists. It is 0 for one that missed or is under way.
	Nth int64 `json:"nth,omitempty"`
	// Detail is the proof that it happened, or why it did not.
	Detail string `json:"detail,omitempty"`
}

// Check is one judgement. Assertions, gate metrics and contract cases are checks too.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Summary string  `json:"summary"`
	Rule    string  `json:"rule,omitempty"`
	// Evidence is the first violation and the events around it, in order.
	Evidence []string `json:"evidence,omitempty"`
	// Judges is empty for an assertion.
	Judges Party `json:"judges,omitempty"`
	// Allowed marks a warning that was a failure, but is in the result's Allow.
	Allowed bool `json:"allowed,omitempty"`
	// Harm says who gets hurt by a finding, and Clause where the spec speaks of it.
	Harm   string `json:"harm,omitempty"`
	Clause string `json:"clause,omitempty"`
	// Fix says what to change: in the program for a finding, and in the command for a check that was skipped.
	Fix string `json:"fix,omitempty"`
	// Tools are those that a finding is about: the guilty ones, not those that suffered.
	Tools []string `json:"tools,omitempty"`
	// Steps names the file, in the results' folder, with the shortest history that shows the finding. Story tells it.
	Steps string `json:"steps,omitempty"`
	Story *Story `json:"story,omitempty"`
	// Repeat is the command that looks for this finding alone.
	Repeat string `json:"repeat,omitempty"`
}

// Point is one interval of an arm. Long runs have fewer, wider points.
type Point struct {
	AtMS       float64 `json:"at_ms"`
	ForMS      float64 `json:"for_ms"`
	OK         int64   `json:"ok"`
	Failed     int64   `json:"failed"`
	P50MS      float64 `json:"p50_ms"`
	P99MS      float64 `json:"p99_ms"`
	Handshakes int64   `json:"handshakes,omitempty"`
	// InFlight is read at its end.
	InFlight int64 `json:"in_flight,omitempty"`
}

// Series is the resource use of one process tree: "driver", "upstream", "runner" or a replica.
type Series struct {
	Who     string   `json:"who"`
	Samples []Sample `json:"samples"`
	// Source is --metrics-url or --pid for a server that was read so.
	Source string `json:"source,omitempty"`
	Gaps   []Gap  `json:"gaps,omitempty"`
}

// Sample is one reading of a process tree. Lifetime rises with each restart.
// Goroutines and HeapBytes are 0 where they cannot be seen.
type Sample struct {
	AtMS        float64 `json:"at_ms"`
	Lifetime    int     `json:"lifetime"`
	RSSBytes    int64   `json:"rss_bytes"`
	Descriptors int64   `json:"descriptors"`
	Threads     int64   `json:"threads"`
	Children    int64   `json:"children"`
	Goroutines  int64   `json:"goroutines,omitempty"`
	HeapBytes   int64   `json:"heap_bytes,omitempty"`
	// Cores is the CPU that it used since the reading before, if that is known.
	Cores *float64 `json:"cpu_cores,omitempty"`
}

// Comparison is the answer of gate and compare.
type Comparison struct {
	// Margin is the tolerated slowdown, as a fraction.
	Margin     float64 `json:"margin"`
	Confidence float64 `json:"confidence"`
	// BaseSamples and HeadSamples count rounds in a gate, and whole runs in compare.
	BaseSamples int          `json:"base_samples"`
	HeadSamples int          `json:"head_samples"`
	Metrics     []Difference `json:"metrics"`
	// Hotspots has the largest rise first.
	Hotspots []Hotspot `json:"hotspots,omitempty"`
	Profile  *Profile  `json:"profile,omitempty"`
}

// Difference is one metric, head against base. Change and its interval are
// fractions: relative, except for "errors", where they are a share of all calls.
// Low and High are null when there are too few samples for an interval. A time or a rate of 0 was not measured.
type Difference struct {
	Metric  string   `json:"metric"`
	Unit    string   `json:"unit"`
	Base    float64  `json:"base"`
	Head    float64  `json:"head"`
	Change  float64  `json:"change"`
	Low     *float64 `json:"low"`
	High    *float64 `json:"high"`
	Verdict Verdict  `json:"verdict"`
}

// Capacity is the answer of the capacity verb for one arm.
type Capacity struct {
	MaxRatePerS float64 `json:"max_rate_per_s"`
	// MaxAgents and FailsAtAgents are set by a search with journeys. The rates are then those of their calls.
	MaxAgents     int `json:"max_agents,omitempty"`
	FailsAtAgents int `json:"fails_at_agents,omitempty"`
	// LimitedBy is "upstream" or "generator".
	LimitedBy string `json:"limited_by"`
	Arm       string `json:"arm"`
	SLO       string `json:"slo"`
	// BoundsMS holds the SLO's bounds on the latency of all calls, by assertion.
	BoundsMS map[string]float64 `json:"slo_bounds_ms,omitempty"`
	// FailsAtPerS is the lowest rate above the maximum that broke the SLO, or 0.
	FailsAtPerS float64 `json:"fails_at_per_s"`
	Confirmed   bool    `json:"confirmed"`
	KneePerS    float64 `json:"knee_per_s"`
	Curve       []Step  `json:"curve"`
	// Replicas is how many instances held the load together, if more than one did.
	Replicas int `json:"replicas,omitempty"`
	// Cores and RSSBytes are what the server used at the answer, and GaveOut says what kept that from being higher.
	Cores    float64 `json:"cpu_cores,omitempty"`
	RSSBytes int64   `json:"rss_bytes,omitempty"`
	GaveOut  string  `json:"gave_out,omitempty"`
	// Costs has the operation with the largest share first.
	Costs []Cost `json:"cpu_by_operation,omitempty"`
	// The costs are the upstream's, and null where its process cannot be seen.
	CPUMicrosPerCall    *float64 `json:"cpu_us_per_call"`
	BytesPerCall        *float64 `json:"bytes_per_call_in_flight"`
	CPUMicrosPerSession *float64 `json:"cpu_us_per_session"`
	BytesPerSession     *float64 `json:"bytes_per_session"`
	// RecoveryMS is after a fault at the maximum rate: BackendFault if that is set, or else a kill.
	RecoveryMS   *float64 `json:"recovery_ms"`
	BackendFault string   `json:"backend_fault,omitempty"`
	Plan         *Plan    `json:"plan,omitempty"`
	// Others holds the answers for further arms.
	Others []Capacity `json:"others,omitempty"`
}

// Step is one offered rate of a capacity search.
type Step struct {
	RatePerS       float64 `json:"rate_per_s"`
	ThroughputPerS float64 `json:"throughput_per_s"`
	P50MS          float64 `json:"p50_ms"`
	P99MS          float64 `json:"p99_ms"`
	ErrorShare     float64 `json:"error_share"`
	Held           bool    `json:"held"`
	Agents         int     `json:"agents,omitempty"`
	// JourneyMS is how long a journey takes with calls as slow as this step's.
	JourneyMS float64 `json:"journey_ms,omitempty"`
	Cores     float64 `json:"cpu_cores,omitempty"`
	// Unsettled marks a step that broke nothing, but whose figures disagree with each other. It did not hold.
	Unsettled bool `json:"unsettled,omitempty"`
}

// Cost is the server's CPU for one call of an operation, and that operation's share of all of it.
type Cost struct {
	Name      string  `json:"name"`
	CPUMicros float64 `json:"cpu_us"`
	Share     float64 `json:"share"`
}

// Plan is the number of instances that a rate needs.
type Plan struct {
	RatePerS float64 `json:"rate_per_s"`
	// Agents is set in place of the rate, in a plan for agents at once.
	Agents      int      `json:"agents,omitempty"`
	Headroom    float64  `json:"headroom"`
	Instances   int      `json:"instances"`
	Assumptions []string `json:"assumptions"`
}
