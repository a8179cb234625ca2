package analysis

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// ServerStaysUp is a check of a server.
const ServerStaysUp journal.Check = "server-stays-up"

var serverStaysUpCheck = ofServer(definition{
	name:     string(ServerStaysUp),
	rule:     "Once started, the server never exits unasked.",
	harm:     "Everyone whom that process serves loses their calls and sessions, and any client can make it happen again.",
	fix:      "Catch the error where it is raised. A cancelled call, a closed connection or a bad request should end that request alone.",
	outright: true,
	new:      func(l *ledger) check { return &serverStaysUp{base: base{ledger: l}, greeting: map[int]int64{}} },
}, nil)

type serverStaysUp struct {
	base
	// greeting has the session of each stdio process that has yet to answer anything. One that dies of a server/discover never started.
	greeting map[int]int64
	// lately is the last requests of each upstream, and hang-ups.
	lately  []journal.Event
	exits   []journal.Event
	before  []string
	count   int64
	watched bool
	// elsewhere is true once it has also exited away from the tool that the first exit met.
	elsewhere bool
}

func (k *serverStaysUp) observe(e *journal.Event, _ *call) {
	switch {
	case e.Kind == journal.Spawned:
		if k.watched = true; e.Session != 0 {
			k.greeting[e.PID] = e.Session
		}
	case e.Kind == journal.Reply && e.Call == 0 && e.Outcome == journal.OK:
		for pid, session := range k.greeting {
			if session == e.Session {
				delete(k.greeting, pid)
			}
		}
	case e.Kind == journal.Request && e.Method == cancelled, e.Kind == journal.Reply && e.Outcome == journal.HungUp:
		k.lately = append(k.lately[max(0, len(k.lately)-1):], *e)
	case e.Kind == journal.ServerExited && k.greeting[e.PID] != 0:
		delete(k.greeting, e.PID)
	case e.Kind == journal.ServerExited:
		k.count++
		if k.count > 1 {
			tools := toolOf(k.exits[0])
			k.elsewhere = k.elsewhere || tools != nil && (e.Probe == nil || !strings.Contains(e.Probe.Sent, tools[0]))
			return
		}
		k.ledger.violations++
		k.exits = append(k.exits, *e)
		if e.Probe != nil {
			k.before = []string{"sent  " + text.Line(e.Probe.Sent, 300)}
		} else {
			k.before = k.around(slices.DeleteFunc(slices.Clone(k.lately), func(l journal.Event) bool { return l.At < e.At-time.Second }))
		}
	}
}

func (k *serverStaysUp) conclude() results.Check {
	if !k.watched && k.count == 0 {
		return results.Check{Verdict: results.Skipped, Summary: "mcpquake did not start the server", Fix: "give its command after --"}
	}
	verdict := exitVerdict(k.count, k.exits, k.before)
	// A crash may come a while after its cause, under whichever tool is called then.
	if k.elsewhere {
		verdict.Tools = nil
	}
	return verdict
}

func exitVerdict(count int64, exits []journal.Event, before []string) results.Check {
	if count == 0 {
		return pass("it never exited unasked")
	}
	status, stderr, _ := strings.Cut(exits[0].Text, "\n")
	verdict := results.Check{Verdict: results.Fail, Summary: fmt.Sprintf("it exited unasked %s (%s)", text.Count(count, "time"), text.Line(status, 80)),
		Tools: toolOf(exits[0]), Evidence: append(slices.Clone(before), "got   "+text.Line(status, 80))}
	lines := strings.FieldsFunc(stderr, func(r rune) bool { return r == '\n' })
	if len(lines) > 0 {
		verdict.Evidence = append(verdict.Evidence, "its stderr ends:")
	}
	for _, line := range lines[max(0, len(lines)-20):] {
		verdict.Evidence = append(verdict.Evidence, "  "+text.Line(line, 200))
	}
	return verdict
}
