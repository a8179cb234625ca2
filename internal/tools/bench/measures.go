//go:build linux

package main

import (
	"fmt"
	"time"
)

func measures(l *lab) []measure {
	const (
		perCall = "µs"
		busy    = "--arms pooled --concurrency 64 --duration 4s"
	)
	cpu := func(name string, take func() cost) contender {
		return contender{name, func() float64 { return take().microsPerCall() }}
	}
	rss, pss := func(c cost) float64 { return c.peak.rss }, func(c cost) float64 { return c.peak.pss }
	var all []measure
	for _, replies := range []string{"json", "sse"} {
		server := "-replies " + replies
		all = append(all, measure{"CPU per call, HTTP/1.1, " + replies + " replies", perCall, []contender{
			cpu("mcpquake", func() cost { return l.mcpquake(server, busy) }),
			cpu("vegeta", func() cost { return l.vegeta(server, 64) }),
			cpu("wrk", func() cost { return l.wrk(server, 64) }),
			cpu("stock mcp-go", func() cost { return l.stock(server) }),
		}})
	}
	const slow = "-delay 1s"
	ours := share(func() cost { return l.mcpquake(slow, "--arms pooled --concurrency 5000 --duration 4s") })
	vegeta, wrk := share(func() cost { return l.vegeta(slow, 5000) }), share(func() cost { return l.wrk(slow, 5000) })
	paced := share(func() cost { return l.mcpquake("", "--arms pooled --rate 10000 --duration 4s") })
	all = append(all,
		measure{"CPU per call, stdio", perCall, []contender{
			cpu("mcpquake", func() cost { return l.mcpquake("-stdio", busy) }),
			cpu("stock mcp-go", func() cost { return l.stock("-stdio") }),
		}},
		measure{"Memory (PSS), 5,000 in flight", "MiB", []contender{ours.as("mcpquake", pss), vegeta.as("vegeta", pss), wrk.as("wrk", pss)}},
		measure{"Memory (RSS), 5,000 in flight", "MiB", []contender{ours.as("mcpquake", rss), vegeta.as("vegeta", rss)}},
		measure{"CPU per call, chaos arm with no fault", perCall, []contender{
			cpu("mcpquake", func() cost { return l.mcpquake("", "--arms chaos --fault none --concurrency 64 --duration 4s") }),
			cpu("pooled arm", func() cost { return l.mcpquake("", busy) }),
		}},
		measure{"Schedule lag p50 at 10,000 calls/s", "ms", []contender{paced.as("mcpquake", func(c cost) float64 { return c.generator.LagP50MS })}},
		measure{"CPU at 10,000 calls/s", "% of a core", []contender{paced.as("mcpquake", func(c cost) float64 { return 100 * c.cpu.Seconds() / c.wall.Seconds() })}},
		measure{"A whole run of one call, built-in server", "ms", []contender{{"mcpquake", func() float64 {
			return float64(l.builtIn("--arms pooled --calls 1 --concurrency 1").wall) / float64(time.Millisecond)
		}}}},
	)

	// Each pair makes calls at the same rate, so that only the depth, or the number of keys, differs.
	for _, pair := range []struct {
		title, smaller string
		large, small   func() cost
	}{
		{"50,000 in flight, stdio", "5,000", l.deep("-stdio", 50_000, 20_000), l.deep("-stdio", 5000, 20_000)},
		{"50,000 in flight, HTTP/2", "5,000", l.deep("-h2", 50_000, 4000), l.deep("-h2", 5000, 4000)},
		{"10,000 pool keys", "1,000", l.keyed(10_000), l.keyed(1000)},
	} {
		large, small := share(pair.large), share(pair.small)
		all = append(all,
			measure{"CPU per call, " + pair.title, perCall, []contender{large.as("mcpquake", driverCPU), small.as(pair.smaller, driverCPU)}},
			measure{"Memory (PSS), " + pair.title, "MiB", []contender{large.as("mcpquake", pss), small.as(pair.smaller, pss)}})
	}
	return append(all, agentMeasures(l)...)
}

// driverCPU leaves out start-up and any warm-up.
func driverCPU(c cost) float64 { return c.generator.CPUMicrosPerCall }

func (l *lab) deep(server string, inFlight, rate int) func() cost {
	delay := time.Duration(inFlight) * time.Second / time.Duration(rate)
	return func() cost {
		return l.mcpquake(fmt.Sprint(server, " -delay ", delay),
			fmt.Sprintf("--arms pooled --rate %d --warmup 0s --duration %s --timeout 1m", rate, max(2*delay, 5*time.Second)))
	}
}

func (l *lab) keyed(users int) func() cost {
	return func() cost {
		return l.mcpquake("", fmt.Sprintf("--arms pooled --concurrency 64 --users %d --warmup 2s --duration 4s", users))
	}
}

// shared lets several measures read their figures from the same runs.
type shared struct {
	take func() cost
	runs []cost
}

func share(take func() cost) *shared { return &shared{take: take} }

func (s *shared) as(name string, figure func(cost) float64) contender {
	round := 0
	return contender{name, func() float64 {
		if round == len(s.runs) {
			s.runs = append(s.runs, s.take())
		}
		round++
		return figure(s.runs[round-1])
	}}
}
