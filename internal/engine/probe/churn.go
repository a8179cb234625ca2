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
	// The most that one kind may cost the machine.
	mostBytes, mostDescriptors = 400 << 20, 250
)

// churn does one thing thousands of times, reading what the server's processes hold as it goes.
func churn(a *attempt) error {
	c, err := a.own()
	switch {
	case err != nil:
		return err
	case a.listener() == nil:
		return errNotOurs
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
	a.repeat(journal.StrayRequests, a.light().Method+" with no session id", 6000, 6*time.Second, stray, nil)
	a.dropStreams()
	if c.ID != "" {
		a.repeat(journal.DeletedSessions, "initialize, then DELETE", 6000, 12*time.Second, session(true), nil)
		a.repeat(journal.AbandonedSessions, "initialize, and no DELETE", 600, 2*time.Second, session(false), nil)
	}
	return nil
}

func (a *attempt) dropStreams() {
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
	a.repeat(journal.DroppedStreams, "GET, then a drop of the stream", 4000, 6*time.Second, func(worker int) bool {
		// The server may need a moment to notice the last drop.
		for wait := time.Millisecond; wait < time.Second; wait *= 2 {
			stream, answer := a.stream(clients[worker], "")
			if stream != nil {
				stream.Close()
				return true
			}
			if answer.Status != http.StatusConflict {
				break
			}
			a.pause(wait)
		}
		return false
	}, release)
}

// repeat stops at the first failure. Its last reading comes after end, once sockets have had time to close.
func (a *attempt) repeat(step journal.Step, sent string, most int64, length time.Duration, once func(worker int) bool, end func()) {
	pid := a.listener().PID()
	var done atomic.Int64
	var failed atomic.Bool
	read := func() targets.Usage {
		usage, err := targets.Measure(pid)
		if err != nil {
			failed.Store(true)
		}
		return usage
	}
	record := func(usage targets.Usage) {
		if e := a.event(a.check, step, sent, bare.Answer{Outcome: journal.OK}); usage.RSS > 0 {
			e.N, e.Probe.Bytes, e.Probe.Descriptors = done.Load(), usage.RSS, usage.Descriptors
			a.Record(e)
		}
	}
	start := read()
	record(start)
	now := start
	for began := time.Now(); done.Load() < most && time.Since(began) < length && !failed.Load() &&
		now.RSS-start.RSS < mostBytes && now.Descriptors-start.Descriptors < mostDescriptors; record(now) {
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
