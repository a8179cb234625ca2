package observe

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Incomplete is the error of a sound journal that lacks something which the checks need.
type Incomplete string

func (e Incomplete) Error() string { return string(e) }

// Replayed is an arm as its journal alone shows it.
type Replayed struct {
	Setup analysis.Setup
	// Arm has no name. Its latency counts from each call's start, since no event says when a call was due.
	Arm    results.Arm
	Report analysis.Report
	// Ended is false if the journal stops before its arm did.
	Ended bool
}

// longest bounds an event's time, far beyond any run, so that no sum of times overflows.
const longest = 10 * 365 * 24 * time.Hour

// Replay judges a full journal.
func Replay(saved io.Reader) (*Replayed, error) {
	r := replay{started: map[int64]journal.Event{}, latency: hist.New()}
	if err := journal.Scan(saved, r.begin, r.take); err != nil {
		return nil, err
	}
	r.Report = r.judge.Report()
	arm := &r.Arm
	arm.Checks, arm.Faults, arm.Wire = r.Report.Checks, r.Report.Faults, new(r.judge.Wire())
	r.Report.Book(arm)
	arm.Latency, arm.LatencyBasis, arm.Histograms.Latency = results.LatencyOf(r.latency), "from each call's start", hist.Encode(r.latency)
	if arm.DurationMS > 0 {
		arm.ThroughputPerS = float64(arm.Calls.OK) / arm.DurationMS * 1000
	}
	return &r.Replayed, nil
}

type replay struct {
	Replayed
	judge           *analysis.Judge
	last, loadBegan time.Duration
	// started holds the start of each call in flight.
	started map[int64]journal.Event
	latency *hdr.Histogram
}

func (r *replay) begin(h journal.Header) error {
	switch {
	case r.judge != nil:
		return errors.New("the journal holds more than one run")
	case h.Format == 1:
		return Incomplete("it has format 1, which holds a sample of the events, and not the setup that the checks need")
	case h.Overflowed:
		return Incomplete("it " + overflowed)
	case !h.Full:
		return Incomplete("it is a sample, which holds calls only around faults and violations")
	}
	if err := json.Unmarshal(h.Setup, &r.Setup); err != nil {
		return fmt.Errorf("the journal's setup is damaged: %w", err)
	}
	if len(r.Setup.Upstreams) == 0 {
		return errors.New("the journal's setup is damaged: it names no server")
	}
	r.judge = analysis.NewJudge(r.Setup)
	return nil
}

func (r *replay) take(e journal.Event) error {
	if e.At < r.last || e.At > longest {
		return fmt.Errorf("the journal is damaged: the event at %d ns is out of order", e.At)
	}
	r.last = e.At
	// A probe may start servers of its own.
	probing := r.judge.Probing() && e.Kind != journal.ArmEnded
	if !probing && (e.Upstream < 0 || e.Upstream >= len(r.Setup.Upstreams)) {
		return fmt.Errorf("the journal is damaged: the event at %d ns is about a server that the setup lacks", e.At)
	}
	r.judge.Observe(e)
	if !probing {
		r.count(&e)
	}
	return nil
}

func (r *replay) count(e *journal.Event) {
	arm := &r.Arm
	switch e.Kind {
	case journal.LoadBegan:
		r.loadBegan = e.At
	case journal.ArmEnded:
		r.Ended = e.Outcome != journal.Cancelled
	case journal.CallStarted:
		r.started[e.Call] = *e
		arm.PeakInFlight = max(arm.PeakInFlight, int64(len(r.started)))
	case journal.CallEnded:
		arm.DurationMS = float64(e.At-r.loadBegan) / float64(time.Millisecond)
		arm.Calls.Scheduled++
		switch start := r.started[e.Call]; {
		case e.Outcome == journal.Cancelled:
			arm.Calls.Cancelled++
		case e.N != journal.StepFailed && (e.Outcome == journal.OK || start.Text == journal.ToBeRefused):
			arm.Calls.OK++
			hist.Record(r.latency, e.At-start.At)
		default:
			arm.Calls.Failed++
		}
		delete(r.started, e.Call)
	}
}
