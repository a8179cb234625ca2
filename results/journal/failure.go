package journal

import (
	"regexp"
	"sync"
)

// Failure is the way in which a call failed, as known where that happened. The judge alone says whose fault it is.
type Failure uint8

// The zero Failure is one that nothing explains.
const (
	Unexplained Failure = iota
	// Declined is the server's error, or a reply that its step does not expect.
	Declined
	// Throttled is a refusal for calling too often or too many at once, or for having used up a quota.
	Throttled
	// Denied is a refusal of the caller's credentials.
	Denied
	// Late is a call that the server had for most of its timeout.
	Late
	// Cut is a server that could not be reached, hung up, or exited.
	Cut
	// Starved is a call that this machine stalled, queued, or had no descriptor or port for.
	Starved
	// Mishandled is a call that its client lost.
	Mishandled
	// Faulted is a call that a fault of ours touched.
	Faulted
	// Failures is the number of them.
	Failures
)

// A tool's error has no status, so only its words can tell of a limit. A number alone does not: it may be an order's.
var limitWords = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)rate.?limit|too many (?:requests|concurrent)|server (?:is )?busy|(?:is|already) in progress|` +
		`payment required|\bquota\b|\b(?:http|status|status code)\W{1,3}(?:402|429)\b`)
})

// Refusal is the Failure of a call that the server answered with that HTTP status, or 0, and error.
func Refusal(status int, words string) Failure {
	switch {
	case status == 402 || status == 429 || limitWords().MatchString(words):
		return Throttled
	case status == 401 || status == 403:
		return Denied
	}
	return Declined
}
