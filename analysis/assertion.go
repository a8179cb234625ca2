package analysis

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Assertion is a bound on one figure of an arm, such as p99<50ms or chaos:get_order.errors<1%.
type Assertion struct {
	// arm and operation are empty if it names none. expr is the rest.
	arm, operation, expr string
	metric               metric
	// percentile is 100 for max.
	percentile float64
	operator   string
	// bound is in milliseconds, in percent, or in calls a second.
	bound float64
}

type metric string

const (
	latencyMetric    metric = "latency"
	errorsMetric     metric = "errors"
	throughputMetric metric = "throughput"
	recoveryMetric   metric = "recovery"
)

// An operation's name may hold anything, so it ends at the last dot before a metric.
var assertionSyntax = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^(?:(pooled|per-call|chaos|per-call-chaos) ?: ?)?(?:([^ ].*)\.)?([a-z][a-z0-9_]*(?:\.\d+)?) ?(<=|>=|<|>) ?(\d+\.?\d*|\.\d+) ?([^ <>]*)$`)
})

// ParseAssertion reads [ARM:][OPERATION.]METRIC OPERATOR BOUND. The metrics are percentiles
// (p50, p99.9 or p999), max, errors, throughput and recovery. A journey's name may stand for the operation's.
func ParseAssertion(expr string) (Assertion, error) {
	a, err := parseAssertion(strings.Join(strings.Fields(expr), " "))
	if err != nil {
		return Assertion{}, fmt.Errorf("%q: %w", text.Line(expr, 60), err)
	}
	return a, nil
}

func parseAssertion(expr string) (a Assertion, err error) {
	parts := assertionSyntax().FindStringSubmatch(expr)
	if arm, rest, found := strings.Cut(expr, ":"); parts == nil && found && assertionSyntax().MatchString(strings.TrimSpace(rest)) {
		return a, fmt.Errorf("unknown arm %q; use pooled, per-call, chaos or per-call-chaos", text.Line(arm, 30))
	}
	if parts == nil {
		return a, fmt.Errorf("want a metric, one of < <= > >=, and a bound, such as p99<50ms, get_order.errors<1%% or chaos:throughput>1000")
	}
	name, number, unit := strings.ToLower(parts[3]), parts[5], strings.ToLower(parts[6])
	a = Assertion{arm: strings.ToLower(parts[1]), operation: parts[2], expr: name + parts[4] + number + unit, operator: parts[4]}
	if a.bound, err = strconv.ParseFloat(number, 64); err != nil {
		return a, fmt.Errorf("the bound is too large")
	}

	switch name {
	case "errors":
		a.metric = errorsMetric
		if unit != "%" && (unit != "" || a.bound != 0) || a.bound > 100 {
			return a, fmt.Errorf("errors takes a percentage from 0 to 100, such as errors<1%%")
		}
		return a, a.checkPossible()
	case "throughput":
		a.metric = throughputMetric
		if unit != "" && unit != "/s" {
			return a, fmt.Errorf("throughput takes a plain number of calls a second, such as throughput>1000")
		}
		return a, a.checkPossible()
	case "recovery":
		if a.metric = recoveryMetric; a.operation != "" {
			return a, fmt.Errorf("recovery is the whole arm's; leave out the operation")
		}
	default:
		a.metric = latencyMetric
		if a.percentile = percentileNamed(name); a.percentile == 0 {
			return a, fmt.Errorf("unknown metric %q; use a percentile such as p50, p99 or p99.9, or max, errors, throughput or recovery", text.Line(name, 30))
		}
	}
	limit, err := time.ParseDuration(number + unit)
	if err != nil {
		return a, fmt.Errorf("%s takes a time with its unit, such as %[1]s<50ms or %[1]s<2s", name)
	}
	a.bound = float64(limit) / float64(time.Millisecond)
	return a, a.checkPossible()
}

// checkPossible refuses a bound that no run can meet, and names the one that was meant.
func (a Assertion) checkPossible() error {
	if a.operator == "<" && a.bound == 0 {
		return fmt.Errorf("nothing is below 0; use <= to allow none")
	}
	return nil
}

// percentileNamed returns 0 for a name that is no percentile.
func percentileNamed(name string) float64 {
	if name == "max" || name == "p100" {
		return 100
	}
	digits, ok := strings.CutPrefix(name, "p")
	if !ok || strings.Trim(digits, "0123456789.") != "" || len(digits) > 8 {
		return 0
	}
	if len(digits) > 2 && strings.HasPrefix(digits, "99") && !strings.Contains(digits, ".") {
		digits = "99." + digits[2:]
	}
	p, err := strconv.ParseFloat(digits, 64)
	if err != nil || p > 100 {
		return 0
	}
	return p
}

// String returns the assertion in lower case and without spaces, but for its operation's name.
func (a Assertion) String() string {
	s := a.expr
	if a.operation != "" {
		s = a.operation + "." + s
	}
	if a.arm != "" {
		s = a.arm + ":" + s
	}
	return s
}

// Arm is the arm that it names, or "".
func (a Assertion) Arm() string { return a.arm }

// Operation is the operation or journey that it names, or "".
func (a Assertion) Operation() string { return a.operation }

// Metric is latency, errors, throughput or recovery.
func (a Assertion) Metric() string { return string(a.metric) }

// Ceiling is its upper bound, or the largest number if it gives a lower one.
func (a Assertion) Ceiling() float64 {
	if a.operator[0] == '>' {
		return math.MaxFloat32
	}
	return a.bound
}

// About reports whether it judges an arm, in a run of those arms. If it names none, one on recovery is about
// the arms with faults, and any other about pooled; in a run without those, it is about each.
func (a Assertion) About(arm string, arms []string) bool {
	if a.arm != "" {
		return arm == a.arm
	}
	usual := func(arm string) bool { return arm == "pooled" }
	if a.metric == recoveryMetric {
		usual = hasFaults
	}
	return usual(arm) || !slices.ContainsFunc(arms, usual)
}

func hasFaults(arm string) bool { return arm == "chaos" || arm == "per-call-chaos" }

func (a Assertion) holds(value float64) bool {
	switch a.operator {
	case "<":
		return value < a.bound
	case "<=":
		return value <= a.bound
	case ">":
		return value > a.bound
	default:
		return value >= a.bound
	}
}
