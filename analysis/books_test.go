package analysis

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func TestATimedArmIsJudgedByHowItsCallsFailed(t *testing.T) {
	figures := func(how journal.Failure, g results.Generator, slowestMS float64) Figures {
		var failed [journal.Failures]int64
		failed[how] = 10
		return Figures{Failed: map[string][journal.Failures]int64{"seldom": failed},
			Arm: results.Arm{Calls: results.Calls{OK: 9990, Failed: 10}, PeakInFlight: 10, Generator: &g,
				Errors: []results.ErrorCount{{Text: "database timed out for order 429", Count: 10}},
				Operations: []results.Operation{{Name: "often", Calls: results.Calls{OK: 9900}},
					{Name: "seldom", Calls: results.Calls{OK: 90, Failed: 10}, Latency: results.Latency{Max: slowestMS}}}}}
	}
	calm, full := results.Generator{}, results.Generator{Limit: "the CPU was full"}
	asIs := func(*Setup) {}
	queued := figures(journal.Late, full, 900)
	queued.Queued = true
	for story, c := range map[string]struct {
		figures Figures
		adjust  func(*Setup)
		want    results.Verdict
		by      results.Causes
	}{
		"one operation fails":             {figures(journal.Declined, calm, 1), asIs, results.Fail, results.Causes{Server: 10}},
		"its errors are asserted":         {figures(journal.Declined, calm, 1), func(s *Setup) { s.ErrorsAsserted = []string{"seldom"} }, results.Pass, results.Causes{Server: 10}},
		"errors on a full CPU":            {figures(journal.Declined, full, 900), func(s *Setup) { s.ChosenLoad = true }, results.Fail, results.Causes{Server: 10}},
		"timeouts":                        {figures(journal.Late, calm, 1), asIs, results.Fail, results.Causes{Server: 10}},
		"lost calls beside quick ones":    {figures(journal.Late, full, 1), asIs, results.Fail, results.Causes{Server: 10}},
		"a queue behind a full CPU":       {figures(journal.Late, full, 900), asIs, results.Inconclusive, results.Causes{Machine: 10}},
		"timeouts in a stall":             {figures(journal.Late, results.Generator{StalledMS: 900}, 1), asIs, results.Inconclusive, results.Causes{Machine: 10}},
		"lost calls beside our own queue": {queued, asIs, results.Fail, results.Causes{Server: 10}},
		"our own queue":                   {figures(journal.Starved, calm, 1), asIs, results.Inconclusive, results.Causes{Machine: 10}},
		"a quota under our load":          {figures(journal.Throttled, calm, 1), func(s *Setup) { s.ChosenLoad = true }, results.Inconclusive, results.Causes{Input: 10}},
		"no known way":                    {figures(journal.Unexplained, calm, 1), asIs, results.Inconclusive, results.Causes{Unknown: 10}},
		"an arm that keeps no state":      {figures(journal.Declined, calm, 1), func(s *Setup) { s.Forgetful = true }, results.Pass, results.Causes{Client: 10}},
		"and has no other arm beside it":  {figures(journal.Declined, calm, 1), func(s *Setup) { s.Forgetful, s.OnlyArm = true, true }, results.Inconclusive, results.Causes{Input: 10}},
		"no call":                         {Figures{}, asIs, results.Skipped, results.Causes{}},
	} {
		setup := Setup{Upstreams: []Upstream{{}}, Timeout: time.Second}
		c.adjust(&setup)
		report, arm := Timed(setup, c.figures), c.figures.Arm
		report.Book(&arm)
		if got := report.Checks[0]; got.Verdict != c.want || arm.Calls.FailedBy != c.by {
			t.Errorf("%s: got %s (%s) and %+v, want %s and %+v", story, got.Verdict, got.Summary, arm.Calls.FailedBy, c.want, c.by)
		}
	}
	builtIn := Setup{Upstreams: []Upstream{{BuiltIn: true}}, Timeout: time.Second}
	if report := Timed(builtIn, figures(journal.Declined, calm, 1)); report.Checks != nil || report.Doubt != "" {
		t.Errorf("the built-in server was judged: %+v", report)
	}
	if report := Timed(builtIn, figures(journal.Late, calm, 1)); !strings.Contains(report.Doubt, "this machine") {
		t.Errorf("timeouts of the built-in server leave no doubt: %+v", report)
	}
}

func TestOnlyPlainWordsTellOfALimit(t *testing.T) {
	for words, want := range map[string]journal.Failure{
		"order 429 not found": journal.Declined, "database timed out": journal.Declined, "no such quotation": journal.Declined,
		"SQLITE_BUSY": journal.Declined, "too many open files": journal.Declined, "Another render is in progress": journal.Throttled,
		"Rate limit exceeded": journal.Throttled, "API error: 402 Payment Required": journal.Throttled, "failed with status code 429": journal.Throttled,
	} {
		if got := journal.Refusal(0, words); got != want {
			t.Errorf("%q is %d, want %d", words, got, want)
		}
	}
}

// refuse is a call to a server that is gone.
func (h *history) refuse() {
	call := h.start()
	h.add(journal.Event{Kind: journal.ConnRefused})
	h.finish(call, journal.Broken)
}

func TestAServerThatStopsForGoodFailsHoweverFewCallsItCosts(t *testing.T) {
	for comesBack, want := range map[bool]results.Verdict{false: results.Fail, true: results.Pass} {
		h := underLoad(ofUser)
		for range 999 {
			h.call(1)
		}
		for range 5 {
			h.refuse()
			h.wait(time.Second)
		}
		words := "stopped serving 4.00 s into the load, after 1,000 successful calls"
		if comesBack {
			h.call(1)
			words = "1,001 of 1,006 calls succeeded; failed: 5 by the server"
		}
		h.end()
		h.want(t, "server-answers", want, words)
	}
}

func TestAStallTakesBackTheTimeoutsThatWereBookedInIt(t *testing.T) {
	h := underLoad(ofUser)
	request := h.begin()
	h.wait(2 * time.Second)
	h.finish(request.Call, journal.TimedOut)
	h.wait(5 * time.Second)
	h.want(t, "server-answers", results.Fail, "1 of 2 calls failed")
	h.add(journal.Event{Kind: journal.Stalled, N: int64(7 * time.Second)})
	h.want(t, "server-answers", results.Inconclusive, "this machine")
}

// recorder makes a history whose events can then be dropped and reordered.
type recorder struct {
	*rand.Rand
	events []journal.Event
	now    time.Duration
	calls  results.Calls
	faults int64
}

func (r *recorder) add(after time.Duration, e journal.Event) {
	r.now += after
	e.At = r.now
	r.events = append(r.events, e)
}

// call ends in one of the ways that calls do, and in the first, success, unless it is to go wrong.
func (r *recorder) call(wrong bool) {
	r.calls.Scheduled++
	id, ms := r.calls.Scheduled, time.Millisecond
	wire := journal.Event{Kind: journal.Request, Method: "tools/call", Call: id, Session: 1, RPC: uint32(id)}
	reply := func(outcome journal.Outcome, status int) {
		r.add(ms, wire)
		wire.Kind, wire.Outcome, wire.Status = journal.Reply, outcome, status
		r.add(ms, wire)
	}
	r.add(ms, journal.Event{Kind: journal.CallStarted, Call: id, Method: []string{"a", "b"}[r.IntN(2)]})
	ended, way := journal.Event{Kind: journal.CallEnded, Call: id, Outcome: journal.Broken}, 0
	if wrong {
		way = 1 + r.IntN(8)
	}
	switch way {
	case 0:
		reply(journal.OK, 200)
		ended.Outcome = journal.OK
	case 1:
		reply(journal.Errored, []int{200, 401, 429, 500}[r.IntN(4)])
		ended.Outcome = journal.Errored
	case 2:
		reply(journal.Lost, 0)
	case 3:
		r.add(ms, journal.Event{Kind: journal.ConnRefused})
	case 4:
		ended.Outcome = journal.Cancelled
	case 5, 6:
		r.add(time.Duration(r.IntN(2))*1900*ms, wire)
		r.now += 2 * time.Second
		ended.Outcome = journal.TimedOut
		if way == 6 {
			defer r.add(ms, journal.Event{Kind: journal.Stalled, N: int64(3 * time.Second)})
		}
	case 7:
		r.faults++
		fault := journal.Event{Kind: journal.FaultBegan, Fault: "reset", Effects: journal.Disrupts, N: r.faults}
		r.add(ms, fault)
		reply(journal.Lost, 0)
		fault.Kind, fault.Outcome = journal.FaultEnded, journal.OK
		r.add(ms, fault)
	}
	r.add(ms, ended)
	switch ended.Outcome {
	case journal.OK:
		r.calls.OK++
	case journal.Cancelled:
		r.calls.Cancelled++
	default:
		r.calls.Failed++
	}
}

// spoil loses some of what the tap saw, and lets neighbours of the driver's and the tap's change places.
func (r *recorder) spoil() {
	onWire := func(e journal.Event) bool { return e.Kind == journal.Request || e.Kind == journal.Reply }
	lost := r.Float64() * float64(r.IntN(2)) / 4
	r.events = slices.DeleteFunc(r.events, func(e journal.Event) bool { return onWire(e) && r.Float64() < lost })
	for i := range len(r.events) - 1 {
		if a, b := &r.events[i], &r.events[i+1]; onWire(*a) != onWire(*b) && r.IntN(20) == 0 {
			*a, *b = *b, *a
			a.At, b.At = b.At, a.At
		}
	}
}

func TestTheBooksBalanceInAnyHistory(t *testing.T) {
	seen := map[results.Verdict]int{}
	for seed := range uint64(300) {
		r := &recorder{Rand: rand.New(rand.NewPCG(seed, 1))}
		setup := Setup{Upstreams: []Upstream{{BuiltIn: seed%3 == 0}}, Policy: Shared, Users: 1, Timeout: 2 * time.Second,
			RecoverWithin: time.Second, IdleTTL: time.Minute, ChosenLoad: r.IntN(2) == 0, MadeUpArgs: r.IntN(2) == 0}
		r.add(0, journal.Event{Kind: journal.LoadBegan})
		share := []float64{0, 0.005, 0.02, 0.3}[r.IntN(4)]
		for range 200 {
			r.call(r.Float64() < share)
		}
		r.spoil()
		r.add(time.Second, journal.Event{Kind: journal.LoadEnded})
		r.add(time.Second, journal.Event{Kind: journal.ArmEnded, Outcome: journal.OK})
		judge := NewJudge(setup)
		for _, e := range r.events {
			judge.Observe(e)
		}
		report := judge.Report()
		// These histories hold no handshake or resources for the other checks.
		kept := func(c results.Check) bool {
			return c.Name == "server-answers" || c.Name == "no-needless-failure" || c.Name == "every-call-ends" && c.Verdict == results.Fail
		}
		arm := results.Arm{Name: "chaos", Calls: r.calls, Checks: slices.DeleteFunc(report.Checks, func(c results.Check) bool { return !kept(c) })}
		report.Book(&arm)
		by := arm.Calls.FailedBy
		if by.Sum() != r.calls.Failed {
			t.Fatalf("seed %d: %d calls failed, and the causes are %+v", seed, r.calls.Failed, by)
		}
		result := &results.Result{Arms: []results.Arm{arm}}
		result.Decide()
		seen[result.Verdict]++
		var screen bytes.Buffer
		if err := results.Screen(&screen, result, false); err != nil {
			t.Fatal(err)
		}
		last := screen.String()[strings.LastIndex(screen.String(), "\n\n")+2:]
		if !strings.HasPrefix(last, strings.ToUpper(string(result.Verdict))) {
			t.Errorf("seed %d: the run is %s, and its last line is %q", seed, result.Verdict, last)
		}
		if result.Verdict != results.Pass {
			continue
		}
		unexplained := by.Machine + by.Input + by.Unknown + by.Client
		if usersServer(setup) {
			unexplained += by.Server
			counts := fmt.Sprintf("%s of %s succeeded", text.Number(r.calls.OK), text.Count(r.calls.OK+r.calls.Failed, "call"))
			if summary := result.Arms[0].Checks[0].Summary; !strings.HasPrefix(summary, counts) {
				t.Errorf("seed %d: the arm has %s, and the summary is %q", seed, counts, summary)
			}
		}
		if unexplained*100 > r.calls.OK+r.calls.Failed {
			t.Errorf("seed %d: it passes with %+v: %s", seed, by, last)
		}
	}
	if len(seen) != 3 {
		t.Errorf("the histories gave only %v", seen)
	}
}
