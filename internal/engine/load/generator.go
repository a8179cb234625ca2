// Package load commands a driver process: it finds what to call, runs slices of load, and adds up what they cost.
package load

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// Generator is one arm's driver, connected to its servers and kept warm between slices of load.
type Generator struct {
	// OnInterval, if set, hears of the load as it goes.
	OnInterval func(loadgen.Interval)
	// SubjectRunning is set if the calls go to an audited program.
	SubjectRunning func() bool

	servers      *upstream.Set
	ownsServers  bool
	name         string
	driver       *driverProcess
	mix          []scenario.Operation
	workload     results.Workload
	notes        []string
	clientClosed bool
	triedRouting bool
	// spawns is true if each call starts a server process of its own.
	spawns  bool
	witness Witness

	// polling is held through a poll, and guards the fields below.
	polling  sync.Mutex
	timeline timeline
	// recent is the latest interval's histogram.
	recent *hdr.Histogram
	// sofar sums the current slice's intervals, for a result that is asked for before its end.
	sofar        Slice
	handshakes   int64
	progressedAt time.Time
	// lookedAtFiles is when the servers' descriptors were last counted.
	lookedAtFiles time.Time
	// wasReset is true once a connection has been reset with no fault to explain it.
	wasReset bool
	// firstLoad is zero during discovery.
	firstLoad time.Time
	succeeded bool
	crashes   []journal.Event
}

// Witness follows a driver whose calls are judged. A timed arm has none.
type Witness interface {
	// News sees each poll's answer first.
	News(*driver.News) error
	// Stalled hears of each poll that was late, for want of a CPU on either side.
	Stalled(late time.Duration)
	// Handshakes counts the initializes on the wire so far.
	Handshakes() int64
	// Record takes the event of a server's crash.
	Record(journal.Event)
	// ExpectsFailures is true if calls that all fail are for the checks to judge.
	ExpectsFailures() bool
}

// Open starts the scenario's servers and a driver for a timed arm, with nothing between them.
func Open(ctx context.Context, sc *scenario.Scenario, arm string, options upstream.Options) (*Generator, error) {
	servers, err := upstream.Open(ctx, sc, options)
	if err != nil {
		return nil, err
	}
	g, err := Direct(ctx, servers, arm, nil)
	if err != nil {
		return nil, errors.Join(err, servers.Close())
	}
	g.ownsServers = true
	return g, nil
}

// Direct starts a driver for a timed arm. It takes what it knows of the servers from twin, if there is one.
func Direct(ctx context.Context, servers *upstream.Set, arm string, twin *Generator) (*Generator, error) {
	g, err := startDirect(servers, arm)
	if err != nil {
		return nil, err
	}
	if twin != nil {
		g.mix, g.workload = twin.mix, twin.workload
	} else if err := g.Discover(ctx, upstream.Instant); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func startDirect(servers *upstream.Set, arm string) (*Generator, error) {
	plan := PlanFor(servers, arm)
	for _, u := range servers.Servers {
		plan.Servers = append(plan.Servers, u.Direct())
	}
	return Start(servers, arm, plan, targets.Command{}, nil)
}

// PlanFor is the arm's plan, without its Servers.
func PlanFor(servers *upstream.Set, arm string) driver.Plan {
	sc := servers.Scenario
	return driver.Plan{Origin: time.Now(), Users: servers.Users(), PerCall: arm == scenario.PerCall || arm == scenario.PerCallChaos,
		Marker: marker.New(), Seed: sc.Seed + int64(max(sc.Shard.Index-1, 0))<<32, Timeout: sc.Timeout, Startup: servers.Startup(),
		IdleTTL: sc.IdleTTL, MaxEntries: sc.MaxEntries, Secrets: servers.FixedSecrets,
		Journeys: journeysFor(servers), Shard: max(sc.Shard.Index-1, 0), Shards: sc.Shard.Count}
}

// Start starts a driver: the command's program if it names one, or else the scenario's. witness may be nil.
func Start(servers *upstream.Set, arm string, plan driver.Plan, command targets.Command, witness Witness) (g *Generator, err error) {
	g = &Generator{servers: servers, name: arm, witness: witness, recent: hist.New()}
	g.spawns = plan.PerCall && slices.ContainsFunc(plan.Servers, func(s driver.Server) bool { return s.URL == "" })
	if command.Argv == nil {
		command.Argv = []string{cmp.Or(servers.Scenario.Driver, servers.Self), DriverRole}
	}
	command.Owner = g.Owner()
	if g.driver, err = startDriver(servers.Keeper, command, plan); err != nil {
		return nil, err
	}
	return g, nil
}

// Owner is the name under which the keeper finds the driver and its children.
func (g *Generator) Owner() string { return "driver-" + g.name }

// PID is the driver's.
func (g *Generator) PID() int { return g.driver.process.PID() }

// PIDs lists the driver, and then the first process of each HTTP server on this machine.
func (g *Generator) PIDs() []int {
	pids := []int{g.PID()}
	for _, u := range g.servers.Servers {
		for _, replica := range u.Replicas() {
			if running, _ := replica.Running(); running != nil {
				pids = append(pids, running.PID())
			}
		}
	}
	return pids
}

// Call runs a short command in the driver. args and reply may be nil.
func (g *Generator) Call(command string, args, reply any) error {
	return g.driver.call(command, args, reply)
}

// Arm gives the sum of some slices the form in which it is saved.
func (g *Generator) Arm(sum Slice) results.Arm {
	arm := sum.Arm(g.name)
	// The driver does not know the secrets that were learnt since it started.
	for i := range arm.Errors {
		arm.Errors[i].Text = g.servers.Secrets.Scrub(arm.Errors[i].Text)
	}
	arm.Calling = g.servers.Secrets.Scrub(describeMix(g.servers.Scenario, g.mix) + describeJourneys(g.servers.Scenario.Journeys))
	return arm
}

// Slice runs the stages in turn, and returns when their calls have been drained.
// If ctx ends first, it returns what was done, with the context's error.
func (g *Generator) Slice(ctx context.Context, stages ...loadgen.Stage) (Slice, error) {
	return g.run(ctx, stages, false)
}

// Hold is Slice for a load that goes on past its duration, until the driver is told to Release it.
func (g *Generator) Hold(ctx context.Context, stages []loadgen.Stage) (Slice, error) {
	return g.run(ctx, stages, true)
}

// ErrStuck means that the driver had to be killed.
var ErrStuck = errors.New("calls did not return at their timeout")

func (g *Generator) run(ctx context.Context, stages []loadgen.Stage, hold bool) (Slice, error) {
	sc := g.servers.Scenario
	if err := RequireDescriptors(sc, stages, hold); err != nil {
		return Slice{}, err
	}
	load := driver.Load{Mix: g.mix, Subscriptions: sc.Subscriptions, Stages: stages, Poisson: sc.Poisson, Hold: hold, Rows: sc.Rows.Taken(),
		Phase: float64(max(sc.Shard.Index-1, 0)) / float64(max(sc.Shard.Count, 1)), Every: intervalFor(LengthOf(stages))}
	g.polling.Lock()
	g.timeline, g.sofar, g.progressedAt = timeline{}, Slice{}, time.Now()
	g.firstLoad = cmp.Or(g.firstLoad, g.progressedAt)
	g.polling.Unlock()

	before, began := g.Usage(), time.Now()
	sampled := g.sample(before, LengthOf(stages))
	var encoded driver.Totals
	strayed, stopWatching := g.watchStrays()
	err := g.await(ctx, "Load", load, &encoded, g.stuck, strayed)
	wall := time.Since(began)
	stopWatching()
	sc.Rows.Advance(encoded.Rows)
	slice := g.Partial()
	if err == nil || IsHalt(err) && encoded.Scheduled > 0 {
		var undecoded error
		slice.Totals, undecoded = decodeTotals(encoded)
		err = cmp.Or(undecoded, err)
	}
	after := g.Usage()
	slice.Wall, slice.DriverRSS, slice.UpstreamRSS = wall, after.Driver.RSS, after.Upstream.RSS
	slice.DriverCPU, slice.UpstreamCPU = max(after.Driver.CPU-before.Driver.CPU, 0), max(after.Upstream.CPU-before.Upstream.CPU, 0)
	slice.Samples = sampled(after)
	slice.addDeployment(before, after)
	slice.Queued = g.spawns && slice.PeakInFlight > int64(driver.MaxChildren())
	for words := range slice.Errors {
		err = cmp.Or(g.misrouted(ctx, words), err)
	}
	err = cmp.Or(err, ctx.Err())
	return slice, g.servers.Scrubbed(err)
}

// Partial is the current slice, as far as its intervals tell.
func (g *Generator) Partial() Slice {
	g.polling.Lock()
	defer g.polling.Unlock()
	var slice Slice
	slice.Add(g.sofar)
	slice.Timeline = g.timeline.list()
	return slice
}

// CloseClient has the driver close its client, and leaves the process there to be looked at.
func (g *Generator) CloseClient() error {
	if g.clientClosed {
		return nil
	}
	g.clientClosed = true
	impatient := time.AfterFunc(closeWithin+15*time.Second, func() { _, _ = targets.Kill(g.PID()) })
	defer impatient.Stop()
	return g.await(context.Background(), "Close", closeWithin, nil, nil, nil)
}

// closeWithin is long enough for a pool to end a stdio server that ignores both EOF and SIGTERM.
const closeWithin = 10 * time.Second

// Close ends the driver and, if Open started them, the upstreams.
func (g *Generator) Close() error {
	// A driver that has died was reported by the command that it died in.
	_ = g.CloseClient()
	err := errors.Join(g.driver.end(), g.servers.Keeper.End(g.Owner()))
	if g.ownsServers {
		err = errors.Join(err, g.servers.Close())
	}
	return err
}
