package analysis

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var serverAnswersCheck = ofServer(definition{
	name: "server-answers",
	rule: "Outside faults, at most 1% of each operation's calls fail, time out or get a reply that their step does not expect.",
	harm: "Agents get errors or wrong replies, or wait for replies that never come.",
	fix:  "Look at what calls share: a connection pool, a lock, a write to stdout. Queue for it instead of failing. If such errors are expected, say how many with --assert 'errors<5%'.",
	new:  func(l *ledger) check { return &serverAnswers{base: base{ledger: l}, byName: map[string]*answers{}} },
}, nil)

// answers is what became of one operation's calls.
type answers struct {
	ok, failed int64
	// late and limited are those of the failed that timed out, or met a rate limit.
	late, limited int64
	slowest       time.Duration
	evidence      []string
}

var rateLimit = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\b429\b|rate.?limit|too many requests`) })

var unauthorized = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^got .*\bHTTP 40[13]\b`) })

// throttled goes by the words, since on stdio and in a tool's error a rate limit has no status.
func throttled(words string) bool { return rateLimit().MatchString(words) }

func (a *answers) fail(n int64, late, limited bool) {
	a.failed += n
	if late {
		a.late += n
	} else if limited {
		a.limited += n
	}
}

// verdict blames the server only for what neither our arguments nor our load explain.
func (a *answers) verdict(name string, percent float64, setup Setup) results.Check {
	all := a.ok + a.failed
	within := func(failed int64) bool {
		// The probes make too few calls for one failure to show a rate.
		return float64(failed)*100 <= percent*float64(all) || setup.Probes && failed == 1 && a.ok > 1
	}
	calls := text.Count(all, "call")
	if name != "" {
		calls += " of " + text.Line(name, 60)
	}
	verdict := results.Check{Verdict: results.Inconclusive, Evidence: a.evidence,
		Summary: fmt.Sprintf("%s of %s failed (%.3g%%)", text.Number(a.failed), calls, 100*float64(a.failed)/float64(all))}
	switch {
	case within(a.failed):
		return pass("%s of %s succeeded", text.Number(a.ok), calls)
	case a.ok == 0 && a.late == a.failed:
		verdict.Summary += ", all by timeout; if the tool is that slow, raise --timeout"
	case setup.ChosenLoad && within(a.failed-a.limited):
		verdict.Summary += " at a rate limit, under a load that mcpquake chose; give one that is allowed with --rate"
	case a.ok == 0 && unauthorized().MatchString(strings.Join(a.evidence, "\n")):
		verdict.Summary += ", for want of a token that allows them; give one with --token-env or --token-cmd"
	case setup.MadeUpArgs && a.ok == 0:
		verdict.Summary += ", with arguments that mcpquake made up; give real ones with --tool and --args"
	case setup.ChosenLoad && within(a.failed-a.late) && a.slowest > setup.Timeout/2:
		verdict.Verdict, verdict.Fix = results.Warn, "Lower --concurrency or raise --timeout to tell a queue from lost replies."
		verdict.Summary += " by timeout, and others nearly did: they queued, under a load that mcpquake chose"
	case a.ok == 0:
		verdict.Verdict, verdict.Fix = results.Fail, "None succeeded, so first hold the reply above against the arguments, and against what the step expects or saves."
	default:
		verdict.Verdict = results.Fail
	}
	return verdict
}

// worstAnswers gives the verdict of the operation that fared worst.
func worstAnswers(byName map[string]*answers, setup Setup) results.Check {
	worst := skipped("no call was made outside faults")
	if len(setup.ErrorsAsserted) > 0 {
		worst = skipped("your errors assertion takes its place")
	}
	var sum answers
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		a, order := byName[name], []results.Verdict{results.Skipped, results.Pass, results.Warn, results.Inconclusive, results.Fail}
		if slices.Contains(setup.ErrorsAsserted, "") || slices.Contains(setup.ErrorsAsserted, name) {
			continue
		}
		percent := max(1, setup.ErrorsExpected[""], setup.ErrorsExpected[name])
		if len(byName) == 1 {
			name = ""
		}
		sum.ok, sum.failed = sum.ok+a.ok, sum.failed+a.failed
		if verdict := a.verdict(name, percent, setup); slices.Index(order, verdict.Verdict) > slices.Index(order, worst.Verdict) {
			worst = verdict
		}
	}
	if worst.Verdict == results.Pass {
		return sum.verdict("", 100, setup)
	}
	return worst
}

type serverAnswers struct {
	base
	byName map[string]*answers
	// faulted runs from the start of a fault until calls succeed again.
	faulted spans
	// stopped is a probe after which the server answered no more.
	stopped, untried *journal.Event
}

func (k *serverAnswers) of(name string) *answers {
	if k.byName[name] == nil {
		k.byName[name] = &answers{}
	}
	return k.byName[name]
}

func (k *serverAnswers) observe(e *journal.Event, _ *call) {
	if e.Kind == journal.FaultBegan && e.Effects != journal.CancelsCalls {
		k.faulted.openIf(k.faulted.depth == 0, e.At)
	}
	if e.Probe == nil || e.Probe.For != "server-answers" || e.Outcome == journal.TimedOut && k.starved(e.At-e.Probe.Took, e.At) {
		return
	}
	switch {
	case e.Kind == journal.Untried:
		k.untried = cmp.Or(k.untried, new(*e))
	case e.Probe.Step == journal.Aftermath:
		k.stopped = cmp.Or(k.stopped, new(*e))
	case e.Outcome == journal.OK:
		a := k.of("")
		a.ok, a.slowest = a.ok+1, max(a.slowest, e.Probe.Took)
	default:
		a := k.of("")
		if a.fail(1, e.Outcome == journal.TimedOut, e.Status == 429 || throttled(e.Text)); a.evidence == nil {
			a.evidence = exchanges(*e)
		}
	}
}

func (k *serverAnswers) starved(from, to time.Duration) bool {
	return k.stalls.within(from, to) > (to-from)/4
}

func (k *serverAnswers) tick() {
	calm := !slices.ContainsFunc(k.upstreams, func(u *upstream) bool { return !u.calm() })
	k.faulted.closeIf(calm && k.faulted.depth > 0, k.now)
}

func (k *serverAnswers) callClosed(c *call) {
	late := c.outcome == journal.TimedOut
	// A call that never left, or whose result the wire shows, failed in the client.
	clients := c.failed() && (c.requests == 0 && !k.failedUntied(c) || c.reply.Outcome == journal.OK || c.reply.Text == journal.Injected)
	// So did one that waited there for most of its timeout.
	clients = clients || late && c.ended-c.sent.At < k.Timeout/2
	// A fault can take what an agent's earlier steps had made.
	since := c.started
	if a := k.agentOf(c); a != nil {
		since = a.began.At
	}
	refusedAsMeant := c.history[0].Text == journal.ToBeRefused && !c.stepFailed
	if refusedAsMeant || c.cancelled != 0 || c.outcome == journal.Cancelled || clients || k.faulted.overlaps(since, c.ended) || late && k.starved(c.started, c.ended) {
		return
	}
	a := k.of(c.history[0].Method)
	if !c.failed() && !c.stepFailed {
		a.ok, a.slowest = a.ok+1, max(a.slowest, c.ended-c.started)
	} else if a.fail(1, late, c.reply.Status == 429 || throttled(c.text)); a.evidence == nil {
		a.evidence = []string{fmt.Sprintf("sent  %s, %s into the load", cmp.Or(c.sent.Method, c.history[0].Method), k.when(c.started)), "got   " + quote(c)}
	}
}

func (k *serverAnswers) conclude() results.Check {
	switch {
	case k.stopped != nil && !turnedAway(*k.stopped):
		return results.Check{Verdict: results.Fail, Summary: "it stopped answering, though it did not exit", Evidence: exchanges(*k.stopped),
			Harm: "One client's request leaves the server, or its session, useless until a restart.",
			Fix:  "Look in its stderr for an error that ended the loop which reads requests, and catch it."}
	case len(k.byName) == 0 && k.untried != nil:
		return whyUntried(k.untried)
	}
	return worstAnswers(k.byName, k.Setup)
}

// Timed judges the server in an arm that was only timed, and so has figures in place of a journal.
// exits are its ServerExited events, and watched says whether an exit could have been seen.
func Timed(setup Setup, arm results.Arm, exits []journal.Event, watched bool) []results.Check {
	if !usersServer(setup) {
		return nil
	}
	if arm.Generator != nil && arm.Generator.Shortage != "" {
		arm.Calls, arm.Operations = results.Calls{}, nil
	}
	// Errors are kept for the whole arm, so each operation is given the benefit of all that excuse it.
	var whole answers
	for _, e := range slices.SortedStableFunc(slices.Values(arm.Errors), func(a, b results.ErrorCount) int { return cmp.Compare(b.Count, a.Count) }) {
		whole.fail(e.Count, strings.Contains(e.Text, "deadline exceeded") || strings.Contains(e.Text, "timed out"), throttled(e.Text))
		if len(whole.evidence) < 3 {
			whole.evidence = append(whole.evidence, fmt.Sprintf("got   %s× %s", text.Number(e.Count), text.Line(e.Text, 200)))
		}
	}
	byName := map[string]*answers{}
	operations := arm.Operations
	if len(operations) == 0 {
		operations = []results.Operation{{Calls: arm.Calls, Latency: arm.Latency}}
	}
	for _, op := range operations {
		a := &answers{ok: op.Calls.OK, failed: op.Calls.Failed, late: min(whole.late, op.Calls.Failed), limited: min(whole.limited, op.Calls.Failed),
			slowest: time.Duration(op.Latency.Max * float64(time.Millisecond)), evidence: append([]string{"sent  " + text.Line(arm.Calling, 300)}, whole.evidence...)}
		if arm.Generator != nil && arm.Generator.Limit != "" {
			a.failed, a.late = a.failed-a.late, 0
		}
		if a.ok+a.failed > 0 {
			byName[op.Name] = a
		}
	}
	l := newLedger(setup)
	checks := []results.Check{verdictOf(&serverAnswers{base: base{ledger: l}, byName: byName}, serverAnswersCheck, setup)}
	if watched {
		checks = append(checks, verdictOf(&serverStaysUp{base: base{ledger: l}, watched: true, count: int64(len(exits)), exits: exits}, serverStaysUpCheck, setup))
	}
	return checks
}
