package results

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/text"
)

// Merge joins the results of generators that ran the same workload side by
// side, and decides the verdict. It leaves parts as they are. If they are shards
// and some are missing, the result is Partial.
//
// A check takes the worst verdict that any part gave it. An assertion is about
// the whole, so the caller should judge those again.
func Merge(parts []*Result) (*Result, error) {
	if len(parts) == 0 {
		return nil, errors.New("there are no results to merge")
	}
	named := nameParts(parts)
	if err := refuseUnlike(named); err != nil {
		return nil, err
	}
	first := named[0]
	merged := &Result{Format: Format, Seed: first.Seed, Verb: first.Verb, Version: first.Version, Scenario: first.Scenario, Repeat: first.Repeat,
		Started: first.Started, Machine: first.Machine, Workload: first.Workload, Strict: first.Strict, Allow: first.Allow, Only: first.Only}
	var ended time.Time
	worst := first.Verdict
	var partial, reasons, names []string
	for _, p := range named {
		if p.Started.Before(merged.Started) {
			merged.Started = p.Started
		}
		if end := p.Started.Add(time.Duration(p.DurationMS * float64(time.Millisecond))); end.After(ended) {
			ended = end
		}
		merged.DurationMS = max(merged.DurationMS, p.DurationMS)
		partial = append(partial, when(p.Partial != "", p.name+": "+p.Partial))
		if reason := p.trouble(); reason != "" {
			reasons = append(reasons, p.name+": "+reason)
		}
		if p.Verdict.severity() > worst.severity() {
			worst, merged.Repeat = p.Verdict, p.Repeat
		}
		if p.Workload.Upstream != first.Workload.Upstream {
			merged.Notes = appendNew(merged.Notes, "some of the load went to another server: "+p.Workload.Upstream)
		}
		merged.Notes = appendNew(merged.Notes, p.Notes...)
		merged.Backends = mergeBackends(merged.Backends, p.Backends)
		for _, arm := range p.Arms {
			names = appendNew(names, arm.Name)
		}
	}
	if apart := ended.Sub(merged.Started); apart.Seconds()*1000 > 1.25*merged.DurationMS+1000 {
		merged.Notes = append(merged.Notes, fmt.Sprintf("by their clocks the parts did not all run at once (%s from first start to last end), "+
			"so the server may never have met their summed rate", apart.Round(time.Second)))
	}
	for _, name := range names {
		arm, err := mergeArm(name, named)
		if err != nil {
			return nil, err
		}
		merged.Arms = append(merged.Arms, arm)
	}
	merged.Partial = join("; ", append(partial, missingShards(named))...)
	merged.Obstacle = join("; ", reasons...)
	merged.Decide()
	return merged, nil
}

// part is a result, with the name that messages give it.
type part struct {
	*Result
	name string
}

// nameParts puts shards in order, so that the order of the arguments does not matter.
func nameParts(results []*Result) []part {
	parts := make([]part, len(results))
	for i, r := range results {
		parts[i] = part{r, fmt.Sprint("result ", i+1)}
		if r.Shard != nil {
			parts[i].name = fmt.Sprint("shard ", r.Shard.Index)
		}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.shard().Index, b.shard().Index) })
	return parts
}

func (p part) shard() Shard { return *cmp.Or(p.Shard, &Shard{}) }

// whole is false for a part that ended early, and so may not know all of its workload.
func (p part) whole() bool { return p.Partial == "" && p.Obstacle == "" && len(p.Arms) > 0 }

// trouble is what makes a part inconclusive, and would be lost in the sum.
func (p part) trouble() string {
	if p.Obstacle != "" || p.Partial != "" {
		return p.Obstacle
	}
	return p.idleness()
}

// traits are what parts must agree on. One that is "" was never learned.
func (p part) traits() []fact {
	var arms []string
	for _, arm := range p.Arms {
		arms = append(arms, arm.Name)
	}
	w := p.Workload
	traits := []fact{
		{"verb", p.Verb},
		{"number of shards", cmp.Or(when(p.Shard == nil, "none"), strconv.Itoa(p.shard().Count))},
		{"transport", w.Transport},
		{"protocol", when(len(p.Arms) > 0, w.Protocol)},
		{"number of users", when(w.Users > 0, strconv.Itoa(w.Users))},
		{"arms", when(p.whole(), strings.Join(arms, ","))},
	}
	for _, arm := range p.Arms {
		loop := when(arm.Load.RatePerS > 0 || arm.Load.Stages != "", "open loop")
		traits = append(traits,
			fact{"calls of arm " + arm.Name, arm.Calling},
			fact{"load of arm " + arm.Name, cmp.Or(loop, when(arm.Load.Concurrency > 0, "closed loop"))},
			fact{"arrivals of arm " + arm.Name, arm.Load.Arrivals})
	}
	return stated(traits...)
}

func refuseUnlike(parts []part) error {
	type claim struct{ by, value string }
	claims := map[string]claim{}
	for i, p := range parts {
		if p.Comparison != nil || p.OverTime != nil || p.Capacity != nil {
			return fmt.Errorf("%s is the answer of %s, which cannot be summed; merge takes runs, soaks and audits", p.name, text.Line(p.Verb, 20))
		}
		for _, t := range p.traits() {
			c, claimed := claims[t.Label]
			if !claimed {
				claims[t.Label] = claim{p.name, t.Text}
			} else if c.value != t.Text {
				return fmt.Errorf("the results differ in their %s: %s has %.200q, and %s has %.200q", text.Line(t.Label, 80), c.by, c.value, p.name, t.Text)
			}
		}
		for _, earlier := range parts[:i] {
			switch {
			case p.Shard != nil && p.shard() == earlier.shard():
				return fmt.Errorf("%s of %d is given twice", p.name, p.Shard.Count)
			case p.Shard == nil && p.Started.Equal(earlier.Started) && p.Seed == earlier.Seed && p.DurationMS == earlier.DurationMS:
				return fmt.Errorf("%s and %s are the same run, given twice", earlier.name, p.name)
			}
		}
	}
	return nil
}

// missingShards names the first few gaps among parts, which are in order.
func missingShards(parts []part) string {
	count := parts[0].shard().Count
	missing := count - len(parts)
	if missing <= 0 {
		return ""
	}
	var gaps []string
	for index := 1; index <= count && len(gaps) < 10; index++ {
		if len(parts) > 0 && parts[0].shard().Index == index {
			parts = parts[1:]
		} else {
			gaps = append(gaps, strconv.Itoa(index))
		}
	}
	return fmt.Sprintf("%d of %s missing (%s%s)", missing, text.Count(count, "shard"), strings.Join(gaps, ", "), when(missing > len(gaps), ", …"))
}

func appendNew(list []string, items ...string) []string {
	for _, item := range items {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
