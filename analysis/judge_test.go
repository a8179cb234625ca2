package analysis

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

func TestNothingPassesOnAnEmptyHistory(t *testing.T) {
	setups := map[string]func(*Setup){
		"http":        func(*Setup) {},
		"stdio":       func(s *Setup) { s.Upstreams[0].Stdio = true },
		"foreign":     func(s *Setup) { s.Foreign = true },
		"per-call":    func(s *Setup) { s.Policy = PerCall },
		"subscribers": func(s *Setup) { s.Subscribers = 2 },
	}
	for name, setup := range setups {
		idle := newHistory(setup)
		idle.add(journal.Event{Kind: journal.LoadBegan})
		idle.end()
		for _, h := range []*history{newHistory(setup), idle} {
			for _, check := range h.Report().Checks {
				if check.Verdict != results.Skipped && check.Verdict != results.Inconclusive || check.Summary == "" {
					t.Errorf("%s: %s is %s, %q", name, check.Name, check.Verdict, check.Summary)
				}
			}
			h.want(t, "no-needless-failure", results.Inconclusive, "no call was made")
		}
	}
}

func TestAnInterruptedArmNeitherPassesNorFailsOnWhatItNeverSaw(t *testing.T) {
	h := underLoad(func(s *Setup) { s.Subscribers, s.CanRace = 1, true })
	h.add(journal.Event{Kind: journal.Descriptors, Text: journal.Baseline, N: 7})
	h.add(journal.Event{Kind: journal.Updated, N: 1})
	h.fault("kill", journal.OK, journal.SessionsLost)
	h.fault("upgrade", journal.OK, journal.SessionsLost, journal.Upgraded)
	h.fault("rotate-token", journal.OK)
	h.add(journal.Event{Kind: journal.LoadEnded})
	h.add(journal.Event{Kind: journal.ArmEnded, Outcome: journal.Cancelled})
	for _, name := range []string{"one-initialize-per-restart", "recovers", "every-call-ends", "no-goroutine-leak", "no-process-leak",
		"no-fd-leak", "no-session-leak", "connections-reused", "no-duplicate-effect", "no-stale-token", "subscriptions-survive", "fresh-catalogue"} {
		h.want(t, name, results.Inconclusive, "")
	}
}

func TestAnOpenSessionIsALeakOnlyOnceTheClientHasClosed(t *testing.T) {
	interrupted, finished := underLoad(), underLoad()
	interrupted.add(journal.Event{Kind: journal.LoadEnded})
	interrupted.add(journal.Event{Kind: journal.ArmEnded, Outcome: journal.Cancelled})
	interrupted.want(t, "no-session-leak", results.Inconclusive, "after the client closes")
	finished.end()
	finished.want(t, "no-session-leak", results.Fail, "never deleted")
}

func TestAMissedFaultIsInconclusive(t *testing.T) {
	for fault, checks := range map[string][]string{
		"kill":           {"one-initialize-per-restart", "every-call-ends", "no-duplicate-effect"},
		"expire-session": {"one-initialize-per-restart"},
		"rotate-token":   {"no-stale-token"},
		"cancel":         {"cancel-isolated"},
		"upgrade":        {"fresh-catalogue"},
		"shutdown":       {"drains-on-shutdown"},
		"latency":        nil,
	} {
		t.Run(fault, func(t *testing.T) {
			h := underLoad()
			h.fault(fault, journal.Missed)
			h.call(1)
			h.end()
			for _, name := range append(checks, "recovers") {
				h.want(t, name, results.Inconclusive, "missed")
			}
			if faults := h.Report().Faults; len(faults) != 1 || !faults[0].Missed {
				t.Errorf("the faults are reported as %+v", faults)
			}
		})
	}
}

func TestAFaultThatLandsDoesNotHideOneThatMissed(t *testing.T) {
	h := underLoad()
	h.fault("restart", journal.Missed)
	h.restart()
	h.call(h.handshake())
	h.end()
	h.want(t, "recovers", results.Inconclusive, "missed")
}

func TestAStarvedMachineTurnsSlownessIntoDoubt(t *testing.T) {
	for stall, verdict := range map[time.Duration]results.Verdict{100 * time.Millisecond: results.Fail, time.Second: results.Inconclusive} {
		h := underLoad()
		call := h.start()
		h.send(call, 1, journal.Lost)
		h.wait(2 * time.Second)
		h.add(journal.Event{Kind: journal.Stalled, N: int64(stall)})
		h.finish(call, journal.TimedOut)
		h.handshake()
		h.end()
		h.want(t, "every-call-ends", verdict, "until its timeout")
		h.want(t, oneInitializeName, results.Fail, unaccounted)
	}
}

func TestAMachineStarvedForMostOfTheRunConvictsNobodyOfSlowness(t *testing.T) {
	for stall, verdict := range map[time.Duration]results.Verdict{4 * time.Second: results.Fail, 9 * time.Second: results.Inconclusive} {
		h := underLoad()
		h.wait(10 * time.Second)
		h.add(journal.Event{Kind: journal.Stalled, N: int64(stall)})
		call := h.start()
		h.send(call, 1, journal.Lost)
		h.wait(2 * time.Second)
		h.finish(call, journal.TimedOut)
		h.handshake()
		h.end()
		h.want(t, "every-call-ends", verdict, "until its timeout")
		h.want(t, oneInitializeName, results.Fail, unaccounted)
	}
}

func TestACallThatNeverReturnsIsNotBlamedOnAStarvedDriver(t *testing.T) {
	for stall, verdict := range map[time.Duration]results.Verdict{4 * time.Second: results.Fail, 25 * time.Second: results.Inconclusive} {
		h := underLoad()
		h.start()
		h.wait(30 * time.Second)
		h.add(journal.Event{Kind: journal.Stalled, N: int64(stall)})
		h.end()
		h.want(t, "every-call-ends", verdict, "never returned")
	}
}

func TestAReplyThatComesAtTheTimeoutIsNoFailureToDrain(t *testing.T) {
	for early, verdict := range map[time.Duration]results.Verdict{0: results.Inconclusive, 1500 * time.Millisecond: results.Fail} {
		h := underLoad()
		call := h.start()
		request := journal.Event{Kind: journal.Request, Method: "tools/call", Call: call, Session: 1, RPC: uint32(call)}
		h.add(request)
		h.fault("shutdown", journal.OK, journal.ShutdownBegan)
		h.wait(2*time.Second - early)
		request.Kind, request.Outcome = journal.Reply, journal.OK
		h.add(request)
		h.wait(early)
		h.finish(call, journal.TimedOut)
		h.end()
		h.want(t, "drains-on-shutdown", verdict, "at the shutdown")
	}
}

func TestAServerThatItsClientIsDoneWithDidNotCrash(t *testing.T) {
	for name, c := range map[string]struct {
		before  journal.Kind
		crashed bool
	}{"in use": {journal.Noise, true}, "replaced": {journal.Reconfigured, false}, "after the load": {journal.LoadEnded, false}} {
		h := underLoad(func(s *Setup) { s.Upstreams[0].Stdio = true })
		h.add(journal.Event{Kind: c.before})
		h.add(journal.Event{Kind: journal.SessionEnded, Session: 1, Outcome: journal.Lost})
		h.end()
		if got := fmt.Sprint(h.Report().Checks); strings.Contains(got, "ended unasked") != c.crashed {
			t.Errorf("%s: want a crash %t, got %s", name, c.crashed, got)
		}
	}
}

func TestMemoryDoesNotGrowWithCalls(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			h := underLoad(func(s *Setup) { s.Foreign = seed == 2 })
			churn(h, random, 8_000)
			early := retained(h.Judge)
			churn(h, random, 40_000)
			if late := retained(h.Judge); late > early+early/2 {
				t.Errorf("the judge held %d values after 8,000 calls, and %d after 48,000", early, late)
			}
		})
	}
}

// churn makes calls that end in every way, on sessions that come and go.
func churn(h *history, random *rand.Rand, calls int) {
	for range calls {
		call := h.start()
		switch random.IntN(8) {
		case 0:
			h.send(call, h.sessions, journal.Errored)
			h.finish(call, journal.Errored)
		case 1:
			h.send(call, h.sessions, journal.Lost)
			h.finish(call, journal.Broken)
		case 2:
			h.add(journal.Event{Kind: journal.Request, Method: "tools/call", Call: call, Session: h.sessions, RPC: uint32(call)})
			h.add(journal.Event{Kind: journal.CallCancelled, Call: call})
			h.finish(call, journal.Cancelled)
			if random.IntN(2) == 0 {
				h.exchange(journal.Event{Method: cancelled, Session: h.sessions, RPC: uint32(call)}, journal.OK)
			}
		case 3:
			h.send(call, h.sessions, journal.Stale)
			h.send(call, h.handshake(), journal.OK)
			h.finish(call, journal.OK)
		default:
			h.send(call, h.sessions, journal.OK)
			h.finish(call, journal.OK)
		}
	}
	h.wait(time.Second)
}

// retained counts the values that can be reached from v. Unlike the heap's size, that is exact.
func retained(v any) int {
	seen := map[uintptr]bool{}
	var count func(reflect.Value) int
	count = func(v reflect.Value) int {
		n := 1
		switch v.Kind() {
		case reflect.Pointer:
			if !v.IsNil() && !seen[v.Pointer()] {
				seen[v.Pointer()] = true
				n += count(v.Elem())
			}
		case reflect.Interface:
			n += count(v.Elem())
		case reflect.Struct:
			for i := range v.NumField() {
				n += count(v.Field(i))
			}
		case reflect.Slice:
			for i := range v.Len() {
				n += count(v.Index(i))
			}
		case reflect.Map:
			for entries := v.MapRange(); entries.Next(); {
				n += count(entries.Key()) + count(entries.Value())
			}
		}
		return n
	}
	return count(reflect.ValueOf(v))
}
