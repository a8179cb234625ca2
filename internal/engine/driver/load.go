package driver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Discover uses the session that user 0's calls will use, so it costs no extra handshake.
func (s *service) Discover(q Question, found *Discovery) error {
	ctx, cancel := context.WithTimeout(s.ctx, s.plan.Startup)
	defer cancel()
	info, tools, err := s.client().Discover(ctx, q.Upstream, 0, q.Tools)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer within %s; if it is slow to start, raise --start-timeout", s.plan.Startup)
		if words := s.stderr[q.Upstream].String(); words != "" {
			err = fmt.Errorf("%w; its stderr ends:\n%s", err, words)
		}
	}
	// An error would lose its type on its way to the runner.
	if refused, ok := errors.AsType[*pool.TransportError](err); ok && refused.Status != 0 {
		found.Refusal, found.Status = s.scrubbed(err).Error(), refused.Status
		return nil
	}
	if err != nil {
		return s.scrubbed(err)
	}
	found.Protocol, found.Server = info.Protocol, strings.TrimSpace(info.Server.Name+" "+info.Server.Version)
	_, found.Journeys = s.client().(*crowd)
	if redirect := s.troubles.redirect.Swap(nil); redirect != nil {
		found.Redirect = s.secrets.Scrub(*redirect)
	}
	found.Tools, err = json.Marshal(tools)
	return err
}

// Load returns when its calls have been drained.
func (s *service) Load(load Load, totals *Totals) error {
	s.mu.Lock()
	first := s.made + 1
	s.mu.Unlock()
	options := loadgen.Options{Stages: load.Stages, Pacer: loadgen.Even(load.Phase), Timeout: s.plan.Timeout,
		First: first, Stop: s.stop, Every: load.Every, OnInterval: s.keepInterval,
		WayOf: func(err error) uint8 { return uint8(failureOf(err)) }}
	options.Peek = func(sofar func() loadgen.Breakdown) { s.peek.Store(&sofar) }
	if load.Poisson {
		options.Pacer = loadgen.Poisson(s.plan.Seed + first)
	}
	if load.Hold {
		options.Hold = s.release
	}
	s.note(journal.Event{Kind: journal.LoadBegan})
	unsubscribe := s.subscribe(load.Subscriptions)
	var t loadgen.Totals
	if len(s.plan.Journeys) > 0 {
		s.script.skipRows(load.Rows)
		t = s.playJourneys(options)
	} else {
		mix, labels := prepare(load.Mix, s.plan.Observed)
		options.Operations = labels
		t = loadgen.Run(s.ctx, &caller{s, mix, labels}, options)
	}
	s.peek.Store(nil)
	s.note(journal.Event{Kind: journal.LoadEnded})
	unsubscribe()

	s.mu.Lock()
	s.made += t.Scheduled
	s.mu.Unlock()
	*totals = Totals{t.Scheduled, t.OK, t.Failed, t.Cancelled, t.Shed, t.PeakInFlight, t.Elapsed, t.Errors,
		hist.Encode(t.Latency), hist.Encode(t.Service), hist.Encode(t.FailedLatency), hist.Encode(t.Lag), t.Late, t.Breakdown, s.script.rowsTaken()}
	return nil
}

func (s *service) note(e journal.Event) {
	if s.plan.Observed {
		s.outbox.record(e)
	}
}

// backlog is how many intervals wait for the runner before they are joined, so that a starved one can catch up.
const backlog = 4

func (s *service) keepInterval(i loadgen.Interval) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.intervals); n == backlog {
		last := s.intervals[n-1]
		s.intervals = s.intervals[:n-1]
		i = loadgen.Interval{At: last.At, Length: last.Length + i.Length, Scheduled: last.Scheduled + i.Scheduled, OK: last.OK + i.OK,
			Failed: last.Failed + i.Failed, Cancelled: last.Cancelled + i.Cancelled, Shed: last.Shed + i.Shed, InFlight: i.InFlight, Latency: last.Counts.AddTo(i.Latency.Clone())}
	}
	s.intervals = append(s.intervals, Interval{i.At, i.Length, i.Scheduled, i.OK, i.Failed, i.Cancelled, i.Shed, i.InFlight, "", hist.CountsOf(i.Latency)})
}

// Release lets a held load end at its duration.
func (s *service) Release(None, *None) error {
	s.releaseOnce.Do(func() { close(s.release) })
	return nil
}

// Stop ends the schedule now, and for good. Calls in flight are drained.
func (s *service) Stop(None, *None) error {
	s.stopOnce.Do(func() { close(s.stop) })
	return nil
}

const (
	// updateEvery thins a busy resource's updates in the journal.
	updateEvery = 50 * time.Millisecond
	// resubscribeAfter is a host's pause after a subscription failed or was ended.
	resubscribeAfter = 100 * time.Millisecond
)

// subscribe starts every subscriber, and returns the function that ends them.
func (s *service) subscribe(subscriptions []scenario.Subscription) (stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	var listeners sync.WaitGroup
	var number int64
	for _, sub := range subscriptions {
		for i := range sub.Subscribers * s.plan.Users {
			number++
			e := journal.Event{Kind: journal.Updated, Upstream: sub.Upstream, User: i % s.plan.Users, N: number}
			listeners.Go(func() { s.listen(ctx, e, sub.Resource) })
		}
	}
	return func() {
		cancel()
		listeners.Wait()
	}
}

// listen subscribes again only when told that the subscription has ended. One that merely falls silent stays so.
func (s *service) listen(ctx context.Context, updated journal.Event, uri string) {
	var last time.Time
	for {
		err := s.client().Listen(ctx, updated.Upstream, updated.User, uri, func() {
			if time.Since(last) >= updateEvery {
				last = time.Now()
				s.note(updated)
			}
		})
		if errors.Is(err, errors.ErrUnsupported) || !pause(ctx, resubscribeAfter) {
			return
		}
	}
}

// pause reports whether ctx outlasted it.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
