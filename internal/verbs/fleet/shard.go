package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/verbs/soak"
	"github.com/mcpquake/mcpquake/results"
)

// shard is an ordinary run, whose hooks lead to meetings.
type shard struct {
	assignment
	duty  *duty
	fleet *upstream.Fleet
	// ended is closed once the report is final.
	ended chan struct{}

	mu     sync.Mutex // guards the fields below
	latest report
	living []int
	// held counts the meetings of each name. Shards follow one plan, so they count alike.
	held map[string]int
	// faults holds the name of each upstream's current fault.
	faults map[int]string
}

func newShard(d *duty, given assignment, host *upstream.Host) *shard {
	s := &shard{assignment: given, duty: d, ended: make(chan struct{}), held: map[string]int{}, faults: map[int]string{}}
	s.fleet = &upstream.Fleet{Endpoints: given.Endpoints, Host: host, Gather: s.gather, Act: s.act}
	for i := range d.job.Workers {
		s.living = append(s.living, i+1)
	}
	return s
}

func (s *shard) report() report {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest
}

func (s *shard) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *shard) showStatus(arm string, total time.Duration, status progress.Status) {
	s.locked(func() { s.latest.Arm, s.latest.Total, s.latest.Status = arm, total, status })
}

func (s *shard) carryOut(ctx context.Context) {
	defer close(s.ended)
	result, err := s.execute(ctx)
	s.locked(func() {
		r := &s.latest
		r.Result, r.Left = cmp.Or(result, r.Result), s.duty.life.Err() != nil
		if err != nil && ctx.Err() == nil {
			r.Error = text.Line(s.duty.secrets.Scrub(err.Error()), 4000)
			r.Misused = scenario.IsUsage(err)
		}
		if result != nil {
			result.Partial = s.duty.secrets.Scrub(result.Partial)
			result.Reason = s.duty.secrets.Scrub(result.Reason)
		}
	})
}

func (s *shard) execute(ctx context.Context) (result *results.Result, err error) {
	sc := s.duty.job.Scenario
	sc.Shard.Index, sc.Shard.Count = s.Shard, s.duty.job.Workers
	if err := s.requireReach(); err != nil {
		return nil, err
	}
	if s.duty.job.searches() {
		return s.search(ctx, &sc)
	}
	opts := run.Options{Fleet: s.fleet, Status: s.showStatus, Ready: s.ready, Watch: func(sofar *results.Result) error {
		s.locked(func() { s.latest.Result = sofar })
		return nil
	}}
	if s.duty.out != "" {
		if opts.Folder, err = results.Create(filepath.Join(s.duty.out, s.Run, fmt.Sprint("shard-", s.Shard))); err != nil {
			return nil, err
		}
		defer func() {
			if result == nil {
				opts.Folder.Discard()
			} else {
				err = errors.Join(err, opts.Folder.Checkpoint(result))
			}
		}()
	}
	return s.executor(&sc)(ctx, &sc, opts)
}

func (s *shard) executor(sc *scenario.Scenario) func(context.Context, *scenario.Scenario, run.Options) (*results.Result, error) {
	if sc.Verb != "soak" {
		return run.Run
	}
	// The submitter serves the metrics, of the whole, and one reader of the server's profile is enough.
	if sc.Soak.MetricsAddr = ""; s.Shard > 1 {
		sc.Soak.PprofURL = ""
	}
	return soak.Run
}

// requireReach keeps load that is meant for the owner's loopback from going to this machine's.
func (s *shard) requireReach() error {
	for _, endpoint := range s.Endpoints {
		address, err := url.Parse(endpoint.URL)
		if err != nil || s.Worker.Machine == s.Owner.Machine {
			continue
		}
		if host := address.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
			return &scenario.UsageError{Message: fmt.Sprintf("the server listens on the loopback of %s, which %s cannot reach; start a worker with --advertise and its address",
				s.Owner.Machine, s.Worker.Machine)}
		}
	}
	return nil
}

// next names the next meeting of a series.
func (s *shard) next(series string) (name string) {
	s.locked(func() {
		s.held[series]++
		name = fmt.Sprintf("%s-%d", series, s.held[series])
	})
	return name
}

func (s *shard) meet(ctx context.Context, name string, a agenda, me arrival) (minutes, error) {
	a.Run, me.Shard = s.Run, s.Shard
	s.locked(func() { a.Expect = s.living })
	m, err := attend(ctx, s.duty.client, s.duty.queue, s.Run+"/"+name, a, me)
	if err != nil {
		return m, err
	}
	s.locked(func() { s.living = m.Living })
	if !slices.Contains(m.Living, s.Shard) {
		return m, errors.New("the run has gone on without this shard")
	}
	if len(m.Absent) > 0 {
		s.doubt("shard %d did not come to %s in time, as happens when two process faults fall due together", m.Absent[0], name)
	}
	return m, nil
}

func (s *shard) doubt(format string, args ...any) {
	s.locked(func() { s.latest.Doubt = cmp.Or(s.latest.Doubt, fmt.Sprintf(format, args...)) })
}

func (s *shard) ready(ctx context.Context) error {
	_, err := s.meet(ctx, s.next("start"), agenda{}, arrival{})
	if err == nil {
		s.noteStart()
	}
	return err
}

func (s *shard) noteStart() {
	s.locked(func() { s.latest.Starts = append(slices.Clip(s.latest.Starts), time.Now()) })
}

// patience outlasts the time that it takes to find a worker lost.
func (s *shard) patience() time.Duration { return s.silence() + s.LostAfter + 15*time.Second }

// gather waits for the other shards, and for Temporal, before the fault holds up any call.
func (s *shard) gather(ctx context.Context, upstream int, fault string) {
	name := s.next(fmt.Sprintf("upstream-%d/%s", upstream+1, fault))
	s.locked(func() {
		delete(s.held, s.faults[upstream]+"/step")
		s.faults[upstream] = name
	})
	// What keeps this meeting from being held fails the fault's first step too.
	_, _ = s.meet(ctx, name, agenda{Patience: s.patience()}, arrival{})
}

func (s *shard) act(ctx context.Context, upstream int, what upstream.Step) (string, error) {
	var fault string
	s.locked(func() { fault = s.faults[upstream] })
	name := s.next(fault+"/step") + "-" + string(what)
	began := time.Now()
	m, err := s.meet(ctx, name, agenda{Patience: s.patience(),
		Step: &step{Run: s.Run, Meeting: name, Upstream: upstream, Step: what, Owner: s.Owner, LostAfter: s.LostAfter}}, arrival{})
	// Calls are held or turned away meanwhile, and a timeout would be blamed on the client.
	if delay := time.Since(began) - m.Done.Took; delay > s.duty.job.Scenario.Timeout/2 && ctx.Err() == nil {
		s.doubt("the fleet took %s to agree on %s, while calls were held up", text.Duration(delay), name)
	}
	if err == nil && m.Done.Error != "" {
		err = errors.New(m.Done.Error)
	}
	return m.Done.Proof, err
}
