package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// RepliesStayApart is a check of a server.
const RepliesStayApart journal.Check = "replies-stay-apart"

var repliesStayApartCheck = ofServer(definition{
	name:   string(RepliesStayApart),
	rule:   "No reply or event belongs to another call or user, or comes on another call's stream.",
	harm:   "One user is shown another's data, and an agent acts on the answer to a question that it did not ask.",
	clause: "Transports: the stream of a POST carries that request's response, and a resumed stream MUST NOT replay another's messages.",
	fix: "Keep a call's data in its own scope, never in a global. Give each session its own transport, since every client counts " +
		"request ids from the same number. Keep stored events by stream.",
	note: "A tool may quote other calls. A reply is crossed only if it lacks its own `{{id}}`, which that tool otherwise repeats, " +
		"and holds that of a call that ran beside it. A message on another stream of its own session only warns.",
	outright: true,
	sees: func(x *exchange) journal.Step {
		switch {
		case x.Kind == journal.Misplaced:
			return x.Probe.Step
		case x.Op == journal.DoCall && x.Echo != 0:
			x.N = x.firstBeside
			return journal.Called
		}
		return ""
	},
	new: func(l *ledger) check {
		return &repliesStayApart{base: base{ledger: l}, ended: map[int64]time.Duration{}, byTool: map[string]*echoes{}}
	},
}, nil)

type repliesStayApart struct {
	base
	// ended has when recent calls did.
	ended      map[int64]time.Duration
	byTool     map[string]*echoes
	overlapped bool
	// stray and sibling are the first messages on a wrong stream.
	stray, sibling, untried *journal.Event
}

// echoes counts one tool's replies that held their call's marker, or a concurrent call's instead.
type echoes struct {
	own, crossed int64
	// first is the evidence of the first crossed reply.
	first []string
}

// endsKept is how many calls back a concurrent one is still recognised.
const endsKept = 1 << 14

func (k *repliesStayApart) observe(e *journal.Event, c *call) {
	switch {
	case e.Kind == journal.Untried && e.Probe.For == string(RepliesStayApart):
		k.untried = cmp.Or(k.untried, new(*e))
	case e.Kind == journal.Probed && e.Probe.Step == journal.Stray:
		k.stray = cmp.Or(k.stray, new(*e))
	case e.Kind == journal.Probed && e.Probe.Step == journal.Sibling:
		k.sibling = cmp.Or(k.sibling, new(*e))
	case e.Kind == journal.Probed && e.Probe.Step == journal.Called && e.Echo != 0:
		k.overlapped = k.overlapped || e.Call > e.N
		k.count(moveOf(*e).Tool, e, e.Echo >= e.N, func() []string { return exchanges(*e) })
	case e.Kind == journal.CallEnded && c != nil:
		k.ended[c.id] = e.At
		delete(k.ended, c.id-endsKept)
		k.overlapped = k.overlapped || c.upstream.inFlight > 0
		// If the wire shows another reply than the caller got, that is the client's doing.
		if other := k.calls[e.Echo]; e.Echo != 0 && c.reply.Echo == e.Echo {
			concurrent := other != nil && other.outcome == "" || k.ended[e.Echo] > c.started
			k.count(c.history[0].Method, e, concurrent, func() []string { return k.around([]journal.Event{c.sent, c.reply, *e}) })
		}
	}
}

func (k *repliesStayApart) count(tool string, e *journal.Event, concurrent bool, evidence func() []string) {
	if k.byTool[tool] == nil {
		k.byTool[tool] = &echoes{}
	}
	seen := k.byTool[tool]
	if e.Echo == e.Call {
		seen.own++
	} else if concurrent {
		seen.crossed++
		if seen.crossed == 1 {
			k.ledger.violations++
			seen.first = evidence()
		}
	}
}

func (k *repliesStayApart) conclude() results.Check {
	var own int64
	for _, tool := range slices.Sorted(maps.Keys(k.byTool)) {
		seen := k.byTool[tool]
		own += seen.own
		// A tool that never repeats its own marker lists what others have stored.
		if seen.crossed > 0 && seen.own > 0 {
			replies := strings.TrimSuffix("replies of "+text.Line(tool, 60), " of ")
			return results.Check{Verdict: results.Fail, Evidence: seen.first,
				Summary: fmt.Sprintf("%s of %s %s held the data of another call that ran beside theirs", text.Number(seen.crossed), text.Number(seen.crossed+seen.own), replies)}
		}
	}
	switch {
	case k.stray != nil:
		return results.Check{Verdict: results.Fail, Summary: "a stream carried a message that belongs to another call", Evidence: exchanges(*k.stray)}
	case k.sibling != nil:
		return results.Check{Verdict: results.Warn, Summary: "a message came on the wrong stream of its own session, or came twice", Evidence: exchanges(*k.sibling),
			Harm: "A client that expects it with its own call misses it, or reports an error.", Fix: "Send each message once, on the stream of the request that it is about."}
	case own > 0 && k.overlapped:
		return pass("replies held their own call's marker, %s of them", text.Number(own))
	case k.untried != nil:
		return whyUntried(k.untried)
	case own > 0:
		return results.Check{Verdict: results.Skipped, Summary: "no two calls ran at once", Fix: "raise the load"}
	}
	return results.Check{Verdict: results.Skipped, Summary: "no reply showed which call it was for", Fix: "put {{id}} in an argument that the tool repeats"}
}
