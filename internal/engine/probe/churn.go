package probe

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	churners = 4
	// batch is how many of a kind come between two readings.
	batch = 100
	// mostBytes is what one kind may cost the machine, and mostStreams keeps its ports from running out.
	mostBytes, mostStreams = 500 << 20, 12_000
	// churnBy is how long after the first probe the churn ends, so that an audit takes under a minute.
	churnBy = 36 * time.Second
)

// churn does one thing thousands of times, reading what the server's processes hold as it goes.
func churn(a *attempt) error {
	c, err := a.own()
	switch {
	case err != nil:
		return err
	case a.listener() == nil && a.server.Watcher == nil:
		return cannot{errNotOurs.why, "give its command after --, or add --pid or --metrics-url"}
	}
	session := func(end bool) func(int) bool {
		return func(int) bool {
			c, _, err := a.open(0)
			if err != nil {
				return false
			}
			if !end {
				c.ID = ""
			}
			defer c.Close()
			ctx, cancel := context.WithTimeout(a.ctx, a.sc.Timeout)
			defer cancel()
			return c.ID == "" || c.Delete(ctx).OK()
		}
	}
	stray := func(int) bool {
		r := a.light()
		r.Header = http.Header{"Mcp-Session-Id": nil}
		return a.do(c, r).Status != 0
	}
	// Each kind gets its share of the time that those before it have left.
	deadline := a.began.Add(churnBy)
	if len(a.sc.Only) > 0 {
		deadline = a.began.Add(3 * churnBy)
	}
	share := func(of time.Duration) time.Duration { return max(time.Until(deadline)/of, 2*time.Second) }
	a.repeat(journal.StrayRequests, a.light().Method+" with no session id", share(3), stray, nil)
	if c.ID != "" {
		a.repeat(journal.DeletedSessions, "initialize, then DELETE", share(3)*2, session(true), nil)
	}
	a.dropStreams(share(1))
	if c.ID != "" {
		a.repeat(journal.AbandonedSessions, "initialize, and no DELETE", 2*time.Second, session(false), nil)
	}
	return nil
}

func (a *attempt) dropStreams(length time.Duration) {
	var clients []*client
	for len(clients) < churners && a.revision != bare.Modern {
		c, _, err := a.open(0)
		if err != nil {
			break
		}
		clients = append(clients, c)
	}
	// A server may let go of a stream only with its session.
	release := func() {
		for _, c := range clients {
			a.release(c)
		}
	}
	if len(clients) < churners {
		release()
		return
	}
	var dropped atomic.Int64
	a.repeat(journal.DroppedStreams, "GET, then a drop of the stream", length, func(worker int) bool {
		// The server may need a moment to notice the last drop.
		for wait := time.Millisecond; wait < time.Second; wait *= 2 {
			stream, answer := a.stream(clients[worker], "")
			if stream != nil {
				stream.Close()
				return dropped.Add(1) < mostStreams
			}
			if answer.Status != http.StatusConflict {
				break
			}
			a.pause(wait)
		}
		return false
	}, release)
}

func (a *attempt) usage() (targets.Usage, error) {
	if watcher := a.server.Watcher; watcher != nil {
		reading, _, err := watcher.Read(a.ctx)
		return reading.Usage, err
	}
	return targets.Measure(a.listener().PID())
}

// repeat stops at the first failure. Its last reading comes after end, once sockets have had time to close.
func (a *attempt) repeat(step journal.Step, sent string, length time.Duration, once func(worker int) bool, end func()) {
	var done atomic.Int64
	var failed atomic.Bool
	read := func() targets.Usage {
		usage, err := a.usage()
		if err != nil {
			failed.Store(true)
		}
		return usage
	}
	var readings []journal.Event
	record := func(usage targets.Usage) {
		if e := a.event(a.check, step, sent, bare.Answer{Outcome: journal.OK}); usage.RSS > 0 {
			e.N, e.Probe.Bytes, e.Probe.Descriptors = done.Load(), usage.RSS, usage.Descriptors
			readings = append(readings, e)
			a.Record(e)
		}
	}
	start := read()
	record(start)
	now := start
	for began := time.Now(); time.Since(began) < length && !failed.Load() && now.RSS-start.RSS < mostBytes && !a.Churned(readings); record(now) {
		var workers sync.WaitGroup
		for worker := range churners {
			workers.Go(func() {
				for i := 0; i < batch/churners && !failed.Load() && time.Since(began) < length; i++ {
					if once(worker) {
						done.Add(1)
					} else {
						failed.Store(true)
					}
				}
			})
		}
		workers.Wait()
		now = read()
	}
	if end != nil {
		end()
	}
	a.transport.CloseIdleConnections()
	for began := time.Now(); now.Descriptors > start.Descriptors+2*churners && time.Since(began) < reopenWithin && a.ctx.Err() == nil; now = read() {
		a.pause(settle)
	}
	record(now)
}
