package load

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/targets"
)

// descriptorShortage says what to do if that many calls in flight need more open
// files than are allowed, or returns "". The tap holds two for each of the driver's.
func descriptorShortage(sc *scenario.Scenario, inFlight int, tapped bool) string {
	const spare = 48
	if !slices.ContainsFunc(sc.Upstreams, func(u scenario.Upstream) bool { return u.Transport != scenario.Stdio && !u.HTTP2 }) {
		return ""
	}
	need := inFlight + spare
	if tapped {
		need += inFlight + inFlight/4
	}
	limit := targets.OpenFilesLimit()
	if uint64(need) <= limit {
		return ""
	}
	what := "calls in flight"
	if len(sc.Journeys) > 0 {
		what = "connections of agents"
	}
	return fmt.Sprintf("%s %s need about %s open files, and the limit is %s; run `ulimit -n %d` first, or lower the load",
		text.Number(inFlight), what, text.Number(need), text.Number(int64(limit)), 2*need)
}

// RequireDescriptors refuses closed loops that could only fail for want of sockets.
func RequireDescriptors(sc *scenario.Scenario, stages []loadgen.Stage, tapped bool) error {
	for _, stage := range stages {
		if advice := descriptorShortage(sc, Connections(sc, stage), tapped); stage.Rate == 0 && advice != "" {
			return scenario.Usagef("%s", advice)
		}
	}
	return nil
}

// Hampered names the limit that a tapped open loop ran into, whose failures are nobody's fault, or returns "".
func Hampered(sc *scenario.Scenario, slice Slice) string {
	return cmp.Or(descriptorShortage(sc, int(slice.PeakInFlight), true), shortages[slice.Shortage])
}

// MostCallsInFlight is how many fit when both the client and the tap are in this process.
func MostCallsInFlight() int { return int(min(targets.OpenFilesLimit(), math.MaxInt32) / 5) }
