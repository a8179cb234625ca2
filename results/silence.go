package results

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// silence is a stretch in which calls were waiting or failing, and none succeeded.
type silence struct{ atMS, forMS float64 }

// silences leaves out what the pace of the calls, or their usual length, explains.
func (a *Arm) silences() (found []silence) {
	shortest := max(1000, 2*a.Latency.P50)
	if a.Calls.OK > 0 {
		shortest = max(shortest, 10*a.DurationMS/float64(a.Calls.OK))
	}
	var now silence
	for _, p := range append(slices.Clip(a.Timeline), Point{OK: 1}) {
		if p.OK == 0 && (p.Failed > 0 || p.InFlight > 0) {
			if now.forMS == 0 {
				now.atMS = p.AtMS
			}
			now.forMS += p.ForMS
			continue
		}
		if now.forMS >= shortest {
			found = append(found, now)
		}
		now = silence{}
	}
	return found
}

// silenceRemarks point out the silences that began outside any fault.
func (r *Result) silenceRemarks() (remarks []string) {
	for _, a := range r.Arms {
		silences := slices.DeleteFunc(a.silences(), func(s silence) bool {
			return slices.ContainsFunc(a.Faults, func(f Fault) bool { return !f.Missed && s.atMS >= f.AtMS-1000 && s.atMS <= f.AtMS+f.ForMS+1000 })
		})
		if len(silences) == 0 || a.Calls.OK == 0 {
			continue
		}
		var total float64
		for _, s := range silences {
			total += s.forMS
		}
		longest := slices.MaxFunc(silences, func(a, b silence) int { return cmp.Compare(a.forMS, b.forMS) })
		remarks = append(remarks, fmt.Sprintf("%s: nothing was served for %s, from %s into the arm%s.", a.Name, text.Millis(longest.forMS), text.Millis(longest.atMS),
			when(len(silences) > 1, fmt.Sprintf(", and for %s in all, in %d stretches", text.Millis(total), len(silences)))))
	}
	return remarks
}
