package journal

import "fmt"

// The probes of a gateway, as the Text of a ProbeBegan. Each lasts until the next begins.
// In them, CallStarted has the tool's own name in Text.
const (
	// ProbeInterval is the time between probes, in which the subject is started or found to work.
	ProbeInterval = "interval"
	// ProbeOverhead makes calls in pairs: one past the subject, whose CallStarted has Direct, and one through it.
	ProbeOverhead = "overhead"
	// ProbeUsers makes plain calls for every user at once.
	ProbeUsers = "users"
	// These three call the other servers while one is in that state. An Afflicted says which.
	// A Probed event has what came of a handshake and a list meanwhile.
	ProbeDead   = "dead"
	ProbeFrozen = "frozen"
	ProbeSlow   = "slow"
	// ProbeLarge asks for many replies of LargeReply bytes. Each Probed event has their number so far in N, and the subject's Probe.Bytes.
	ProbeLarge = "large"
	// ProbeProgress calls a tool that reports progress.
	ProbeProgress = "progress"
	// ProbeQuestions calls tools that ask for an elicitation and for sampling.
	ProbeQuestions = "questions"
	// ProbeNotices changes the tool list many times at once.
	ProbeNotices = "notices"
	// ProbeReplies asks for replies that are hard to carry.
	ProbeReplies = "replies"
	// ProbeDepth holds every reply back and sends ever more calls, until a Released.
	ProbeDepth = "depth"
	// ProbeRefusals answers every request with a 429 or a 503.
	ProbeRefusals = "refusals"
	// ProbeRenewal makes calls just after the server has forgotten its sessions.
	ProbeRenewal = "renewal"
	// ProbeStreams ends each GET stream as soon as it is opened.
	ProbeStreams = "streams"
)

// Events of those probes.
const (
	// ProbeSkipped says, in Text, why the probe that has just begun cannot run.
	ProbeSkipped Kind = "probe-skipped"
	// ServerSent is a notification or a question that the tap saw, about Call. For progress, N is the step.
	ServerSent Kind = "server-sent"
	// FrontGot is such a message as User received it. For progress, Echo is the call whose token it carried.
	FrontGot Kind = "front-got"
	// ServerReplied has the Digest of a result that the tap saw. CallEnded has that of the one at
	// the front, and CallStarted, if the tool only echoes, the one to expect.
	ServerReplied Kind = "server-replied"
	// Declared says that the subject's front promises to send Method.
	Declared Kind = "declared"
	// Afflicted says that Upstream is from now on in the state that names the probe.
	Afflicted Kind = "afflicted"
	// Released ends that state, or the holding of replies.
	Released Kind = "released"
)

// Quieted says that a subject has had time, since its last call, to end the servers that it started for its calls.
const Quieted Kind = "quieted"

// LargeReply is the size of a screenshot or a file.
const LargeReply = 500_000

// Direct is the Method of a CallStarted that goes past the subject.
const Direct = "direct"

// Digest sums up a tool's result, however its JSON was spelled.
type Digest struct {
	// Text is a hash of its first block of content, and Bytes that block's length.
	Text   uint32 `json:"text"`
	Bytes  int    `json:"bytes"`
	Blocks int    `json:"blocks"`
	// Structured is a hash of its structuredContent, or 0 if it has none.
	Structured uint32 `json:"structured,omitempty"`
	IsError    bool   `json:"is_error,omitempty"`
	// Wrapped, at the front, is true if the text that the server sent is there whole, with more around it.
	Wrapped bool `json:"wrapped,omitempty"`
}

func (d *Digest) String() string {
	words := fmt.Sprintf("text=%08x bytes=%d", d.Text, d.Bytes)
	if d.Structured != 0 {
		words += fmt.Sprintf(" structured=%08x", d.Structured)
	}
	if d.IsError {
		words += " isError"
	}
	return words
}
