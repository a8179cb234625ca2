// Package journal is the vocabulary of a run: the events that actors write and
// checks fold, and their saved form.
package journal

import "time"

// Event is one thing that happened. It is flat, so that it is cheap to copy and
// to sort; each Kind says which fields it fills.
type Event struct {
	// At is the time since the arm began, on a clock that all its processes share.
	At   time.Duration `json:"at_ns"`
	Kind Kind          `json:"kind"`
	// Upstream is an index into the scenario's upstreams.
	Upstream int `json:"upstream,omitempty"`
	// Replica numbers an upstream's copies from 1. On SessionsLost, 0 means all of them.
	Replica int `json:"replica,omitempty"`
	// Call numbers the generator's calls from 1; 0 is traffic that is no call.
	Call int64 `json:"call,omitempty"`
	// Agent numbers the agents of journeys from 1.
	Agent int64 `json:"agent,omitempty"`
	// User and Grant identify a credential. A rotation raises Grant; a refresh does not.
	User  int `json:"user,omitempty"`
	Grant int `json:"grant,omitempty"`
	// Bearer, on a request behind a gateway, is 1 more than the user whose token it carries, or 0.
	Bearer int `json:"bearer,omitempty"`
	// Cookie is true of a request that carries one.
	Cookie bool `json:"cookie,omitempty"`
	// Session numbers sessions from 1, in the order the tap met them. A stdio
	// process and an HTTP+SSE stream are sessions too. Real ids are never saved.
	Session int64  `json:"session,omitempty"`
	Conn    int64  `json:"conn,omitempty"`
	Method  string `json:"method,omitempty"`
	// RPC is a hash of the JSON-RPC id; on a cancellation, of the id that it names.
	RPC    uint32 `json:"rpc,omitempty"`
	Status int    `json:"status,omitempty"`
	// Echo is the call whose marker a reply holds, or 0.
	Echo    int64   `json:"echo,omitempty"`
	Outcome Outcome `json:"outcome,omitempty"`
	Fault   string  `json:"fault,omitempty"`
	Effects Effects `json:"effects,omitempty"`
	PID     int     `json:"pid,omitempty"`
	N       int64   `json:"n,omitempty"`
	Text    string  `json:"text,omitempty"`
	Probe   *Probe  `json:"probe,omitempty"`
	Digest  *Digest `json:"digest,omitempty"`
}

// Kind says what an event is.
type Kind string

// Events that the driver writes about its own side of each call.
const (
	// LoadBegan separates discovery from the load.
	LoadBegan Kind = "load-began"
	// LoadEnded comes once every call has been drained, before the client closes.
	LoadEnded Kind = "load-ended"
	// CallStarted has Call, Upstream and User. N is 1 if the call may be repeated.
	CallStarted Kind = "call-started"
	// CallCancelled is the moment that a call's context was cancelled.
	CallCancelled Kind = "call-cancelled"
	// CallEnded has Outcome, Echo and, for a failure, Text.
	CallEnded Kind = "call-ended"
	// Rotated says that the client has been handed User's new Grant.
	Rotated Kind = "rotated"
	// Reconfigured precedes a change to Upstream's entry in the client.
	Reconfigured Kind = "reconfigured"
	// ShutdownBegan precedes telling the subject to stop under load.
	ShutdownBegan Kind = "shutdown-began"
	// Updated says that subscriber N is receiving notifications.
	Updated Kind = "updated"
	// Catalogue has the tool names that the client lists, in Text.
	Catalogue Kind = "catalogue"
	// Goroutines has goleak's count after close in N, and the stacks in Text.
	Goroutines Kind = "goroutines"
)

// Events that the tap writes about the wire.
const (
	// ConnOpened is a client's TCP connection that reached the upstream.
	ConnOpened Kind = "conn-opened"
	// ConnRefused is an attempt to connect or spawn while the upstream was down.
	ConnRefused Kind = "conn-refused"
	// Backlogged says that a connection has waited N nanoseconds for the upstream to accept it.
	Backlogged Kind = "backlogged"
	// ConnDropped is a connection that the upstream or a fault ended. Outcome is OK if a reply had announced it.
	ConnDropped Kind = "conn-dropped"
	// Request is a client's message. Method is the JSON-RPC method, or GET or
	// DELETE, or EOF when it closes a live server's stdin. Text is the revision in its header.
	Request Kind = "request"
	// StreamOpened says that a reply's headers have reached the client ahead of its result.
	StreamOpened Kind = "stream-opened"
	// Reply ends a Request, and repeats its fields. A reply to initialize has the
	// session that it issued, if any, and the revision in Text.
	Reply Kind = "reply"
	// SessionOpened is an HTTP+SSE stream that has named its endpoint.
	SessionOpened Kind = "session-opened"
	// SessionEnded is the end of a stdio process's pipes or of an HTTP+SSE stream.
	// Outcome is HungUp if the client ended it.
	SessionEnded Kind = "session-ended"
	// Spawned is a new server process, with its PID and, on stdio, its Session.
	Spawned Kind = "spawned"
	// Noise is a line on a server's stdout that is not JSON-RPC.
	Noise Kind = "noise"
	// Refreshed is a request for a new access token for User's Grant.
	Refreshed Kind = "refreshed"
)

// Events that the chaos controller writes.
const (
	// FaultBegan has Fault, its Effects, and the fault's number in N.
	FaultBegan Kind = "fault-began"
	// FaultEnded repeats them, and has what the fault did in Text. Outcome is Missed if it did nothing.
	FaultEnded Kind = "fault-ended"
	// SessionsLost precedes the death of Upstream's process or of its sessions.
	SessionsLost Kind = "sessions-lost"
	// OutageBegan and OutageEnded bracket the time in which Upstream refuses clients.
	OutageBegan Kind = "outage-began"
	OutageEnded Kind = "outage-ended"
	// Expired says that User's access token is refused until it is refreshed.
	Expired Kind = "expired"
	// Revoked says that User's credential is refused until the next rotation.
	Revoked Kind = "revoked"
	// Upgraded has, in Text, a tool that only the new build lists.
	Upgraded Kind = "upgraded"
)

// Events that the runner writes from what the OS shows.
const (
	// Descriptors has the subject's open descriptors in N, and in Text the moment
	// of the count: Baseline, InOutage or AfterClose.
	Descriptors Kind = "descriptors"
	// ProcessLeft is a process that outlived its owner: PID, and its name in Text.
	ProcessLeft Kind = "process-left"
	// ProcessesScanned closes the search for leftovers. N is the number of
	// process trees that it covered.
	ProcessesScanned Kind = "processes-scanned"
	// SubjectExited says that an audited program ended unasked; Text says how.
	SubjectExited Kind = "subject-exited"
	// Stalled says that the driver, the runner or what Text names has just gone N nanoseconds without its turn on a CPU.
	Stalled Kind = "stalled"
	// ArmEnded follows the client's close; only probes come after it. Outcome is Cancelled if the run was interrupted.
	ArmEnded Kind = "arm-ended"
)

// Events that bracket a probe, whose traffic only the checks that ask for it see.
const (
	// ProbeBegan has the probe's name in Text.
	ProbeBegan Kind = "probe-began"
	ProbeEnded Kind = "probe-ended"
)

// The moments at which descriptors are counted.
const (
	Baseline   = "baseline"
	InOutage   = "in-outage"
	AfterClose = "after-close"
)

// Injected is the Text of a Reply that a fault gave in the upstream's place.
const Injected = "(injected)"

// Resumable is the Text of a Lost reply whose stream the server ended after an
// event id, which invites the client to fetch the result on another.
const Resumable = "(to be resumed)"

// Outcome says how a call, a request or a fault ended.
type Outcome string

// Outcomes of calls and of requests on the wire.
const (
	OK Outcome = "ok"
	// Errored is an error that the far side sent: isError, JSON-RPC or an HTTP status.
	Errored Outcome = "error"
	// Broken is a call that ended in a transport error.
	Broken    Outcome = "broken"
	TimedOut  Outcome = "timeout"
	Cancelled Outcome = "cancelled"
	// Stale is a request that was refused, unrun, because its session is gone.
	Stale Outcome = "stale"
	// Unauthorized is a request that was refused, unrun, with a 401.
	Unauthorized Outcome = "unauthorized"
	// Rejected is a request that was turned away unrun: by a fault, or with a redirect.
	Rejected Outcome = "rejected"
	// Lost is a request whose reply can no longer come: the upstream or a fault cut it.
	Lost Outcome = "lost"
	// HungUp is a request that the client abandoned.
	HungUp Outcome = "hung-up"
	// Deferred is a reply that names a task, whose result the client must fetch.
	Deferred Outcome = "deferred"
	// Missed is a fault that had no effect.
	Missed Outcome = "missed"
)
