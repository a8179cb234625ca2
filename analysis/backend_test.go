package analysis

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// askedAt is requests of one route on one connection, at those milliseconds.
func askedAt(method string, ms ...int) (requests []journal.Asked) {
	for _, at := range ms {
		requests = append(requests, journal.Asked{After: time.Duration(at) * time.Millisecond, Conn: 1, Method: method, Route: 1, Writes: method == "POST"})
	}
	return requests
}

func changed(requests []journal.Asked, change func(i int, a *journal.Asked)) []journal.Asked {
	for i := range requests {
		change(i, &requests[i])
	}
	return requests
}

func TestChecksBehindTheServer(t *testing.T) {
	const ok, errored, late = journal.OK, journal.Errored, journal.TimedOut
	refused := func(requests []journal.Asked) journal.Behind {
		return journal.Behind{Did: journal.Refuses, Status: 500, Requests: requests, Usual: 1}
	}
	throttled := func(requests []journal.Asked) journal.Behind {
		return journal.Behind{Did: journal.Refuses, Status: 429, RetryAfter: 2 * time.Second, Requests: requests, Usual: 1}
	}
	lost := func(usual int, requests []journal.Asked) journal.Behind {
		return journal.Behind{Did: journal.LosesReplies, Requests: requests, Usual: usual}
	}
	once := askedAt("GET", 1)
	silent := journal.Behind{Did: journal.Silent, Requests: once}
	for i, c := range []struct {
		check   journal.Check
		step    journal.Step
		outcome journal.Outcome
		behind  journal.Behind
		want    results.Verdict
		says    string
	}{
		{BackendErrorsReported, journal.Trial, ok, refused(once), results.Warn, "plain success when api.test answered 500"},
		{BackendErrorsReported, journal.Trial, errored, refused(once), results.Pass, ""},
		{BackendErrorsReported, journal.Trial, late, refused(once), results.Skipped, ""},
		{BackendErrorsReported, journal.Trial, ok, journal.Behind{Did: journal.Resets}, results.Skipped, ""},

		{BackendWaitsEnd, journal.Trial, late, silent, results.Warn, "no answer"},
		{BackendWaitsEnd, journal.Abandoned, late, silent, results.Warn, "kept its request"},
		{BackendWaitsEnd, journal.Trial, errored, silent, results.Pass, ""},
		{BackendWaitsEnd, journal.Abandoned, ok, silent, results.Skipped, ""},

		{BackendRecovers, journal.Aftermath, errored, refused(nil), results.Fail, "had not worked again"},
		{BackendRecovers, journal.Aftermath, journal.Broken, refused(nil), results.Fail, "broke down"},
		{BackendRecovers, journal.Bystander, late, silent, results.Fail, "does not use"},
		{BackendRecovers, journal.Aftermath, ok, refused(nil), results.Pass, ""},
		{BackendRecovers, journal.Bystander, ok, silent, results.Skipped, ""},

		{GentleOnBackend, journal.Trial, errored, refused(askedAt("GET", 0, 100, 200, 300, 400, 500, 600, 700, 800, 900, 1000)), results.Warn, "11 times"},
		{GentleOnBackend, journal.Trial, errored, refused(askedAt("GET", 0, 2, 4)), results.Warn, "no pause"},
		{GentleOnBackend, journal.Trial, errored, throttled(askedAt("GET", 0, 500)), results.Warn, "Retry-After: 2"},
		{GentleOnBackend, journal.Trial, errored, refused(askedAt("GET", 0, 2, 200, 600)), results.Pass, ""},
		{GentleOnBackend, journal.Trial, errored, throttled(askedAt("GET", 0, 2001)), results.Pass, ""},
		{GentleOnBackend, journal.Trial, errored, journal.Behind{Did: journal.Refuses, Requests: askedAt("GET", 0, 0, 0), Usual: 3}, results.Pass, ""},
		{GentleOnBackend, journal.InTurn, ok, journal.Behind{Requests: changed(askedAt("GET", 0, 1, 2, 3, 4), func(i int, a *journal.Asked) { a.Conn = int64(i) })},
			results.Warn, "new connection"},
		{GentleOnBackend, journal.InTurn, ok, journal.Behind{Requests: askedAt("GET", 0, 1, 2, 3, 4)}, results.Skipped, ""},

		{NoDoubledRequest, journal.Trial, errored, lost(1, askedAt("POST", 0, 5)), results.Fail, "no idempotency key"},
		{NoDoubledRequest, journal.Trial, errored, lost(1, changed(askedAt("POST", 0, 5), func(i int, a *journal.Asked) { a.Key = i + 1 })), results.Fail, "new idempotency key"},
		{NoDoubledRequest, journal.Trial, errored, lost(1, changed(askedAt("POST", 0, 5), func(_ int, a *journal.Asked) { a.Key = 1 })), results.Pass, ""},
		{NoDoubledRequest, journal.Trial, errored, lost(1, changed(askedAt("POST", 0, 5), func(i int, a *journal.Asked) { a.Route = i + 1 })), results.Pass, ""},
		{NoDoubledRequest, journal.Trial, errored, lost(2, askedAt("POST", 0, 5)), results.Pass, ""},
		{NoDoubledRequest, journal.Trial, errored, lost(1, askedAt("GET", 0, 5)), results.Skipped, ""},
	} {
		t.Run(fmt.Sprint(c.check, "/", i), func(t *testing.T) {
			c.behind.Tool, c.behind.Host, c.behind.Count = "price", "api.test", len(c.behind.Requests)
			judge := NewJudge(Setup{Probes: true, Audit: ServerAudit, Upstreams: []Upstream{{}}, Users: 1, Only: []string{string(c.check)}})
			judge.Observe(journal.Event{Kind: journal.ProbeBegan, Text: "server"})
			judge.Observe(journal.Event{At: 2 * time.Minute, Kind: journal.Probed, Outcome: c.outcome, N: 5,
				Probe: &journal.Probe{For: string(c.check), Step: c.step, Sent: "tools/call price", Took: time.Minute, Behind: &c.behind}})
			got := judge.Report().Checks[0]
			found := c.want == results.Warn || c.want == results.Fail
			if got.Verdict != c.want || !strings.Contains(got.Summary, c.says) {
				t.Errorf("got %s: %s", got.Verdict, got.Summary)
			}
			if found && (fmt.Sprint(got.Tools) != "[price]" || !strings.Contains(got.Summary, "api.test") || !strings.Contains(got.Summary, "price")) {
				t.Errorf("it does not name the tool and the host: %+v", got)
			}
		})
	}
}
