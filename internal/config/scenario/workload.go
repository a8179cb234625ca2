package scenario

import (
	"cmp"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
)

func (b *builder) mix() error {
	d := b.document
	if byFlag(d.Tool) || byFlag(d.Resources) {
		drop(&d.Mix)
		drop(&d.Resources)
		drop(&d.Tool)
		if d.Tool.Value != b.toolInFile {
			drop(&d.Args)
			drop(&d.Idempotent)
		}
	}
	items := d.Mix.Value
	if len(items) > 0 {
		if err := refuse("the mix already says what to call; put this in an entry of the mix", d.Tool, d.Args, d.Resources, on(d.Idempotent)); err != nil {
			return err
		}
	}
	if d.Tool.Given() {
		items = append(items, at[operation]{Value: operation{request: request{Tool: d.Tool, Args: d.Args, Idempotent: d.Idempotent}}, Node: d.Tool.Node})
	} else if err := refuse("this is about a tool, but none is named; add --tool NAME", d.Args, on(d.Idempotent)); err != nil {
		return err
	}
	for _, uri := range d.Resources.Value {
		items = append(items, at[operation]{Value: operation{request: request{Resource: at[word]{Value: uri, Node: d.Resources.Node}}}, Node: d.Resources.Node})
	}
	for _, item := range items {
		if err := b.operation(item); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) operation(item at[operation]) error {
	targets, unknown := b.upstreamsNamed(item.Value.Upstream)
	op, err := item.Value.operation(item)
	if err = cmp.Or(unknown, err); err != nil {
		return err
	}
	if len(b.Mix)+len(targets) > maxOperations {
		return item.Errorf("over the limit of %s; use fewer", text.Count(maxOperations, "operation"))
	}
	b.noteStrayPlaceholders(op, item)
	op.Weight = float64(item.Value.Weight.Or(1)) / float64(len(targets))
	for _, op.Upstream = range targets {
		b.Mix = append(b.Mix, op)
	}
	return nil
}

func (b *builder) subscriptions() error {
	listeners := 0
	for _, item := range b.document.Subscribe.Value {
		s := item.Value
		targets, err := b.upstreamsNamed(s.Upstream)
		if err != nil {
			return err
		}
		if !s.Resource.Given() {
			return item.Errorf("the subscription has no resource; add its URI")
		}
		each := int(s.Subscribers.Or(1))
		if listeners += each * len(targets); listeners > maxSubscribers/max(b.Users, 1) {
			return item.Errorf("over the limit of %s for all users together; use fewer", text.Count(maxSubscribers, "subscriber"))
		}
		for _, i := range targets {
			b.Subscriptions = append(b.Subscriptions, Subscription{Upstream: i, Resource: string(s.Resource.Value), Subscribers: each})
		}
	}
	return nil
}

const noArrivals = "a closed loop has no arrivals to space; add --rate N, or remove this"

func (b *builder) load() error {
	d := b.document
	if d.Stages.Given() && (byFlag(d.Rate) || byFlag(d.Concurrency) || byFlag(d.Duration) || byFlag(d.Calls)) {
		b.note(d.Stages, "not used, because flags set the load")
		drop(&d.Stages)
	}
	if byFlag(d.Calls) {
		drop(&d.Duration)
	}
	if byFlag(d.Duration) {
		drop(&d.Calls)
	}
	if d.Calls.Given() && d.Duration.Given() {
		return d.Calls.Errorf("the duration already says when to stop; give a number of calls or a duration, not both")
	}
	b.Rate, b.Concurrency = float64(d.Rate.Value), int(d.Concurrency.Value)
	b.Duration, b.Calls = time.Duration(d.Duration.Value), int64(d.Calls.Value)
	b.ChosenLoad = b.Rate == 0 && b.Concurrency == 0 && len(d.Stages.Value) == 0
	b.Poisson = d.Arrivals.Value == "poisson"
	if d.Warmup.Given() {
		b.Warmup = &d.Warmup.Value
	}
	switch {
	case b.Poisson && b.Concurrency > 0 && b.Rate == 0 && b.verb != capacity:
		return d.Arrivals.Errorf(noArrivals)
	case b.Rate > 0 && float64(b.Calls)/b.Rate > yamlfile.MaxDuration.Seconds():
		return d.Calls.Errorf("at this rate they take over the limit of 365 days; make fewer calls, or raise the rate")
	}
	return b.stages()
}

func (b *builder) stages() error {
	d := b.document
	for _, item := range d.Stages.Value {
		s := item.Value
		if !s.Duration.Given() || !s.Rate.Given() && !s.Concurrency.Given() {
			return item.Errorf("a stage needs a duration, and a rate or a concurrency; add what is missing")
		}
		b.Stages = append(b.Stages, Stage{float64(s.Rate.Value), int(s.Concurrency.Value), time.Duration(s.Duration.Value)})
		if len(b.Stages) > maxStages || b.length() > yamlfile.MaxDuration {
			return item.Errorf("over the limit of %s, or of 365 days in all; use fewer", text.Count(maxStages, "stage"))
		}
	}
	if len(b.Stages) == 0 {
		return nil
	}
	return refuse("the stages already set the load; put this in a stage, or remove it", d.Rate, d.Concurrency, d.Duration, d.Calls)
}

// length is how long an arm lasts, or 0 if only the run can tell.
func (b *builder) length() time.Duration {
	length := b.Duration
	if b.Calls > 0 && b.Rate > 0 {
		length = time.Duration(float64(b.Calls) / b.Rate * float64(time.Second))
	}
	for _, s := range b.Stages {
		length += s.Duration
	}
	return length
}

func (b *builder) arms() error {
	d := b.document
	usual, allowed := arms{Pooled, PerCall, Chaos}, arms{}.choices()
	switch b.verb {
	case soak:
		usual = arms{Chaos}
	case audit:
		usual, allowed = arms{Chaos}, arms{Chaos}
	case gate, capacity:
		usual, allowed = arms{Pooled}, arms{Pooled, PerCall}
	}
	b.Arms = d.Arms.Or(usual)
	foreign := slices.IndexFunc(b.Arms, func(arm string) bool { return !slices.Contains(allowed, arm) })
	switch {
	case d.Arms.Node.InFile() && (foreign >= 0 || b.verb == gate && len(b.Arms) > 1):
		b.note(d.Arms, "not used, because "+b.Verb+" cannot run these")
		b.Arms = usual
	case foreign >= 0:
		return d.Arms.Errorf("%s has no %s arm; use %s", b.Verb, b.Arms[foreign], cmp.Or(map[verbs]string{audit: Chaos}[b.verb], "pooled or per-call"))
	case b.verb == gate && len(b.Arms) > 1:
		return d.Arms.Errorf("a gate compares one arm at a time; use pooled or per-call")
	}
	return nil
}

// observeSoak puts a soak's measured arms behind the tap, where its checks and checkpoints are.
func (b *builder) observeSoak() error {
	if b.verb != soak || !slices.Contains(b.Arms, Pooled) && !slices.Contains(b.Arms, PerCall) {
		return nil
	}
	if b.Faults == nil && !slices.Contains(b.Arms, Chaos) && !slices.Contains(b.Arms, PerCallChaos) {
		b.Faults = []Fault{}
	}
	var observed []string
	for _, arm := range b.Arms {
		if arm = cmp.Or(map[string]string{Pooled: Chaos, PerCall: PerCallChaos}[arm], arm); !slices.Contains(observed, arm) {
			observed = append(observed, arm)
		}
	}
	b.Arms = observed
	return nil
}

// faultsHaveAnArm refuses faults that no arm would feel: the run would pass without them.
func (b *builder) faultsHaveAnArm() error {
	d := b.document
	faulted := slices.Contains(b.Arms, Chaos) || slices.Contains(b.Arms, PerCallChaos)
	for _, setting := range []given{d.Overlap, d.RecoverWithin} {
		if setting.Given() && !faulted && b.verb != capacity {
			b.note(setting, "not used, because no arm has faults")
		}
	}
	switch {
	case len(b.Faults) == 0 || faulted:
		return nil
	case b.verb == capacity && len(b.Faults) == 1 && b.Faults[0].failsBackend():
		return nil
	case b.verb == capacity && slices.ContainsFunc(b.Faults, func(f Fault) bool { return f.Kind != "kill" }):
		return d.Faults.Errorf("capacity injects one kill, or one backend fault, and no other; use --fault none to leave it out")
	case b.verb == capacity:
		return nil
	case d.Faults.Node.InFile() && byFlag(d.Arms):
		b.note(d.Faults, "not used, because --arms has no arm with faults")
		b.Faults = nil
		return nil
	}
	return d.Faults.Errorf("only the arms chaos and per-call-chaos get faults; add one of them to the arms, or remove the fault")
}

func (b *builder) shard() error {
	d := b.document
	part := d.Shard.Or(shard{1, 1})
	b.Shard.Index, b.Shard.Count = part.index, part.count
	tooFew := func(n int64) bool { return n > 0 && n < int64(part.count) }
	if tooFew(b.Calls) || tooFew(int64(b.Concurrency)) ||
		slices.ContainsFunc(b.Stages, func(s Stage) bool { return tooFew(int64(s.Concurrency)) }) {
		return d.Shard.Errorf("the calls or the concurrency are those of all shards together, and too few for %d; raise them", part.count)
	}
	return nil
}
