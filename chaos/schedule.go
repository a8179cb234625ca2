package chaos

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"slices"
	"time"
)

// Spec asks for a fault. Zero values, and a nil At, take the kind's defaults.
type Spec struct {
	Kind  string
	At    *time.Duration
	Every time.Duration
	Count int
	For   time.Duration
	Share float64
	// Backend, Status and By are for faults behind the server: the host, the answer and the delay.
	Backend string
	Status  int
	By      time.Duration
	// Upstreams are the targets that its injections take in turn.
	Upstreams []int
}

// Plan is every fault of an arm.
type Plan struct {
	Specs    []Spec
	Seed     int64
	Duration time.Duration
	// Cycle, if shorter than Duration, repeats the shared schedule with that period.
	Cycle time.Duration
	// Overlap starts the shared schedule's faults without waiting for each other.
	Overlap bool
}

// The shared schedule leaves a quiet stretch before the faults, and time to recover after them.
const (
	quietShare = 0.25
	faultShare = 0.55
)

// slot is an injection that is due.
type slot struct {
	spec Spec
	at   time.Duration
	// room, if not 0, caps the default length of the fault.
	room time.Duration
	// nth counts the earlier slots of the same spec.
	nth int
}

// tracks splits the plan into sequences that run side by side. Within one, a
// fault waits for the recovery from the one before. The sequences are lazy
// because a soak has no useful bound on their length.
func (p Plan) tracks() []iter.Seq[slot] {
	var tracks []iter.Seq[slot]
	var shared []Spec
	for _, spec := range p.Specs {
		if spec.At == nil && spec.Every == 0 {
			shared = append(shared, spec)
		} else {
			tracks = append(tracks, p.timed(spec))
		}
	}
	if !p.Overlap {
		return append(tracks, p.shared(shared, 0))
	}
	for i, spec := range shared {
		tracks = append(tracks, p.shared([]Spec{spec}, uint64(i)))
	}
	return tracks
}

func (p Plan) timed(spec Spec) iter.Seq[slot] {
	first, count := spec.Every, spec.Count
	if spec.At != nil {
		first = *spec.At
	}
	// An open-ended series stops while there is still time to recover.
	last := p.Duration - min(p.Duration/10, 2*time.Second)
	every := spec.Every
	if every == 0 {
		count = max(count, 1)
		every = max(last-first, 0) / time.Duration(count)
	}
	return func(yield func(slot) bool) {
		for n := 0; n < count || count == 0; n++ {
			at := first + time.Duration(n)*every
			if count == 0 && n > 0 && at > last || !yield(slot{spec: spec, at: at, nth: n}) {
				return
			}
		}
	}
}

func (p Plan) shared(specs []Spec, stream uint64) iter.Seq[slot] {
	cycle := min(cmp.Or(p.Cycle, p.Duration), p.Duration)
	return func(yield func(slot) bool) {
		random := rand.New(rand.NewPCG(uint64(p.Seed), stream))
		var order []int
		for i, spec := range specs {
			order = append(order, slices.Repeat([]int{i}, max(spec.Count, 1))...)
		}
		if len(order) == 0 {
			return
		}
		room := time.Duration(faultShare*float64(cycle)) / time.Duration(len(order))
		jitter := float64(room) / 4
		if p.Overlap {
			jitter = float64(room)
		}
		done := make([]int, len(specs))
		for start := time.Duration(0); ; start += cycle {
			random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
			for position, i := range order {
				at := start + time.Duration(quietShare*float64(cycle)+random.Float64()*jitter) + time.Duration(position)*room
				// A count is a total, so such a fault does not come round again.
				if count := specs[i].Count; count > 0 && done[i] == count {
					continue
				}
				if !yield(slot{spec: specs[i], at: at, room: room / 2, nth: done[i]}) {
					return
				}
				done[i]++
			}
			if cycle <= 0 || start+2*cycle > p.Duration {
				return
			}
		}
	}
}
