package journal

import "time"

// Events of a history: a list of steps on named sessions. Each has Probe.History. Histories may overlap in time.
const (
	// Played is a step as it begins. It has Probe.Move, Probe.Sent, User and, for a request, Method.
	Played Kind = "played"
	// Answered repeats those when the step is over, with what came of it in Outcome, Status and Text.
	// A call has Call and Echo too, and a rest the CPU time that the server used in N and what it wrote to disk in Probe.Bytes.
	Answered Kind = "answered"
	// Notified says that the session Probe.Move.On was sent the notification Method.
	Notified Kind = "notified"
	// Misplaced is a message, described in Text, that came on the wrong stream. Probe.Step is Stray or Sibling.
	Misplaced Kind = "misplaced"
	// Redirected is the first redirect that the server gave, with Status and its target in Text. It belongs to no history.
	Redirected Kind = "redirected"
	// Logged says that the server's stderr was read. Text is the stack trace that it has gained, if any.
	Logged Kind = "logged"
	// HistoryEnded comes once the server has been looked over. Outcome is Cancelled if the run was interrupted.
	HistoryEnded Kind = "history-ended"
	// Repeated says that what the check Probe.For found in the history showed again on N fresh servers. Text is its summary.
	Repeated Kind = "repeated"
)

// NotTried is the N of a Repeated event whose history was not played again.
const NotTried = -1

// Op is what a step does.
type Op string

// Steps on a session.
const (
	DoOpen        Op = "open"
	DoPing        Op = "ping"
	DoList        Op = "list"
	DoCall        Op = "call"
	DoRequest     Op = "request"
	DoNotify      Op = "notify"
	DoTear        Op = "tear"
	DoStall       Op = "stall"
	DoListen      Op = "listen"
	DoDelete      Op = "delete"
	DoLeave       Op = "leave"
	DoCloseStdin  Op = "close-stdin"
	DoCloseStdout Op = "close-stdout"
	DoCloseStderr Op = "close-stderr"
)

// Steps on an earlier step that has a name.
const (
	DoAwait  Op = "await"
	DoCancel Op = "cancel"
	DoHangUp Op = "hang-up"
	DoResume Op = "resume"
	DoHear   Op = "hear"
	DoDrop   Op = "drop"
)

// Steps on the server, and on time.
const (
	DoSignal  Op = "signal"
	DoRestart Op = "restart"
	// DoUpset is a fault behind a gateway, which Method names.
	DoUpset Op = "upset"
	DoIdle  Op = "idle"
	DoRest  Op = "rest"
	// DoRepeat plays the steps before it again. Its answer has the Descriptors and Children that the last Rounds rounds left.
	DoRepeat Op = "repeat"
)

// Linger is the Method of an upset after which stdio servers outlive the end of their stdin, until the history is over.
const Linger = "linger"

// Rounds is how many of them count.
const Rounds = 8

// Manner is what is unusual about a step.
type Manner string

const (
	// Half is a handshake that stops before notifications/initialized.
	Half Manner = "half"
	// Early is a connection with no handshake at all, and a request on it.
	Early Manner = "early"
	// Capable is a handshake that declares roots, sampling and elicitation, as hosts do.
	Capable Manner = "capable"
	// TextIDs is the handshake of a client whose request ids are strings.
	TextIDs Manner = "text-ids"
	// Forged is a request with a session id that was never issued, and Borrowed one with another user's token.
	Forged   Manner = "forged"
	Borrowed Manner = "borrowed"
	// Gzip and Identity are requests with that Accept-Encoding.
	Gzip     Manner = "gzip"
	Identity Manner = "identity"
	// Unknown is a request for a method that no server has.
	Unknown Manner = "unknown"
	// Wrong is a request that the server must refuse.
	Wrong Manner = "wrong"
	// Large is a call with a long argument, and Raised one with a high number. The server may refuse either.
	Large  Manner = "large"
	Raised Manner = "raised"
	// Long is a step of a hold: a call that lasts a minute, or a wait that does not end early.
	Long Manner = "long"
	// Steady is a call that has so far always given the same answer.
	Steady Manner = "steady"
	// Afterwards is a step that is added to every history, to see whether the server still works.
	Afterwards Manner = "afterwards"
)

// Move is a step without its arguments, which may be secret.
type Move struct {
	// Index numbers a history's steps from 1. Of is that of the step which this one acts on.
	Index  int    `json:"index"`
	Of     int    `json:"of,omitempty"`
	Op     Op     `json:"op"`
	On     string `json:"on,omitempty"`
	Manner Manner `json:"manner,omitempty"`
	Tool   string `json:"tool,omitempty"`
	// Usual is how long the call works when it is alone.
	Usual time.Duration `json:"usual_ns,omitempty"`
	// Question is a hash of a request, and Reply of its result, both without the call's marker.
	Question uint32 `json:"question,omitempty"`
	Reply    uint32 `json:"reply,omitempty"`
	// Behind numbers the server's session that a call reached through a gateway, if the call was on a lasting one.
	Behind int64 `json:"behind,omitempty"`
	// Misfit says how a call's result departs from its tool's outputSchema.
	Misfit string `json:"misfit,omitempty"`
	// Repeats is true if the result quotes a large call's text, and Garbled if it has some of that damaged.
	Repeats bool `json:"repeats,omitempty"`
	Garbled bool `json:"garbled,omitempty"`
	// Copy is true of each further request of a step that sends many at once.
	Copy bool `json:"copy,omitempty"`
	// Stateful is true if the session has an id that the server issued.
	Stateful bool `json:"stateful,omitempty"`
}
