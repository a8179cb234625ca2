package analysis

// This file judges a server's endpoint and its event streams.

import (
	"fmt"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var directEndpointCheck = ofServer(definition{
	name:    "direct-endpoint",
	rule:    "The URL answers without a redirect.",
	harm:    "Clients follow it for every request, which doubles their round trips, and some do not follow it at all.",
	fix:     "Serve the path with and without its last slash, or publish the URL that the redirect names.",
	warnsIf: always,
	new:     func(l *ledger) check { return &directEndpoint{base: base{ledger: l}} },
}, func(k *trail) results.Check {
	if e := k.last(journal.Trial); e.Kind != "" {
		return k.accuse(fmt.Sprintf("the URL answers with a redirect (%d)", e.Status), e)
	}
	return pass("the URL answered without a redirect")
})

type directEndpoint struct {
	base
	answered bool
}

func (k *directEndpoint) observe(e *journal.Event, _ *call) {
	if e.Kind != journal.Reply || e.Status == 0 {
		return
	}
	if k.answered = true; redirected(e) {
		k.flag(fmt.Sprintf("the URL answers with a redirect (%d)", e.Status), *e)
	}
}

func (k *directEndpoint) conclude() results.Check {
	if !k.answered {
		return skipped("no HTTP server answered")
	}
	return pass("the URL answered without a redirect")
}

var listeningStreamCheck = ofServer(definition{
	name:   "listening-stream-works",
	rule:   "GET gives an event stream or 405, and can be opened again within a few seconds of a drop.",
	harm:   "Clients report an error or retry without end, and get no notifications.",
	clause: "Transports, Listening for Messages from the Server: the server MUST return text/event-stream or 405.",
	fix:    "Answer 405 if you offer no stream. If you do, forget a session's stream when its connection closes.",
}, func(k *trail) results.Check {
	switch e, again := k.last(journal.Trial), k.last(journal.Reopened); {
	case e.Status == 405:
		return pass("GET got 405, which is allowed")
	case e.Outcome == journal.Cancelled:
		return skipped("GET was held open with no headers sent")
	case e.Status == 0 || turnedAway(e):
		return k.unclear(e)
	case e.Outcome != journal.OK:
		return k.accuse("GET got neither an event stream nor 405", e)
	case again.Outcome == journal.OK:
		return pass("GET gave an event stream, and another after a drop")
	case again.Status == 0 || turnedAway(again):
		return k.unclear(again)
	default:
		return k.accuse(fmt.Sprintf("%s after a drop, the stream could still not be opened again", text.Duration(again.Probe.Took)), again)
	}
})

var streamsSurviveProxiesCheck = ofServer(definition{
	name:    "streams-survive-proxies",
	rule:    "A quiet stream sends something within 30 s, and asks proxies not to buffer it.",
	harm:    "Behind nginx, events are held back. Behind most load balancers, a quiet stream is cut after a minute.",
	clause:  "2026-07-28, Streamable HTTP: servers SHOULD send X-Accel-Buffering: no, and are encouraged to send comments as keep-alives.",
	fix:     "Send X-Accel-Buffering: no on event streams, and a comment line every 15 s.",
	warnsIf: always,
}, func(k *trail) results.Check {
	header, quiet := k.last(journal.Unbuffered), k.last(journal.Trial)
	verdict := results.Check{Verdict: results.Fail}
	var faults []string
	if quiet.Outcome == journal.TimedOut {
		faults, verdict.Evidence = append(faults, "sent nothing for 30 s"), exchanges(quiet)
	}
	// A proxy that obeys the header also takes it off.
	if !strings.EqualFold(header.Text, "no") && header.N == 0 {
		faults = append(faults, "does not ask proxies not to buffer it")
		verdict.Evidence = append(verdict.Evidence, "sent  "+header.Probe.Sent, "got   an event stream without X-Accel-Buffering: no")
	}
	switch {
	case faults != nil:
		verdict.Summary = "its stream " + strings.Join(faults, ", and ")
		return verdict
	case quiet.Outcome == journal.OK:
		return pass("a quiet stream sent something after %s", text.Duration(quiet.Probe.Took))
	case quiet.Outcome == journal.Lost:
		return skipped("it ended the quiet stream itself, after %s", text.Duration(quiet.Probe.Took))
	}
	return whyUntried(k.untried)
})

// socketBuffers is more than the kernel holds for a reader that has stopped.
const socketBuffers = 10 << 20

var slowReaderCheck = ofServer(definition{
	name:    "slow-reader-isolated",
	rule:    "A subscriber that stops reading does not starve the others.",
	harm:    "One laptop that goes to sleep stops the updates of every other subscriber.",
	fix:     "Give each subscriber a bounded queue of its own, and drop its updates or its stream when that is full.",
	warnsIf: always,
}, func(k *trail) results.Check {
	before, stalled, after := k.last(journal.Control), k.last(journal.Trial), k.last(journal.Aftermath)
	var sent int64
	for _, e := range k.all(journal.Trial) {
		sent += e.Probe.Bytes
	}
	switch {
	case before.N >= 4 && stalled.N == 0 && after.N > 0:
		verdict := results.Check{Verdict: results.Fail, Summary: "while one subscriber did not read, the other got no updates"}
		for _, e := range []journal.Event{before, stalled, after} {
			verdict.Evidence = append(verdict.Evidence, fmt.Sprintf("%s: the other got %s in %s", e.Probe.Sent, text.Count(e.N, "update"), text.Duration(e.Probe.Took)))
		}
		return verdict
	case sent < socketBuffers || stalled.N == 0:
		return results.Check{Verdict: results.Skipped, Summary: "too little was sent to fill a slow reader's socket", Fix: "subscribe to a resource that changes by over 1 MB a second"}
	}
	return pass("while one subscriber did not read, the other got %s", size(float64(sent)))
})
