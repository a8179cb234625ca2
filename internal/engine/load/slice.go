package load

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// Slice is one stretch of load, and what it cost. Slices add up.
type Slice struct {
	loadgen.Totals
	// Wall is the time from its first call to the end of its last.
	Wall time.Duration
	// Stalled is how much of it the driver or the runner was kept from running.
	Stalled time.Duration
	// Shortage is what this machine ran out of, if anything.
	Shortage driver.Shortage
	// Queued is true if calls waited for their turn to start a server.
	Queued bool
	// DriverCPU and UpstreamCPU were spent during it. The upstream's is 0 if its process is not ours.
	DriverCPU, UpstreamCPU time.Duration
	// DriverRSS and UpstreamRSS are in bytes, at its end; in a sum, the largest.
	DriverRSS, UpstreamRSS int64
	// Elsewhere is true if UpstreamCPU may be another machine's.
	Elsewhere bool
	Replicas  []results.Replica
	// Timeline's times count from the slice's start.
	Timeline []results.Point
	// Samples are of the server, in a timed arm. Their times count likewise.
	Samples []results.Sample
	// limit is set in a sum over machines, which this machine's CPU says nothing about.
	limit *string
}

func decodeTotals(encoded driver.Totals) (loadgen.Totals, error) {
	t := loadgen.Totals{Scheduled: encoded.Scheduled, OK: encoded.OK, Failed: encoded.Failed, Cancelled: encoded.Cancelled,
		Shed: encoded.Shed, PeakInFlight: encoded.PeakInFlight, Elapsed: encoded.Elapsed, Errors: encoded.Errors, Late: encoded.Late, Breakdown: encoded.Breakdown}
	var errs [4]error
	t.Latency, errs[0] = hist.Decode(encoded.Latency)
	t.Service, errs[1] = hist.Decode(encoded.Service)
	t.FailedLatency, errs[2] = hist.Decode(encoded.FailedLatency)
	t.Lag, errs[3] = hist.Decode(encoded.Lag)
	return t, errors.Join(errs[:]...)
}

// Add takes in a later slice. The zero Slice is ready to be added to.
func (s *Slice) Add(next Slice) {
	s.Scheduled += next.Scheduled
	s.OK += next.OK
	s.Failed += next.Failed
	s.Cancelled += next.Cancelled
	s.Shed += next.Shed
	s.Late += next.Late
	s.Breakdown.Add(next.Breakdown)
	s.Elapsed += next.Elapsed
	s.PeakInFlight = max(s.PeakInFlight, next.PeakInFlight)
	s.Latency, s.Service = merged(s.Latency, next.Latency), merged(s.Service, next.Service)
	s.FailedLatency, s.Lag = merged(s.FailedLatency, next.FailedLatency), merged(s.Lag, next.Lag)
	if s.Errors == nil {
		s.Errors = map[string]int64{}
	}
	for text, n := range next.Errors {
		s.Errors[text] += n
	}
	for _, point := range next.Timeline {
		point.AtMS += Millis(s.Wall)
		s.Timeline = append(s.Timeline, point)
	}
	for _, sample := range next.Samples {
		sample.AtMS += Millis(s.Wall)
		s.Samples = append(s.Samples, sample)
	}
	s.Wall += next.Wall
	s.Stalled += next.Stalled
	s.Shortage = cmp.Or(s.Shortage, next.Shortage)
	s.Queued = s.Queued || next.Queued
	s.DriverCPU += next.DriverCPU
	s.UpstreamCPU += next.UpstreamCPU
	s.Elsewhere, s.Replicas = s.Elsewhere || next.Elsewhere, results.AddReplicas(s.Replicas, next.Replicas)
	s.DriverRSS, s.UpstreamRSS = max(s.DriverRSS, next.DriverRSS), max(s.UpstreamRSS, next.UpstreamRSS)
}

func merged(into, from *hdr.Histogram) *hdr.Histogram {
	if into == nil {
		into = hist.New()
	}
	if from != nil {
		into.Merge(from)
	}
	return into
}

// Throughput is in successful calls a second.
func (s Slice) Throughput() float64 {
	if s.Elapsed <= 0 {
		return 0
	}
	return float64(s.OK) / s.Elapsed.Seconds()
}

const errorsShown = 10

// Arm gives the slice the form in which it is saved.
func (s Slice) Arm(name string) results.Arm {
	latency, lag := merged(nil, s.Latency), merged(nil, s.Lag)
	arm := results.Arm{
		Name: name, DurationMS: Millis(s.Wall), PeakInFlight: s.PeakInFlight, ThroughputPerS: s.Throughput(),
		Calls:      results.Calls{Scheduled: s.Scheduled, OK: s.OK, Failed: s.Failed, Cancelled: s.Cancelled, Shed: s.Shed},
		Latency:    results.LatencyOf(latency),
		Histograms: results.Histograms{Latency: hist.Encode(latency), Service: hist.Encode(s.Service), Failed: hist.Encode(s.FailedLatency)},
		Generator: &results.Generator{PeakRSSBytes: s.DriverRSS, LagP50MS: hist.Millis(lag, 50), LagP90MS: hist.Millis(lag, 90), LagP99MS: hist.Millis(lag, 99),
			LagP999MS: hist.Millis(lag, 99.9), LagMaxMS: hist.Millis(lag, 100),
			CPUMicrosPerCall: float64(s.DriverCPU.Microseconds()) / float64(max(s.Scheduled-s.Shed, 1)), Late: s.Late, StalledMS: Millis(s.Stalled),
			Limit: s.Limit(), Shortage: shortages[s.Shortage]},
		Timeline: s.Timeline, Resources: s.resources(), Replicas: s.Replicas,
	}
	s.saveBreakdown(&arm)
	commonest := slices.SortedFunc(maps.Keys(s.Errors), func(a, b string) int {
		return cmp.Or(cmp.Compare(s.Errors[b], s.Errors[a]), cmp.Compare(a, b))
	})
	for _, text := range commonest[:min(len(commonest), errorsShown)] {
		arm.Errors = append(arm.Errors, results.ErrorCount{Text: text, Count: s.Errors[text]})
	}
	// A caller that knows whose load and arguments these were books them again.
	analysis.Timed(analysis.Setup{Upstreams: []analysis.Upstream{{}}}, s.figures(arm)).Book(&arm)
	return arm
}

// Millis is a duration as results hold it.
func Millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// SumOfShards adds up slices that ran at the same time on several machines. limit
// is what Limit said on the first of them that met one.
func SumOfShards(parts []Slice, limit string) Slice {
	sum := Slice{limit: &limit}
	var elapsed, wall time.Duration
	var inFlight, agents, upstreamRSS int64
	for _, part := range parts {
		part.Timeline, part.Samples = nil, nil
		sum.Add(part)
		elapsed, wall = max(elapsed, part.Elapsed), max(wall, part.Wall)
		inFlight, agents, upstreamRSS = inFlight+part.PeakInFlight, agents+part.PeakAgents, upstreamRSS+part.UpstreamRSS
	}
	sum.Elapsed, sum.Wall, sum.PeakInFlight, sum.PeakAgents, sum.UpstreamRSS = elapsed, wall, inFlight, agents, upstreamRSS
	return sum
}
