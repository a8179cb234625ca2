package run

import (
	"fmt"
	"math"
	"os"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/internal/text"
	"github.com/mcpquake/mcpquake/loadgen"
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

// requireDescriptors refuses a closed loop that could only fail for want of sockets.
// The tap holds two for each of the driver's.
func requireDescriptors(s *site, stages []loadgen.Stage, tapped bool) error {
	const spare = 128
	need := 0
	for _, u := range s.upstreams {
		for _, stage := range stages {
			if stage.Rate == 0 && !u.stdio() && (!u.HTTP2 || u.address.Scheme != "https") {
				need = max(need, stage.Concurrency)
			}
		}
	}
	sockets := need
	if tapped {
		sockets = 2*need + need/4
	}
	if limit := descriptorLimit(); need > 0 && uint64(sockets+spare) > limit {
		return fmt.Errorf("%s calls in flight need about %s open files, and the limit is %s; run `ulimit -n %d` first, or lower --concurrency",
			text.Number(need), text.Number(sockets+spare), text.Number(int64(limit)), sockets+spare)
	}
	return nil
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
