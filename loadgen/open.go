package loadgen

import (
	"math"
	"time"
)

// leeway is how early a call may go, timed from its send. Waking costs tens of
// microseconds on a virtual machine, so at high rates calls share a wake-up.
const leeway = 100*time.Microsecond - 1

// The generator is swamped once it is this far behind, in time and in calls. A stall at
// a modest rate is not that: its calls are still sent, and timed from when they were due.
const (
	swampedAfter = 100 * time.Millisecond
	swampedCalls = 4096
)

// runOpen sends a stage's calls as they fall due, and returns the time of its end.
func (r *run) runOpen(s span) time.Duration {
	limit := int64(MaxInFlight)
	if s.Concurrency > 0 {
		limit = int64(s.Concurrency)
	}
	// room is what this machine has shown that it can carry.
	room := limit
	alarm := newAlarm()
	defer alarm.close()

	// gaps counts mean gaps instead of adding up times, so that rounding cannot accumulate.
	var gaps float64
	held := false
	for n := int64(0); ; n++ {
		gaps += r.Pacer.Gap(n)
		due := s.from + time.Duration(min(math.Round(gaps*float64(time.Second)/s.Rate), float64(never)))
		if s.Calls > 0 && n == s.Calls {
			return min(due, max(s.until, r.now()))
		}
		if !r.await(alarm, min(due, s.until), nil) {
			return r.now()
		}
		if due >= s.until {
			if !held && s.overAt(due) {
				return s.until
			}
			held = true
			if !r.await(alarm, due, s.hold) {
				return r.now()
			}
		}
		now, underWay := r.now(), r.admitted.now.Load()
		lastDue := now
		if s.overAt(now) && !held {
			lastDue = s.until
		}
		overdue := int64((lastDue - due).Seconds() * s.Rate)
		if s.Calls > 0 {
			overdue = min(overdue, s.Calls-n)
		}
		switch {
		case now-due > swampedAfter && overdue > swampedCalls:
			r.shed(overdue, true)
			n, gaps = n+overdue-1, gaps+float64(overdue-1)
			// More calls in flight would only take more of the CPU that the schedule lacks.
			room = min(room, max(underWay/2, swampedCalls))
		case underWay >= room:
			r.shed(1, underWay < limit)
		default:
			r.crew.underWay.Add(1)
			r.assign(job{n: r.admit(), due: due})
		}
	}
}

// shed books the next calls as not sent.
func (r *run) shed(calls int64, late bool) {
	next := r.First + r.scheduled.Add(calls) - calls
	r.recorder.edit(func(t *Totals) {
		if t.Shed += calls; late {
			t.Late += calls
		}
		if r.mix != nil {
			for n := range calls {
				t.Operations[r.mix.Operation(next+n)].Shed++
			}
		} else if len(t.Operations) > 0 {
			t.Operations[0].Shed += calls
		}
	})
}

// await waits for the time t, and reports false if the run or release ends the wait.
func (r *run) await(alarm *alarm, t time.Duration, release <-chan struct{}) bool {
	if wait := t - r.now(); wait > leeway {
		select {
		case <-alarm.after(wait):
		case <-release:
		case <-r.Stop:
		case <-r.calls.Done():
		}
	}
	return !r.stopped() && !closed(release)
}

// openElapsed is Totals.Elapsed for a schedule of the given length, by whose
// end onTime of the ok calls had succeeded.
func openElapsed(schedule, firstOK, lastOK time.Duration, onTime, ok int64) time.Duration {
	if onTime < 2 {
		// No pace was seen, so only wall time is sure not to flatter.
		return max(schedule, lastOK)
	}
	// The wait for the first reply is latency, not a lack of throughput.
	atPace := time.Duration(float64(schedule-firstOK) * float64(ok) / float64(onTime))
	return max(schedule, min(atPace, lastOK-firstOK))
}
