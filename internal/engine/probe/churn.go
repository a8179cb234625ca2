package probe

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/leftover"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	churners = leftover.AtOnce
	// mostStreams keeps the machine's ports from running out.
	mostStreams = 12_000
	// followUp is how much longer than its share one kind may take, to tell a leak from warm-up.
	followUp = 20 * time.Second
	// churnBy is how long after the first probe the churn ends, so that an audit takes under a minute.
	churnBy = 36 * time.Second
)

// churn does one thing thousands of times, reading what the server's processes hold as it goes.
func churn(a *attempt) error {
	c, err := a.own()
	switch {
	case err != nil:
		return err
	case a.Listener() == nil && a.server.Watcher == nil:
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
		r := a.run.Light()
		r.Header = http.Header{"Mcp-Session-Id": nil}
		return a.run.Do(c, r).Status != 0
	}
	// Each kind gets its share of the time that those before it have left.
	deadline := a.began.Add(churnBy)
	if len(a.sc.Only) > 0 {
		deadline = a.began.Add(3 * churnBy)
	}
	share := func(of time.Duration) time.Duration { return max(time.Until(deadline)/of, 2*time.Second) }
	a.repeat(journal.StrayRequests, a.run.Light().Method+" with no session id", share(3), stray, nil)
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
	var clients []*play.Client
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
			c.Release()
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
			stream, answer := a.run.Stream(clients[worker], "")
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
	return targets.Measure(a.Listener().PID())
}

// repeat stops at the first failure. It goes on past length while something is seen to grow.
func (a *attempt) repeat(step journal.Step, sent string, length time.Duration, once func(worker int) bool, end func()) {
	m := leftover.Measurement{Do: leftover.Each(once), Read: a.usage, For: length}
	if step != journal.AbandonedSessions {
		m.Longer = length + followUp
	}
	m.End = func() {
		if end != nil {
			end()
		}
		a.transport.CloseIdleConnections()
	}
	m.Record = func(h leak.Held) {
		e := a.event(a.check, step, sent, bare.Answer{Outcome: journal.OK})
		e.N, e.Probe.Bytes, e.Probe.Descriptors = h.N, h.Bytes, h.Descriptors
		a.Record(e)
	}
	m.Take(a.ctx)
}
