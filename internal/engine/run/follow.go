package run

import (
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// follower passes an arm's intervals on to its progress bar and its HDR log.
type follower struct {
	bar    *progress.Bar
	log    *results.IntervalLog
	status progress.Status
	// calls is the arm's length if it is counted in calls, and ended how many of them have.
	calls, ended int64
	faults       func() int
	// relay, if set, gets each status too.
	relay func(progress.Status)
	// err is the log's first failure.
	err error
}

func (r *runner) follow(arm string, stages []loadgen.Stage) (f *follower, err error) {
	f = &follower{calls: stages[0].Calls, faults: func() int { return 0 }}
	if r.Folder != nil {
		if f.log, err = r.Folder.IntervalLog(arm, time.Now()); err != nil {
			return nil, err
		}
	}
	if r.Fleet != nil {
		f.relay = func(s progress.Status) { r.Fleet.Status(arm, lengthOf(stages), s) }
	}
	f.bar = r.Progress.Begin(arm, lengthOf(stages))
	return f, nil
}

func (f *follower) interval(i loadgen.Interval) {
	if f.log != nil && f.err == nil {
		f.err = f.log.Append(f.status.Elapsed, i.Length, i.Latency)
	}
	s := &f.status
	s.Elapsed += i.Length
	s.Failed += i.Failed + i.Shed
	s.InFlight, s.Faults = i.InFlight, f.faults()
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

func (f *follower) close() error {
	f.bar.Done()
	if f.log != nil {
		if err := f.log.Close(); f.err == nil {
			f.err = err
		}
	}
	return f.err
}
