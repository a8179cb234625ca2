package journal

// Events of a contract. Between them, each call of the case is a Probed event.
// Replies are the user's data and are not kept, so a case compares them as they come.
const (
	// CaseBegan has the case's name in Text, and its rule in Probe.Sent.
	CaseBegan Kind = "case-began"
	// CaseEnded has in Probe.Step the verdict that the replies alone would give, its summary in Text, and lines
	// of evidence in Probe.Sent. Outcome is TimedOut if that rests on a reply that did not come in time.
	CaseEnded Kind = "case-ended"
)
