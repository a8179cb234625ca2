package analysis

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

var callsOverlapCheck = gatewayCheck(definition{
	name: "calls-overlap",
	rule: "A call does not wait for the one before it to be answered.",
	note: "It only warns, if one call alone reaches the server while replies are held back.",
	harm: "Every call waits for all the slow ones ahead of it.",
	fix:  "Do not hold a lock, or a single connection, for the length of a call.",
	new: func(l *ledger) check {
		k := &callsOverlap{}
		k.probed = probed{base: base{ledger: l}, names: []string{journal.ProbeDepth, journal.ProbeOverhead}, judge: k.judgeRun}
		return k
	},
})

// callsOverlap also takes the two figures of what the subject costs.
type callsOverlap struct {
	probed
	depth    *results.Depth
	overhead *results.Overhead
}

func (k *callsOverlap) judgeRun(r *probeRun) {
	if r.name == journal.ProbeOverhead {
		k.overhead = overheadOf(r.calls)
		return
	}
	released := ofKind(r.events, journal.Released, "")
	if len(released) == 0 {
		return
	}
	until := released[0].At
	var held, refused, waiting []*probeCall
	for _, c := range r.calls {
		switch requests := c.all(journal.Request); {
		case c.ended.At < until && !c.ok():
			refused = append(refused, c)
		case len(requests) > 0 && requests[0].At < until:
			held = append(held, c)
		default:
			waiting = append(waiting, c)
		}
	}
	if len(held) == 0 {
		return
	}
	k.depth = &results.Depth{Calls: len(held)}
	switch first := held[0].events[:2]; {
	case len(refused) > 0:
		if k.depth.Beyond = results.DepthRefuses; len(held) == 1 {
			k.warn("while the server had one call, the next "+refused[0].failure(), slices.Concat(first, r.story(refused[0]))...)
		}
	case len(waiting) > 0:
		if k.depth.Beyond = results.DepthQueues; len(held) == 1 {
			k.warnSlow(r.began, until, fmt.Sprintf("one call at a time: while the server had one, the other %d did not reach it", len(waiting)),
				slices.Concat(first, released, r.story(waiting[0]))...)
		}
	}
}

// overheadOf takes the difference within each pair, so that what slows both calls cancels out.
func overheadOf(calls []*probeCall) *results.Overhead {
	var added []time.Duration
	for pair := range slices.Chunk(calls, 2) {
		if len(pair) == 2 && pair[0].started.Method == journal.Direct && pair[0].ok() && pair[1].ok() {
			added = append(added, max(pair[1].ended.At-pair[1].started.At-(pair[0].ended.At-pair[0].started.At), 0))
		}
	}
	if len(added) == 0 {
		return nil
	}
	slices.Sort(added)
	at := func(share float64) float64 {
		return float64(added[int(math.Ceil(share*float64(len(added))))-1].Microseconds()) / 1000
	}
	return &results.Overhead{P50: at(0.5), P99: at(0.99), Pairs: len(added)}
}

func (k *callsOverlap) conclude() results.Check {
	if k.depth == nil || k.depth.Calls < 2 {
		return k.nothingSeen("no two calls reached the server")
	}
	return pass("%s", k.depth)
}

// Costs returns what the probes measured of a gateway. Either may be nil.
func (j *Judge) Costs() (*results.Overhead, *results.Depth) {
	for _, k := range j.checks {
		if k, ok := k.(*callsOverlap); ok {
			return k.overhead, k.depth
		}
	}
	return nil, nil
}
