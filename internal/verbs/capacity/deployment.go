package capacity

import (
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// seen reports whether the server's CPU and memory can be read.
func seen(u scenario.Upstream) bool { return u.Owned() || u.MetricsURL != "" || u.PID != 0 }

// balancing says where a balancer makes the answer that of more, or fewer, replicas than it seems.
func balancing(sc *scenario.Scenario, workload results.Workload) (notes []string) {
	for _, u := range sc.Upstreams {
		mayStick := !u.Owned() || u.Replicas > 1 && u.Balance != journal.RoundRobin
		if mayStick && workload.Users <= 1 && sc.Journeys == nil && sc.Arms[0] == scenario.Pooled {
			notes = append(notes, "All the load was one user's. A sticky balancer sends all of it to one replica, and this is then one replica's capacity. Spread it with --users.")
		}
		if u.Replicas > 1 {
			notes = append(notes, fmt.Sprintf("The figures are of %d replicas together, with a balancer that shares this machine.", u.Replicas))
		}
	}
	return slices.Compact(notes)
}
