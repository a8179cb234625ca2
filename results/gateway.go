package results

import (
	"fmt"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Overhead is what an audited program adds to a call, in milliseconds: the
// percentiles of the difference within Pairs pairs of calls, one direct and one through it.
type Overhead struct {
	P50   float64 `json:"p50"`
	P99   float64 `json:"p99"`
	Pairs int     `json:"pairs"`
}

// Depth is how many calls an audited program had at its server at once.
type Depth struct {
	Calls int `json:"calls"`
	// Beyond is what it did with more: DepthRefuses or DepthQueues. It is empty if it took all that were sent.
	Beyond string `json:"beyond,omitempty"`
}

// What a program does with calls beyond its Depth.
const (
	DepthRefuses = "refuses"
	DepthQueues  = "queues"
)

func (d *Depth) String() string {
	if d == nil {
		return ""
	}
	if d.Beyond == "" {
		return text.Count(d.Calls, "call") + " at once, with none refused or held back"
	}
	return fmt.Sprintf("it %s calls past %s at once", d.Beyond, text.Number(d.Calls))
}

func (o *Overhead) words() string {
	if o == nil {
		return ""
	}
	return fmt.Sprintf("%s ms at p50 and %s ms at p99 to a direct call, over %s", text.Figure(o.P50), text.Figure(o.P99), text.Count(o.Pairs, "pair"))
}
