package journal

// Events that the tap writes about the life of a reply's stream.
const (
	// Resumed says that a GET has taken up a request whose stream had ended. It
	// repeats the Request's fields, is no second delivery, and another Reply ends it.
	Resumed Kind = "resumed"
	// LeftOpen says that the upstream had not ended a reply's stream N nanoseconds
	// after its last answer. Outcome is HungUp if the client did not wait to see more.
	LeftOpen Kind = "left-open"
)

// InputRequired is a reply that asks for input, so that the call's next request is a new round.
const InputRequired Outcome = "input-required"
