package tapped

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/chaos"
	"github.com/mcpquake/mcpquake/internal/base/text"
	"github.com/mcpquake/mcpquake/internal/engine/load"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// planned is what the faults that were asked for do, together.
func (a *arm) planned() (effects journal.Effects) {
	for _, f := range a.sc.Faults {
		effects |= chaos.Spec{Kind: f.Kind}.Effects()
	}
	return effects
}

// handsOff is true of a server whose handshakes must not be held back: in a
// rollout, one that waited would get its session from a replica that is leaving.
func (a *arm) handsOff(u *upstream.Server) bool {
	return a.sc.Deploys(u.Index) || u.Spec.RestartCmd != ""
}

// amongReplicas is the wire before a server that goes on while a fault has one of its replicas.
type amongReplicas struct{ countingWire }

func (amongReplicas) Down()   {}
func (amongReplicas) Up()     {}
func (amongReplicas) Forget() {}

func (a *arm) wireOf(u *upstream.Server) chaos.Wire {
	wire := countingWire{a.taps[u.Index], a}
	if u.Spec.Replicas > 1 {
		return amongReplicas{wire}
	}
	return wire
}

// addDeployment keeps each replica's series, and notes where and when the upstream's could not be read.
func (a *arm) addDeployment(at time.Duration, usage load.Usages) {
	s := &a.sampler
	for _, r := range usage.Replicas {
		s.add(r.Name, at, r.Usage, results.Sample{Lifetime: s.lifetimeOf(r.Name, r.PID)})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range a.servers.Servers {
		// Beside a server that is measured, one that is not has a series with no samples.
		if len(a.servers.Servers) > 1 && !u.Traits.Owned && u.Watcher == nil {
			s.named("upstream " + u.Spec.Name)
		}
	}
	if usage.Source == "" {
		return
	}
	series := s.named("upstream")
	series.Source = usage.Source
	if s.unread {
		last := &series.Gaps[len(series.Gaps)-1]
		last.ForMS = load.Millis(at) - last.AtMS
	} else if usage.Unread != nil && len(series.Gaps) < load.MostPoints {
		series.Gaps = append(series.Gaps, results.Gap{AtMS: load.Millis(at), Why: a.servers.Secrets.Scrub(text.Line(usage.Unread.Error(), 200))})
	}
	s.unread = usage.Unread != nil
}

// named returns the series, which it adds if need be. The caller holds the lock.
func (s *sampler) named(who string) *results.Series {
	i := slices.IndexFunc(s.series, func(series results.Series) bool { return series.Who == who })
	if i < 0 {
		i, s.series = len(s.series), append(s.series, results.Series{Who: who, Samples: []results.Sample{}})
	}
	return &s.series[i]
}

// lifetimeOf counts the processes that a series has had, of which life names the current one.
func (s *sampler) lifetimeOf(who string, life int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lives == nil {
		s.lives = map[string]struct{ last, count int }{}
	}
	known := s.lives[who]
	if life != 0 && life != known.last {
		known.last, known.count = life, known.count+1
		s.lives[who] = known
	}
	return known.count
}
