package capacity

import (
	"math"
	"slices"
	"strings"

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
	return func(a analysis.Assertion) bool { return strings.HasPrefix(a.String(), metric) }
}

func parseObjective(slo []string) (o objective, err error) {
	for _, expr := range slo {
		a, err := analysis.ParseAssertion(expr)
		switch {
		case err != nil:
			return o, err
		case about("throughput")(a) || about("recovery")(a):
			o.whole = append(o.whole, a)
		default:
			o.each = append(o.each, a)
		}
	}
	if !slices.ContainsFunc(o.each, about("errors")) {
		o.implied = make([]analysis.Assertion, 1)
		o.implied[0], err = analysis.ParseAssertion(usualErrors)
	}
	return o, err
}

func (o objective) boundsRecovery() bool { return slices.ContainsFunc(o.whole, about("recovery")) }

// broken says how a trial broke the SLO, or returns "".
func (o objective) broken(arm results.Arm) string {
	for _, a := range slices.Concat(o.implied, o.each) {
		check := a.Judge(arm)
		if check.Verdict == results.Fail {
			return check.Summary
		}
		// A trial too short for a percentile is held to its slowest call.
		generous := arm
		if generous.Latency.Samples = math.MaxInt64; arm.Calls.OK > 0 && a.Judge(generous).Verdict == results.Fail {
			return "its slowest call breaks " + a.String()
		}
	}
	return ""
}

// judge takes the arm at the highest rate, which is only a lower bound if the server's limit was not reached.
func (o objective) judge(arm results.Arm, faults []results.Fault, lowerBound bool) (checks []results.Check) {
	arm.Faults = faults
	for _, a := range slices.Concat(o.each, o.whole) {
		check := a.Judge(arm)
		if lowerBound && check.Verdict == results.Fail && about("throughput>")(a) {
			check.Verdict, check.Summary = results.Inconclusive, check.Summary+", but the server's own limit was not reached"
		}
		checks = append(checks, check)
	}
	return checks
}
