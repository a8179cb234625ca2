package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/marker"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// Rig is one arm's driver, connected to its upstreams and kept warm between slices of load.
type Rig struct {
	// OnInterval, if set, hears of the load as it goes. The interval's histogram is its to keep.
	OnInterval func(loadgen.Interval)

	site         *site
	ownsSite     bool
	name         string
	driver       *remote
	mix          []scenario.Operation
	workload     results.Workload
	notes        []string
	clientClosed bool
	// onNews sees each poll's answer first. pollEvery is how often it is asked for.
	onNews    func(*driver.News) error
	pollEvery time.Duration
	// onStall hears of each poll that was late, for want of a CPU on either side.
	onStall func(late time.Duration)
	// handshakes counts the initializes on the wire so far, where they are seen.
	handshakes func() int64

	// polling is held through a poll, and guards the fields below.
	polling  sync.Mutex
	timeline timeline
	// sofar sums the current slice's intervals, for a result that is asked for before its end.
	sofar        Slice
	shaken       int64
	progressedAt time.Time
}

// Open starts the scenario's upstreams and a driver for a measured arm, with nothing between them.
func Open(ctx context.Context, sc *scenario.Scenario, arm string) (*Rig, error) {
	s, err := openSite(ctx, sc)
	if err != nil {
		return nil, err
	}
	r, err := s.measuredRig(ctx, arm, nil)
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	r.ownsSite = true
	return r, nil
}

// measuredRig takes what it knows of the upstreams from twin, if there is one.
func (s *site) measuredRig(ctx context.Context, arm string, twin *Rig) (*Rig, error) {
	plan := s.plan(arm)
	for _, u := range s.upstreams {
		plan.Servers = append(plan.Servers, u.direct())
	}
	r, err := s.newRig(arm, plan, targets.Command{})
	if err != nil {
		return nil, err
	}
	if twin != nil {
		r.mix, r.workload = twin.mix, twin.workload
	} else if err := r.discover(ctx); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (s *site) plan(arm string) driver.Plan {
	sc := s.sc
	return driver.Plan{Origin: time.Now(), Users: s.users(), PerCall: arm == scenario.PerCall || arm == scenario.PerCallChaos,
		Marker: marker.New(), Seed: sc.Seed + int64(max(sc.Shard.Index-1, 0))<<32, Timeout: sc.Timeout, Startup: s.startup(),
		IdleTTL: sc.IdleTTL, MaxEntries: sc.MaxEntries, Secrets: s.fixedSecrets}
}

func (s *site) newRig(arm string, plan driver.Plan, command targets.Command) (*Rig, error) {
	r := &Rig{site: s, name: arm, pollEvery: 125 * time.Millisecond, handshakes: func() int64 { return 0 }}
	if command.Argv == nil {
		command.Argv = []string{cmp.Or(s.sc.Driver, s.self), DriverRole}
	}
	command.Owner = r.owner()
	var err error
	r.driver, err = startDriver(s.keeper, command, plan)
	return r, err
}

func (r *Rig) owner() string { return "driver-" + r.name }

// Result returns a result that describes the run, and has no arms yet.
func (r *Rig) Result() *results.Result {
	result := newResult(r.site.sc)
	result.Workload, result.Notes = r.workload, append(result.Notes, r.notes...)
	return result
}

// Arm gives the sum of some slices the form in which it is saved.
func (r *Rig) Arm(sum Slice) results.Arm {
	arm := sum.Arm(r.name)
	arm.Calling = describeMix(r.site.sc, r.mix)
	return arm
}

// Slice runs the stages in turn, and returns when their calls have been drained.
// If ctx ends first, it returns what was done, with the context's error.
func (r *Rig) Slice(ctx context.Context, stages ...loadgen.Stage) (Slice, error) {
	return r.load(ctx, stages, false)
}

var errStuck = errors.New("calls did not return at their timeout")

func (r *Rig) load(ctx context.Context, stages []loadgen.Stage, hold bool) (Slice, error) {
	sc := r.site.sc
	if err := requireDescriptors(sc, stages, hold); err != nil {
		return Slice{}, err
	}
	load := driver.Load{Mix: r.mix, Subscriptions: sc.Subscriptions, Stages: stages, Poisson: sc.Poisson, Hold: hold,
		Phase: float64(max(sc.Shard.Index-1, 0)) / float64(max(sc.Shard.Count, 1)), Every: intervalFor(lengthOf(stages))}
	r.polling.Lock()
	r.timeline, r.sofar, r.progressedAt = timeline{}, Slice{}, time.Now()
	r.polling.Unlock()

	before, began := r.usage(), time.Now()
	var encoded driver.Totals
	err := r.await(ctx, "Load", load, &encoded)
	wall := time.Since(began)
	slice := r.partial()
	if err == nil {
		slice.Totals, err = decodeTotals(encoded)
	}
	after := r.usage()
	slice.Wall, slice.DriverRSS, slice.UpstreamRSS = wall, after.driver.RSS, after.upstream.RSS
	slice.DriverCPU, slice.UpstreamCPU = max(after.driver.CPU-before.driver.CPU, 0), max(after.upstream.CPU-before.upstream.CPU, 0)
	for _, u := range r.site.upstreams {
		err = cmp.Or(err, ctx.Err(), u.crashed(ctx))
	}
	// Only its client sees a stdio server die. Under faults, the judge tells a crash from a kill.
	for words := range slice.Errors {
		if strings.HasPrefix(words, "the server exited") && !observed(r.name) {
			err = cmp.Or(err, fmt.Errorf("a server ended unasked: %s", words))
		}
	}
	return slice, r.site.scrubbed(err)
}

// partial is the current slice, as far as its intervals tell.
func (r *Rig) partial() Slice {
	r.polling.Lock()
	defer r.polling.Unlock()
	var slice Slice
	slice.Add(r.sofar)
	slice.Timeline = r.timeline.list()
	return slice
}

// stall is the lateness from which a poll shows that the machine is overloaded.
const stall = 200 * time.Millisecond

// await runs a long command, and polls the driver meanwhile. When ctx ends, or
// the news cannot be taken in, it aborts the driver's calls and still waits.
func (r *Rig) await(ctx context.Context, command string, args, reply any) error {
	done := make(chan error, 1)
	go func() { done <- r.driver.call(command, args, reply) }()
	ticker := time.NewTicker(r.pollEvery)
	defer ticker.Stop()
	interrupted := ctx.Done()
	var failure error
	for polled := time.Now(); ; {
		select {
		case err := <-done:
			if err == nil || failure == nil {
				failure = cmp.Or(failure, r.poll())
			}
			return cmp.Or(failure, err)
		case <-interrupted:
			interrupted = nil
			_ = r.driver.call("Abort", nil, nil)
		case <-ticker.C:
			if err := r.poll(); err != nil && failure == nil {
				failure = err
				_ = r.driver.call("Abort", nil, nil)
			}
			if late := time.Since(polled) - r.pollEvery; late > stall && r.onStall != nil {
				r.onStall(late)
			}
			polled = time.Now()
			if command == "Load" && r.stuck() {
				_, _ = targets.Kill(r.driver.process.PID())
				<-done
				return errStuck
			}
		}
	}
}

// stuck is true if calls are in flight and none has ended for well over the timeout.
func (r *Rig) stuck() bool {
	r.polling.Lock()
	defer r.polling.Unlock()
	return time.Since(r.progressedAt) > r.site.sc.Timeout+15*time.Second
}

func (r *Rig) poll() error {
	r.polling.Lock()
	defer r.polling.Unlock()
	var news driver.News
	if err := r.driver.call("Poll", nil, &news); err != nil {
		return err
	}
	if r.onNews != nil {
		if err := r.onNews(&news); err != nil {
			return err
		}
	}
	for _, encoded := range news.Intervals {
		i := loadgen.Interval{At: encoded.At, Length: encoded.Length, Scheduled: encoded.Scheduled, OK: encoded.OK,
			Failed: encoded.Failed, Cancelled: encoded.Cancelled, Shed: encoded.Shed, InFlight: encoded.InFlight}
		var err error
		if i.Latency, err = hist.Decode(encoded.Latency); err != nil {
			return fmt.Errorf("from the driver: %w", err)
		}
		shaken := r.handshakes()
		r.timeline.add(i, encoded.Latency, shaken-r.shaken)
		r.shaken = shaken
		ended := i.OK + i.Failed + i.Cancelled
		if ended > 0 || i.InFlight == 0 {
			r.progressedAt = time.Now()
		}
		r.sofar.Add(Slice{Wall: i.Length, Totals: loadgen.Totals{Scheduled: ended + i.Shed, OK: i.OK, Failed: i.Failed,
			Cancelled: i.Cancelled, Shed: i.Shed, PeakInFlight: i.InFlight, Elapsed: i.Length, Latency: i.Latency}})
		if r.OnInterval != nil {
			r.OnInterval(i)
		}
	}
	return nil
}

// closeClient has the driver close its client, and leaves the process there to be looked at.
func (r *Rig) closeClient() error {
	if r.clientClosed {
		return nil
	}
	r.clientClosed = true
	impatient := time.AfterFunc(closeWithin+15*time.Second, func() { _, _ = targets.Kill(r.driver.process.PID()) })
	defer impatient.Stop()
	return r.await(context.Background(), "Close", closeWithin, nil)
}

// closeWithin is long enough for a pool to end a stdio server that ignores both EOF and SIGTERM.
const closeWithin = 10 * time.Second

// Close ends the driver and, if Open started them, the upstreams.
func (r *Rig) Close() error {
	// A driver that has died was reported by the command that it died in.
	_ = r.closeClient()
	err := errors.Join(r.driver.end(), r.site.keeper.End(r.owner()))
	if r.ownsSite {
		err = errors.Join(err, r.site.close())
	}
	return err
}

func lengthOf(stages []loadgen.Stage) (total time.Duration) {
	for _, stage := range stages {
		if total += stage.Duration; stage.Duration == 0 && stage.Rate > 0 {
			total += time.Duration(float64(stage.Calls) / stage.Rate * float64(time.Second))
		}
	}
	return total
}

// inherit is the files that a driver gets beside its standard three.
func inherit(p *pipePair) []*os.File {
	if p == nil {
		return nil
	}
	return []*os.File{p.in, p.out}
}
