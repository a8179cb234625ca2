package load

import (
	"fmt"
	"runtime"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
)

// saturated is the share of the machine's CPU above which its processes hold each other up.
const saturated = 0.8

var shortages = map[driver.Shortage]string{
	driver.OutOfDescriptors:       "the generator ran out of descriptors; raise ulimit -n, or lower the load",
	driver.ServerOutOfDescriptors: "a process that mcpquake started was short of open files, whose limit it inherited; raise ulimit -n, or lower the load",
	driver.OutOfBacklog:           "connections were reset, with more calls in flight than this machine lets wait to be accepted; raise somaxconn with sysctl, or lower the load",
	driver.OutOfPorts:             "the generator ran out of ephemeral ports; widen this machine's range of them, or lower the load",
}

// Limit says how the generator or a shared CPU held the slice's figures down, or returns "".
func (s Slice) Limit() string {
	if s.limit != nil {
		return *s.limit
	}
	if s.Shortage != 0 {
		return shortages[s.Shortage]
	}
	machine := s.Wall.Seconds() * float64(runtime.NumCPU())
	ours, theirs := s.DriverCPU.Seconds()/machine, s.UpstreamCPU.Seconds()/machine
	if s.Elsewhere {
		theirs = 0
	}
	switch {
	case s.Late > 0:
		return "the generator could not send that fast, and shed " + text.Count(s.Late, "late call")
	case s.Queued:
		return fmt.Sprintf("calls waited in the generator, which runs at most %d stdio servers at once", driver.MaxChildren())
	case ours+theirs >= saturated && ours > theirs:
		return fmt.Sprintf("the generator took %.0f%% of this machine's CPU, so it was the limit", 100*ours)
	case ours+theirs >= saturated:
		return fmt.Sprintf("this machine's CPU was the limit: the server took %.0f%% of it and the generator %.0f%%", 100*theirs, 100*ours)
	case s.Lag == nil || s.Latency == nil:
		return ""
	}
	// A few milliseconds are the scheduler's on any shared machine.
	if lag := hist.Millis(s.Lag, 99); lag > 5 && lag > hist.Millis(s.Latency, 99)/2 {
		return "the generator ran late (p99 " + text.Millis(lag) + "), and the latency includes that"
	}
	return ""
}

// BuiltInLimit is for a saturated slice on a machine with cores to spare, where Limit finds nothing.
func (s Slice) BuiltInLimit() string {
	ours, theirs := s.DriverCPU.Seconds()/s.Wall.Seconds(), s.UpstreamCPU.Seconds()/s.Wall.Seconds()
	if theirs >= saturated && theirs > ours {
		return fmt.Sprintf("the built-in server was the limit: it kept %.1f cores busy and the generator %.1f", theirs, ours)
	}
	return ""
}
