package journal

// The ways in which requests are spread over replicas.
const (
	RoundRobin = "round-robin"
	BySession  = "session"
	ByCookie   = "cookie"
)

// ReplicaHeader is how the balancer tells the tap which replica answered.
const ReplicaHeader = "Mcpquake-Replica"

// Silenced is a connection that was dropped for being quiet, and neither end told. It repeats
// the Request that was open on it, once for each, and has no Method if there was none.
const Silenced Kind = "silenced"
