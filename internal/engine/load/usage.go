package load

import (
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/mcpquake/mcpquake/targets"
)

// Usages is what the OS charges to each side.
type Usages struct {
	Driver, Upstream targets.Usage
	Replicas         []ReplicaUsage
	Watched
}

// Usage counts the driver's children, which are stdio servers, as the upstream.
// A process that cannot be read, as between a kill and a start, counts as nothing.
func (g *Generator) Usage() Usages {
	u := Usages{Driver: Alone(g.PID())}
	spawns := false
	for _, server := range g.servers.Servers {
		spawns = spawns || server.Stdio() && g.servers.Scenario.Audit == nil
		u.addServer(server)
	}
	if spawns {
		if tree, err := targets.Measure(g.PID()); err == nil {
			u.Upstream = combine(u.Upstream, combine(tree, u.Driver, -1), 1)
		}
	}
	return u
}

func combine(a, b targets.Usage, sign int64) targets.Usage {
	return targets.Usage{CPU: a.CPU + time.Duration(sign)*b.CPU, RSS: a.RSS + sign*b.RSS, Descriptors: a.Descriptors + sign*b.Descriptors,
		Threads: a.Threads + sign*b.Threads, Children: a.Children + sign*b.Children}
}

// Alone measures a process without its descendants.
func Alone(pid int) (usage targets.Usage) {
	p := &process.Process{Pid: int32(pid)}
	usage.CPU, _ = targets.CPUTime(pid)
	if memory, err := p.MemoryInfo(); err == nil {
		usage.RSS = int64(memory.RSS)
	}
	threads, _ := p.NumThreads()
	descriptors, _ := targets.Descriptors(pid)
	usage.Threads, usage.Descriptors = int64(threads), int64(descriptors)
	return usage
}
