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
	memory := func(name string, take func() cost) contender {
		return contender{name, func() float64 { return float64(take().peakRSS) / (1 << 20) }}
	}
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
	all = append(all,
		measure{"CPU per call, stdio", perCall, []contender{
			cpu("mcpquake", func() cost { return l.mcpquake("-stdio", busy) }),
			cpu("stock mcp-go", func() cost { return l.stock("-stdio") }),
		}},
		measure{"Memory, 5,000 in flight", "MiB", []contender{
			memory("mcpquake", func() cost { return l.mcpquake(slow, "--arms pooled --concurrency 5000 --duration 4s") }),
			memory("vegeta", func() cost { return l.vegeta(slow, 5000) }),
			memory("wrk", func() cost { return l.wrk(slow, 5000) }),
		}},
		measure{"CPU per call, chaos arm with no fault", perCall, []contender{
			cpu("mcpquake", func() cost { return l.mcpquake("", "--arms chaos --fault none --concurrency 64 --duration 4s") }),
			cpu("pooled arm", func() cost { return l.mcpquake("", busy) }),
		}},
		measure{"Schedule lag p50 at 10,000 calls/s", "ms", []contender{{"mcpquake", func() float64 { return l.paced().generator.LagP50MS }}}},
		measure{"CPU at 10,000 calls/s", "% of a core", []contender{{"mcpquake", func() float64 {
			c := l.paced()
			return 100 * c.cpu.Seconds() / c.wall.Seconds()
		}}}},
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
		{"50,000 in flight, HTTP/2", "5,000", l.deep("-h2", 50_000, 8000), l.deep("-h2", 5000, 8000)},
		{"10,000 pool keys", "1,000", l.keyed(10_000), l.keyed(1000)},
	} {
		large, small := both(pair.large), both(pair.small)
		all = append(all,
			measure{"CPU per call, " + pair.title, perCall, []contender{{"mcpquake", large.cpu}, {pair.smaller, small.cpu}}},
			measure{"Memory, " + pair.title, "MiB", []contender{{"mcpquake", large.memory}, {pair.smaller, small.memory}}})
	}
	return all
}

func (l *lab) paced() cost { return l.mcpquake("", "--arms pooled --rate 10000 --duration 4s") }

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

// twoFigures lets one run give both a CPU figure, which is the driver's after any warm-up, and a memory figure.
type twoFigures struct {
	take  func() cost
	peaks []int64
}

func both(take func() cost) *twoFigures { return &twoFigures{take: take} }

func (t *twoFigures) cpu() float64 {
	c := t.take()
	t.peaks = append(t.peaks, c.peakRSS)
	return c.generator.CPUMicrosPerCall
}

func (t *twoFigures) memory() float64 {
	if len(t.peaks) == 0 {
		t.cpu()
	}
	peak := t.peaks[0]
	t.peaks = t.peaks[1:]
	return float64(peak) / (1 << 20)
}
