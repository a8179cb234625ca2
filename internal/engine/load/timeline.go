package load

import (
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// MostPoints bounds a timeline and a series. Past it, neighbours are joined, so a run of days takes no more room.
const MostPoints = 600

// timeline keeps each point's histogram, since percentiles cannot be joined without it.
type timeline struct {
	points []point
	// each is the number of intervals that a full point holds.
	each int
}

type point struct {
	results.Point
	latency   hist.Counts
	intervals int
}

func (t *timeline) add(i loadgen.Interval, handshakes int64) {
	next := point{results.Point{AtMS: Millis(i.At), ForMS: Millis(i.Length), OK: i.OK, Failed: i.Failed + i.Shed, Handshakes: handshakes, InFlight: i.InFlight}, hist.CountsOf(i.Latency), 1}
	if n := len(t.points); n > 0 && t.points[n-1].intervals < t.each {
		t.points[n-1] = join(t.points[n-1], next)
		return
	}
	next.P50MS, next.P99MS = hist.Millis(i.Latency, 50), hist.Millis(i.Latency, 99)
	t.points = append(t.points, next)
	if len(t.points) > MostPoints {
		for i := range MostPoints / 2 {
			t.points[i] = join(t.points[2*i], t.points[2*i+1])
		}
		t.points, t.each = append(t.points[:MostPoints/2], t.points[MostPoints]), 2*max(t.each, 1)
	}
}

func join(a, b point) point {
	a.ForMS += b.ForMS
	a.OK += b.OK
	a.Failed += b.Failed
	a.Handshakes += b.Handshakes
	a.InFlight = b.InFlight
	a.intervals += b.intervals
	latency := b.latency.AddTo(a.latency.AddTo(hist.New()))
	a.latency = hist.CountsOf(latency)
	a.P50MS, a.P99MS = hist.Millis(latency, 50), hist.Millis(latency, 99)
	return a
}

func (t *timeline) list() []results.Point {
	var list []results.Point
	for _, p := range t.points {
		list = append(list, p.Point)
	}
	return list
}

// intervalFor keeps a short run's timeline fine enough to show an outage.
func intervalFor(total time.Duration) time.Duration {
	if total > 2*time.Minute {
		return time.Second
	}
	return 250 * time.Millisecond
}
