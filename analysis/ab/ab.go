// Package ab tells whether a head build is slower than a base build.
//
// Each metric gets an interval on its change. It fails when the whole interval
// is worse than the margin, passes when none of it is, and is otherwise
// inconclusive. Getting faster never fails.
package ab

import (
	"fmt"
	"math"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

const (
	// confidence holds for all the intervals of one comparison together.
	confidence = 0.95
	// errorMargin is the tolerated rise in the share of calls that fail.
	errorMargin = 0.005
	// tailSlack is how many margins p99's interval may reach and still pass, if
	// its estimate is within one. A tail is too noisy to be pinned like a median.
	tailSlack = 5
)

type metric int

const (
	p50 metric = iota
	p99
	throughput
	errorShare
	metrics
)

func (m metric) String() string { return [...]string{"p50", "p99", "throughput", "errors"}[m] }
func (m metric) unit() string   { return [...]string{"ms", "ms", "calls/s", "share"}[m] }

// Outcome is a comparison, with a check for each of its metrics.
type Outcome struct {
	Comparison results.Comparison
	Checks     []results.Check
}

// Verdict is the worst of the metrics' verdicts.
func (o Outcome) Verdict() results.Verdict {
	has := func(v results.Verdict) bool {
		return slices.ContainsFunc(o.Checks, func(c results.Check) bool { return c.Verdict == v })
	}
	switch {
	case has(results.Fail):
		return results.Fail
	case has(results.Inconclusive) || len(o.Checks) == 0:
		return results.Inconclusive
	}
	return results.Pass
}

// estimate is one metric's change: a log ratio, or for errors a difference of shares.
type estimate struct {
	metric            metric
	base, head        float64
	change, low, high float64
	// lacks says why there is no interval.
	lacks string
	// overall is the change over all calls together, which sees rare stalls
	// that a robust estimate discards. It can only withhold a pass.
	overall float64
}

// fraction turns a change into the form that results have.
func (m metric) fraction(change float64) float64 {
	if m == errorShare {
		return change
	}
	return math.Expm1(change)
}

// slowdown is a change as a fraction that is positive when head is worse.
func (m metric) slowdown(change float64) float64 {
	if m == throughput {
		return -m.fraction(change)
	}
	return m.fraction(change)
}

func (m metric) change(base, head float64) float64 {
	switch {
	case m == errorShare:
		return head - base
	case base <= 0 || head <= 0:
		return 0
	}
	return math.Log(head / base)
}

func (m metric) wordValue(v float64) string {
	switch m {
	case throughput:
		return text.Figure(v) + " calls/s"
	case errorShare:
		return text.Figure(100*v) + "%"
	}
	return text.Millis(v)
}

func (m metric) wordChange(change float64) string {
	if m == errorShare {
		return fmt.Sprintf("%+.2f pt", 100*change)
	}
	return fmt.Sprintf("%+.1f%%", 100*m.fraction(change))
}

func (o *Outcome) add(e estimate) {
	m := e.metric
	difference := results.Difference{Metric: m.String(), Unit: m.unit(), Base: e.base, Head: e.head, Change: m.fraction(e.change)}
	check := results.Check{
		Name:    "no-worse-" + m.String(),
		Verdict: results.Inconclusive,
		Summary: fmt.Sprintf("%s to %s, %s", m.wordValue(e.base), m.wordValue(e.head), m.wordChange(e.change)),
	}
	margin, reach := o.Comparison.Margin, o.Comparison.Margin
	check.Rule = fmt.Sprintf("head's %s is at most %.4g%% worse than base's", m, 100*margin)
	switch m {
	case p99:
		reach *= tailSlack
		check.Rule += fmt.Sprintf(", and surely less than %.4g%%", 100*reach)
	case errorShare:
		margin, reach = errorMargin, errorMargin
		check.Rule = fmt.Sprintf("head's share of failed and shed calls is at most %g points above base's", 100*margin)
	}

	if e.lacks != "" {
		check.Summary += "; " + e.lacks
	} else {
		difference.Low, difference.High = new(m.fraction(e.low)), new(m.fraction(e.high))
		check.Summary += fmt.Sprintf(" (%s to %s)", m.wordChange(e.low), m.wordChange(e.high))
		one, other := m.slowdown(e.low), m.slowdown(e.high)
		switch {
		case min(one, other) > margin:
			check.Verdict = results.Fail
		case max(one, other) > reach || m.slowdown(e.change) > margin:
			check.Summary += "; the interval spans the margin"
		case m.slowdown(e.overall) > reach:
			check.Summary += fmt.Sprintf(", but %s over all calls together", m.wordChange(e.overall))
		default:
			check.Verdict = results.Pass
		}
	}
	difference.Verdict = check.Verdict
	o.Comparison.Metrics = append(o.Comparison.Metrics, difference)
	o.Checks = append(o.Checks, check)
}

// unseen is the largest share of errors that so many calls could all have missed.
func unseen(calls int64, alpha float64) float64 { return min(1, -math.Log(alpha/2)/float64(calls)) }

func median(values []float64) float64 {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
