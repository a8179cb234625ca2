//go:build linux

package main

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"syscall"
	"time"

	"github.com/mcpquake/mcpquake/results"
)

//go:embed locustfile.py
var locustfile string

// shopper is the journey of locustfile.py. Neither holds a GET stream, for which Locust has no means.
const shopper = `journeys:
  - listen: false
    steps:
      - list: tools
      - {tool: echo, args: {message: hello}, contains: hello, repeat: 5, think: 1s}
`

// listener holds its GET stream open.
const listener = `journeys:
  - steps:
      - {tool: echo, args: {message: hello}, contains: hello, repeat: 4, think: %s}
`

func agentMeasures(l *lab) []measure {
	const agents, length = 2000, 20 * time.Second
	pss, cpu := func(c cost) float64 { return c.peak.pss }, cost.microsPerCall
	ours := share(func() cost {
		return l.agents("", shopper, fmt.Sprintf("--concurrency %d --duration %s", agents, length))
	})
	// An agent sends nine requests in five seconds.
	const requests = agents * 9 / 5
	p99 := func(c cost) float64 { return c.p99 }
	vegeta := share(func() cost { return cost{p99: l.pacedVegeta(requests, length)} })
	paced := share(func() cost {
		return l.mcpquake("", fmt.Sprintf("--arms pooled --rate %d --duration %s", requests, length))
	})
	locust := share(func() cost { return l.locust(agents, length) })

	// Both make the same journeys, at 2,000 calls a second, so that only the number of agents differs.
	var limit syscall.Rlimit
	must(syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	// Each takes two descriptors, and the title says so if there are too few.
	most := int(min(10_000, (limit.Cur-200)/2))
	listening := func(agents int) *shared {
		think := time.Duration(agents) * time.Second / 2000
		journey := fmt.Sprintf(listener, think)
		return share(func() cost {
			return l.agents("-streams", journey, fmt.Sprintf("--concurrency %d --calls %d", agents, most))
		})
	}
	many, few := listening(most), listening(1000)
	title := fmt.Sprintf("%d agents with GET streams", most)
	return []measure{
		{"Reported p99, 3,600 calls/s", "ms", []contender{paced.as("mcpquake", p99), vegeta.as("vegeta", p99)}},
		{"Reported p99, 2,000 agents", "ms", []contender{ours.as("mcpquake", p99), vegeta.as("vegeta", p99)}},
		{"CPU per checked call, 2,000 agents", "µs", []contender{ours.as("mcpquake", cpu), locust.as("Locust", cpu)}},
		{"Memory (PSS), 2,000 agents", "MiB", []contender{ours.as("mcpquake", pss), locust.as("Locust", pss)}},
		{"Memory (PSS) for each of " + title, "KiB", []contender{many.as("mcpquake", func(c cost) float64 { return 1024 * c.peak.pss / float64(most) })}},
		{"CPU per call, " + title, "µs", []contender{many.as("mcpquake", driverCPU), few.as("1,000", driverCPU)}},
	}
}

func (l *lab) agents(serverFlags, journeys, flags string) cost {
	c, stdout := l.against(serverFlags, func(url string, _ []string) []string {
		return append(l.mcpquakeCommand(flags+" --arms pooled --protocol 2025-11-25 --url "+url), l.file("journeys.yaml", journeys))
	})
	var result results.Result
	must(json.Unmarshal(stdout, &result))
	arm := result.Arms[0]
	if j := arm.Journeys; j.Completed != j.Started || j.PeakAgents != int64(arm.Load.Concurrency) {
		must(fmt.Errorf("mcpquake %s: %d of %d journeys completed, with %d agents at once: %v", flags, j.Completed, j.Started, j.PeakAgents, arm.Errors))
	}
	c.generator, c.p99 = *arm.Generator, arm.Latency.P99
	return c
}

// locust exits with an error if any request or check fails. Its users start and stop as the agents do.
func (l *lab) locust(users int, length time.Duration) cost {
	c, _ := l.against("", func(url string, _ []string) []string {
		return words("locust -f %s --headless --only-summary -u %d -r %d -t %s --stop-timeout 10 -H %s", l.file("locustfile.py", locustfile), users, users*2/5, length, url)
	})
	return c
}
