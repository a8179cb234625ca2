package load

import (
	"math"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// Meter turns the readings of one process tree into samples.
type Meter struct {
	at   time.Duration
	cpu  time.Duration
	life int
}

// Sample has the CPU since the last reading, unless that was of another process.
func (m *Meter) Sample(at time.Duration, usage targets.Usage, lifetime int) results.Sample {
	s := results.Sample{AtMS: Millis(at), Lifetime: lifetime, RSSBytes: usage.RSS, Descriptors: usage.Descriptors, Threads: usage.Threads, Children: usage.Children}
	if m.cpu > 0 && m.life == lifetime && at > m.at && usage.CPU >= m.cpu {
		s.Cores = new(math.Round(1000*float64(usage.CPU-m.cpu)/float64(at-m.at)) / 1000)
	}
	*m = Meter{at, usage.CPU, lifetime}
	return s
}

// sample reads the server through a timed slice, from the reading before it to the one that finish is given.
// A tapped arm has a sampler of its own.
func (g *Generator) sample(before Usages, length time.Duration) (finish func(after Usages) []results.Sample) {
	if g.witness != nil || before.Upstream.RSS == 0 && !g.spawns {
		return func(Usages) []results.Sample { return nil }
	}
	var meter Meter
	var samples []results.Sample
	began := time.Now()
	take := func(u Usages) {
		if s := meter.Sample(time.Since(began), u.Upstream, u.Life); u.Unread == nil && (s.RSSBytes > 0 || g.spawns) {
			samples = append(samples, s)
		}
	}
	meter.Sample(0, before.Upstream, before.Life)
	done := make(chan struct{})
	var reader sync.WaitGroup
	reader.Go(func() {
		// Counting thousands of descriptors costs CPU that the calls are timed with.
		for ticks := time.Tick(max(time.Second, length/MostPoints)); ; {
			select {
			case <-ticks:
				take(g.Usage())
			case <-done:
				return
			}
		}
	})
	return func(after Usages) []results.Sample {
		close(done)
		reader.Wait()
		// CPU is counted too coarsely for a short last stretch.
		if len(samples) == 0 || time.Since(began)-meter.at > 200*time.Millisecond {
			take(after)
		}
		return samples
	}
}

// resources is the server's series, of at most MostPoints.
func (s Slice) resources() []results.Series {
	if len(s.Samples) == 0 {
		return nil
	}
	series := results.Series{Who: "upstream"}
	for stretch := range slices.Chunk(s.Samples, len(s.Samples)/MostPoints+1) {
		series.Samples = append(series.Samples, stretch[0])
	}
	return []results.Series{series}
}
