// Package probe provokes a user's server and records what it does. It judges nothing.
package probe

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/results/journal"
)

// probe gathers evidence for the first of its checks, and provokes what the others look for.
type probe struct {
	checks []string
	// run returns a cannot if it could not be made.
	run func(*attempt) error
	// everyEra repeats it on 2026-07-28 if the server speaks that too.
	everyEra bool
}

const (
	staysUp   = "server-stays-up"
	answers   = "server-answers"
	unknown   = "refuses-unknown-methods"
	lostGets  = "lost-session-gets-404"
	exits     = "exits-when-asked"
	drains    = "drains-on-sigterm"
	proxyable = "streams-survive-proxies"
)

// The probes that may crash a server come before the quiet stream is opened, and those that end it after.
var (
	first = []probe{
		{[]string{"second-client-works"}, secondClient, false},
		{[]string{unknown, staysUp, answers}, unknownMethod, true},
		{[]string{"cancel-stops-work", staysUp, answers}, cancel, true},
		{[]string{staysUp, answers}, hangUp, true},
	}
	quiet  = probe{[]string{proxyable}, quietStream, false}
	beside = []probe{
		{[]string{"replies-stay-apart", answers, staysUp}, crowd, true},
		{[]string{"replies-stay-apart"}, resume, false},
		{[]string{"listening-stream-works"}, listen, false},
		{[]string{"deleted-session-ends", lostGets}, deleteSession, false},
		{[]string{"compression-works"}, compression, false},
		{[]string{"replies-match-schema"}, outputSchemas, false},
		{[]string{"stays-responsive"}, responsiveness, false},
		{[]string{"quiet-catalogue"}, relist, false},
		{[]string{"session-bound-to-user"}, borrowSession, false},
		{[]string{"slow-reader-isolated"}, slowReader, false},
		{[]string{"sessions-are-freed"}, churn, false},
	}
	last = []probe{
		{[]string{lostGets}, loseSession, false},
		{[]string{exits, drains}, askToExit, false},
	}
)

// Options say what to probe.
type Options struct {
	// Set has one server.
	Set    *upstream.Set
	Record func(journal.Event)
	// Began hears of each probe, by the name of its check.
	Began func(check string)
}

// Met is what was learnt of the server on the way.
type Met struct {
	Server    string
	Revisions []string
	// Call is what was called, and is zero if no tool was safe to pick.
	Call  scenario.Operation
	Notes []string
	// Usual is how long a call takes by itself, or 0 if none succeeded.
	Usual time.Duration
}

// prober is what the probes of one server share. Only the quiet stream's runs beside another, and it touches no process.
type prober struct {
	Options
	Met
	sc        *scenario.Scenario
	server    *upstream.Server
	transport *http.Transport
	marker    marker.Prefix
	began     time.Time
	calls     atomic.Int64
	tools     []gjson.Result
	// work is how much longer than a ping a call takes.
	work   time.Duration
	noPing bool
	// main is the session that probes borrow, and is nil until one needs it.
	main *client
	// onMessage, if set, hears what the server sends outside any reply.
	onMessage  atomic.Pointer[func(gjson.Result)]
	redirected sync.Once
}

// Run makes the probes that the scenario's checks need. It fails only if the server cannot be met at all.
func Run(ctx context.Context, opts Options) (Met, error) {
	p := &prober{Options: opts, sc: opts.Set.Scenario, server: opts.Set.Servers[0], marker: marker.New(), began: time.Now()}
	trust, err := driver.Trust(p.server.Spec.CACert)
	if err != nil {
		return Met{}, err
	}
	// A connection that the server is just closing as idle would look like a lost call.
	p.transport = &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, ForceAttemptHTTP2: p.server.Spec.HTTP2,
		DisableCompression: true, MaxIdleConnsPerHost: 16, IdleConnTimeout: 900 * time.Millisecond}
	defer p.transport.CloseIdleConnections()
	defer func() { p.release(p.main) }()
	if err := p.attempt(ctx, answers, "").meet(); err != nil {
		return p.Met, cmp.Or(ctx.Err(), err)
	}
	p.runAll(ctx, first...)

	var watching sync.WaitGroup
	var spoiled error
	if p.sc.Wants(proxyable) {
		a := p.attempt(ctx, proxyable, p.Revisions[0])
		a.aside = true
		watching.Go(func() { spoiled = quietStream(a); a.finish() })
	}
	p.runAll(ctx, beside...)
	p.Began(proxyable)
	if watching.Wait(); errors.Is(spoiled, errDisturbed) && time.Since(p.began) < 20*time.Second {
		p.runAll(ctx, quiet)
	} else {
		p.untried(spoiled, proxyable)
	}
	p.runAll(ctx, last...)
	return p.Met, ctx.Err()
}

func (p *prober) runAll(ctx context.Context, probes ...probe) {
	for _, each := range probes {
		for i, revision := range p.Revisions {
			if ctx.Err() != nil || !p.sc.Wants(each.checks...) || i > 0 && !each.everyEra {
				continue
			}
			p.Began(each.checks[0])
			a := p.attempt(ctx, each.checks[0], revision)
			err := each.run(a)
			a.finish()
			p.untried(err, slices.DeleteFunc(slices.Clone(each.checks), func(name string) bool { return name == staysUp || name == answers })...)
			if a.sent != "" && ctx.Err() == nil && !a.survived() {
				p.Record(journal.Event{Kind: journal.Untried, Outcome: journal.Lost, Text: "the server stopped working under the probe",
					Probe: &journal.Probe{For: a.check}})
			}
		}
	}
}

// cannot says why a probe could not be made, and what would let it.
type cannot struct{ why, how string }

func (c cannot) Error() string { return c.why }

var (
	errNotHTTP     = cannot{why: "this is about streamable HTTP"}
	errNoSessions  = cannot{why: "the server issues no session id"}
	errNotOurs     = cannot{"mcpquake did not start the server", "give its command after --"}
	errNoCall      = cannot{"no call succeeded", "give a --tool and --args that succeed"}
	errNoSlowCall  = cannot{"no call is slow", "name a --tool that takes 0.2 s or more"}
	errNoGETStream = cannot{why: "the server gave no stream to listen on"}
)

func (p *prober) untried(err error, checks ...string) {
	if err == nil {
		return
	}
	reason, _ := errors.AsType[cannot](err)
	for _, check := range checks {
		p.Record(journal.Event{Kind: journal.Untried, Text: err.Error(), Probe: &journal.Probe{For: check, Sent: reason.how}})
	}
}

// attempt is one probe under way, in one revision.
type attempt struct {
	*prober
	ctx             context.Context
	check, revision string
	// aside marks the one that runs beside the others.
	aside bool
	// sent is the last thing that it sent.
	sent   string
	opened []*client
	// stop ends ctx, and with it the helpers.
	stop    context.CancelFunc
	parent  context.Context
	helpers sync.WaitGroup
}

func (p *prober) attempt(ctx context.Context, check, revision string) *attempt {
	a := &attempt{prober: p, parent: ctx, check: check, revision: revision}
	a.ctx, a.stop = context.WithCancel(ctx)
	return a
}

// finish ends what the attempt began.
func (a *attempt) finish() {
	a.stop()
	a.helpers.Wait()
	for _, c := range a.opened {
		a.release(c)
	}
	a.ctx, a.opened = a.parent, nil
}

// note records a step for the attempt's own check.
func (a *attempt) note(step journal.Step, sent string, answer bare.Answer) {
	a.Record(a.event(a.check, step, sent, answer))
}

func (a *attempt) event(check string, step journal.Step, sent string, answer bare.Answer) journal.Event {
	if a.revision == bare.Modern && len(a.Revisions) > 1 {
		sent += ", on " + bare.Modern
	}
	a.sent = sent
	// What an interruption cut short says nothing of the server.
	if a.parent.Err() != nil {
		return journal.Event{Kind: journal.Untried, Outcome: journal.Lost, Text: "interrupted", Probe: &journal.Probe{For: check}}
	}
	return journal.Event{Kind: journal.Probed, Outcome: answer.Outcome, Status: answer.Status, Text: answer.Text,
		Probe: &journal.Probe{For: check, Step: step, Sent: sent, Took: answer.Took, Code: answer.Code}}
}

// watch lets time pass for the server to act in, or not to. It ends early on the signal, and reports whether that came.
func watch[T any](ctx context.Context, length time.Duration, signal <-chan T) (value T, came bool) {
	select {
	case value = <-signal:
		return value, true
	case <-time.After(length):
	case <-ctx.Done():
	}
	return value, false
}

func (a *attempt) pause(length time.Duration) { watch[struct{}](a.ctx, length, nil) }
