package analysis

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// behindGateway plays the probes of a gateway with two servers and two users.
type behindGateway struct {
	*history
	// server is the upstream that the next events are about.
	server int
}

type gatewayCase struct {
	name    string
	verdict results.Verdict
	words   string
	play    func(g *behindGateway)
}

func newGateway(adjust ...func(*Setup)) *behindGateway {
	return &behindGateway{history: newHistory(slices.Insert(adjust, 0, func(s *Setup) {
		s.Audit, s.Foreign, s.Users, s.Clients, s.ClientTokens = GatewayAudit, true, 2, 2, true
		s.Upstreams = []Upstream{{Name: "a", BuiltIn: true}, {Name: "b", BuiltIn: true}}
	})...)}
}

// runGatewayCases plays each case inside the probe, and adds those in which the probe does not run.
func runGatewayCases(t *testing.T, check, probe string, cases []gatewayCase) {
	t.Helper()
	for _, c := range append(cases,
		gatewayCase{"nothing happens", results.Skipped, "", func(*behindGateway) {}},
		gatewayCase{"the probe is skipped", results.Skipped, "", func(g *behindGateway) { g.put(journal.Event{Kind: journal.ProbeSkipped, Text: "no time"}) }},
	) {
		t.Run(c.name, func(t *testing.T) {
			g := newGateway()
			g.begin(probe)
			c.play(g)
			g.put(journal.Event{Kind: journal.ProbeEnded})
			g.want(t, check, c.verdict, c.words)
			for _, got := range g.Report().Checks {
				if found := got.Verdict == results.Fail || got.Verdict == results.Warn; found && (got.Name != check || len(got.Evidence) == 0) {
					t.Errorf("%s is %s, %q, with the evidence %q", got.Name, got.Verdict, got.Summary, got.Evidence)
				}
			}
		})
	}
}

func (g *behindGateway) put(e journal.Event) {
	e.Upstream = g.server
	g.add(e)
}

func (g *behindGateway) begin(probe string) {
	g.put(journal.Event{Kind: journal.ProbeBegan, Text: probe})
}

func (g *behindGateway) under(policy Policy, probe string) {
	*g = *newGateway(func(s *Setup) { s.Policy = policy })
	g.begin(probe)
}

// ask starts a call of a user, whom the next events are then about.
func (g *behindGateway) ask(user int) int64 {
	g.calls++
	g.user = user
	g.put(journal.Event{Kind: journal.CallStarted, Call: g.calls, Text: "tool"})
	return g.calls
}

func (g *behindGateway) arrive(call int64, request journal.Event) {
	request.Kind, request.Method, request.Call = journal.Request, "tools/call", call
	g.put(request)
}

func (g *behindGateway) over(call int64, outcome journal.Outcome) {
	g.put(journal.Event{Kind: journal.CallEnded, Call: call, Outcome: outcome, Echo: call, Text: "no"})
}

func (g *behindGateway) whole(user int, request journal.Event) {
	g.arrive(g.ask(user), request)
	g.over(g.calls, journal.OK)
}

func (g *behindGateway) stalled() {
	g.put(journal.Event{Kind: journal.Stalled, N: int64(g.now)})
}

func TestCasesOfNeighboursUnaffected(t *testing.T) {
	healthy := func(outcome journal.Outcome) func(*behindGateway) {
		return func(g *behindGateway) {
			g.put(journal.Event{Kind: journal.Afflicted})
			g.over(g.ask(0), journal.Errored)
			g.server = 1
			call := g.ask(0)
			g.wait(time.Second)
			g.over(call, outcome)
		}
	}
	listing := func(outcome journal.Outcome) func(*behindGateway) {
		return func(g *behindGateway) {
			healthy(journal.OK)(g)
			g.put(journal.Event{Kind: journal.Probed, Outcome: outcome, Text: "no", Probe: &journal.Probe{Sent: "tools/list", Took: time.Second}})
		}
	}
	runGatewayCases(t, "neighbours-unaffected", journal.ProbeFrozen, []gatewayCase{
		{"only the victim fails", results.Pass, "1 call succeeded while another server was frozen", healthy(journal.OK)},
		{"its list fails", results.Fail, "tools/list got an error: no, while a was frozen", listing(journal.Errored)},
		{"its list waits", results.Warn, "tools/list got nothing", listing(journal.TimedOut)},
		{"refused", results.Fail, `a call to b failed with "no" while a was frozen`, healthy(journal.Errored)},
		{"held up", results.Fail, "had no answer in 1.0", healthy(journal.TimedOut)},
		{"held up by this machine", results.Inconclusive, "too busy", func(g *behindGateway) { healthy(journal.TimedOut)(g); g.stalled() }},
		{"interrupted", results.Skipped, "", func(g *behindGateway) {
			healthy(journal.Cancelled)(g)
			g.put(journal.Event{Kind: journal.ProbeBegan, Text: journal.ProbeInterval, Outcome: journal.Cancelled})
		}},
	})
}

func TestCasesOfUsersStayApart(t *testing.T) {
	both := func(policy Policy, first, second journal.Event) func(*behindGateway) {
		return func(g *behindGateway) {
			g.under(policy, journal.ProbeRenewal)
			g.whole(0, first)
			g.whole(1, second)
		}
	}
	runGatewayCases(t, "users-stay-apart", journal.ProbeRenewal, []gatewayCase{
		{"own tokens", results.Pass, "2 calls carried their own", both(Shared, journal.Event{Bearer: 1, Session: 1}, journal.Event{Bearer: 2, Session: 1})},
		{"a service credential", results.Pass, "none of 2 calls", both(Shared, journal.Event{}, journal.Event{})},
		{"the first user's token", results.Fail, "of user 1 carried the token of user 0", both(Shared, journal.Event{Bearer: 1}, journal.Event{Bearer: 1})},
		{"own sessions", results.Pass, "no session served two", both(PerClient, journal.Event{Session: 1}, journal.Event{Session: 2})},
		{"one session", results.Fail, "on the session of user 0", both(PerClient, journal.Event{Session: 1}, journal.Event{Session: 1})},
		{"a session's number comes again after a new start", results.Pass, "no session served two", func(g *behindGateway) {
			g.under(PerClient, journal.ProbeRenewal)
			g.whole(0, journal.Event{Session: 1})
			g.begin(journal.ProbeRenewal)
			g.whole(1, journal.Event{Session: 1})
		}},
		{"another user's reply", results.Fail, "user 1 got a reply that belongs to call 1", func(g *behindGateway) {
			g.whole(0, journal.Event{})
			g.put(journal.Event{Kind: journal.CallEnded, Call: g.ask(1), Outcome: journal.OK, Echo: 1})
		}},
	})
}

func TestUsersAreFollowedUnderLoadToo(t *testing.T) {
	g := newGateway()
	g.put(journal.Event{Kind: journal.LoadBegan})
	g.whole(1, journal.Event{Bearer: 1})
	g.want(t, "users-stay-apart", results.Fail, "carried the token of user 0")

	g = newGateway(func(s *Setup) { s.ClientTokens = false })
	g.whole(1, journal.Event{})
	g.want(t, "users-stay-apart", results.Skipped, "no tokens of their own")
}

func TestCasesOfRepliesUnchanged(t *testing.T) {
	sent := journal.Digest{Text: 1, Bytes: 9, Blocks: 1, Structured: 2}
	arrives := func(change func(*journal.Digest)) func(*behindGateway) {
		return func(g *behindGateway) {
			got := sent
			change(&got)
			g.put(journal.Event{Kind: journal.ServerReplied, Call: g.ask(0), Digest: &sent})
			g.put(journal.Event{Kind: journal.CallEnded, Call: g.calls, Outcome: journal.OK, Digest: &got})
		}
	}
	intact := arrives(func(*journal.Digest) {})
	resumed := func(outcome journal.Outcome) func(*behindGateway) {
		return func(g *behindGateway) {
			intact(g)
			g.put(journal.Event{Kind: journal.Reply, Call: g.ask(0), Outcome: journal.Lost, Text: journal.Resumable})
			g.over(g.calls, outcome)
		}
	}
	runGatewayCases(t, "replies-unchanged", journal.ProbeReplies, []gatewayCase{
		{"intact", results.Pass, "1 result arrived as sent", intact},
		{"other text", results.Fail, "was changed", arrives(func(d *journal.Digest) { d.Text++ })},
		{"other structure", results.Fail, "other structuredContent", arrives(func(d *journal.Digest) { d.Structured++ })},
		{"an error appears", results.Fail, "isError false", arrives(func(d *journal.Digest) { d.IsError = true })},
		{"structure left out", results.Warn, "lost its structuredContent", arrives(func(d *journal.Digest) { d.Structured = 0 })},
		{"words around the text", results.Warn, "gained content", arrives(func(d *journal.Digest) { d.Text, d.Wrapped = 5, true })},
		{"a block added", results.Warn, "gained content", arrives(func(d *journal.Digest) { d.Blocks++ })},
		{"the argument changed", results.Fail, "reached the server changed", func(g *behindGateway) {
			g.put(journal.Event{Kind: journal.CallStarted, Call: 1, Digest: &journal.Digest{Text: 7}})
			g.put(journal.Event{Kind: journal.ServerReplied, Call: 1, Digest: &sent})
			g.put(journal.Event{Kind: journal.CallEnded, Call: 1, Outcome: journal.OK, Digest: &sent})
		}},
		{"a reply is refused", results.Warn, "though the server sent its reply of 9 bytes", func(g *behindGateway) {
			g.put(journal.Event{Kind: journal.ServerReplied, Call: g.ask(0), Digest: &sent})
			g.over(g.calls, journal.Errored)
		}},
		{"no resuming, and it says so", results.Pass, "does not resume", resumed(journal.Errored)},
		{"no resuming, and no word", results.Warn, "to be resumed had no answer", resumed(journal.TimedOut)},
	})
}

func TestCasesOfProgressPasses(t *testing.T) {
	reported := func(then func(g *behindGateway, got journal.Event)) func(*behindGateway) {
		return func(g *behindGateway) {
			call := g.ask(0)
			g.put(journal.Event{Kind: journal.ServerSent, Call: call, N: 1})
			then(g, journal.Event{Kind: journal.FrontGot, Call: call, Echo: call, N: 1})
			g.over(call, journal.OK)
		}
	}
	prompt := reported((*behindGateway).put)
	held := reported(func(g *behindGateway, got journal.Event) { g.wait(time.Second); g.put(got) })
	changed := func(kinds ...journal.Kind) func(*behindGateway) {
		return func(g *behindGateway) {
			prompt(g)
			g.begin(journal.ProbeNotices)
			g.whole(0, journal.Event{})
			for _, kind := range kinds {
				g.put(journal.Event{Kind: kind, Method: listChanged})
			}
		}
	}
	runGatewayCases(t, "progress-passes", journal.ProbeProgress, []gatewayCase{
		{"prompt", results.Pass, "1 report arrived, the slowest in 1.00 ms", prompt},
		{"held", results.Warn, "held back for 1.0", held},
		{"held by this machine", results.Skipped, "too busy", func(g *behindGateway) { held(g); g.stalled() }},
		{"dropped", results.Warn, "0 of the 1 progress report", reported(func(*behindGateway, journal.Event) {})},
		{"no token", results.Warn, "token did not reach", func(g *behindGateway) { g.whole(0, journal.Event{}) }},
		{"to another call", results.Warn, "token of another call", reported(func(g *behindGateway, got journal.Event) { got.Echo++; g.put(got) })},
		{"to another user", results.Fail, "went to user 1", reported(func(g *behindGateway, got journal.Event) { g.user = 1; g.put(got) })},
		{"a notice passes", results.Pass, "list_changed took", changed(journal.Declared, journal.ServerSent, journal.FrontGot)},
		{"a notice was not promised", results.Pass, "1 report", changed(journal.ServerSent)},
		{"a promised notice is dropped", results.Warn, "declares listChanged", changed(journal.Declared, journal.ServerSent)},
	})
}

func TestCasesOfServerRequestsRouted(t *testing.T) {
	asked := func(to int, outcome journal.Outcome, answerOf int64) func(*behindGateway) {
		return func(g *behindGateway) {
			g.put(journal.Event{Kind: journal.ServerSent, Method: "elicitation/create", Call: g.ask(0)})
			if g.user = to; to >= 0 {
				g.put(journal.Event{Kind: journal.FrontGot, Call: 1})
			}
			g.put(journal.Event{Kind: journal.CallEnded, Call: 1, Outcome: outcome, Echo: answerOf})
		}
	}
	runGatewayCases(t, "server-requests-routed", journal.ProbeQuestions, []gatewayCase{
		{"answered", results.Pass, "1 request answered by their own user: elicitation/create", asked(0, journal.OK, 1)},
		{"dropped", results.Warn, "never reached the front", asked(-1, journal.TimedOut, 0)},
		{"the answer is dropped", results.Warn, "was answered, but", asked(0, journal.TimedOut, 0)},
		{"the answer is another's", results.Warn, "meant for call 2", asked(0, journal.OK, 2)},
		{"to another user", results.Fail, "went to user 1", asked(1, journal.OK, 1)},
		{"not declared", results.Skipped, "declared neither", func(g *behindGateway) { g.over(g.ask(0), journal.Errored) }},
	})
}

func TestCasesOfCallsOverlap(t *testing.T) {
	depth := func(held, waiting, refused int) func(*behindGateway) {
		return func(g *behindGateway) {
			for range held {
				g.arrive(g.ask(0), journal.Event{})
			}
			for range waiting {
				g.ask(0)
			}
			for range refused {
				g.over(g.ask(0), journal.Errored)
			}
			g.wait(time.Second)
			g.put(journal.Event{Kind: journal.Released})
			for call := range int64(held + waiting) {
				g.arrive(call+1, journal.Event{})
				g.over(call+1, journal.OK)
			}
		}
	}
	runGatewayCases(t, "calls-overlap", journal.ProbeDepth, []gatewayCase{
		{"no limit", results.Pass, "8 calls at once, with none refused", depth(8, 0, 0)},
		{"a limit", results.Pass, "it refuses calls past 5 at once", depth(5, 0, 3)},
		{"a pool", results.Pass, "it queues calls past 4 at once", depth(4, 4, 0)},
		{"one at a time", results.Warn, "the other 7 did not reach it", depth(1, 7, 0)},
		{"one or none", results.Warn, "the next failed", depth(1, 0, 7)},
		{"one at a time on a starved machine", results.Skipped, "too busy", func(g *behindGateway) { depth(1, 7, 0)(g); g.stalled() }},
		{"none arrives", results.Skipped, "no two calls", depth(0, 8, 0)},
	})
}

func TestOverheadIsTheDifferenceWithinPairs(t *testing.T) {
	g := newGateway()
	g.begin(journal.ProbeOverhead)
	for pair := range time.Duration(100) {
		for method, took := range []time.Duration{100 - pair, 100 + 1} {
			g.calls++
			g.put(journal.Event{Kind: journal.CallStarted, Call: g.calls, Method: []string{journal.Direct, ""}[method]})
			g.now += took * time.Millisecond
			g.over(g.calls, journal.OK)
		}
	}
	g.put(journal.Event{Kind: journal.ProbeEnded})
	if got, _ := g.Costs(); got == nil || *got != (results.Overhead{P50: 50, P99: 99, Pairs: 100}) {
		t.Errorf("got %+v", got)
	}
}

func TestCasesOfRenewalLosesNothing(t *testing.T) {
	stale := func(outcomes ...journal.Outcome) func(*behindGateway) {
		return func(g *behindGateway) {
			for _, outcome := range outcomes {
				g.put(journal.Event{Kind: journal.Reply, Call: g.ask(0), Outcome: journal.Stale})
				g.over(g.calls, outcome)
			}
		}
	}
	runGatewayCases(t, "renewal-loses-nothing", journal.ProbeRenewal, []gatewayCase{
		{"all go on", results.Pass, "all of 2 calls succeeded", stale(journal.OK, journal.OK)},
		{"only the first goes on", results.Warn, "2 of 3 calls were lost", stale(journal.OK, journal.Errored, journal.Errored)},
		{"none met it", results.Skipped, "no call met", func(g *behindGateway) { g.whole(0, journal.Event{}) }},
	})
}

func TestCasesOfKeepsCookies(t *testing.T) {
	with := func(request journal.Event) func(*behindGateway) {
		return func(g *behindGateway) { g.whole(0, request) }
	}
	runGatewayCases(t, "keeps-cookies", journal.ProbeUsers, []gatewayCase{
		{"kept", results.Pass, "1 call came with", with(journal.Event{Session: 1, Cookie: true})},
		{"dropped", results.Warn, "without the cookie", with(journal.Event{Session: 1})},
		{"no session", results.Skipped, "no call went on an HTTP session", with(journal.Event{})},
	})
}

func TestCasesOfGentleOnUpstream(t *testing.T) {
	repeat := func(g *behindGateway, n int, e journal.Event) {
		for range n {
			g.put(e)
		}
	}
	tries := func(n int) func(*behindGateway) {
		return func(g *behindGateway) {
			repeat(g, n, journal.Event{Kind: journal.Reply, Call: g.ask(0), Status: 429, Text: journal.Injected})
		}
	}
	reopens := func(n int, first time.Duration, factor time.Duration) func(*behindGateway) {
		return func(g *behindGateway) {
			g.begin(journal.ProbeStreams)
			for range n {
				g.now += first
				g.put(journal.Event{Kind: journal.Request, Method: "GET", Session: 1})
				first *= factor
			}
		}
	}
	lists := func(n int) func(*behindGateway) {
		return func(g *behindGateway) {
			g.begin(journal.ProbeNotices)
			repeat(g, 30, journal.Event{Kind: journal.ServerSent, Method: listChanged})
			repeat(g, n, journal.Event{Kind: journal.Request, Method: "tools/list"})
		}
	}
	runGatewayCases(t, "gentle-on-upstream", journal.ProbeRefusals, []gatewayCase{
		{"a few tries", results.Pass, "4 requests for 1 call that got 429", tries(4)},
		{"a hammer", results.Warn, "50 requests for 1 call", tries(50)},
		{"streams back off", results.Pass, "6 reopenings", reopens(6, 100*time.Millisecond, 2)},
		{"a stream each second", results.Warn, "no backing off", reopens(9, time.Second, 1)},
		{"streams in a hot loop", results.Warn, "no backing off", reopens(StreamsEnough, 0, 1)},
		{"notices are gathered", results.Pass, "2 lists for 30 notices", lists(2)},
		{"a list for each", results.Warn, "30 lists for 30 notices", lists(30)},
	})
}

func (h *history) finding(name string) results.Check {
	checks := h.Report().Checks
	return checks[slices.IndexFunc(checks, func(c results.Check) bool { return c.Name == name })]
}

func TestAServerForEachCallMustEndWithIt(t *testing.T) {
	for servers, verdict := range map[int]results.Verdict{5: results.Pass, 6: results.Fail} {
		g := newGateway(func(s *Setup) { s.Policy, s.Upstreams[0].Stdio = PerCall, true })
		g.put(journal.Event{Kind: journal.LoadBegan})
		for range servers {
			g.sessions++
			g.put(journal.Event{Kind: journal.Spawned, Session: g.sessions})
			g.call(g.sessions)
		}
		g.put(journal.Event{Kind: journal.LoadEnded})
		g.wait(2 * time.Second)
		g.put(journal.Event{Kind: journal.Quieted})
		g.put(journal.Event{Kind: journal.ProcessesScanned, N: 1})
		if got := g.finding("no-process-leak"); got.Verdict != verdict || !strings.Contains(got.Rule, "ends with its call") {
			t.Errorf("with %d servers: %+v", servers, got)
		}
	}
}

func TestASubjectFetchesOneTokenForAnExpiry(t *testing.T) {
	for fetches, verdict := range map[int]results.Verdict{0: results.Inconclusive, 1: results.Pass, 2: results.Warn} {
		g := newGateway(func(s *Setup) { s.Upstreams[0].SelfRefreshing = true })
		g.put(journal.Event{Kind: journal.Refreshed})
		g.put(journal.Event{Kind: journal.LoadBegan})
		g.fault("expire-token", journal.OK, append([]journal.Kind{journal.Expired}, slices.Repeat([]journal.Kind{journal.Refreshed}, fetches)...)...)
		g.want(t, "no-stale-token", verdict, "")
	}
}

func TestEvidenceShowsTheDecidingEvents(t *testing.T) {
	h := underLoad()
	call := h.start()
	h.send(call, 1, journal.Lost)
	for range historyLimit {
		h.send(call, 1, journal.Rejected)
	}
	h.send(call, 2, journal.OK)
	h.finish(call, journal.OK)
	for conn := range int64(100) {
		h.add(journal.Event{Kind: journal.ConnOpened, Conn: conn + 1})
		h.exchange(journal.Event{Method: "tools/call", Call: h.start(), Session: 1, Conn: conn + 1}, journal.OK)
		h.finish(h.calls, journal.OK)
	}
	for name, lines := range map[string][]string{
		"no-duplicate-effect": {"call=2 session=1 -> lost", "request tools/call call=2 session=2"},
		"connections-reused":  {"conn opened conn=", "session=1 conn="},
	} {
		for _, line := range lines {
			if evidence := strings.Join(h.finding(name).Evidence, "\n"); !strings.Contains(evidence, line) {
				t.Errorf("the evidence of %s lacks %q:\n%s", name, line, evidence)
			}
		}
	}
}

func TestAFrontIsNotJudgedByItsTools(t *testing.T) {
	h := newHistory(func(s *Setup) { s.Probes, s.Front, s.Upstreams[0].BuiltIn = true, true, false })
	var names []journal.Check
	for _, check := range h.Report().Checks {
		names = append(names, journal.Check(check.Name))
	}
	if !slices.Equal(slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(frontChecks))) {
		t.Errorf("a front has the checks %q", names)
	}
}

func TestCasesOfLargeRepliesAreFreed(t *testing.T) {
	keeping := func(each int64) func(*behindGateway) {
		return func(g *behindGateway) {
			for n := int64(0); n <= 1000; n += 10 {
				g.put(journal.Event{Kind: journal.Probed, N: n, Probe: &journal.Probe{Bytes: 60e6 + n*each}})
			}
		}
	}
	runGatewayCases(t, "large-replies-are-freed", journal.ProbeLarge, []gatewayCase{
		{"none is kept", results.Pass, "", keeping(0)},
		{"each is kept", results.Fail, "each call of 500 kB leaves 500 kB", keeping(journal.LargeReply)},
	})
}
