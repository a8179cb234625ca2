package analysis

// This file judges what a server's replies hold, and whom they reach.

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var repliesStayApartCheck = ofServer(definition{
	name:   "replies-stay-apart",
	rule:   "No reply or event belongs to another call or user, or comes on another call's stream.",
	harm:   "One user is shown another's data, and an agent acts on the answer to a question that it did not ask.",
	clause: "Transports: the stream of a POST carries that request's response, and a resumed stream MUST NOT replay another's messages.",
	fix: "Keep a call's data in its own scope, never in a global. Give each session its own transport, since every client counts " +
		"request ids from the same number. Keep stored events by stream.",
	new: func(l *ledger) check {
		return &repliesStayApart{base: base{ledger: l}, ended: map[int64]time.Duration{}}
	},
}, nil)

type repliesStayApart struct {
	base
	// ended has when recent calls did.
	ended map[int64]time.Duration
	// own and crossed count the replies that held their call's marker, or a concurrent call's instead.
	own, crossed int64
	overlapped   bool
	// first is the evidence of the first crossed reply, and stray the first message on a wrong stream.
	first          []string
	stray, untried *journal.Event
}

// endsKept is how many calls back a concurrent one is still recognised.
const endsKept = 1 << 14

func (k *repliesStayApart) observe(e *journal.Event, c *call) {
	switch {
	case e.Kind == journal.Untried && e.Probe.For == "replies-stay-apart":
		k.untried = cmp.Or(k.untried, new(*e))
	case e.Kind == journal.Probed && e.Probe.Step == journal.Stray:
		k.stray = cmp.Or(k.stray, new(*e))
	case e.Kind == journal.Probed && e.Probe.Step == journal.Called && e.Echo != 0:
		k.overlapped = k.overlapped || e.Call > e.N
		k.count(e, e.Echo >= e.N, func() []string { return exchanges(*e) })
	case e.Kind == journal.CallEnded && c != nil:
		k.ended[c.id] = e.At
		delete(k.ended, c.id-endsKept)
		k.overlapped = k.overlapped || c.upstream.inFlight > 0
		// If the wire shows another reply than the caller got, that is the client's doing.
		if other := k.calls[e.Echo]; e.Echo != 0 && c.reply.Echo == e.Echo {
			k.count(e, other != nil && other.outcome == "" || k.ended[e.Echo] > c.started, func() []string { return k.around([]journal.Event{c.sent, c.reply}) })
		}
	}
}

func (k *repliesStayApart) count(e *journal.Event, concurrent bool, evidence func() []string) {
	if e.Echo == e.Call {
		k.own++
	} else if concurrent {
		if k.crossed++; k.crossed == 1 {
			k.ledger.violations++
			k.first = evidence()
		}
	}
}

func (k *repliesStayApart) conclude() results.Check {
	switch {
	case k.crossed > 0:
		return results.Check{Verdict: results.Fail, Evidence: k.first,
			Summary: fmt.Sprintf("%s of %s replies held the data of another call that ran beside theirs", text.Number(k.crossed), text.Number(k.crossed+k.own))}
	case k.stray != nil:
		return results.Check{Verdict: results.Fail, Summary: "a stream carried a message that belongs to another call", Evidence: exchanges(*k.stray)}
	case k.own > 0 && k.overlapped:
		return pass("replies held their own call's marker, %s of them", text.Number(k.own))
	case k.untried != nil:
		return whyUntried(k.untried)
	case k.own > 0:
		return results.Check{Verdict: results.Skipped, Summary: "no two calls ran at once", Fix: "raise the load"}
	}
	return results.Check{Verdict: results.Skipped, Summary: "no reply showed which call it was for", Fix: "put {{id}} in an argument that the tool repeats"}
}

var cleanStdoutCheck = ofServer(definition{
	name:    "clean-stdout",
	rule:    "On stdio, stdout carries only JSON-RPC.",
	harm:    "Hosts report a parse error for each such line, and strict ones drop the server.",
	clause:  "Transports, stdio: the server MUST NOT write anything to stdout that is not a valid MCP message.",
	fix:     "Log to stderr. Launchers count too: use npm --silent, or start the program itself.",
	warnsIf: unaudited,
	new:     func(l *ledger) check { return &cleanStdout{base: base{ledger: l}} },
}, nil)

type cleanStdout struct {
	base
	lines int64
	first string
	heard bool
}

func (k *cleanStdout) observe(e *journal.Event, _ *call) {
	k.heard = k.heard || k.upstreams[e.Upstream].Stdio && (e.Kind == journal.Reply || e.Kind == journal.Probed) && e.Outcome == journal.OK
	if e.Kind == journal.Noise {
		k.lines, k.first = k.lines+1, cmp.Or(k.first, e.Text)
	}
}

func (k *cleanStdout) conclude() results.Check {
	switch {
	case k.lines > 0:
		return results.Check{Verdict: results.Fail, Summary: "it wrote " + text.Count(k.lines, "line") + " on stdout besides JSON-RPC",
			Evidence: []string{"got   " + text.Line(k.first, 200)}}
	case k.heard:
		return pass("stdout carried only JSON-RPC")
	}
	return skipped("no stdio server answered")
}

var refusesUnknownMethodsCheck = ofServer(definition{
	name:   "refuses-unknown-methods",
	rule:   "A request for an unknown method gets an error.",
	harm:   "Clients newer than the server ask for methods that it lacks, and wait for their timeout each time.",
	clause: "JSON-RPC 2.0, sections 5 and 5.1: every request gets a response, and an unknown method the error -32601.",
	fix:    "Answer any method that you do not know with the error -32601, before initialize too.",
}, func(k *trail) results.Check {
	trials := k.all(journal.Trial)
	for _, e := range trials {
		switch {
		case e.Outcome == journal.OK:
			return k.accuse("an unknown method got a result", e)
		case unanswered(e):
			return k.accuse("an unknown method got no answer", e)
		}
	}
	if early := k.last(journal.Premature); unanswered(early) {
		verdict := k.accuse("server/discover before initialize got no answer", early)
		if verdict.Verdict == results.Fail {
			verdict.Verdict, verdict.Harm = results.Warn, "New clients open this way, and must then wait, or start the server again, before they can fall back to initialize."
			verdict.Clause = "2026-07-28, Versioning: a client that speaks both eras opens with server/discover. Earlier revisions did not allow that."
		}
		return verdict
	}
	if len(trials) == 0 {
		return whyUntried(k.untried)
	} else if turnedAway(trials[0]) {
		return k.unclear(trials[0])
	}
	return pass("an unknown method got %s", got(journal.Event{Status: trials[0].Status, Probe: trials[0].Probe}))
})

var compressionWorksCheck = ofServer(definition{
	name:   "compression-works",
	rule:   "With Accept-Encoding: gzip, replies are readable and as prompt as without.",
	harm:   "Node and Python clients send that header by default, so their calls fail or hang while curl's work.",
	clause: "RFC 9110, sections 8.4 and 8.6: Content-Encoding and Content-Length describe the bytes that are sent.",
	fix:    "Leave text/event-stream uncompressed, or flush after each event. Set Content-Length after compressing.",
}, func(k *trail) results.Check {
	verdict, controls := skipped("no request succeeded without gzip either"), k.all(journal.Control)
	for i, e := range k.all(journal.Trial) {
		switch {
		case i >= len(controls) || controls[i].Outcome != journal.OK || turnedAway(e):
		case unanswered(e):
			return k.accuse("a reply that is readable without gzip is not with it", e, controls[i])
		case e.Outcome == journal.OK && e.Text != "" && e.Probe.Took > 2*controls[i].Probe.Took+time.Second:
			return k.accuse("a compressed reply came late", e, controls[i])
		case e.Outcome == journal.OK && e.Text != "":
			verdict = pass("compressed replies were readable and prompt")
		case e.Outcome == journal.OK && verdict.Verdict != results.Pass:
			verdict = pass("asked for gzip, it answered uncompressed")
		}
	}
	return verdict
})

var repliesMatchSchemaCheck = ofServer(definition{
	name:   "replies-match-schema",
	rule:   "An outputSchema is valid, and structuredContent keeps to it.",
	harm:   "The official clients validate both: they refuse the result, or the whole list of tools.",
	clause: `Tools, Output Schema: servers MUST provide structured results that conform to it. Before 2026-07-28 its root is "type": "object".`,
	fix:    "Return structuredContent that fits the schema, or declare no outputSchema.",
}, func(k *trail) results.Check {
	trials := k.all(journal.Trial)
	if i := slices.IndexFunc(trials, func(e journal.Event) bool { return e.Outcome != journal.OK }); i >= 0 {
		return results.Check{Verdict: results.Fail, Summary: "a tool does not keep to the rules of outputSchema",
			Evidence: []string{"sent  " + text.Line(trials[i].Probe.Sent, 300), "got   " + text.Line(trials[i].Text, 400)}}
	}
	if k.last(journal.Called).Kind != "" {
		return pass("the result of a call fitted its schema, of %s", text.Count(len(trials)-1, "valid one"))
	}
	return pass("it lists %s; no result was held against one", text.Count(len(trials), "valid outputSchema"))
})

var quietCatalogueCheck = ofServer(definition{
	name:    "quiet-catalogue",
	rule:    "The server sends no list_changed without a change.",
	harm:    "A client lists again on each notification, so the two loop for as long as the session lasts.",
	clause:  "Tools, List Changed Notification: it is sent when the list of tools changes.",
	fix:     "Notify only when the list differs from before, and never from the handler of tools/list.",
	warnsIf: always,
}, func(k *trail) results.Check {
	trials := k.all(journal.Trial)
	switch e := k.last(journal.Trial); {
	case e.Outcome != journal.OK:
		return k.unclear(e)
	case len(trials) > 1 && e.N > 0:
		return results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("each of %d listings was followed by list_changed, and the list stayed the same", len(trials)),
			Evidence: []string{"sent  tools/list", "got   the same list, and notifications/tools/list_changed"}}
	}
	return pass("listing the tools set off no list_changed")
})
