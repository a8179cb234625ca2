package soak

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpquake/mcpquake/analysis/trend"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/results"
)

// role is what a series is of: "driver", "upstream", "replica 2". A merged result adds the part after a comma.
func role(s results.Series) string {
	who, _, _ := strings.Cut(s.Who, ",")
	return who
}

// trends are the checks of an arm's resources. None passes for a server that it did not see.
func trends(arm results.Arm) []results.Check {
	// The runner is the observer, and the upstream's series is the sum of its replicas': they are only charted.
	subjects := slices.DeleteFunc(slices.Clone(arm.Resources), func(s results.Series) bool { return role(s) == "runner" || strings.Contains(role(s), "replica ") })
	// A page of metrics tells nothing of child processes.
	trees := slices.DeleteFunc(slices.Clone(subjects), func(s results.Series) bool { return s.Source == "--metrics-url" })
	return []results.Check{
		measured(pastExpiry(trend.Descriptors, subjects, arm), subjects, arm, func(s results.Sample) bool { return s.Descriptors > 0 }),
		measured(pastExpiry(trend.Children, trees, arm), trees, arm, func(s results.Sample) bool { return s.Threads > 0 }),
		measured(pastExpiry(trend.Memory, subjects, arm), subjects, arm, func(s results.Sample) bool { return s.RSSBytes > 0 }),
	}
}

// unmeasured opens the summary of a check that saw only mcpquake's own client.
const unmeasured = "the server was not measured"

// measured takes back a check's pass unless seen holds of the server's samples, through most of the run and at its end.
func measured(check results.Check, series []results.Series, arm results.Arm, seen func(results.Sample) bool) results.Check {
	if check.Verdict != results.Pass {
		return check
	}
	servers := slices.DeleteFunc(slices.Clone(series), func(s results.Series) bool { return !isServer(s) })
	for _, s := range servers {
		if n := len(s.Gaps); n > 0 && (unread(s) > arm.DurationMS/4 || len(s.Samples) == 0 || s.Samples[len(s.Samples)-1].AtMS < 0.9*arm.DurationMS-2000) {
			check.Verdict, check.Summary = results.Inconclusive, gapsOf(s)
			return check
		}
	}
	if len(servers) == 0 || slices.ContainsFunc(servers, func(s results.Series) bool { return !slices.ContainsFunc(s.Samples, seen) }) {
		check.Verdict, check.Summary = results.Skipped, unmeasured+"; "+check.Summary
		check.Fix = "Let mcpquake start it, or give --pid, or for memory and descriptors --metrics-url."
	}
	return check
}

func unread(s results.Series) (ms float64) {
	for _, gap := range s.Gaps {
		ms += gap.ForMS
	}
	return ms
}

func gapsOf(s results.Series) string {
	return fmt.Sprintf("%s could not be read for %s, in %s; first at %s: %s", s.Source, text.Millis(unread(s)),
		text.Count(len(s.Gaps), "gap"), text.Millis(s.Gaps[0].AtMS), s.Gaps[0].Why)
}
