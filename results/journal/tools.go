package journal

// Surveyed is what became of one tool, resource or prompt, which Probe.Tool names. N counts its successful calls.
// Text says why there were none, and what would help.
const Surveyed Kind = "surveyed"

// The steps of the probes of each tool. All have Probe.Tool.
const (
	// Profiled is an ordinary call: the median in Took, the result's size in Bytes, its text's length in N, and the server's CPU.
	Profiled Step = "profiled"
	// Unserved is a call that failed, though nothing that we made up can be the cause.
	Unserved Step = "unserved"
	// Blocked is the slowest light request during a call, and Unblocked the slowest in as long a time without one.
	Blocked   Step = "blocked"
	Unblocked Step = "unblocked"
	// Queued is the quick call that waited longest while many of the tool's ran. N is the time that it usually takes.
	Queued Step = "queued"
	// SameCalls and FreshCalls are readings after N calls, with the same arguments or with a fresh word in each.
	// One whose N is 0 starts the measurement anew.
	SameCalls  Step = "same-calls"
	FreshCalls Step = "fresh-calls"
	// Provoked is a call that had worked, made again after N of the tool's were refused or cancelled.
	Provoked Step = "provoked"
	// Unprovoked is that call on a new process, after as many of the tool's had succeeded.
	Unprovoked Step = "unprovoked"
	// The steps of writing have in N how many writes were acknowledged, and in Probe.Shown how many a read then showed.
	// Control is the same writes made in turn, before and after each.
	AtOnce       Step = "at-once"
	TwoProcesses Step = "two-processes"
	Killed       Step = "killed"
)
