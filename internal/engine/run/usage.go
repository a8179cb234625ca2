package run

import (
	"fmt"
	"math"
	"os"
	"slices"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// usages is what the OS charges to each side.
type usages struct{ driver, upstream targets.Usage }

// usage counts the driver's children, which are stdio servers, as the upstream.
// A process that cannot be read, as between a kill and a start, counts as nothing.
func (r *Rig) usage() usages {
	u := usages{driver: alone(r.driver.process.PID())}
	spawns := false
	for _, server := range r.site.upstreams {
		spawns = spawns || server.stdio() && r.site.sc.Audit == nil
		if running, _ := server.running(); running != nil {
			tree, _ := targets.Measure(running.PID())
			u.upstream = combine(u.upstream, tree, 1)
		}
	}
	if spawns {
		if tree, err := targets.Measure(r.driver.process.PID()); err == nil {
			u.upstream = combine(u.upstream, combine(tree, u.driver, -1), 1)
		}
	}
	return u
}

func combine(a, b targets.Usage, sign int64) targets.Usage {
	return targets.Usage{CPU: a.CPU + time.Duration(sign)*b.CPU, RSS: a.RSS + sign*b.RSS, Descriptors: a.Descriptors + sign*b.Descriptors,
		Threads: a.Threads + sign*b.Threads, Children: a.Children + sign*b.Children}
}

// alone measures a process without its descendants.
func alone(pid int) (usage targets.Usage) {
	p := &process.Process{Pid: int32(pid)}
	if times, err := p.Times(); err == nil {
		usage.CPU = time.Duration((times.User + times.System) * float64(time.Second))
	}
	if memory, err := p.MemoryInfo(); err == nil {
		usage.RSS = int64(memory.RSS)
	}
	threads, _ := p.NumThreads()
	descriptors, _ := targets.Descriptors(pid)
	usage.Threads, usage.Descriptors = int64(threads), int64(descriptors)
	return usage
}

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
	limit := descriptorLimit()
	if uint64(need) <= limit {
		return ""
	}
	return fmt.Sprintf("%s calls in flight need about %s open files, and the limit is %s; run `ulimit -n %d` first, or lower the load",
		text.Number(inFlight), text.Number(need), text.Number(int64(limit)), 2*need)
}

// requireDescriptors refuses closed loops that could only fail for want of sockets.
func requireDescriptors(sc *scenario.Scenario, stages []loadgen.Stage, tapped bool) error {
	for _, stage := range stages {
		if advice := descriptorShortage(sc, stage.Concurrency, tapped); stage.Rate == 0 && advice != "" {
			return usage("%s", advice)
		}
	}
	return nil
}

// withdrawIfShort takes back the failures of an open loop that ran out of sockets, which are nobody's fault.
func withdrawIfShort(sc *scenario.Scenario, arm *results.Arm) {
	advice := descriptorShortage(sc, int(arm.PeakInFlight), true)
	if advice == "" {
		return
	}
	for i := range arm.Checks {
		if check := &arm.Checks[i]; check.Verdict == results.Fail || check.Name == "no-needless-failure" {
			check.Verdict, check.Summary, check.Evidence = results.Inconclusive, advice, nil
		}
	}
}

// descriptorLimit is the soft limit, which Go has already raised to the hard one.
func descriptorLimit() uint64 {
	limits, _ := (&process.Process{Pid: int32(os.Getpid())}).Rlimit()
	for _, limit := range limits {
		if limit.Resource == process.RLIMIT_NOFILE {
			return limit.Soft
		}
	}
	return math.MaxUint64
}
