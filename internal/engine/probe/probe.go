// Package probe provokes a user's server and records what it does. It gives no verdict.
package probe

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/explore"
	"github.com/mcpquake/mcpquake/internal/engine/play"
	"github.com/mcpquake/mcpquake/internal/engine/survey"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// scene gathers evidence for the first of its checks, and provokes what the others look for. It has steps, a measure or a bench.
type scene struct {
	checks []journal.Check
	// steps returns what follows the opening of the first session, or why the scene cannot be played.
	steps func(*prober) ([]play.Step, error)
	// measure is for what no list of steps can show.
	measure func(*attempt) error
	// bench is for what is measured of each tool.
	bench func(*bench) error
	// everyEra repeats it on 2026-07-28 if the server speaks that too.
	everyEra bool
}

func checks(names ...journal.Check) []journal.Check { return names }

// general are the checks that any history can fail, and that no one scene is needed for.
var general = checks(analysis.ServerStaysUp, analysis.ServerAnswers)

// upset are those that a client can fail a server on by giving up.
var upset = checks(analysis.ServerStaysUp, analysis.ServerAnswers, analysis.IdleIsQuiet, analysis.CleanStderr)

// The holds take most of the budget, so only what needs the server to itself comes before them.
var (
	first = []scene{
		{checks: append(checks(analysis.SecondClientWorks), searched...), steps: secondClient},
		{checks: checks(analysis.WritesSurvive), bench: lostWrites},
	}
	early = []scene{
		{checks: checks(analysis.RefusesUnknownMethods, analysis.ServerStaysUp, analysis.ServerAnswers), steps: unknownMethod, everyEra: true},
		{checks: append(checks(analysis.CancelStopsWork), upset...), steps: cancel, everyEra: true},
		{checks: upset, steps: hangUp, everyEra: true},
		{checks: checks(analysis.StaysResponsive), bench: responsiveness},
	}
	beside = []scene{
		{checks: checks(analysis.RepliesStayApart, analysis.ServerAnswers, analysis.ServerStaysUp), steps: crowd, everyEra: true},
		{checks: checks(analysis.RepliesStayApart), steps: resume},
		{checks: checks(analysis.SameBesideOthers), steps: compare},
		{checks: checks(analysis.KeepsSessionState), steps: callInTurn},
		{checks: checks(analysis.ListeningStreamWorks), steps: listen},
		{checks: checks(analysis.DeletedSessionEnds, analysis.LostSessionGets404), steps: deleteSession},
		{checks: checks(analysis.CompressionWorks), steps: compression},
		{checks: checks(analysis.RepliesMatchSchema), measure: outputSchemas},
		{checks: checks(analysis.QuietCatalogue), steps: relist},
		{checks: checks(analysis.SessionBoundToUser), steps: borrowSession},
		{checks: checks(analysis.ResourcesComeBack), steps: abandon},
		{checks: checks(analysis.ResourcesComeBack), steps: outstay},
		{checks: checks(analysis.SlowReaderIsolated), measure: slowReader},
	}
	// These take as long as the budget lets them.
	lengthy = []scene{
		{checks: checks(analysis.CallsAreFreed), bench: leaks},
		{checks: checks(analysis.RecoversFromErrors), bench: recovery},
		{checks: checks(analysis.SessionsAreFreed), measure: churn},
	}
	// These end the server.
	ending = []scene{
		{checks: checks(analysis.LostSessionGets404), steps: loseSession},
		{checks: checks(analysis.ExitsWhenAsked, analysis.CleanStderr), steps: endStdin},
		{checks: checks(analysis.DrainsOnSigterm, analysis.ExitsWhenAsked, analysis.CleanStderr), steps: terminate},
	}
)

// Options say what to probe.
type Options struct {
	// Set has one server.
	Set    *upstream.Set
	Record func(journal.Event)
	// Began hears of each probe, by the name of its check.
	Began func(check string)
	// Started is when the set began to open, and with it the budget.
	Started time.Time
	// NoScenes leaves the fixed probes out, to measure what generation finds alone.
	NoScenes bool
}

// Met is what was learnt of the server on the way.
type Met struct {
	Server    string
	Revisions []string
	// SSE is true if the URL turned out to speak the older transport.
	SSE bool
	// Call is what was called, and is zero if no tool was safe to pick.
	Call scenario.Operation
	// Calling describes it if we chose it, and Unloaded says that it must not be put under load.
	Calling  string
	Unloaded bool
	// Tools has a row for each. Obstacle says why the calls that an audit needs could not be made.
	Tools    []results.Tool
	Obstacle string
	Notes    []string
	// Findings has the shortest history of each check that found something in one.
	Findings map[string]Finding
	// Usual is how long a call takes by itself, or 0 if none succeeded.
	Usual time.Duration
}

// prober is what the probes of one server share.
type prober struct {
	Options
	Met
	*Stage
	sc       *scenario.Scenario
	player   *play.Player
	explorer *explore.Explorer
	// began is when the budget did. It moves by the time that shrinking takes, of which credited has been added so far.
	began    time.Time
	credited time.Duration
	// capabilities are the server's, and startup is about how long it takes to start.
	capabilities gjson.Result
	startup      time.Duration
	// calls work on any process. extremes are large or raised ones that do, and long is one that waits a minute, if there is any.
	calls    []callable
	extremes []play.Step
	long     play.Step
	// revision is that of the scene under way.
	revision string
	// stateful is true if the server issues session ids, and discovers if it answers a new client's server/discover over HTTP, in any way.
	stateful, discovers bool
	// survey has the calls that work, and slow is the one for scenes that need time.
	survey *survey.Survey
	slow   *survey.Entry
	// leaking has the tools whose thousands of calls would use up this machine's memory.
	leaking map[string]bool
	// unserved has the calls that failed through no arguments of ours, in case no other succeeds.
	unserved map[*survey.Entry]journal.Event
	// toolEvents are those that the tools' rows are made of.
	toolEvents []journal.Event
	// otherIDs are those that variants of calls have in place of the survey's.
	otherIDs []toolargs.ID
	// folder holds the paths that are made up.
	folder string
}

// Judging is the setup of the judge of a set's probes.
func Judging(set *upstream.Set) analysis.Setup {
	return set.Scenario.Judging(scenario.Chaos, analysis.Setup{Probes: true, Front: set.Gateway() != nil, Replay: set.Scenario.Verb == "replay",
		Upstreams: []analysis.Upstream{{Stdio: set.Servers[0].Stdio()}}, Users: set.Users()})
}

func newProber(opts Options) (*prober, error) {
	s, err := NewStage(opts.Set, opts.Record)
	sc := opts.Set.Scenario
	p := &prober{Options: opts, Stage: s, sc: sc, began: opts.Started,
		player: &play.Player{Stage: s, Record: opts.Record, Timeout: sc.Timeout, Startup: opts.Set.Startup()}}
	if behind := opts.Set.Gateway(); behind != nil {
		p.player.Upset = behind.Upset
		if !behind.PerCall() {
			p.player.Behind = behind.SessionOf
		}
	}
	p.explorer = &explore.Explorer{Player: p.player, Setup: Judging(opts.Set), Restartable: p.ours() == nil, Began: opts.Began}
	return p, err
}

func (p *prober) close() {
	p.player.Close()
	p.Close()
}

// Run makes the probes that the scenario's checks need. It fails only if the server cannot be met at all.
func Run(ctx context.Context, opts Options) (Met, error) {
	p, err := newProber(opts)
	if err != nil {
		return Met{}, err
	}
	defer p.close()
	if p.folder, err = toolargs.NewFolder(); err != nil {
		return Met{}, err
	}
	defer os.RemoveAll(p.folder)
	if err := p.meet(ctx); err != nil {
		return p.Met, cmp.Or(ctx.Err(), err)
	}
	if err := p.hindrance(ctx); err != nil {
		return Met{}, err
	}
	awaitBackends := p.failBackends(ctx)
	p.playAll(ctx, first...)
	lengthen := p.prepare(ctx)
	awaitHolds, apart := p.hold(ctx)
	p.playAll(ctx, early...)
	lengthen()
	p.playAll(ctx, beside...)
	// The ways of leaving cost little, so they wait only for what is held on this same copy.
	if !apart && p.ours() == nil {
		p.search(ctx, p.firstSearch())
		awaitHolds()
		p.playAll(ctx, ending...)
	} else {
		p.playAll(ctx, ending...)
		p.search(ctx, p.firstSearch())
	}
	p.playAll(ctx, lengthy...)
	p.search(ctx, p.secondSearch())
	awaitHolds()
	awaitBackends()
	p.searchUnderFaults(ctx)
	p.destroy(ctx)
	p.account()
	p.noteReach()
	p.Findings = p.findings()
	return p.Met, ctx.Err()
}

func (p *prober) wants(names ...journal.Check) bool {
	return slices.ContainsFunc(names, func(name journal.Check) bool { return p.sc.Wants(string(name)) })
}

func (p *prober) playAll(ctx context.Context, scenes ...scene) {
	for _, each := range scenes {
		for i, revision := range p.Revisions {
			if ctx.Err() != nil || p.NoScenes || !p.wants(each.checks...) || i > 0 && !each.everyEra {
				continue
			}
			if len(p.sc.Only) == 0 && p.left() < 0 && !slices.Contains(each.checks, analysis.ExitsWhenAsked) {
				p.untried(cannot{"the budget was used up", "raise --budget"}, each.checks[0])
				continue
			}
			p.Began(string(each.checks[0]))
			p.revision = revision
			p.untried(p.playScene(ctx, each), each.checks[0])
			p.credit()
		}
	}
	p.revision = p.Revisions[0]
}

func (p *prober) playScene(ctx context.Context, s scene) error {
	if s.bench != nil {
		return p.onBench(ctx, s.bench)
	}
	if s.measure != nil {
		return p.measure(ctx, s.checks[0], s.measure)
	}
	steps, err := s.steps(p)
	if err != nil {
		return err
	}
	p.explorer.Aims = s.checks
	run, err := p.explorer.Play(ctx, p.history(steps...))
	// Only a server that takes a second client is asked to take one after each history.
	if s.checks[0] == analysis.SecondClientWorks {
		_, found := p.explorer.Findings()[string(analysis.SecondClientWorks)]
		p.player.Newcomer = err == nil && !run.Broke && !found
	}
	return err
}

// credit keeps the time that shrinking took from counting against the budget.
func (p *prober) credit() {
	p.began, p.credited = p.began.Add(p.explorer.Shrinking-p.credited), p.explorer.Shrinking
}

// history opens the first session before the steps.
func (p *prober) history(steps ...play.Step) play.History {
	return play.History{Revision: p.revision, Steps: append([]play.Step{{Do: journal.DoOpen}}, steps...)}
}

// cannot says why a probe could not be made, and what would let it.
type cannot struct{ why, how string }

func (c cannot) Error() string { return c.why }

var (
	errNotOurs    = cannot{play.ErrNotOurs.Error(), "give its command after --"}
	errNoCall     = cannot{"no call succeeded", "give a --tool and --args that succeed"}
	errNoSlowCall = cannot{"no call is slow", "name a --tool that takes 0.2 s or more"}
	// errSilently leaves a scene out without a reason, since another scene speaks for its check.
	errSilently = errors.New("it does not apply")
)

// untried tells the checks why their probe was not made, if it was not.
func (p *prober) untried(err error, names ...journal.Check) {
	for _, name := range names {
		if err != nil && !errors.Is(err, errSilently) && !slices.Contains(general, name) {
			p.Record(untried(err, name))
		}
	}
}

func untried(err error, name journal.Check) journal.Event {
	reason, _ := errors.AsType[cannot](err)
	refusal, _ := errors.AsType[play.Refusal](err)
	return journal.Event{Kind: journal.Untried, Status: refusal.Status, Text: err.Error(), Probe: &journal.Probe{For: string(name), Sent: reason.how}}
}
