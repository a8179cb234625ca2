package journal

import "time"

// Events about a server's conduct.
const (
	// Probed is one step of a probe. It has Probe, and what came back in Outcome, Status and Text.
	Probed Kind = "probed"
	// Untried says in Text why a probe for the check Probe.For could not be made, and in Probe.Sent
	// what would let it. With Outcome Lost, the server stopped working under it, which voids its steps.
	Untried Kind = "untried"
	// Terminating precedes a SIGTERM to the server.
	Terminating Kind = "terminating"
	// Terminated follows it. Outcome is OK if the server then exited, and TimedOut if it had to be killed.
	Terminated Kind = "terminated"
)

// ExitWithin is how long a server gets to exit, once it has been asked to and has nothing left to do.
const ExitWithin = 3 * time.Second

// SlowCall is the least that a call must take for something to be done in the middle of it.
const SlowCall = 190 * time.Millisecond

// ThroughNginx is the N of a stream whose headers came through nginx.
const ThroughNginx = 1

// Check is the name of a check.
type Check string

// Probe is what only the events of probes have.
type Probe struct {
	// For names the check that the step gathers evidence for.
	For  string `json:"for"`
	Step Step   `json:"step,omitempty"`
	// Sent describes what the server was sent.
	Sent string        `json:"sent,omitempty"`
	Took time.Duration `json:"took_ns,omitempty"`
	// Code is that of a JSON-RPC error.
	Code        int64 `json:"code,omitempty"`
	Bytes       int64 `json:"bytes,omitempty"`
	Descriptors int64 `json:"descriptors,omitempty"`
	Children    int64 `json:"children,omitempty"`
	// Tool is the one that a measurement is about. CPU is the server's for one of its calls, and Shown counts its writes that a read showed.
	Tool  string        `json:"tool,omitempty"`
	CPU   time.Duration `json:"cpu_ns,omitempty"`
	Shown int64         `json:"shown,omitempty"`
	// Outside is true of a call whose answer depended on another machine.
	Outside bool `json:"outside,omitempty"`
	// History numbers the histories from 1. It is 0 for a measurement.
	History int `json:"history,omitempty"`
	// Move is the step of that history which the event is about.
	Move   *Move   `json:"move,omitempty"`
	Behind *Behind `json:"behind,omitempty"`
}

// Step tells the steps of one probe apart.
type Step string

// Steps of any probe.
const (
	// Trial is what the probe is about.
	Trial Step = "trial"
	// Control is the same without the provocation, and shows what to expect.
	Control Step = "control"
	// Aftermath is how the server answers once the provocation is over.
	Aftermath Step = "aftermath"
)

// Steps that belong to one probe.
const (
	// Called is a call among others, the first of which is N. It has Call and Echo.
	Called Step = "called"
	// Stray is a message of call Echo's that came on another's stream.
	Stray Step = "stray"
	// Sibling is such a message that at least stayed within its session.
	Sibling Step = "sibling"
	// Premature is a server/discover before any initialize.
	Premature Step = "premature"
	// Reopened is the last attempt at a stream that was dropped.
	Reopened Step = "reopened"
	// Unbuffered has a stream's X-Accel-Buffering header in Text. N is ThroughNginx if that may have taken it off.
	Unbuffered Step = "unbuffered"
)

// The steps of churning. Each has in N how many there have been, and the server's Bytes and Descriptors then.
const (
	StrayRequests     Step = "stray-requests"
	DroppedStreams    Step = "dropped-streams"
	DeletedSessions   Step = "deleted-sessions"
	AbandonedSessions Step = "abandoned-sessions"
)
