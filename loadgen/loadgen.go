// Package loadgen paces calls and records their latency.
//
// An open loop times each call from the moment that it was due, so a server that
// stalls cannot hide the calls that queued up behind the stall.
package loadgen

import (
	"context"
	"errors"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

// MaxInFlight caps the calls in flight of an open loop that sets no Concurrency.
const MaxInFlight = 100_000

// ErrCancelled, wrapped in a Caller's error, counts the call as cancelled instead of failed.
var ErrCancelled = errors.New("call cancelled")

// Caller makes call number n. It is called from many goroutines at once.
//
// The context carries the per-call timeout. It is reused for later calls and is
// not cancelled when Call returns, so Call must release what it derives from it.
type Caller interface {
	Call(ctx context.Context, n int64) error
}

// Stage is one stretch of load. It ends at Duration or after Calls, whichever
// comes first; with neither it lasts until the run is stopped. The next stage
// does not wait for its calls in flight.
type Stage struct {
	// Rate, in calls a second, makes the stage an open loop.
	Rate float64
	// Concurrency is the size of a closed loop. In an open loop it caps the
	// calls in flight, and a call over the cap is shed. A stage that has only
	// a Duration is a rest.
	Concurrency int
	Duration    time.Duration
	Calls       int64
	// Ramp marks first stages that only bring the load up. Latency is then of what follows them
	// until the schedule ends, and leaves out both the ramp and the drain.
	Ramp bool
}

// Options describe a run.
type Options struct {
	Stages []Stage
	// Pacer spaces an open loop's calls. If it is nil they are spaced evenly.
	Pacer Pacer
	// Timeout bounds each call from its send; 0 means no bound.
	Timeout time.Duration
	// First is the number of the first call.
	First int64
	// Operations names what Totals counts apart. A Caller that is no Mix makes only the first.
	Operations []string
	// WayOf sorts failures for each Tally's Ways. If it is nil, all are of way 0.
	WayOf func(error) uint8
	// Hold, if not nil, keeps the last stage going past its Duration until it is closed.
	Hold <-chan struct{}
	// Stop ends the schedule when it is closed. Calls in flight are drained.
	Stop <-chan struct{}
	// Peek, if set, is given a function that returns the figures by name so far. Any goroutine may call that.
	Peek func(sofar func() Breakdown)
	// OnInterval is called once per Every, and once more at the end, never concurrently.
	Every      time.Duration
	OnInterval func(Interval)
}

// Interval counts the calls that were scheduled, and those that ended, in the
// Length that begins At after the start of the run.
type Interval struct {
	At, Length                             time.Duration
	Scheduled, OK, Failed, Cancelled, Shed int64
	// InFlight is read at the interval's end.
	InFlight int64
	// Latency is valid only during the callback.
	Latency *hdr.Histogram
}

// Totals is the outcome of a run. Scheduled = OK + Failed + Cancelled + Shed.
type Totals struct {
	Scheduled, OK, Failed, Cancelled, Shed, PeakInFlight int64
	// Elapsed is the time over which OK is a fair throughput. It is not wall
	// time, which one straggler would stretch.
	//
	// In a closed loop it is the mean time for which a worker worked. In an open
	// loop it is the length of the schedule or, if the server fell behind, the
	// time that it needed for those calls at the pace that it showed.
	Elapsed time.Duration
	// Latency runs from the due time and Service from the send; both hold only
	// successful calls. Lag is how far an open loop's sends were from their due times.
	Latency, Service, FailedLatency, Lag *hdr.Histogram
	// Errors counts failures by their text, with ports and ids masked. Rare
	// texts beyond the first fifty share one entry.
	Errors map[string]int64
	// Late is the part of Shed that is the generator's own doing: it could not send that fast.
	Late int64
	Breakdown
}
