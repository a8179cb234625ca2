package analysis

import "github.com/mcpquake/mcpquake/results/journal"

// A fault behind the server hurts only the operations that need the backend, so the success of another shows no recovery.

// operation is the label that the call began with.
func (c *call) operation() string { return c.history[0].Method }

// enterBackend notes which operations a fault behind the server has failed, among those that had worked.
func (k *costs) enterBackend(c *call) {
	if c.outcome == journal.OK {
		if k.worked == nil {
			k.worked = map[string]bool{}
		}
		k.worked[c.operation()] = true
		return
	}
	for _, f := range k.recent {
		if c.failed() && f.began.Effects.Has(journal.FailsBackend) && k.worked[c.operation()] && (f.ended.Kind == "" || c.started <= f.ended.At) {
			if f.hurt == nil {
				f.hurt = map[string]bool{}
			}
			f.hurt[c.operation()] = true
		}
	}
}

// spares is true of a call, which may be nil, whose success says nothing of the fault.
func (f *fault) spares(c *call) bool { return c != nil && len(f.hurt) > 0 && !f.hurt[c.operation()] }
