package load

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/targets"
)

// stall is the lateness from which a poll shows that the machine is overloaded.
const stall = 200 * time.Millisecond

// await runs a long command, and polls the driver meanwhile. When ctx ends, halt gives
// an error, or the news cannot be taken in, it aborts the driver's calls and still waits.
// It kills the driver once stuck, which may be nil, says so.
func (g *Generator) await(ctx context.Context, command string, args, reply any, stuck func() bool, halt <-chan error) error {
	done := make(chan error, 1)
	go func() { done <- g.driver.call(command, args, reply) }()
	every := 125 * time.Millisecond
	if g.witness != nil {
		every = 20 * time.Millisecond
	}
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	interrupted := ctx.Done()
	var failure error
	for polled := time.Now(); ; {
		select {
		case err := <-done:
			if err == nil || failure == nil {
				failure = cmp.Or(failure, g.Poll())
			}
			g.noteStall(time.Since(polled) - every)
			return cmp.Or(failure, err)
		case <-interrupted:
			interrupted = nil
			_ = g.driver.call("Abort", nil, nil)
		case err := <-halt:
			failure = cmp.Or(failure, err)
			_ = g.driver.call("Abort", nil, nil)
		case <-ticker.C:
			if err := g.Poll(); err != nil && failure == nil {
				failure = err
				_ = g.driver.call("Abort", nil, nil)
			}
			g.noteStall(time.Since(polled) - every)
			polled = time.Now()
			if stuck != nil && stuck() {
				_, _ = targets.Kill(g.PID())
				<-done
				return ErrStuck
			}
		}
	}
}

func (g *Generator) noteStall(late time.Duration) {
	if late <= stall {
		return
	}
	if g.witness != nil {
		g.witness.Stalled(late)
	}
	g.polling.Lock()
	defer g.polling.Unlock()
	g.sofar.Stalled += late
}

// stuck is true if calls are in flight and none has ended for well over the timeout.
func (g *Generator) stuck() bool {
	g.polling.Lock()
	defer g.polling.Unlock()
	return time.Since(g.progressedAt) > g.servers.Scenario.Timeout+15*time.Second
}

// Poll takes in what has happened in the driver.
func (g *Generator) Poll() error {
	g.polling.Lock()
	defer g.polling.Unlock()
	var news driver.News
	if err := g.driver.call("Poll", nil, &news); err != nil {
		return err
	}
	g.servers.Secrets.Add(news.Secrets...)
	halt := g.noteExits(news.Trouble.Exits)
	g.sofar.Shortage = cmp.Or(g.sofar.Shortage, news.Trouble.Shortage)
	handshakes := g.handshakes
	if g.witness != nil {
		if err := g.witness.News(&news); err != nil {
			return err
		}
		handshakes = g.witness.Handshakes()
	}
	for _, encoded := range news.Intervals {
		i := loadgen.Interval{At: encoded.At, Length: encoded.Length, Scheduled: encoded.Scheduled, OK: encoded.OK,
			Failed: encoded.Failed, Cancelled: encoded.Cancelled, Shed: encoded.Shed, InFlight: encoded.InFlight}
		g.recent.Reset()
		i.Latency = encoded.Counts.AddTo(g.recent)
		if encoded.Latency != "" {
			var err error
			if i.Latency, err = hist.Decode(encoded.Latency); err != nil {
				return fmt.Errorf("from the driver: %w", err)
			}
		}
		g.timeline.add(i, handshakes-g.handshakes)
		g.handshakes = handshakes
		g.succeeded = g.succeeded || i.OK > 0
		ended := i.OK + i.Failed + i.Cancelled
		if ended > 0 || i.InFlight == 0 {
			g.progressedAt = time.Now()
		}
		g.sofar.Add(Slice{Wall: i.Length, Totals: loadgen.Totals{Scheduled: ended + i.Shed, OK: i.OK, Failed: i.Failed,
			Cancelled: i.Cancelled, Shed: i.Shed, PeakInFlight: i.InFlight, Elapsed: i.Length, Latency: i.Latency}})
		if g.OnInterval != nil {
			g.OnInterval(i)
		}
	}
	g.noteServerFiles(news.Trouble)
	g.noteBacklog(news.Trouble)
	if g.clientClosed {
		return nil
	}
	return cmp.Or(halt, g.giveUp(news.Trouble))
}
