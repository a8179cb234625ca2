// Package leftover does one thing to a server thousands of times, and reads what its processes hold as it goes.
package leftover

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	// AtOnce is how many are under way together.
	AtOnce = 4
	// mostBytes is what one measurement may cost the machine.
	mostBytes = 768 << 20
	// closeWithin is longer than the 5 s for which Node keeps an idle connection.
	closeWithin = 6 * time.Second
	// An idle spell must outlast a timer of a second.
	shortestSpell, longestSpell = 1100 * time.Millisecond, 3 * time.Second
	rereadAfter                 = 50 * time.Millisecond
)

// Batch does the thing up to n times, and says how often it did. Once it returns false, it is not asked again.
type Batch func(n int64) (done int64, ok bool)

// Each makes a Batch of something that is done once, by one of AtOnce workers. The first failure ends it.
func Each(once func(worker int) bool) Batch {
	return func(n int64) (int64, bool) {
		var begun, done atomic.Int64
		var failed atomic.Bool
		var workers sync.WaitGroup
		for worker := range AtOnce {
			workers.Go(func() {
				for !failed.Load() && begun.Add(1) <= n {
					if once(worker) {
						done.Add(1)
					} else {
						failed.Store(true)
					}
				}
			})
		}
		workers.Wait()
		return done.Load(), !failed.Load()
	}
}

// Measurement is what to repeat, and for how long. Only Do, Read and For are required.
type Measurement struct {
	Do Batch
	// Read measures the server's process tree. An error ends the measurement.
	Read func() (targets.Usage, error)
	// For is the time allowed, and Longer the time allowed in all while something is seen to grow.
	For, Longer time.Duration
	// Longest is the time allowed in all once a leak is half shown.
	Longest time.Duration
	// Most bounds the count. Least is the smallest batch that is worth its cost, once the first readings are in.
	Most, Least int64
	// Enough replaces leak.Leftover.Settled as the reason to stop early.
	Enough func(leak.Leftover) bool
	// End lets go of what the server may rightly hold until then. The last reading follows it.
	End func()
	// Record hears each reading as it is taken.
	Record func(leak.Held)
}

// Take returns the readings, for leak.Kept. There are none if the server cannot be read.
func (m Measurement) Take(ctx context.Context) (readings []leak.Held) {
	if m.Enough == nil {
		m.Enough = leak.Leftover.Settled
	}
	began := time.Now()
	now, ok := m.read(0)
	keep := func() {
		now.AtMS = time.Since(began).Milliseconds()
		readings = append(readings, now)
		if m.Record != nil {
			m.Record(now)
		}
	}
	readable := ok
	if readable {
		keep()
	}
	for ok && ctx.Err() == nil && m.goesOn(readings, time.Since(began)) {
		// Readings thin out as the count grows, so a large leak is seen early and a small one costs few.
		n := max(AtOnce, now.N/32, min(now.N/4, m.Least))
		if m.Most > 0 {
			n = min(n, m.Most-now.N)
		}
		var done int64
		done, ok = m.Do(n)
		now, readable = m.read(now.N + done)
		if readable {
			keep()
		}
		ok = ok && readable && done > 0
	}
	if m.End != nil {
		m.End()
	}
	if !readable {
		return readings
	}
	// The control: what grows as fast with nothing done is no fault of what was.
	spell := min(max(time.Since(began)/6, shortestSpell), longestSpell)
	if now, readable = m.afterClosing(ctx, readings[0], now.N); !readable {
		return readings
	}
	keep()
	if shape := leak.Kept(readings).Shape(); shape < leak.Unsure || shape == leak.Unsure && m.Longer == 0 {
		return readings
	}
	for range 2 {
		select {
		case <-time.After(spell):
		case <-ctx.Done():
			return readings
		}
		if now, readable = m.read(now.N); !readable {
			break
		}
		keep()
	}
	return readings
}

func (m Measurement) read(n int64) (leak.Held, bool) {
	usage, err := m.Read()
	return leak.Held{N: n, Bytes: usage.RSS, Descriptors: usage.Descriptors, Children: usage.Children}, err == nil && usage.RSS > 0
}

func (m Measurement) goesOn(readings []leak.Held, spent time.Duration) bool {
	first, last, kept := readings[0], readings[len(readings)-1], leak.Kept(readings)
	if m.Enough(kept) || last.Bytes-first.Bytes >= mostBytes || m.Most > 0 && last.N >= m.Most {
		return false
	}
	return spent < m.For || spent < m.Longer && kept.Shape() >= leak.Unsure || spent < m.Longest && kept.HalfShown()
}

// afterClosing gives sockets and children the time to end.
func (m Measurement) afterClosing(ctx context.Context, first leak.Held, n int64) (leak.Held, bool) {
	for began := time.Now(); ; {
		now, ok := m.read(n)
		back := now.Descriptors <= first.Descriptors+4*AtOnce && now.Children <= first.Children+AtOnce
		if !ok || back || time.Since(began) >= closeWithin {
			return now, ok
		}
		select {
		case <-time.After(rereadAfter):
		case <-ctx.Done():
			return now, false
		}
	}
}
