package driver

import (
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
)

// Focus narrows the journeys to one operation. The zero Focus gives them back whole.
type Focus struct {
	// Operation is a step's label, or scenario.Handshake for agents that only come and go.
	Operation string
	// Repeat is how often each agent makes it, with Pause after each.
	Repeat int
	Pause  time.Duration
}

// Focus holds for the loads that follow.
func (s *service) Focus(f Focus, _ *None) error {
	s.script.mu.Lock()
	defer s.script.mu.Unlock()
	s.script.focused = nil
	for _, j := range s.script.journeys {
		if narrow, ok := j.narrowed(f); ok {
			s.script.focused = &narrow
			break
		}
	}
	return nil
}

// narrowed hurries through the steps before the operation, whose saved values it may need, and stays at it.
func (j journey) narrowed(f Focus) (_ journey, ok bool) {
	written := *j.Journey
	written.Vanish = 0
	whole := j.steps
	j.Journey, j.steps = &written, nil
	if f.Operation == scenario.Handshake {
		j.steps = []step{step{Step: &scenario.Step{}}.repeated(1, f.Pause)}
		return j, true
	}
	for _, st := range whole {
		choices := append([]step{st}, st.branches...)
		if i := slices.IndexFunc(choices, func(c step) bool { return c.request.Method != "" && c.Label() == f.Operation }); i >= 0 {
			j.steps = append(j.steps, choices[i].repeated(f.Repeat, f.Pause))
			return j, true
		}
		j.steps = append(j.steps, st.repeated(min(st.Repeat.Max, 1), 0))
	}
	return j, false
}

func (st step) repeated(times int, pause time.Duration) step {
	written := *st.Step
	written.Repeat, written.Think = scenario.Range[int]{Min: times, Max: times}, scenario.Range[time.Duration]{Min: pause, Max: pause}
	st.Step, st.branches = &written, slices.Clone(st.branches)
	for i, branch := range st.branches {
		st.branches[i] = branch.repeated(min(branch.Repeat.Max, 1), 0)
	}
	return st
}
