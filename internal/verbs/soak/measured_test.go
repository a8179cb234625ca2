package soak

import (
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestNoTrendPassesForAServerThatWasNotSeen(t *testing.T) {
	// series has a sample a second, until the given one of 60.
	series := func(who, source string, until int, growth int64, gaps ...results.Gap) results.Series {
		s := results.Series{Who: who, Source: source, Gaps: gaps}
		for i := range until {
			s.Samples = append(s.Samples, results.Sample{AtMS: float64(1000 * i), RSSBytes: 5e7 + growth*int64(i), Descriptors: 9, Threads: 4})
		}
		return s
	}
	const pass, skip, doubt = results.Pass, results.Skipped, results.Inconclusive
	for name, c := range map[string]struct {
		server []results.Series
		// want is for descriptors, children and memory.
		want  [3]results.Verdict
		words string
	}{
		"only a URL":    {nil, [3]results.Verdict{skip, skip, skip}, unmeasured},
		"a process":     {[]results.Series{series("upstream", "--pid", 60, 0)}, [3]results.Verdict{pass, pass, pass}, "server's RSS is steady"},
		"one of two":    {[]results.Series{series("upstream", "", 60, 0), {Who: "upstream b"}}, [3]results.Verdict{skip, skip, skip}, unmeasured},
		"a leak":        {[]results.Series{series("upstream", "--metrics-url", 60, 3e6)}, [3]results.Verdict{pass, skip, results.Fail}, "grows"},
		"a short gap":   {[]results.Series{series("upstream", "--metrics-url", 60, 0, results.Gap{ForMS: 2000})}, [3]results.Verdict{pass, skip, pass}, "steady"},
		"it went quiet": {[]results.Series{series("upstream", "--metrics-url", 48, 0, results.Gap{AtMS: 48000, ForMS: 12000, Why: "refused"})}, [3]results.Verdict{doubt, skip, doubt}, "refused"},
	} {
		checks := trends(results.Arm{DurationMS: 60_000, Resources: append(c.server, series("driver", "", 60, 0))})
		if got := [3]results.Verdict{checks[0].Verdict, checks[1].Verdict, checks[2].Verdict}; got != c.want || !strings.Contains(checks[2].Summary, c.words) {
			t.Errorf("%s: got %v, %q", name, got, checks[2].Summary)
		}
	}
}
