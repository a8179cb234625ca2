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
	"strings"
	"sync"
	"time"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

const (
	// confidence holds for all the intervals of one comparison together.
	confidence = 0.95
	// errorMargin is the tolerated rise in the share of calls that fail.
	errorMargin = 0.005
	// slack is how many margins the interval of a loosely held metric may reach and still pass.
	slack = 5
	// resolution is that of a histogram: samples that seem to agree better only hide their spread.
	resolution = 0.001
)

// metric is named as in results.
type metric string

const (
	p50        metric = "p50"
	p99        metric = "p99"
	throughput metric = "throughput"
	errorShare metric = "errors"
	cpu        metric = "cpu"
	parallel   metric = "parallel-throughput"
)

func (m metric) isRate() bool { return m == throughput || m == parallel }

func (m metric) unit() string {
	switch {
	case m.isRate():
		return "calls/s"
	case m == errorShare:
		return "share"
	}
	return "ms"
}

// Outcome is a comparison, with a check for each of its metrics.
type Outcome struct {
	Comparison results.Comparison
	Checks     []results.Check
	// Needs is about how long a live comparison would take to settle the metrics in
	// doubt. It is 0 if there are none, or if more time is unlikely to help.
	Needs time.Duration
}

// Verdict is the worst of the metrics' verdicts. With none that could be judged, it is in doubt.
func (o Outcome) Verdict() results.Verdict {
	worst := results.Check{Verdict: results.Skipped}
	for _, check := range o.Checks {
		worst = results.Worse(worst, check)
	}
	if worst.Verdict == results.Skipped {
		return results.Inconclusive
	}
	return worst.Verdict
}

// FailsNarrowly is true of a failure by so little that an unlucky process could be its cause.
func (o Outcome) FailsNarrowly() bool {
	plain := func(d results.Difference) bool {
		return d.Verdict == results.Fail && (d.Unit == errorShare.unit() || math.Abs(d.Change) > slack*o.Comparison.Margin)
	}
	return o.Verdict() == results.Fail && !slices.ContainsFunc(o.Comparison.Metrics, plain)
}

// estimate is one metric on both sides.
type estimate struct {
	metric metric
	// operation is empty for all calls together.
	operation  string
	base, head float64
	// better and worse are how far the interval reaches each way from the change.
	better, worse float64
	// lacks says why there is no interval.
	lacks string
	// loose marks a metric that is too noisy to be pinned within the margin.
	loose bool
	// clean is how many calls head made, if none of them failed.
	clean int64
}

// slowdown is positive when head is worse. It is a log ratio, or for errors a difference of shares.
func (m metric) slowdown(base, head float64) float64 {
	switch {
	case m == errorShare:
		return head - base
	case base <= 0 || head <= 0:
		return 0
	case m.isRate():
		return math.Log(base / head)
	}
	return math.Log(head / base)
}

// fraction turns a slowdown into the change that results have.
func (m metric) fraction(slowdown float64) float64 {
	switch {
	case m == errorShare:
		return max(-1, min(slowdown, 1))
	case m.isRate():
		slowdown = -slowdown
	}
	// The bound keeps an interval finite, which JSON needs.
	return math.Expm1(min(slowdown, 50))
}

// allowed is the slowdown that so many margins come to.
func (m metric) allowed(margins, margin float64) float64 {
	switch {
	case m == errorShare:
		return margins * errorMargin
	case m.isRate():
		return -math.Log1p(-min(margins*margin, 1))
	}
	return math.Log1p(margins * margin)
}

func (m metric) wordValue(v float64) string {
	switch {
	case m.isRate():
		return text.Figure(v) + " calls/s"
	case m == errorShare:
		return text.Figure(100*v) + "%"
	}
	return text.Millis(v)
}

func (m metric) wordChange(fraction float64) string {
	if m == errorShare {
		return fmt.Sprintf("%+.2f pt", 100*fraction)
	}
	return fmt.Sprintf("%+.1f%%", 100*fraction)
}

func (e estimate) name() string {
	if e.operation == "" {
		return string(e.metric)
	}
	return e.operation + "." + string(e.metric)
}

func (e estimate) slowdown() float64 { return e.metric.slowdown(e.base, e.head) }

// reach is the slowdown that the interval must stay within for a pass.
func (e estimate) reach(margin float64) float64 {
	if e.loose {
		return e.metric.allowed(slack, margin)
	}
	return e.metric.allowed(1, margin)
}

// judge gives a loose metric the benefit of the doubt only if lenient: its
// estimate may then be beyond the margin, as long as noise alone can explain it.
func (e estimate) judge(margin float64, lenient bool) results.Verdict {
	slower, allowed := e.slowdown(), e.metric.allowed(1, margin)
	switch {
	case e.clean > 0:
		return results.Pass
	case e.lacks != "":
		return results.Inconclusive
	case slower-e.better > allowed:
		return results.Fail
	case slower+e.worse <= e.reach(margin) && (slower <= allowed || lenient && slower <= e.worse):
		return results.Pass
	}
	return results.Inconclusive
}

func (e estimate) rule(margin float64) string {
	what, limit := e.name(), func(margins float64) string { return fmt.Sprintf("%.4g%% worse than", 100*margins*margin) }
	if e.metric == errorShare {
		what, limit = "share of "+e.name(), func(margins float64) string { return fmt.Sprintf("%.4g points above", 100*margins*errorMargin) }
	}
	if e.loose {
		return fmt.Sprintf("head's %s does not show as more than %s base's, and is surely less than %s it", what, limit(1), limit(slack))
	}
	return fmt.Sprintf("head's %s is at most %s base's", what, limit(1))
}

// add words the estimate. The change is always that of the two figures beside it.
func (o *Outcome) add(e estimate, verdict results.Verdict, remark string) {
	m, slower := e.metric, e.slowdown()
	d := results.Difference{Metric: e.name(), Unit: m.unit(), Base: e.base, Head: e.head, Change: m.fraction(slower), Verdict: verdict}
	summary := fmt.Sprintf("%s to %s, %s", m.wordValue(e.base), m.wordValue(e.head), m.wordChange(d.Change))
	switch {
	case e.clean > 0:
		summary += "; none of head's " + text.Count(e.clean, "call") + " failed"
	case e.lacks != "" && m != errorShare && min(e.base, e.head) <= 0:
		summary = e.lacks
	case e.lacks != "":
		summary += "; " + e.lacks
	default:
		one, other := m.fraction(slower-e.better), m.fraction(slower+e.worse)
		d.Low, d.High = new(min(one, other)), new(max(one, other))
		summary += fmt.Sprintf(" (%s to %s)", m.wordChange(*d.Low), m.wordChange(*d.High))
		if verdict == results.Inconclusive {
			summary += "; the interval spans the margin"
		} else if verdict == results.Pass && slower+e.worse > m.allowed(1, o.Comparison.Margin) {
			summary += "; held loosely, to " + strings.TrimPrefix(m.wordChange(math.Abs(m.fraction(e.reach(o.Comparison.Margin)))), "+")
		}
	}
	o.Comparison.Metrics = append(o.Comparison.Metrics, d)
	o.Checks = append(o.Checks, results.Check{Name: "no-worse-" + e.name(), Verdict: verdict, Summary: summary + remark, Rule: e.rule(o.Comparison.Margin)})
}

// unseen is the largest share of errors that so many calls could all have missed. alpha is one-sided, as in studentT.
func unseen(calls int64, alpha float64) float64 { return min(1, -math.Log(alpha)/float64(calls)) }

// quantiles remembers studentT's answers, which take long to find and which every metric asks for again.
var quantiles sync.Map

func studentT(freedom, alpha float64) float64 {
	t, known := quantiles.Load([2]float64{freedom, alpha})
	if !known {
		t = distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(1 - alpha)
		quantiles.Store([2]float64{freedom, alpha}, t)
	}
	return t.(float64)
}
