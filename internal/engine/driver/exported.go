package driver

// Discover and OutcomeOf serve the probes of a gateway too.
var (
	Discover  = discover
	OutcomeOf = outcomeOf
)
