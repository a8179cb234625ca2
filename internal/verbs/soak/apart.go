package soak

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/analysis/trend"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/churn"
	"github.com/mcpquake/mcpquake/internal/engine/leftover"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

const (
	// mostApart bounds the calls of one operation, and mostAtOnce those in flight.
	mostApart, mostAtOnce = 50_000, 32
	restFor               = 6 * time.Second
)

// followUp runs each part of an arm's load apart, on a fresh server where it can start one.
type followUp struct {
	sc       *scenario.Scenario
	arm      results.Arm
	progress *progress.Display
}

// follow returns what it measured, also beside an error. It is nil if nothing of the server grew.
func follow(ctx context.Context, sc *scenario.Scenario, arm results.Arm, display *progress.Display) (done []results.Apart, err error) {
	theirs := slices.ContainsFunc(sc.Upstreams, func(u scenario.Upstream) bool { return !u.BuiltIn() })
	if sc.Soak.FollowUp == 0 || !theirs || !trend.Grew(arm.Resources) {
		return nil, nil
	}
	f := followUp{sc, arm, display}
	parts := f.parts()
	display.Note("The server grew, so each part of the load is now run apart, for at most " + sc.Soak.FollowUp.String() + ".")
	deadline := time.Now().Add(sc.Soak.FollowUp)
	for i, part := range parts {
		// One that grows may take what the others are unlikely to need.
		left, others := time.Until(deadline), time.Duration(len(parts)-i-1)
		share := left / (others + 1)
		m := leftover.Measurement{For: share * 2 / 3, Longer: left - others*share/2}
		switch {
		case left <= 0:
			part.Error = "the time of --follow-up ran out"
		case part.Part == results.PartRest && leaksAlone(done):
			continue
		default:
			err = f.measure(ctx, &part, m)
		}
		done = append(done, part)
		if err != nil {
			return done, err
		}
		if leak.Kept(part.Readings).WithTime() {
			// Every other part would show the same.
			break
		}
	}
	return append(done, f.others()...), nil
}

// others are what the soak did besides, which keeps its growth from being put down to warm-up.
func (f followUp) others() (parts []results.Apart) {
	add := func(name string) {
		parts = append(parts, results.Apart{Part: results.PartOther, Name: name, Readings: []results.Held{}})
	}
	if f.arm.Sessions != nil && f.arm.Sessions.Abandons {
		add("abandoned sessions")
	}
	if len(f.sc.Subscriptions) > 0 {
		add("subscriptions")
	}
	// The default ones are too rare to make a steady rise.
	if len(f.sc.Faults) > 0 {
		add("the faults")
	}
	return parts
}

func leaksAlone(parts []results.Apart) bool {
	return slices.ContainsFunc(parts, func(a results.Apart) bool {
		return a.Part != results.PartRest && leak.Kept(a.Readings).Shape() == leak.Leaks
	})
}

func (f followUp) parts() (parts []results.Apart) {
	seconds := f.arm.DurationMS / 1000
	var sessions int64
	if f.arm.Sessions != nil {
		sessions = f.arm.Sessions.Churned
	}
	for _, op := range f.arm.Operations {
		if op.Name == scenario.Handshake {
			sessions += op.Calls.OK
		} else if op.Calls.OK > 0 {
			parts = append(parts, results.Apart{Part: results.PartOperation, Name: op.Name, Tool: f.toolOf(op.Name), SoakedPerS: float64(op.Calls.OK) / seconds})
		}
	}
	if f.arm.Name == scenario.PerCallChaos {
		sessions += f.arm.Calls.OK
	}
	if sessions > 0 && slices.ContainsFunc(f.sc.Upstreams, func(u scenario.Upstream) bool { return u.Transport != scenario.Stdio }) {
		parts = append(parts, results.Apart{Part: results.PartSessions, SoakedPerS: float64(sessions) / seconds})
	}
	return append(parts, results.Apart{Part: results.PartRest})
}

func (f followUp) toolOf(label string) string {
	written := slices.Clone(f.sc.Mix)
	for _, j := range f.sc.Journeys {
		for step := range j.Requests() {
			written = append(written, step.Operation)
		}
	}
	if i := slices.IndexFunc(written, func(op scenario.Operation) bool { return op.Label() == label }); i >= 0 {
		return written[i].Tool
	}
	return label
}

// measure keeps what went wrong in the part, since the soak's own result stands whatever becomes of this.
func (f followUp) measure(ctx context.Context, part *results.Apart, m leftover.Measurement) (err error) {
	bar := f.progress.Begin("apart: "+cmp.Or(part.Name, string(part.Part)), 0)
	defer bar.Done()
	servers, err := upstream.Open(ctx, f.sc, upstream.Options{})
	if err != nil {
		part.Error = text.Line(err.Error(), 300)
		return ctx.Err()
	}
	defer func() { err = errors.Join(err, servers.Close()) }()
	fail := func(why string) { part.Error = cmp.Or(part.Error, text.Line(servers.Secrets.Scrub(why), 300)) }
	g, err := load.Direct(ctx, servers, scenario.Pooled, nil)
	if err != nil {
		fail(err.Error())
		return ctx.Err()
	}
	defer func() { err = errors.Join(err, g.Close()) }()

	life, began := g.Usage().Life, time.Now()
	m.Read = func() (targets.Usage, error) {
		u := g.Usage()
		if u.Life != life {
			u.Unread = errors.New("the server restarted")
		}
		if u.Unread != nil {
			fail(u.Unread.Error())
		}
		u.Upstream.RSS = cmp.Or(u.Upstream.RSS, u.Heap)
		return u.Upstream, u.Unread
	}
	m.Record = func(h leak.Held) {
		bar.Update(progress.Status{Elapsed: time.Since(began), RatePerS: float64(h.N) / time.Since(began).Seconds(), RSSBytes: h.Bytes})
	}
	m.Enough = enough
	switch part.Part {
	case results.PartOperation:
		part.Readings = f.calls(ctx, g, servers, part, m, fail)
	case results.PartSessions:
		part.Readings = f.sessions(ctx, servers, part, m, fail)
	default:
		part.Readings = rest(ctx, m.Read)
	}
	return ctx.Err()
}

// enough settles for a rise that has all but ended, and sooner for none at all.
func enough(l leak.Leftover) bool {
	return l.Settled() || l.Shape() == leak.Level && (l.N >= 2000 || l.N >= 1000 && l.Bytes.Net < 1e6)
}

func (f followUp) calls(ctx context.Context, g *load.Generator, servers *upstream.Set, part *results.Apart, m leftover.Measurement, fail func(string)) []results.Held {
	// A call that waits must have company, or thousands of them take too long.
	latency := f.arm.Operations[slices.IndexFunc(f.arm.Operations, func(op results.Operation) bool { return op.Name == part.Name })].Latency.P50
	stage := loadgen.Stage{Concurrency: int(min(max(latency/4, leftover.AtOnce), mostAtOnce))}
	m.Most, m.Least = mostApart, max(100, 8*int64(stage.Concurrency))
	if len(f.sc.Journeys) > 0 {
		// Each agent first takes the steps that lead here, which must be few beside these calls.
		m.Least *= 2
	}
	var paced int64
	brake := newBrake(f.sc, servers)
	brake.heed(g, part.Tool)
	m.Do = func(n int64) (int64, bool) {
		if brake.on {
			// Then it is the soak's own pace, and all parts together get no more calls than the soak made.
			stage.Rate = max(f.arm.ThroughputPerS, 0.1)
			n = min(n, f.arm.Calls.OK/int64(len(f.arm.Operations))-paced, int64(stage.Rate)+1)
			paced += n
		}
		if n <= 0 {
			return 0, false
		}
		stage.Calls = n
		stop := brake.watch()
		slice, err := g.Apart(ctx, part.Name, stage)
		stop()
		for _, j := range slice.Journeys {
			part.Agents += j.OK + j.Failed
		}
		made := slice.Of(part.Name)
		switch {
		case err != nil:
			fail(err.Error())
		case slice.Failed > made.OK:
			fail(g.Arm(slice).Errors[0].Text)
		}
		return made.OK + made.Failed, part.Error == ""
	}
	return m.Take(ctx)
}

func (f followUp) sessions(ctx context.Context, servers *upstream.Set, part *results.Apart, m leftover.Measurement, fail func(string)) []results.Held {
	var churns []*churn.Churn
	for _, u := range servers.Servers {
		if u.Stdio() {
			continue
		}
		c, err := churn.New(ctx, u, f.sc.Timeout, false)
		if err != nil {
			fail(err.Error())
			return nil
		}
		churns = append(churns, c)
	}
	pace := time.NewTicker(time.Duration(float64(time.Second) / part.SoakedPerS))
	defer pace.Stop()
	brake, paced := newBrake(f.sc, servers), false
	each := leftover.Each(func(worker int) bool {
		if paced {
			select {
			case <-pace.C:
			case <-ctx.Done():
			}
		}
		return churns[worker%len(churns)].Once(ctx, worker)
	})
	m.Most, m.Least = mostApart, 32
	m.Do = func(n int64) (int64, bool) {
		paced = brake.on
		defer brake.watch()()
		return each(n)
	}
	readings := m.Take(ctx)
	for _, c := range churns {
		if why := c.Tally().Error; why != "" {
			fail(why)
		}
	}
	return readings
}

func rest(ctx context.Context, read func() (targets.Usage, error)) (readings []results.Held) {
	ticker := time.NewTicker(restFor / 3)
	defer ticker.Stop()
	// The first wait is for what a server does just after it has started.
	for began := time.Now(); len(readings) < 3; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
		u, err := read()
		if err != nil {
			return nil
		}
		readings = append(readings, results.Held{AtMS: time.Since(began).Milliseconds(), Bytes: u.RSS, Descriptors: u.Descriptors, Children: u.Children})
	}
	return readings
}
