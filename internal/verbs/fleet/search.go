package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
	history "go.temporal.io/api/history/v1"

	"github.com/mcpquake/mcpquake/internal/base/hist"
	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/internal/verbs/capacity"
	"github.com/mcpquake/mcpquake/internal/verbs/merge"
	"github.com/mcpquake/mcpquake/loadgen"
	"github.com/mcpquake/mcpquake/results"
)

// order is one step of a capacity search. The first shard makes the search, and
// gives each order at a meeting; all carry it out, and answer at a second one.
type order struct {
	// Open names an arm to open a generator for.
	Open   string
	Stages []loadgen.Stage
	Close  bool
	// Run lacks its upstreams, which by now hold tokens. Each shard has its own copy of those.
	Run *scenario.Scenario
}

type answer struct {
	// Slice has its histograms in Encoded.
	Slice   load.Slice
	Encoded [4]string
	Limit   string
	Result  *results.Result
	Doubt   string
	Error   string
}

// parcel packs the answer into at most mostBytes. One that cannot fit becomes an error, for which the others need not wait.
func (a answer) parcel() ([]byte, error) {
	packed, err := packThinned(&a, &a.Result)
	if err != nil {
		return pack(answer{Error: err.Error()})
	}
	return packed, nil
}

func (a *answer) histograms() [4]**hdr.Histogram {
	return [...]**hdr.Histogram{&a.Slice.Latency, &a.Slice.Service, &a.Slice.FailedLatency, &a.Slice.Lag}
}

// searcher is a shard in a capacity search.
type searcher struct {
	*shard
	sc        *scenario.Scenario
	generator *load.Generator
	began     time.Time
	// used is true once the hosted servers have had load.
	used bool
}

func (s *shard) search(ctx context.Context, sc *scenario.Scenario) (_ *results.Result, err error) {
	h := &searcher{shard: s, sc: sc, began: time.Now()}
	defer func() { err = errors.Join(err, h.closeGenerator()) }()
	if s.Shard == 1 {
		result, err := capacity.Search(ctx, sc, run.Options{}, capacity.Generators{Open: h.open, Run: h.runAll})
		if result != nil {
			result.Shard = nil
		}
		return result, err
	}
	for {
		if name, err := h.takePart(ctx, nil); name == "" || err != nil {
			return nil, err
		}
	}
}

// takePart carries out the next order, and names the meeting that holds the answers. There is none if the first shard has ended.
func (h *searcher) takePart(ctx context.Context, given []byte) (string, error) {
	m, err := h.meet(ctx, h.next("order"), agenda{}, arrival{Order: given})
	if err != nil || m.Order == nil {
		return "", err
	}
	var o order
	if err := unpack(m.Order, &o); err != nil {
		return "", err
	}
	a, err := h.obey(ctx, o)
	if err != nil {
		a.Error = fmt.Sprintf("shard %d: %s", h.Shard, h.duty.secrets.Scrub(err.Error()))
	}
	note, err := a.parcel()
	if err != nil {
		return "", err
	}
	name := h.next("answers")
	_, err = h.meet(ctx, name, agenda{}, arrival{Note: note})
	return name, err
}

func (h *searcher) obey(ctx context.Context, o order) (a answer, err error) {
	switch {
	case o.Open != "" && h.generator == nil:
		h.generator, err = load.Open(ctx, h.sc, o.Open, upstream.Options{Fleet: h.fleet})
	case o.Close:
		err = h.closeGenerator()
	case o.Run != nil:
		o.Run.Upstreams, o.Run.Shard = h.sc.Upstreams, h.sc.Shard
		a.Result, err = run.Run(ctx, o.Run, run.Options{Fleet: h.fleet, Status: h.showStatus, Ready: h.ready})
		a.Doubt = h.report().Doubt
	case o.Stages != nil && h.generator != nil:
		for i, stage := range o.Stages {
			o.Stages[i] = load.ShardOf(h.sc, stage)
		}
		h.noteStart()
		a.Slice, err = h.generator.Slice(ctx, o.Stages...)
		if limit := a.Slice.Limit(); limit != "" {
			a.Limit = fmt.Sprintf("on worker %s, %s", h.Worker.Name, limit)
		}
		a.Slice.Timeline = nil
		for i, histogram := range a.histograms() {
			a.Encoded[i], *histogram = hist.Encode(*histogram), nil
		}
	}
	return a, err
}

func (h *searcher) closeGenerator() (err error) {
	if h.generator != nil {
		err, h.generator = h.generator.Close(), nil
	}
	return err
}

// command has every shard carry out the order. The answers are read from the
// meeting's history, as together they may be more than one payload holds.
func (h *searcher) command(ctx context.Context, o order) (answers []answer, err error) {
	given, err := pack(o)
	if err != nil {
		return nil, err
	}
	name, err := h.takePart(ctx, given)
	if err != nil {
		return nil, err
	}
	notes := map[int][]byte{}
	err = persist(ctx, func() error {
		return walk(ctx, h.duty.client, h.Run+"/"+name, func(e *history.HistoryEvent) bool {
			var one arrival
			if signal := e.GetWorkflowExecutionSignaledEventAttributes(); signal != nil && payloads.FromPayloads(signal.GetInput(), &one) == nil {
				notes[one.Shard] = one.Note
			}
			return true
		})
	})
	for shard := 1; shard <= h.duty.job.Workers && err == nil; shard++ {
		var a answer
		if unpack(notes[shard], &a) != nil {
			return nil, fmt.Errorf("shard %d did not answer, so the load was not whole", shard)
		}
		if a.Error != "" {
			return nil, errors.New(a.Error)
		}
		answers = append(answers, a)
	}
	return answers, err
}

// renew gives each part of the search fresh servers, as it has on one machine.
func (h *searcher) renew(ctx context.Context) error {
	if used := h.used; !used || h.fleet.Host == nil {
		h.used = true
		return nil
	}
	return h.fleet.Host.Renew(ctx)
}

func (h *searcher) open(ctx context.Context, sc *scenario.Scenario, arm string) (_ capacity.Rig, err error) {
	if err := h.renew(ctx); err != nil {
		return nil, err
	}
	if h.generator, err = load.Open(ctx, sc, arm, upstream.Options{Fleet: h.fleet}); err != nil {
		return nil, err
	}
	return &fleetGenerator{Generator: h.generator, searcher: h, arm: arm, search: ctx}, nil
}

func (h *searcher) runAll(ctx context.Context, given *scenario.Scenario, _ run.Options) (*results.Result, error) {
	if err := h.renew(ctx); err != nil {
		return nil, err
	}
	sc := *given
	sc.Upstreams = nil
	answers, err := h.command(ctx, order{Run: &sc})
	if err != nil {
		return nil, err
	}
	var parts []*results.Result
	for _, a := range answers {
		parts = append(parts, a.Result)
		h.doubt("%s", a.Doubt)
	}
	return merge.Results(parts)
}

// fleetGenerator is every shard's generator as one.
type fleetGenerator struct {
	*load.Generator
	searcher *searcher
	arm      string
	// search is for Close, which is given no context.
	search context.Context
	// shared is true once the other shards have opened theirs.
	shared bool
}

func (r *fleetGenerator) Slice(ctx context.Context, stages ...loadgen.Stage) (load.Slice, error) {
	h := r.searcher
	if last := stages[len(stages)-1]; last.Rate == 0 && (len(h.sc.Journeys) == 0 || last.Concurrency == 1) {
		// A closed loop of calls, or a lone agent, is a probe and not load.
		return r.Generator.Slice(ctx, stages...)
	}
	if !r.shared {
		r.shared = true
		if _, err := h.command(ctx, order{Open: r.arm}); err != nil {
			return load.Slice{}, err
		}
	}
	answers, err := h.command(ctx, order{Stages: stages})
	if err != nil {
		return load.Slice{}, err
	}
	var parts []load.Slice
	var limit string
	for _, a := range answers {
		for i, histogram := range a.histograms() {
			if *histogram, err = hist.Decode(a.Encoded[i]); err != nil {
				return load.Slice{}, err
			}
		}
		parts, limit = append(parts, a.Slice), cmp.Or(limit, a.Limit)
	}
	sum := load.SumOfShards(parts, limit)
	h.showStatus(r.arm, h.sc.Duration, progress.Status{Elapsed: time.Since(h.began), RatePerS: sum.Throughput(), P99MS: hist.Millis(sum.Latency, 99)})
	return sum, nil
}

func (r *fleetGenerator) Close() (err error) {
	if r.shared && r.search.Err() == nil {
		_, err = r.searcher.command(r.search, order{Close: true})
	}
	return errors.Join(err, r.searcher.closeGenerator())
}
