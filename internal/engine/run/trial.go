package run

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
	"github.com/mcpquake/mcpquake/targets/reference"
	"github.com/mcpquake/mcpquake/targets/tap"
)

// trial is an observed arm: a tap before each upstream, faults, and a judge.
type trial struct {
	*runner
	arm      string
	stages   []loadgen.Stage
	site     *site
	plan     driver.Plan
	observer *observer
	taps     []*tap.Tap
	rig      *Rig
	// subject is nil unless this is an audit.
	subject *subject
	sampler sampler
	// baseline is the driver's descriptors before its first call.
	baseline int64
}

func (r *runner) observe(ctx context.Context, arm string) (err error) {
	t := &trial{runner: r, arm: arm, stages: trialStages(r.sc, arm)}
	if t.site, err = r.Fleet.openSite(ctx, r.sc); err != nil {
		return err
	}
	defer func() { err = t.site.scrubbed(errors.Join(err, t.dismantle())) }()
	if err := t.assemble(ctx); err != nil {
		return err
	}
	if err := t.rig.discover(ctx); err != nil {
		return t.explain(err)
	}
	r.learn(t.rig)
	plan, err := t.faultPlan(ctx)
	if err != nil {
		return err
	}
	follower, err := r.follow(arm, t.stages)
	if err != nil {
		return err
	}
	follower.faults = func() (n int) { t.observer.look(func() { n = t.observer.faults }); return n }
	t.rig.OnInterval = follower.interval
	if err := r.ready(ctx); err != nil {
		return errors.Join(err, follower.close())
	}

	slice, err := t.endure(ctx, plan)
	err = errors.Join(err, follower.close(), t.inspect(ctx, err))
	finished, notes := t.armOf(slice)
	r.result.Arms = append(r.result.Arms, finished)
	r.note(notes...)
	if errors.Is(err, errStuck) {
		// every-call-ends has said so.
		return nil
	}
	return err
}

func trialStages(sc *scenario.Scenario, arm string) []loadgen.Stage {
	switch {
	// A few calls at full speed would be over before the second fault.
	case sc.Calls > 0 && sc.Calls < 20_000 && sc.Rate == 0 && sc.Concurrency == 0 && (sc.Faults == nil || len(sc.Faults) > 0):
		return []loadgen.Stage{ShardOf(sc, loadgen.Stage{Rate: float64(sc.Calls) / nominal.Seconds(), Calls: sc.Calls})}
	case sc.Audit != nil:
		return stagesOf(sc, 32, 10*time.Second)
	case sc.Upstreams[0].BuiltIn() && arm == scenario.Chaos:
		return stagesOf(sc, 2048, 8*time.Second)
	case arm == scenario.PerCallChaos:
		return stagesOf(sc, foreignConcurrency, 10*time.Second)
	}
	return stagesOf(sc, 32, 10*time.Second)
}

func (t *trial) foreign() bool { return t.sc.Audit != nil || t.Driver != nil }

// assemble starts the taps, the subject and the driver.
func (t *trial) assemble(ctx context.Context) (err error) {
	t.plan = t.site.plan(t.arm)
	t.plan.Observed, t.plan.Foreign, t.plan.CancelFirst = true, t.sc.Audit != nil, !t.foreign() && t.mayCancel()
	o := &observer{clock: driver.NewClock(t.plan.Origin), secrets: &t.site.secrets, judge: analysis.NewJudge(t.setup()),
		saver: &saver{perCall: t.policy() == analysis.PerCall}, advanced: make(chan struct{})}
	t.observer = o
	if t.Folder != nil {
		if o.saver.writer, err = t.Folder.Journal(t.arm); err != nil {
			return err
		}
	}
	for _, u := range t.site.upstreams {
		server, err := t.tap(u)
		if err != nil {
			return err
		}
		t.plan.Servers = append(t.plan.Servers, server)
	}
	command := targets.Command{Argv: t.Driver, Env: t.DriverEnv}
	if t.sc.Audit != nil {
		if t.subject, err = startSubject(ctx, t.site, t.plan.Servers[0], o.record); err != nil {
			return err
		}
		t.plan.Servers, command.ExtraFiles = []driver.Server{t.subject.front}, inherit(t.subject.pipes)
		defer t.subject.releasePipes()
	}
	rig, err := t.site.newRig(t.arm, t.plan, command)
	if err != nil {
		return err
	}
	t.rig = rig
	rig.pollEvery = 20 * time.Millisecond
	rig.handshakes = func() (n int64) { o.look(func() { n = o.judge.Wire().Initializes }); return n }
	rig.onStall = func(late time.Duration) { o.record(journal.Event{Kind: journal.Stalled, N: int64(late)}) }
	rig.onNews = func(news *driver.News) error {
		t.sampler.hear(news)
		return o.fold(news)
	}
	t.countDescriptors(journal.Baseline)
	return nil
}

// tap puts a tap before the upstream, and says how to reach it through that.
func (t *trial) tap(u *upstream) (driver.Server, error) {
	record := t.observer.recorderFor(u.index)
	options := tap.Options{Record: record, Marker: t.plan.Marker}
	if u.credentials.renewable() {
		options.Identify = u.credentials.identify
		u.credentials.issuer.OnRefresh = func(user, grant int) { record(journal.Event{Kind: journal.Refreshed, User: user, Grant: grant}) }
	}
	server := u.direct()
	if u.stdio() {
		wire, err := tap.Stdio(options, filepath.Join(t.site.keeper.Dir(), u.owner()+".sock"))
		if err != nil {
			return server, err
		}
		t.taps = append(t.taps, wire)
		server.Command = append([]string{t.site.self, shimRole, wire.Address()}, server.Command...)
		return server, nil
	}

	u.started = func(pid int) { record(journal.Event{Kind: journal.Spawned, PID: pid}) }
	if process, _ := u.running(); process != nil && u.lender == nil {
		u.started(process.PID())
	}
	behind := tap.Upstream{URL: u.address, Host: server.Header.Get("Host"), HTTP2: u.HTTP2}
	var err error
	if u.address.Scheme == "https" {
		if behind.TLS, err = driver.Trust(u.CACert); err != nil {
			return server, err
		}
		if server.CACert, behind.Certificate, err = newCertificate(t.site.keeper.Dir()); err != nil {
			return server, err
		}
	}
	wire, err := tap.HTTP(options, behind)
	if err != nil {
		return server, err
	}
	t.taps, server.URL = append(t.taps, wire), wire.Address()
	return server, nil
}

func newCertificate(within string) (file string, pair tls.Certificate, err error) {
	folder, err := os.MkdirTemp(within, "tap")
	if err != nil {
		return "", pair, err
	}
	file, key, err := reference.WriteCertificate(folder)
	if err != nil {
		return "", pair, err
	}
	pair, err = tls.LoadX509KeyPair(file, key)
	return file, pair, err
}

// explain adds what only the tap or the subject's stderr knows of a failed discovery.
func (t *trial) explain(err error) error {
	if _, misused := errors.AsType[*UsageError](err); misused {
		return err
	}
	if t.subject != nil {
		return fmt.Errorf("%w%s", err, t.subject.epitaph())
	}
	var refusal string
	t.observer.look(func() { refusal = t.observer.refusal })
	if refusal != "" {
		return fmt.Errorf("cannot reach %s: %s", t.site.upstreams[0].title(), refusal)
	}
	return err
}

func (t *trial) policy() analysis.Policy {
	switch {
	case t.arm == scenario.PerCallChaos:
		return analysis.PerCall
	case t.sc.Audit != nil:
		return analysis.Policy(t.sc.Audit.Policy)
	}
	return analysis.Shared
}

func (t *trial) setup() analysis.Setup {
	sc := t.sc
	setup := analysis.Setup{Foreign: t.foreign(), Policy: t.policy(), Users: t.site.users(), Timeout: sc.Timeout,
		RecoverWithin: sc.RecoverWithin, IdleTTL: cmp.Or(sc.IdleTTL, 5*time.Minute) * 9 / 10, Crowded: sc.MaxEntries > 0 && t.keys() > sc.MaxEntries}
	if setup.Foreign {
		// Its own TTL is unknown, but no sound one is shorter.
		setup.IdleTTL = time.Second
	}
	for _, u := range t.site.upstreams {
		setup.Upstreams = append(setup.Upstreams, analysis.Upstream{Stdio: u.stdio(), BuiltIn: u.builtIn,
			Identified: u.credentials.renewable() && !setup.Foreign})
	}
	for _, sub := range sc.Subscriptions {
		if !t.plan.PerCall {
			setup.Subscribers += sub.Subscribers * setup.Users
		}
	}
	setup.CanRace = true
	for _, stage := range t.stages {
		perKey := float64(t.keys())
		setup.CanRace = setup.CanRace && (stage.Rate/perKey >= 12 || stage.Rate == 0 && float64(stage.Concurrency)/perKey >= 4) && stage.Concurrency != 1
		setup.LoadSockets = max(setup.LoadSockets, t.socketsPerCall()*max(stage.Concurrency, int(stage.Rate)))
	}
	return setup
}

// socketsPerCall is how many of a subject's sockets one call in flight can explain: one at an HTTP front, one behind.
func (t *trial) socketsPerCall() (n int) {
	if t.sc.Audit != nil && t.sc.Audit.Subject.URL != "" {
		n++
	}
	if !t.site.upstreams[0].stdio() {
		n++
	}
	return n
}

// keys is the number of sessions that a sound client holds.
func (t *trial) keys() (n int) {
	for _, u := range t.site.upstreams {
		if u.stdio() || t.foreign() {
			n++
		} else {
			n += t.site.users()
		}
	}
	return n
}

// endure runs the load with the faults beside it. The load goes on past its
// duration if that is what it takes to inject every fault and see the recovery.
func (t *trial) endure(ctx context.Context, plan faultPlan) (Slice, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	beside, loadEnded := context.WithCancel(ctx)
	var helpers sync.WaitGroup
	helpers.Go(func() {
		if err := t.conduct(ctx, plan); err != nil {
			fail(err)
		}
		_ = t.rig.driver.call("Release", nil, nil)
	})
	helpers.Go(func() {
		if err := t.watch(beside); err != nil {
			fail(err)
		}
	})
	if t.subject != nil {
		helpers.Go(func() { t.subject.watch(beside, func() { _ = t.rig.driver.call("Stop", nil, nil) }) })
	}
	slice, err := t.rig.load(ctx, t.stages, true)
	if errors.Is(err, errStuck) {
		t.observer.record(journal.Event{Kind: journal.LoadEnded})
		_ = t.observer.foldAll()
	}
	if err != nil {
		fail(err)
	}
	loadEnded()
	helpers.Wait()
	return slice, context.Cause(ctx)
}

func (t *trial) armOf(slice Slice) (results.Arm, []string) {
	arm := t.rig.Arm(slice)
	arm.LatencyBasis, arm.ThroughputBasis, arm.Load = basisOf(t.stages), basisOf(t.stages), loadOf(t.sc, t.stages)
	arm.Resources = t.sampler.list()
	var report analysis.Report
	t.observer.look(func() { report, arm.Wire = t.observer.judge.Report(), new(t.observer.judge.Wire()) })
	arm.Wire.Processes += t.site.lentProcesses()
	arm.Checks, arm.Faults = report.Checks, report.Faults
	withdrawIfShort(t.sc, &arm)
	return arm, report.Notes
}

// dismantle ends whatever assemble got as far as starting.
func (t *trial) dismantle() error {
	var errs []error
	if t.rig != nil {
		errs = append(errs, t.rig.Close())
	}
	if t.subject != nil {
		t.subject.stop()
	}
	for _, wire := range t.taps {
		wire.Close()
	}
	errs = append(errs, t.site.close())
	if t.observer != nil {
		errs = append(errs, t.observer.saver.close())
	}
	return errors.Join(errs...)
}

func (t *trial) mayCancel() bool {
	return !t.plan.PerCall && (t.sc.Faults == nil && t.sc.Upstreams[0].Owned() ||
		slices.ContainsFunc(t.sc.Faults, func(f scenario.Fault) bool { return strings.EqualFold(f.Kind, "cancel") }))
}
