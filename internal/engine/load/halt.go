package load

import (
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/driver"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Halt is a slice's error when more load would tell nothing new. What was measured stands.
type Halt struct{ Why string }

func (h *Halt) Error() string { return h.Why }

// IsHalt reports whether a Halt is all that went wrong.
func IsHalt(err error) bool {
	switch e := err.(type) { // errors.As would settle for one part of several
	case *Halt:
		return true
	case interface{ Unwrap() error }:
		return IsHalt(e.Unwrap())
	case interface{ Unwrap() []error }:
		return !slices.ContainsFunc(e.Unwrap(), func(part error) bool { return !IsHalt(part) })
	}
	return false
}

// hopeless is how many first calls must get the same error for a run to stop.
const hopeless = 20

// Crashes are the servers' exits that nobody asked for, in a timed arm.
func (g *Generator) Crashes() []journal.Event {
	g.polling.Lock()
	defer g.polling.Unlock()
	return slices.Clone(g.crashes)
}

// noteExits halts the load when a server has crashed, unless the arm is judged and the client starts another.
func (g *Generator) noteExits(told []driver.Exit) (halt error) {
	var crashes []upstream.Exit
	for _, e := range told {
		// Discovery has its own errors, and gets past a server that dies of a method that it does not know.
		e.Asked = e.Asked || g.firstLoad.IsZero()
		if exit := g.servers.Servers[e.Upstream].Ended(e.Exit); !exit.Asked {
			crashes = append(crashes, exit)
		}
	}
	for _, u := range g.servers.Servers {
		for _, replica := range u.Replicas() {
			if g.firstLoad.IsZero() {
				break
			}
			if exit, crashed := replica.Crash(); crashed {
				crashes = append(crashes, exit)
			}
		}
	}
	for _, exit := range crashes {
		if g.witness != nil {
			g.witness.Record(exit.Event())
		} else {
			g.crashes = append(g.crashes, exit.Event())
		}
		if halt == nil && (g.witness == nil || !exit.Server.Stdio()) {
			halt = &Halt{exit.String()}
		}
	}
	return halt
}

// giveUp halts a load in which nothing has worked, for a second or through the warm-up that was asked for.
func (g *Generator) giveUp(trouble driver.Trouble) error {
	patience := time.Second
	if warmup := g.servers.Scenario.Warmup; warmup != nil {
		patience += *warmup
	}
	if g.succeeded || trouble.Repeats < hopeless || g.sofar.Shortage != 0 || time.Since(g.firstLoad) < patience || g.witness != nil && g.witness.ExpectsFailures() {
		return nil
	}
	return &Halt{fmt.Sprintf("stopped early, as the first %d calls of arm %s all got the same error: %s", trouble.Repeats, g.name, trouble.FirstError)}
}
