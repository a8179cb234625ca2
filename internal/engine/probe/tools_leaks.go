package probe

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpquake/mcpquake/analysis"
	"github.com/mcpquake/mcpquake/analysis/leak"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/leftover"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// firstLook is a little more than the calls that it takes to rule a leak out.
const firstLook = 600

// repetition is one way of calling an entry over and over.
type repetition struct {
	request
	step journal.Step
	// suspicion ranks it for a longer look, and is 0 if it needs none.
	suspicion float64
}

// leaks gives every reader a short look, and spends the rest of its time on those that grew.
func leaks(b *bench) error {
	if b.ours() != nil && b.server.Watcher == nil {
		return errNotOurs
	}
	start, err := b.usage()
	if err != nil {
		return err
	}
	var all []*repetition
	for _, e := range b.readers() {
		// Too few of its calls would fit to show anything.
		if e.Took > b.sc.Budget/200 {
			continue
		}
		all = append(all, &repetition{request: usual(e), step: journal.SameCalls})
		if args, ok := e.Args.Fresh(); ok && !e.Args.IsMarked() {
			all = append(all, &repetition{request: request{Entry: e, args: args}, step: journal.FreshCalls})
		}
	}
	if len(all) == 0 {
		return cannot{why: "no tool that only reads may be called hundreds of times"}
	}
	// Large replies leave a heap with room in which the growth of others would hide.
	slices.SortStableFunc(all, func(a, b *repetition) int { return cmp.Compare(len(a.First.Raw)>>16, len(b.First.Raw)>>16) })
	kept := b.forChurn()
	if b.wants(analysis.RecoversFromErrors) {
		kept += 0.1
	}
	inTurn(b, analysis.CallsAreFreed, all, b.untilLeaving(0.12, kept), func(r *repetition, until time.Time) {
		r.suspicion = b.repeat(r, leftover.Measurement{For: max(time.Until(until), 100*time.Millisecond), Most: firstLook})
	})
	suspects := slices.DeleteFunc(all, func(r *repetition) bool { return r.suspicion == 0 })
	slices.SortStableFunc(suspects, func(a, b *repetition) int { return cmp.Compare(b.suspicion, a.suspicion) })
	soon, late := b.untilLeaving(0.08, kept), b.untilLeaving(0.3, kept)
	for i, r := range suspects {
		longer := time.Until(soon)
		if r.suspicion >= grave {
			longer = time.Until(late)
		}
		if b.leaking[r.Name] || longer < time.Second || b.ctx.Err() != nil {
			b.leaking[r.Name] = b.leaking[r.Name] || r.suspicion == certain
			continue
		}
		if i < len(suspects)-1 {
			longer = longer * 3 / 4
		}
		b.deflate(start)
		b.leaking[r.Name] = b.repeat(r, leftover.Measurement{For: min(time.Second, longer), Longer: longer}) == certain
	}
	b.deflate(start)
	if len(b.sc.Mix) == 0 && b.leaking[b.Call.Tool] {
		b.choose()
	}
	return nil
}

// deflate starts a server again that has grown so much that a leak could hide in what it has to spare, or that is short of descriptors.
func (b *bench) deflate(start targets.Usage) {
	now, err := b.usage()
	if err == nil && b.ours() == nil && (now.RSS-start.RSS > 100<<20 || now.Descriptors-start.Descriptors > 200 || now.Children-start.Children > 20) {
		b.anew()
	}
}

// certain is the suspicion of a leak that was seen, and grave that of one that would be a failure.
const certain, grave = 1e12, 25

// repeat takes a measurement, and returns the suspicion that is left.
func (b *bench) repeat(r *repetition, m leftover.Measurement) float64 {
	if !b.works(r.Entry).OK() {
		return 0
	}
	r.args, r.limit = r.Args, b.patience(r.Entry)+leftover.AtOnce*r.Took
	if r.step == journal.FreshCalls {
		r.args, _ = r.Args.Fresh()
		b.survey.Gate.LookAgain(r.Name)
		if !b.call(r.request).OK() || !b.survey.Gate.Cheap(r.Name) {
			return 0
		}
	}
	b.about(r.request)
	var silent, broken atomic.Bool
	each := leftover.Each(func(int) bool {
		answer := b.call(r.request)
		if !answer.OK() && !outcomeOf(answer).Errored && answer.Outcome != journal.Missed {
			silent.Store(true)
		}
		broken.CompareAndSwap(false, internal(answer))
		return answer.OK()
	})
	// A reading costs as much as many quick calls, so there are only as many as the estimator needs.
	least := min(int64(m.For/24/max(r.Took, time.Microsecond)), firstLook/24)
	m.Do = func(n int64) (int64, bool) { return each(max(n, least)) }
	m.Read = b.usage
	m.Record = func(held leak.Held) {
		e := b.event(analysis.CallsAreFreed, r.step, r.request, bare.Answer{Outcome: journal.OK})
		e.N, e.Probe.Bytes, e.Probe.Descriptors, e.Probe.Children = held.N, held.Bytes, held.Descriptors, held.Children
		b.keep(e)
	}
	readings := m.Take(b.ctx)
	if silent.Load() {
		b.afterStopping(r)
		return 0
	}
	// Alone, so that no limit on calls at once is taken for a fault.
	for i := 0; i < 3 && broken.Load(); i++ {
		if answer := b.call(usual(r.Entry)); internal(answer) {
			b.failedAgain(usual(r.Entry), answer)
		}
	}
	return suspicion(readings, len(r.First.Raw))
}

// afterStopping tells server-answers of a tool that its own successful calls have wedged.
func (b *bench) afterStopping(r *repetition) {
	again := r.request
	again.limit = 0
	answer := b.call(again)
	if answer.Outcome != journal.TimedOut {
		b.close()
		return
	}
	e := b.event(analysis.ServerAnswers, journal.Aftermath, again, answer)
	e.Probe.Sent = "many calls of " + e.Probe.Sent + ", which had worked; then one more, alone"
	b.keep(e)
	b.anew()
}

// suspicion is the growth for each call, set against the reply's size, since any reply makes garbage.
func suspicion(readings []leak.Held, replyBytes int) float64 {
	kept := leak.Kept(readings)
	switch {
	case kept.Shape() == leak.Leaks:
		return certain
	case kept.N == 0 || kept.Shape() == leak.Level:
		return 0
	}
	// Warm-up slows down, and a leak does not.
	middle, last := readings[len(readings)/2], readings[len(readings)-1]
	const descriptorWeight = 1e6
	grown := float64(last.Bytes-middle.Bytes) + descriptorWeight*float64(max(last.Descriptors-middle.Descriptors+last.Children-middle.Children, 0))
	each := min(grown/float64(max(last.N-middle.N, 1)), 2*(grown+float64(middle.Bytes-readings[0].Bytes))/float64(kept.N))
	if each < 1000 {
		return 0
	}
	return each / float64(replyBytes+1000)
}
