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

type noGoroutineLeak struct {
	base
	looked bool
}

var noGoroutineLeakCheck = definition{
	name:   "no-goroutine-leak",
	rule:   "No goroutine outlives the client's close.",
	note:   "goleak looks 3 s after the close. It is skipped for an audited program.",
	harm:   "The host grows with every client that it closes.",
	fix:    "End the goroutine whose stack is shown, in Close.",
	judges: results.Client,
	new:    func(l *ledger) check { return &noGoroutineLeak{base: base{ledger: l}} },
}

func (k *noGoroutineLeak) observe(e *journal.Event, _ *call) {
	if e.Kind != journal.Goroutines {
		return
	}
	k.looked = true
	if e.N > 0 {
		k.flag("goleak found " + text.Count(e.N, "goroutine") + " after close")
		k.evidence = strings.Split(strings.TrimSpace(e.Text), "\n")
	}
}

func (k *noGoroutineLeak) conclude() results.Check {
	switch {
	case k.looked:
		return pass("goleak found none after close")
	case k.Foreign:
		return skipped("another program's goroutines cannot be seen")
	}
	return unfinished
}

type noProcessLeak struct {
	base
	scan *journal.Event
	// crowdedSince holds when each upstream began to have more servers than keys.
	crowdedSince map[int]time.Duration
	// mostCalls is the most that were in flight at once.
	mostCalls int64
	// kept is the servers of a per-call subject that ran when it last had no call, if they were too many.
	kept []journal.Event
}

var noProcessLeakCheck = definition{
	name: "no-process-leak",
	rule: "No descendant or zombie outlives its owner, and there are never more servers than the client needs.",
	note: "A descendant gets 2 s after the close, and a surplus server 1 s, unless it drains after a `reconfigure`. Under `--policy per-call` servers are counted " +
		"up to 10 s after the last call, and may number the calls in flight and four more.",
	harm:   "Server processes pile up, with their memory, ports and locks.",
	fix:    "End the child's whole process group, and wait for it.",
	judges: results.Client,
	new: func(l *ledger) check {
		return &noProcessLeak{base: base{ledger: l}, crowdedSince: map[int]time.Duration{}}
	},
}

func (k *noProcessLeak) observe(e *journal.Event, _ *call) {
	switch e.Kind {
	case journal.CallStarted:
		k.mostCalls = max(k.mostCalls, k.upstreams[e.Upstream].inFlight)
	case journal.ProcessLeft:
		k.flag(fmt.Sprintf("process %d was left behind: %s", e.PID, text.Line(e.Text, 120)), *e)
	case journal.LoadEnded:
		// Beside each call's server, the last may be ending and the next be kept warm.
		k.countKept(3 * k.mostCalls)
	case journal.Quieted:
		k.countKept(k.mostCalls)
	case journal.ProcessesScanned:
		k.scan = new(*e)
		if len(k.kept) > 0 {
			k.flagSlow(k.loadEnded, e.At, fmt.Sprintf("%d servers still ran after the last call, and at most %s had been in flight",
				len(k.kept), text.Count(k.mostCalls, "call")), k.kept[:min(len(k.kept), context)]...)
		}
	}
}

// countKept replaces any earlier count, since servers take time to exit.
func (k *noProcessLeak) countKept(allowed int64) {
	k.kept = nil
	for index := range k.upstreams {
		if running := k.children(index); k.Policy == PerCall && k.Foreign && len(running) > int(allowed)+WarmServers {
			k.kept = slices.SortedFunc(slices.Values(running), byTime)
		}
	}
}

// WarmServers is how many stdio servers any subject that starts one for each call may keep ready.
const WarmServers = 4

// children lists the start of each of an upstream's stdio servers that is still in use.
func (l *ledger) children(upstream int) (running []journal.Event) {
	l.eachSession(upstream, func(s *session) {
		if l.upstreams[upstream].Stdio && !s.gone() && !s.retired {
			running = append(running, s.opened)
		}
	})
	return running
}

// tick allows a second of overlap, as a client may start a server while it ends the last.
func (k *noProcessLeak) tick() {
	for index, u := range k.upstreams {
		if !u.Stdio || k.Policy == PerCall || !k.loading {
			continue
		}
		running := k.children(index)
		allowed, reason := k.sessionsPerKey(), text.Count(k.sessionsPerKey(), "session")
		if k.apart() {
			// The host may have one of its own, to list the tools.
			allowed, reason = len(k.agents.byID)+1, text.Count(k.agents.present(), "agent")
		}
		switch since, crowded := k.crowdedSince[index]; {
		case len(running) <= allowed:
			delete(k.crowdedSince, index)
		case !crowded:
			k.crowdedSince[index] = k.now
		case k.overdue(since, time.Second) && !k.stands():
			slices.SortFunc(running, byTime)
			k.flagOverdue(since, fmt.Sprintf("%d servers were running at once, for %s", len(running), reason),
				running[:min(len(running), context)]...)
		}
	}
}

func byTime(a, b journal.Event) int { return cmp.Compare(a.At, b.At) }

func (k *noProcessLeak) conclude() (verdict results.Check) {
	switch {
	case k.scan == nil:
		verdict = unfinished
	case k.scan.N == 0:
		verdict = skipped("%s", cmp.Or(k.scan.Text, "no process was watched"))
	default:
		verdict = pass("%s started; no descendant or zombie was left", text.Count(k.scan.N, "process"))
	}
	verdict.Rule = map[Policy]string{
		PerClient: "No descendant or zombie outlives its owner, and there are never more servers than clients.",
		PerCall:   "No descendant or zombie outlives its owner, and a server ends with its call.",
	}[k.Policy]
	return verdict
}

type noFDLeak struct {
	base
	baseline, closed *journal.Event
	// outages holds the lowest count so far, and the latest since.
	outages []journal.Event
	// counted is the number of counts, and lowestAt how many came before the lowest.
	counted, lowestAt int64
}

var noFDLeakCheck = definition{
	name: "no-fd-leak",
	rule: "Descriptors return to their baseline after close; an audited program's do not grow from outage to outage.",
	note: "They are counted 2 s after the close. An audited program needs two outages, and fails if a count is over the lowest before it by more than 8 and the " +
		"sockets of the calls in flight.",
	harm:   "In the end the host can open nothing more.",
	fix:    "Close each response body and pipe, on errors too.",
	judges: results.Client,
	new:    func(l *ledger) check { return &noFDLeak{base: base{ledger: l}} },
}

// idleSlack is the growth that idle sockets and a runtime's own files can explain.
const idleSlack = 8

func (k *noFDLeak) observe(e *journal.Event, _ *call) {
	if e.Kind != journal.Descriptors {
		return
	}
	switch e.Text {
	case journal.Baseline:
		k.baseline = new(*e)
	case journal.AfterClose:
		k.closed = new(*e)
		if k.baseline != nil && e.N > k.baseline.N {
			k.flag(fmt.Sprintf("%s open after close, against %s before", text.Count(e.N, "descriptor"), text.Number(k.baseline.N)), *k.baseline, *e)
		}
	case journal.InOutage:
		// With its upstream down, a subject holds the fewest sockets.
		k.counted++
		if len(k.outages) > 0 && e.N <= k.outages[0].N {
			k.outages, k.lowestAt = nil, k.counted-1
		} else if len(k.outages) > context {
			k.outages = slices.Delete(k.outages, 1, 2)
		}
		k.outages = append(k.outages, *e)
		if grown := e.N - k.outages[0].N; grown > int64(idleSlack+k.LoadSockets) && k.count == 0 {
			k.flag(fmt.Sprintf("descriptors grew by %s over %s", text.Number(grown), text.Count(k.counted-k.lowestAt, "outage")), k.outages...)
		}
	}
}

func (k *noFDLeak) conclude() results.Check {
	switch {
	case k.baseline != nil && k.closed != nil:
		return pass("%s before, %s after close", text.Count(k.baseline.N, "descriptor"), text.Number(k.closed.N))
	case k.counted >= 2:
		return pass("no growth beyond %d descriptors over %s", idleSlack+k.LoadSockets, text.Count(k.counted, "outage"))
	case k.Foreign:
		return skipped("growth is measured from one outage to the next, and there were not two")
	case k.finished:
		return skipped("descriptors cannot be counted on this system")
	}
	return unfinished
}

type noSessionLeak struct {
	base
	deleted int64
}

var noSessionLeakCheck = definition{
	name:   "no-session-leak",
	rule:   "By the end, a DELETE was sent for each session that the server still holds.",
	note:   "A session is excused if a fault cut traffic within 500 ms of its last use.",
	harm:   "The server keeps each forgotten session until it expires, or for good.",
	fix:    "Send DELETE when you replace or close a session.",
	judges: results.Client,
	new:    func(l *ledger) check { return &noSessionLeak{base: base{ledger: l}} },
}

func (k *noSessionLeak) sessionGone(s *session) {
	if s.closed && !s.multiplexed && !s.abandoned {
		k.deleted++
	}
}

func (k *noSessionLeak) observe(e *journal.Event, _ *call) {
	if e.Kind != journal.ArmEnded || !k.finished {
		return
	}
	held := slices.SortedFunc(maps.Values(k.sessions), func(a, b *session) int { return byTime(a.opened, b.opened) })
	unnamed := k.agents.unnamed
	for _, s := range held {
		u := k.upstreams[s.key.upstream]
		// A fault may have taken the DELETE, or the reply that named the session.
		if s.gone() || s.multiplexed || u.struck.overlaps(s.lastUsed-spanGap, s.lastUsed+noticing) {
			continue
		}
		if s.agent == nil && unnamed > 0 {
			unnamed--
			continue
		}
		// The DELETE was due when its user moved on to another session, or else at the close.
		due := span{s.lastUsed, s.lastUsed + linger}
		if u.user(s.key.user).newestOK <= s.lastUsed {
			due = span{k.loadEnded, e.At}
		}
		k.flagSlow(due.from, due.to, fmt.Sprintf("session %d, last used at %s, was never deleted", s.opened.Session, k.when(s.lastUsed)), s.opened)
	}
}

func (k *noSessionLeak) conclude() results.Check {
	switch {
	case !slices.ContainsFunc(k.upstreams, func(u *upstream) bool { return u.issuesIDs }):
		return skipped("the server issued no session id to delete")
	case !k.finished:
		return unfinished
	case k.deleted == 0 && k.agents.vanished > 0:
		return skipped("each session was meant to vanish, or was ended by a fault")
	case k.agents.vanished > 0:
		return pass("the client sent a DELETE for %s, and left %s open as the journeys ask", text.Count(k.deleted, "session"), text.Number(k.agents.vanished))
	case k.deleted == 0:
		return skipped("the faults ended every session, so none was left to delete")
	}
	return pass("the client sent a DELETE for each session that it still held: %s", text.Number(k.deleted))
}
