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
	// churnShare is of the budget. Growth that was seen is followed up, within followShare of it.
	churnShare, followShare = 0.25, 0.6
	// forSpells is kept for the idleness that follows each kind.
	forSpells = 0.03
)

// churn does one thing thousands of times, reading what the server's processes hold as it goes.
func churn(a *attempt) error {
	c, err := a.own()
	switch {
	case err != nil:
		return err
	case a.Listener() == nil && a.server.Watcher == nil:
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
	// A new client's first message has no session either, and takes another path through a server.
	strays := a.run.Light().Method
	discover := a.discovers && a.revision != bare.Modern
	if discover {
		strays += " or server/discover"
	}
	stray := func(worker int) bool {
		if discover && worker%2 == 1 {
			return a.discover().Status != 0
		}
		r := a.run.Light()
		r.Header = http.Header{"Mcp-Session-Id": nil}
		return a.run.Do(c, r).Status != 0
	}
	// Each kind gets its share of the time that those before it have left.
	usual, latest := a.untilLeaving(churnShare, forSpells), a.untilLeaving(followShare, forSpells)
	share := func(part float64) leftover.Measurement {
		length := max(time.Duration(part*float64(time.Until(usual))), a.sc.Budget/45, time.Second/2)
		longer := time.Duration(max(part, 0.5) * float64(time.Until(latest)))
		// A finding that is in reach is worth an overrun.
		return leftover.Measurement{For: length, Longer: longer, Longest: max(2*longer, a.sc.Budget/2)}
	}
	a.repeat(journal.StrayRequests, strays+" with no session id", share(1.0/3), stray, nil)
	if c.ID != "" {
		a.repeat(journal.DeletedSessions, "initialize, then DELETE", share(2.0/3), session(true), nil)
	}
	a.dropStreams(share(1))
	// This gives a figure and no verdict, so it is worth no overrun.
	if c.ID != "" && a.left() > 2*share(0).For {
		a.repeat(journal.AbandonedSessions, "initialize, and no DELETE", leftover.Measurement{For: share(0).For}, session(false), nil)
	}
	return nil
}

func (a *attempt) discover() bare.Answer {
	c, err := a.Connect(a.ctx, 0, bare.Hooks{})
	if err != nil {
		return bare.Answer{}
	}
	defer c.Release()
	c.Revision = bare.Modern
	return a.run.Do(c, bare.Request{Method: "server/discover"})
}

func (a *attempt) dropStreams(m leftover.Measurement) {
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
	a.repeat(journal.DroppedStreams, "GET, then a drop of the stream", m, func(worker int) bool {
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

// repeat takes the measurement, in the time that it gives. It stops at the first failure.
func (a *attempt) repeat(step journal.Step, sent string, m leftover.Measurement, once func(worker int) bool, end func()) {
	m.Do, m.Read = leftover.Each(once), a.usage
	m.End = func() {
		if end != nil {
			end()
		}
		a.transport.CloseIdleConnections()
	}
	m.Record = func(h leak.Held) {
		e := a.event(a.check, step, sent, bare.Answer{Outcome: journal.OK})
		e.N, e.Probe.Bytes, e.Probe.Descriptors, e.Probe.Children = h.N, h.Bytes, h.Descriptors, h.Children
		a.Record(e)
	}
	m.Take(a.ctx)
}
