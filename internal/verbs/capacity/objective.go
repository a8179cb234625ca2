package capacity

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/results"
)

// usualErrors is added to an SLO that does not bound errors, or a server could hold it by refusing calls.
const usualErrors = "errors<1%"

// objective is an SLO.
type objective struct {
	// each must hold in every trial, and whole is about the answer: its throughput, and recovery at it.
	each, whole []analysis.Assertion
	// implied is empty if the SLO bounds errors itself.
	implied []analysis.Assertion
}

func about(metric string) func(analysis.Assertion) bool {
	return func(a analysis.Assertion) bool { return a.Metric() == metric }
}

// parseObjective leaves out what names another arm. Recovery is measured in an arm of its own, whichever it names.
func parseObjective(slo []string, arm string) (o objective, err error) {
	for _, expr := range slo {
		a, err := analysis.ParseAssertion(expr)
		switch {
		case err != nil:
			return o, err
		case a.Arm() != "" && a.Arm() != arm && !about("recovery")(a):
		case about("throughput")(a) || about("recovery")(a):
			o.whole = append(o.whole, a)
		default:
			o.each = append(o.each, a)
		}
	}
	if !slices.ContainsFunc(o.each, func(a analysis.Assertion) bool { return about("errors")(a) && a.Operation() == "" }) {
		o.implied = make([]analysis.Assertion, 1)
		o.implied[0], err = analysis.ParseAssertion(usualErrors)
	}
	return o, err
}

// needs is the calls that a trial like this one must make for the SLO to be judged.
func (o objective) needs(like results.Arm) (calls int64) {
	for _, a := range o.each {
		calls = max(calls, a.Needs(like))
	}
	return calls
}

// bounds are those on the latency of all calls, in milliseconds.
func (o objective) bounds() map[string]float64 {
	bounds := map[string]float64{}
	for _, a := range o.each {
		if about("latency")(a) && a.Operation() == "" {
			bounds[a.String()] = a.Bound()
		}
	}
	return bounds
}

// patience is the longest that any part of the SLO lets something take.
func (o objective) patience() (longest time.Duration) {
	for _, a := range o.each {
		if about("latency")(a) {
			longest = max(longest, time.Duration(a.Bound()*float64(time.Millisecond)))
		}
	}
	return longest
}

// errorShare is the largest share of failures that any part of the SLO allows.
func (o objective) errorShare() (share float64) {
	for _, a := range o.each {
		if about("errors")(a) {
			share = max(share, a.Bound()/100)
		}
	}
	return share
}

// unjudged says what a trial had too few calls for, or returns "".
func (o objective) unjudged(arm results.Arm) string {
	for _, a := range o.each {
		if check := a.Judge(arm); check.Verdict == results.Inconclusive {
			return check.Summary
		}
	}
	return ""
}

func (o objective) boundsRecovery() bool { return slices.ContainsFunc(o.whole, about("recovery")) }

// broken says how a trial broke the SLO, or returns "". If this machine may be the cause, excuse
// says so: the load has still not held, but that is not the server's limit.
func (o objective) broken(arm results.Arm) (how, excuse string) {
	for _, a := range slices.Concat(o.implied, o.each) {
		// A trial too short for a percentile is held to its slowest call.
		for i, trial := range []results.Arm{arm, withSamplesEnough(arm)} {
			plain := a.Judge(withoutExcuses(trial))
			if plain.Verdict != results.Fail {
				continue
			}
			words := strings.TrimPrefix(plain.Summary, "in "+arm.Name+", ") + ", against " + a.String()
			if i > 0 {
				words = "its slowest call breaks " + a.String()
			}
			check := a.Judge(trial)
			if check.Verdict == results.Fail {
				return words, ""
			}
			if how == "" {
				how, excuse = words, strings.TrimPrefix(check.Summary, plain.Summary+", but ")
			}
		}
	}
	return how, excuse
}

func withoutExcuses(arm results.Arm) results.Arm {
	arm.Generator, arm.Calls.FailedBy.Machine = nil, 0
	arm.Operations = slices.Clone(arm.Operations)
	for i := range arm.Operations {
		arm.Operations[i].Calls.FailedBy.Machine = 0
	}
	return arm
}

func withSamplesEnough(arm results.Arm) results.Arm {
	raise := func(l *results.Latency) { l.Samples = min(l.Samples, 1) * math.MaxInt64 }
	raise(&arm.Latency)
	arm.Operations = slices.Clone(arm.Operations)
	for i := range arm.Operations {
		raise(&arm.Operations[i].Latency)
	}
	if arm.Journeys != nil {
		arm.Journeys = &results.Journeys{ByName: slices.Clone(arm.Journeys.ByName)}
		for i := range arm.Journeys.ByName {
			raise(&arm.Journeys.ByName[i].Duration)
		}
	}
	return arm
}

// judge takes the arm at the highest rate, which is only a lower bound if the server's limit was not reached.
func (o objective) judge(arm results.Arm, faults []results.Fault, lowerBound bool) (checks []results.Check) {
	arm.Faults = faults
	for _, a := range slices.Concat(o.each, o.whole) {
		check := a.Judge(arm)
		if lowerBound && check.Verdict == results.Fail && about("throughput")(a) && strings.Contains(a.String(), ">") {
			check.Verdict, check.Summary = results.Inconclusive, check.Summary+", but the server's own limit was not reached"
		}
		checks = append(checks, check)
	}
	return checks
}
