package load

import (
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// Output is where arms report as they go. Every field is optional.
type Output struct {
	// Folder gets the interval logs and the journal.
	Folder   *results.Folder
	Progress *progress.Display
	// Status hears what a progress bar would show.
	Status func(arm string, total time.Duration, status progress.Status)
}

// Follower passes an arm's intervals on to its progress bar and its HDR log.
type Follower struct {
	bar    *progress.Bar
	log    *results.IntervalLog
	status progress.Status
	// calls is the arm's length if it is counted in calls, and ended how many of them have.
	calls, ended int64
	// Faults counts those that have begun.
	Faults func() int
	// Memory, if set, is the server's.
	Memory func() int64
	// relay, if set, gets each status too.
	relay func(progress.Status)
	err   error
}

// Follow begins an arm's bar and log.
func (o Output) Follow(arm string, stages []loadgen.Stage) (f *Follower, err error) {
	f = &Follower{calls: stages[0].Calls, Faults: func() int { return 0 }}
	if o.Folder != nil {
		if f.log, err = o.Folder.IntervalLog(arm, time.Now()); err != nil {
			return nil, err
		}
	}
	if o.Status != nil {
		f.relay = func(s progress.Status) { o.Status(arm, LengthOf(stages), s) }
	}
	f.bar = o.Progress.Begin(arm, LengthOf(stages))
	return f, nil
}

// Interval is for a Generator's OnInterval.
func (f *Follower) Interval(i loadgen.Interval) {
	if f.log != nil && f.err == nil {
		f.err = f.log.Append(f.status.Elapsed, i.Length, i.Latency)
	}
	s := &f.status
	s.Elapsed += i.Length
	s.Failed, s.Shed = s.Failed+i.Failed, s.Shed+i.Shed
	s.InFlight, s.Faults = i.InFlight, f.Faults()
	if f.Memory != nil {
		s.RSSBytes = f.Memory()
	}
	// A slice's last interval can be too short to say anything.
	if i.Length >= 100*time.Millisecond {
		s.RatePerS, s.P99MS = float64(i.OK)/i.Length.Seconds(), hist.Millis(i.Latency, 99)
	}
	if f.ended += i.OK + i.Failed + i.Cancelled + i.Shed; f.calls > 0 {
		s.Fraction = float64(f.ended) / float64(f.calls)
	}
	f.bar.Update(*s)
	if f.relay != nil {
		f.relay(*s)
	}
}

// Err is the log's first failure.
func (f *Follower) Err() error { return f.err }

// Close ends the bar and the log.
func (f *Follower) Close() error {
	f.bar.Done()
	if f.log != nil {
		if err := f.log.Close(); f.err == nil {
			f.err = err
		}
	}
	return f.err
}
