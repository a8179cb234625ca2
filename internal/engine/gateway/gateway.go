// Package gateway probes an audited gateway, once its load is over. The probes get a
// subject and servers of their own, so that nothing that they provoke is blamed on the
// load, and nothing that a fault broke on them. They only act and record: the checks judge.
package gateway

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/analysis"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Options tie the probes to the arm that they follow.
type Options struct {
	Scenario *scenario.Scenario
	Observer *observe.Observer
	Tap      TapFunc
	// Revision is the one that the load spoke at the front.
	Revision string
	// MostCalls is how many calls in flight this machine's limits leave room for.
	MostCalls int
}

// probe is one experiment.
type probe struct {
	name string
	// checks are those that it gives evidence to.
	checks []string
	// tool is one that the subject must list, beside wait.
	tool string
	// obstacle, if set, says why the probe cannot apply, or returns "".
	obstacle func(*scenario.Scenario) string
	run      func(*prober, context.Context) error
}

const gentle, neighbours, usersApart = "gentle-on-upstream", "neighbours-unaffected", "users-stay-apart"

// probes are in an order that leaves those most likely to upset a subject for last.
var probes = []probe{
	{name: journal.ProbeOverhead, run: (*prober).overhead},
	{name: journal.ProbeUsers, checks: []string{usersApart, "keeps-cookies"}, run: (*prober).everyUser},
	{name: journal.ProbeProgress, checks: []string{"progress-passes"}, tool: "progress", run: (*prober).progress},
	{name: journal.ProbeNotices, checks: []string{"progress-passes", gentle}, tool: "change-tools", run: (*prober).notices},
	{name: journal.ProbeQuestions, checks: []string{"server-requests-routed"}, tool: "elicit", run: (*prober).questions},
	{name: journal.ProbeReplies, checks: []string{"replies-unchanged"}, run: (*prober).replies},
	{name: journal.ProbeSlow, checks: []string{neighbours}, obstacle: alone, run: (*prober).slowNeighbour},
	{name: journal.ProbeFrozen, checks: []string{neighbours}, obstacle: alone, run: (*prober).frozenNeighbour},
	{name: journal.ProbeDead, checks: []string{neighbours}, obstacle: alone, run: (*prober).deadNeighbour},
	{name: journal.ProbeDepth, checks: []string{"calls-overlap"}, run: (*prober).depth},
	{name: journal.ProbeRefusals, checks: []string{gentle}, obstacle: overStdio, run: refusing(429)},
	{name: journal.ProbeRefusals, checks: []string{gentle}, obstacle: overStdio, run: refusing(503)},
	{name: journal.ProbeRenewal, checks: []string{"renewal-loses-nothing"}, obstacle: overStdio, run: (*prober).renewal},
	{name: journal.ProbeStreams, checks: []string{gentle}, obstacle: overStdio, run: (*prober).streams},
	{name: journal.ProbeLarge, checks: []string{"large-replies-are-freed"}, tool: "bytes", run: (*prober).large},
}

// Suffice reports whether the probes give all the evidence that --only asks for, so that no load is needed.
func Suffice(sc *scenario.Scenario) bool {
	return sc.Audit != nil && len(sc.Only) > 0 && !slices.ContainsFunc(sc.Only, func(check string) bool {
		return check == usersApart || !analysis.JudgesFront(check) && !slices.ContainsFunc(probes, func(p probe) bool { return slices.Contains(p.checks, check) })
	})
}

func alone(sc *scenario.Scenario) string {
	if len(sc.Upstreams) < 2 {
		return "there is one server behind the subject"
	}
	return ""
}

func overStdio(sc *scenario.Scenario) string {
	if sc.Upstreams[0].Transport == scenario.Stdio {
		return "the server is on stdio"
	}
	return ""
}

// prober is the state of all the probes of a run. Its life is that of the subject's current process.
type prober struct {
	Options
	*life
	marker   marker.Prefix
	lastCall atomic.Int64
	// patience is how long a call may take beyond its tool's own time.
	patience time.Duration
	// usual is how long the latest plain call took.
	usual time.Duration

	mu sync.Mutex // guards the fields below
	// seen holds the current probe's events, for the probe to know when it is done.
	seen []journal.Event
	// tokens holds the call of each user's progress tokens, which count from 1 as real clients' do.
	tokens map[int][]int64
	// texts holds what the server replied to each call of the current probe.
	texts map[int64]string
}

// Run sends the probes that the scenario's checks need. An error is our own failure, never the subject's.
func Run(ctx context.Context, opts Options) (err error) {
	sc := opts.Scenario
	p := &prober{Options: opts, marker: marker.New(), tokens: map[int][]int64{}, patience: max(sc.Timeout/2, min(sc.Timeout, 2*time.Second))}
	stopWatching := p.Observer.WatchStalls()
	defer func() {
		err = errors.Join(err, p.end())
		p.Observer.Record(journal.Event{Kind: journal.ProbeEnded})
		stopWatching()
		err = errors.Join(err, p.Observer.FoldAll())
	}()
	// No probe begins after this.
	deadline := time.Now().Add(max(40*time.Second, 4*sc.Timeout))
	hopeless := ""
	p.begin(journal.ProbeInterval, "")
	for _, each := range probes {
		if !sc.Wants(each.checks...) {
			continue
		}
		why := hopeless
		if each.obstacle != nil && why == "" {
			why = each.obstacle(sc)
		}
		if why == "" && time.Now().After(deadline) {
			why = "the probes before it used up the time; run it alone with --only"
		}
		if why == "" {
			if err := p.ready(ctx); err != nil {
				hopeless = "the subject did not work when it was started again for the probes: " + text.Line(err.Error(), 200)
				why = hopeless
			} else if each.tool != "" && p.toolName(0, each.tool) == "" {
				why = "the subject does not list the tool " + each.tool
			}
		}
		p.begin(each.name, "")
		if why != "" {
			p.Observer.Record(journal.Event{Kind: journal.ProbeSkipped, Text: why})
		} else {
			err = each.run(p, ctx)
		}
		if err != nil || ctx.Err() != nil {
			p.begin(journal.ProbeInterval, journal.Cancelled)
			return err
		}
		p.begin(journal.ProbeInterval, "")
	}
	return nil
}

// begin ends the probe before it with that outcome.
func (p *prober) begin(name string, outcome journal.Outcome) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen, p.texts = nil, map[int64]string{}
	p.Observer.Record(journal.Event{Kind: journal.ProbeBegan, Text: name, Outcome: outcome})
}

func (p *prober) record(e journal.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	e.At = p.Observer.Now()
	p.seen = append(p.seen, e)
	p.Observer.Record(e)
}

// count returns how many of the current probe's events are of the kind and, unless it is "", the method; and when the last came.
func (p *prober) count(kind journal.Kind, method string) (n int, last time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.seen {
		if e.Kind == kind && (method == "" || e.Method == method) {
			n, last = n+1, e.At
		}
	}
	return n, last
}

const glance = 10 * time.Millisecond

// until reports whether met became true within the time.
func until(ctx context.Context, within time.Duration, met func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	ticker := time.NewTicker(glance)
	defer ticker.Stop()
	for !met() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return false
		}
	}
	return true
}
