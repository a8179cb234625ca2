package ab

// pairsInRound is how many of a Paired's pairs make one sample.
const pairsInRound = 4

// Paired compares slices that were taken in pairs, each pair in random order,
// so that what the machine does hits both sides alike. It is Rounds, for two builds that only take turns.
type Paired struct {
	rounds *Rounds
	round  Round
	pairs  int
}

// NewPaired tolerates a slowdown of margin, a fraction.
func NewPaired(margin float64) *Paired {
	return &Paired{rounds: NewRounds(margin, string(p50), string(throughput))}
}

// Add takes a pair. If that makes the answer certain, it returns it and true.
func (p *Paired) Add(base, head Slice) (outcome Outcome, certain bool) {
	p.pairs++
	// The histograms stay the caller's.
	var pair Pair
	pair[0].add(Stretch{Slice: base})
	pair[1].add(Stretch{Slice: head})
	p.round.Turns, p.round.Took = append(p.round.Turns, pair), p.round.Took+base.Elapsed+head.Elapsed
	if len(p.round.Turns) == pairsInRound {
		outcome, certain = p.rounds.Add(p.round)
		p.round = Round{}
	}
	return p.counted(outcome), certain
}

// Finish is the last look, for when time has run out.
func (p *Paired) Finish() Outcome {
	p.rounds.Add(p.round)
	p.round = Round{}
	return p.counted(p.rounds.Finish())
}

func (p *Paired) counted(o Outcome) Outcome {
	o.Comparison.BaseSamples, o.Comparison.HeadSamples = p.pairs, p.pairs
	return o
}
