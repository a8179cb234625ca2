package results

import (
	"fmt"
	"strings"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Replica is what one copy of a server did in an arm, over all its processes.
type Replica struct {
	// Name is the same in its Series.
	Name  string `json:"name"`
	Calls int64  `json:"calls"`
	// RSSBytes is the most that it held at the end of a stretch of load.
	RSSBytes int64 `json:"rss_bytes"`
}

// Gap is a time in which a series could not be read.
type Gap struct {
	AtMS  float64 `json:"at_ms"`
	ForMS float64 `json:"for_ms"`
	Why   string  `json:"why"`
}

// AddReplicas returns the sum of two lists of the same replicas, either of which may be empty.
func AddReplicas(a, b []Replica) []Replica {
	sum := make([]Replica, max(len(a), len(b)))
	copy(sum, a)
	for i, r := range b {
		sum[i] = Replica{r.Name, sum[i].Calls + r.Calls, max(sum[i].RSSBytes, r.RSSBytes)}
	}
	return sum
}

func (a Arm) replicas() string {
	var parts []string
	for _, r := range a.Replicas {
		parts = append(parts, fmt.Sprintf("%s: %s", r.Name, join(", ", text.Count(r.Calls, "call"), when(r.RSSBytes > 0, size(float64(r.RSSBytes))))))
	}
	return strings.Join(parts, "; ")
}

// costOf says what some faults cost users, or nothing for a result that did not record it.
func costOf(faults ...Fault) string {
	var sum Fault
	for _, f := range faults {
		sum.OutageMS, sum.LostCalls, sum.LostSessions = max(sum.OutageMS, f.OutageMS), sum.LostCalls+f.LostCalls, sum.LostSessions+f.LostSessions
	}
	lost := join(" and ", when(sum.LostCalls > 0, text.Count(sum.LostCalls, "call")), when(sum.LostSessions > 0, text.Count(sum.LostSessions, "session")))
	return join(", ", when(sum.OutageMS > 0, when(len(faults) > 1, "longest ")+"outage "+text.Millis(sum.OutageMS)), when(lost != "", lost+" lost"))
}
