package load

import (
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
		if servers, err := targets.MeasureChildren(g.PID()); err == nil {
			u.Upstream = combine(u.Upstream, servers)
		}
	}
	return u
}

func combine(a, b targets.Usage) targets.Usage {
	return targets.Usage{CPU: a.CPU + b.CPU, RSS: a.RSS + b.RSS, Descriptors: a.Descriptors + b.Descriptors,
		Threads: a.Threads + b.Threads, Children: a.Children + b.Children}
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
