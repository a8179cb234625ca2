package tapped

import (
	"cmp"
	"context"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

const sampleEvery = 500 * time.Millisecond

// sampler keeps each side's resource use. Past load.MostPoints it keeps every other sample, and takes half as many.
type sampler struct {
	mu     sync.Mutex
	series []results.Series
	// stride is the number of ticks from one kept sample to the next, less one.
	stride, ticks int
	// goroutines and heap are the driver's latest.
	goroutines, heap int64
	lives            map[string]struct{ last, count int }
	meters           map[string]load.Meter
	// unread is true while the upstream's series has a gap.
	unread bool
}

func (s *sampler) hear(news *driver.News) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if news.Goroutines > 0 {
		s.goroutines, s.heap = news.Goroutines, news.HeapBytes
	}
}

func (s *sampler) add(who string, at time.Duration, usage targets.Usage, sample results.Sample) {
	// A process that is down has no sample.
	if usage.RSS <= 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.meters == nil {
		s.meters = map[string]load.Meter{}
	}
	meter := s.meters[who]
	read := meter.Sample(at, usage, sample.Lifetime)
	read.Goroutines, read.HeapBytes = sample.Goroutines, sample.HeapBytes
	s.meters[who] = meter
	series := s.named(who)
	series.Samples = append(series.Samples, read)
}

// memory is the server's latest, or 0.
func (s *sampler) memory() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, series := range s.series {
		if n := len(series.Samples); n > 0 && series.Who == "upstream" {
			return series.Samples[n-1].RSSBytes
		}
	}
	return 0
}

// due reports whether this tick is to be sampled.
func (s *sampler) due() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.series, func(series results.Series) bool { return len(series.Samples) >= load.MostPoints }) {
		for i, series := range s.series {
			var kept []results.Sample
			for j := 0; j < len(series.Samples); j += 2 {
				kept = append(kept, series.Samples[j])
			}
			s.series[i].Samples = kept
		}
		s.stride = 2*s.stride + 1
	}
	s.ticks++
	return s.ticks%(s.stride+1) == 0
}

func (s *sampler) list() []results.Series {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := slices.Clone(s.series)
	for i := range list {
		list[i].Samples, list[i].Gaps = slices.Clone(list[i].Samples), slices.Clone(list[i].Gaps)
	}
	return list
}

// watch samples the processes, and shows Options.Watch the arm so far, until ctx ends.
func (a *arm) watch(ctx context.Context) error {
	every := sampleEvery
	if !a.Sustained {
		// Counting thousands of descriptors costs CPU that a short run would rather measure with.
		every *= 2
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for began, shown := time.Now(), time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		if a.sampler.due() {
			a.sample(ctx, time.Since(began))
		}
		if a.Watch != nil && time.Since(shown) >= time.Second-every/2 {
			shown = time.Now()
			if err := a.Watch(a.outcome(a.generator.Itemized())); err != nil {
				return err
			}
		}
	}
}

func (a *arm) sample(ctx context.Context, at time.Duration) {
	s := &a.sampler
	life := a.upstreamLife()
	usage := a.generator.Usage()
	server := results.Sample{Goroutines: usage.Goroutines, HeapBytes: usage.Heap, Lifetime: s.lifetimeOf("upstream", life+usage.Life)}
	if a.Probe != nil {
		server.Goroutines, server.HeapBytes = a.Probe(ctx, cmp.Or(a.servers.Servers[0].Address, &url.URL{}).Port())
	}
	s.mu.Lock()
	own := results.Sample{Goroutines: s.goroutines, HeapBytes: s.heap}
	s.mu.Unlock()

	s.add("driver", at, usage.Driver, own)
	s.add("runner", at, load.Alone(os.Getpid()), results.Sample{})
	// A reading that straddles a restart belongs to neither process. Short-lived servers have no trend.
	if life == a.upstreamLife() && usage.Unread == nil && (!a.plan.PerCall || !a.servers.Servers[0].Stdio()) {
		if usage.Upstream.RSS == 0 && server.HeapBytes > 0 {
			// Of a server that is not ours, the heap may be all that is known.
			usage.Upstream.RSS = server.HeapBytes
		}
		s.add("upstream", at, usage.Upstream, server)
	}
	a.addDeployment(at, usage)
	if a.subject != nil {
		tree, _ := targets.Measure(a.subject.PID())
		s.add("subject", at, tree, results.Sample{})
	}
}

// upstreamLife is a number that changes whenever an upstream's process does.
func (a *arm) upstreamLife() (life int) {
	for _, u := range a.servers.Servers {
		for _, replica := range u.Replicas() {
			if process, _ := replica.Running(); process != nil {
				life += process.PID()
			}
		}
		if u.Stdio() {
			for _, pid := range a.taps[u.Index].Servers() {
				life += pid
			}
		}
	}
	return life
}
