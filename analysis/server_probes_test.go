package analysis

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// answered is a step of a probe, which the options fill in further.
func answered(step journal.Step, outcome journal.Outcome, status int, options ...func(*journal.Event)) journal.Event {
	e := journal.Event{Kind: journal.Probed, Outcome: outcome, Status: status, Probe: &journal.Probe{Step: step, Sent: "something", Took: time.Millisecond}}
	for _, option := range options {
		option(&e)
	}
	return e
}

func saying(words string) func(*journal.Event) { return func(e *journal.Event) { e.Text = words } }
func counting(n int64) func(*journal.Event)    { return func(e *journal.Event) { e.N = n } }
func after(d time.Duration) func(*journal.Event) {
	return func(e *journal.Event) { e.Probe.Took = d }
}

func echoing(call, echo int64) journal.Event {
	return answered(journal.Called, journal.OK, 200, func(e *journal.Event) { e.Call, e.Echo, e.N = call, echo, 10 })
}

// churned is 6,000 of a kind, with what the server holds after each hundred.
func churned(step journal.Step, holds func(n int64) (bytes, descriptors int64)) (events []journal.Event) {
	for n := int64(0); n <= 6000; n += 100 {
		e := answered(step, journal.OK, 0, counting(n))
		e.Probe.Bytes, e.Probe.Descriptors = holds(n)
		events = append(events, e)
	}
	return events
}

func fed(step journal.Step, updates, bytes int64) journal.Event {
	return answered(step, journal.OK, 0, func(e *journal.Event) { e.N, e.Probe.Bytes = updates, bytes })
}

func TestChecksOfProbes(t *testing.T) {
	const trial, control = journal.Trial, journal.Control
	const passes, fails, warns, skips = results.Pass, results.Fail, results.Warn, results.Skipped
	type steps = []journal.Event
	ok := func(step journal.Step, options ...func(*journal.Event)) journal.Event {
		return answered(step, journal.OK, 200, options...)
	}
	refused := func(step journal.Step, status int) journal.Event { return answered(step, journal.Rejected, status) }
	silence := func(step journal.Step) journal.Event { return answered(step, journal.TimedOut, 0, after(time.Second)) }
	toolError := answered(journal.Called, journal.Errored, 200, saying("no connection is free"))
	stall := journal.Event{Kind: journal.Stalled, N: int64(900 * time.Millisecond)}
	died := journal.Event{Kind: journal.Untried, Outcome: journal.Lost, Text: "it stopped working", Probe: &journal.Probe{}}
	work := counting(int64(400 * time.Millisecond))
	buffered, unbuffered := ok(journal.Unbuffered), ok(journal.Unbuffered, saying("no"))

	for check, cases := range map[string][]struct {
		want  results.Verdict
		words string
		steps steps
	}{
		"server-stays-up": {
			{passes, "never exited", steps{{Kind: journal.Spawned, PID: 7}}},
			{fails, "exit status 1", steps{{Kind: journal.ServerExited, Text: "exit status 1\nboom", Probe: &journal.Probe{}}}},
		},
		"server-answers": {
			{passes, "2 of 2", steps{echoing(10, 10), echoing(11, 11)}},
			{passes, "2 of 3", steps{echoing(10, 10), echoing(11, 11), toolError}},
			{fails, "2 of 3 calls failed", steps{echoing(10, 10), toolError, toolError}},
			{fails, "failed: fetch failed", steps{answered(journal.Aftermath, journal.Errored, 200, saying("fetch failed"))}},
			{fails, "stopped answering", steps{echoing(10, 10), silence(journal.Aftermath)}},
			{results.Inconclusive, "--args", steps{toolError, toolError}},
			{results.Inconclusive, "--timeout", steps{silence(journal.Called)}},
			{results.Inconclusive, "--rate", steps{echoing(10, 10), refused(journal.Called, 429), refused(journal.Called, 429)}},
		},
		"replies-stay-apart": {
			{passes, "2 of them", steps{echoing(10, 10), echoing(11, 11)}},
			{passes, "1 of them", steps{echoing(10, 3), echoing(11, 11)}},
			{fails, "1 of 2 replies", steps{echoing(10, 11), echoing(11, 11)}},
			{fails, "a stream carried", steps{echoing(11, 11), ok(journal.Stray)}},
			{warns, "its own session", steps{echoing(11, 11), ok(journal.Sibling)}},
			{skips, "no reply showed", steps{echoing(10, 0), echoing(11, 0)}},
		},
		"lost-session-gets-404": {
			{passes, "404", steps{ok(trial), refused(trial, 404)}},
			{fails, "got 400", steps{refused(trial, 404), refused(trial, 400)}},
			{fails, "got 200", steps{answered(trial, journal.Errored, 200)}},
			{skips, "still serves", steps{ok(trial)}},
			{skips, "", steps{refused(trial, 401)}},
		},
		"clean-stdout": {
			{passes, "only JSON-RPC", steps{ok(control)}},
			{fails, "1 line", steps{{Kind: journal.Noise, Text: "hello"}, ok(control)}},
		},
		"drains-on-sigterm": {{passes, "finished", steps{ok(trial)}}, {warns, "did not finish", steps{answered(trial, journal.Broken, 0)}}},
		"exits-when-asked": {
			{passes, "it exited", steps{ok(trial)}},
			{warns, "still running", steps{silence(trial)}},
			{skips, "too busy", steps{stall, silence(trial)}},
		},
		"cancel-stops-work": {
			{passes, "no result", steps{ok(trial), answered(trial, journal.Cancelled, 0)}},
			{passes, "no result", steps{answered(trial, journal.Errored, 200)}},
			{warns, "3 times", steps{ok(trial), ok(trial), ok(trial)}},
			{skips, "stopped working", steps{answered(trial, journal.Broken, 0), died}},
		},
		"direct-endpoint": {{passes, "without", steps{ok(control)}}, {warns, "307", steps{refused(trial, 307), ok(control)}}},
		"second-client-works": {
			{passes, "two clients", steps{ok(control), ok(trial), ok(trial), answered(trial, journal.Errored, 200)}},
			{fails, "could not connect", steps{ok(control), refused(trial, 400)}},
			{fails, "a request failed", steps{ok(control), ok(trial), silence(trial), ok(trial)}},
			{skips, "429", steps{ok(control), refused(trial, 429)}},
		},
		"deleted-session-ends": {
			{passes, "refused", steps{refused(trial, 404)}},
			{fails, "still served", steps{ok(trial), refused(control, 404)}},
			{skips, "keeps no sessions", steps{ok(trial), ok(control)}},
		},
		"sessions-are-freed": {
			{passes, "200 B", churned(journal.DeletedSessions, func(n int64) (int64, int64) { return 50e6 + 200*n, 9 })},
			{passes, "no steady growth", churned(journal.DeletedSessions, func(n int64) (int64, int64) { return 50e6 + 60_000*min(n, 4000), 9 })},
			{skips, "took", churned(journal.StrayRequests, func(n int64) (int64, int64) { return 200e6 + 5000*(min(n, 2000)+max(n-3000, 0)), 9 })},
			{warns, "12 kB", churned(journal.StrayRequests, func(n int64) (int64, int64) { return 15e6 + 12_000*n, 9 })},
			{fails, "60 kB", churned(journal.DeletedSessions, func(n int64) (int64, int64) { return 50e6 + 60_000*n, 9 })},
			{skips, "garbage", churned(journal.DeletedSessions, func(n int64) (int64, int64) { return 2e9 + 60_000*n, 9 })},
			{fails, "descriptor", churned(journal.DroppedStreams, func(n int64) (int64, int64) { return 1e6, n })[:3]},
			{skips, "too few", churned(journal.DeletedSessions, func(n int64) (int64, int64) { return 60_000 * n, 9 })[:3]},
		},
		"refuses-unknown-methods": {
			{passes, "HTTP 404", steps{refused(journal.Premature, 400), refused(trial, 404)}},
			{fails, "no answer", steps{silence(journal.Premature), silence(trial)}},
			{fails, "a result", steps{ok(trial)}},
			{fails, "HTTP 500", steps{refused(trial, 500)}},
			{results.Inconclusive, "too busy", steps{stall, silence(trial)}},
			{results.Inconclusive, "401", steps{refused(trial, 401)}},
			{warns, "before initialize", steps{answered(journal.Premature, journal.Broken, 0), answered(trial, journal.Errored, 0)}},
		},
		"listening-stream-works": {
			{passes, "405", steps{refused(trial, 405)}},
			{passes, "after a drop", steps{ok(trial), ok(journal.Reopened)}},
			{fails, "neither", steps{answered(trial, journal.Lost, 200)}},
			{fails, "opened again", steps{ok(trial), refused(journal.Reopened, 409)}},
			{skips, "no headers", steps{answered(trial, journal.Cancelled, 0)}},
		},
		"compression-works": {
			{passes, "readable", steps{ok(control), ok(trial, saying("gzip")), ok(control), ok(trial)}},
			{passes, "uncompressed", steps{ok(control), ok(trial, after(3*time.Second))}},
			{fails, "readable without", steps{ok(control), answered(trial, journal.Broken, 200)}},
			{fails, "late", steps{ok(control), ok(trial, saying("gzip"), after(3*time.Second))}},
			{skips, "either", steps{silence(control), silence(trial)}},
		},
		"replies-match-schema": {
			{passes, "fitted", steps{ok(trial), ok(trial), ok(journal.Called)}},
			{passes, "no result was held", steps{ok(trial)}},
			{fails, "outputSchema", steps{ok(trial), answered(trial, journal.Errored, 0)}},
		},
		"stays-responsive": {
			{passes, "took", steps{ok(control), ok(trial, work, after(300*time.Millisecond)), ok(control), ok(trial, work)}},
			{warns, "waited", steps{ok(control), ok(trial, work, after(300*time.Millisecond)), ok(trial, work, after(300*time.Millisecond))}},
			{skips, "", steps{ok(control), ok(trial, work, after(300*time.Millisecond))}},
			{passes, "took", steps{ok(control, after(290*time.Millisecond)), ok(trial, work, after(300*time.Millisecond))}},
		},
		"streams-survive-proxies": {
			{passes, "sent something", steps{unbuffered, ok(trial)}},
			{passes, "sent something", steps{ok(journal.Unbuffered, counting(1)), ok(trial)}},
			{warns, "nothing for 30 s", steps{unbuffered, silence(trial)}},
			{warns, "buffer", steps{buffered, ok(trial)}},
			{skips, "ended", steps{unbuffered, answered(trial, journal.Lost, 0)}},
		},
		"quiet-catalogue": {
			{passes, "no list_changed", steps{ok(trial, counting(1)), ok(trial)}},
			{warns, "stayed the same", steps{ok(trial, counting(1)), ok(trial, counting(1)), ok(trial, counting(1))}},
		},
		"slow-reader-isolated": {
			{passes, "the other got", steps{fed(control, 20, 4e6), fed(trial, 30, 6e6), fed(trial, 30, 6e6), fed(journal.Aftermath, 20, 4e6)}},
			{warns, "no updates", steps{fed(control, 20, 4e6), fed(trial, 9, 2e6), fed(trial, 0, 0), fed(journal.Aftermath, 20, 4e6)}},
			{skips, "too little", steps{fed(control, 20, 400), fed(trial, 30, 600), fed(journal.Aftermath, 20, 400)}},
			{skips, "too little", steps{fed(control, 20, 400), fed(trial, 0, 0), fed(journal.Aftermath, 0, 0)}},
		},
		"session-bound-to-user": {
			{passes, "refused", steps{ok(control), refused(trial, 403)}},
			{warns, "another's session", steps{ok(control), ok(trial)}},
			{warns, "another's session", steps{ok(control), answered(trial, journal.Errored, 200)}},
			{skips, "their own", steps{refused(control, 401), refused(trial, 401)}},
		},
	} {
		t.Run(check, func(t *testing.T) {
			probing(check).want(t, check, skips, "")
			for _, c := range cases {
				h := probing(check, c.steps...)
				h.want(t, check, c.want, c.words)
				for _, judged := range h.Report().Checks {
					if found := judged.Verdict == fails || judged.Verdict == warns; found && (judged.Harm == "" || judged.Fix == "" || !strings.Contains(strings.Join(judged.Evidence, ""), "got")) {
						t.Errorf("a finding lacks its evidence, harm or fix: %+v", judged)
					}
				}
			}
		})
	}
}

func probing(check string, steps ...journal.Event) *history {
	h := newHistory(func(s *Setup) {
		s.Upstreams, s.Probes, s.Audit, s.MadeUpArgs, s.ChosenLoad = []Upstream{{Stdio: true}}, true, ServerAudit, true, true
	})
	h.add(journal.Event{Kind: journal.ProbeBegan, Text: "server"})
	h.wait(5 * time.Second)
	for _, e := range steps {
		if e.Probe != nil {
			e.Probe = new(*e.Probe)
			e.Probe.For = check
		}
		h.add(e)
	}
	return h
}
