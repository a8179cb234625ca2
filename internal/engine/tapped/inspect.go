package tapped

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/mcpquake/mcpquake/internal/engine/observe"
	"github.com/mcpquake/mcpquake/internal/engine/subject"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// inspect closes the client and asks the OS what it left. It judges first; close cleans up.
func (a *arm) inspect(ctx context.Context, failure error) error {
	ended := journal.Event{Kind: journal.ArmEnded, Outcome: journal.Cancelled}
	var err error
	if ctx.Err() == nil && failure == nil {
		ended.Outcome, err = journal.OK, a.closeAndLook(ctx)
	}
	if err != nil {
		ended.Outcome = journal.Cancelled
	}
	a.observer.Record(ended)
	return errors.Join(err, a.observer.FoldAll())
}

func (a *arm) closeAndLook(ctx context.Context) error {
	scan := journal.Event{Kind: journal.ProcessesScanned}
	if a.subject != nil {
		// A zombie goes when its parent does, so it must be looked for while that lives.
		_ = a.findLeftovers(ctx, subject.Owner, "", func(l targets.Leftover) bool { return l.Zombie })
	}
	if err := cmp.Or(a.awaitQuiet(ctx), a.generator.CloseClient()); err != nil {
		return err
	}
	a.countDescriptors(journal.AfterClose)
	owners := map[string]string{a.generator.Owner(): ""}
	if a.subject != nil {
		a.subject.Stop()
		owners[subject.Owner] = ", by the subject"
		scan.N++
	}
	for _, u := range a.servers.Servers {
		u.Stop()
		for _, replica := range u.Replicas() {
			owners[replica.Owner] = ", by the server"
		}
	}
	if err := a.generator.Poll(); err != nil {
		return err
	}
	a.observer.Look(func(s *observe.State) { scan.N += s.Wire().Processes })
	for owner, blame := range owners {
		err := a.findLeftovers(ctx, owner, blame, func(targets.Leftover) bool { return true })
		if errors.Is(err, errors.ErrUnsupported) {
			scan.N, scan.Text = 0, err.Error()
		} else if err != nil {
			return err
		}
	}
	a.observer.Record(scan)
	return nil
}

// findLeftovers records the owner's chosen descendants that are still there once they have had time to die.
func (a *arm) findLeftovers(ctx context.Context, owner, blame string, chosen func(targets.Leftover) bool) (err error) {
	var left []targets.Leftover
	first := true
	upstream.Eventually(ctx, func() bool {
		var now []targets.Leftover
		now, err = a.servers.Keeper.Leftovers(owner)
		left = slices.DeleteFunc(now, func(l targets.Leftover) bool {
			return !chosen(l) || !first && !slices.ContainsFunc(left, func(earlier targets.Leftover) bool { return earlier.PID == l.PID })
		})
		first = false
		return len(left) == 0
	})
	for _, l := range left {
		name := l.Name
		if l.Zombie {
			name += ", a zombie"
		}
		a.observer.Record(journal.Event{Kind: journal.ProcessLeft, PID: l.PID, Text: name + blame})
	}
	return err
}

// countDescriptors counts the driver's, before and after; or, in an outage, an audited subject's.
func (a *arm) countDescriptors(moment string) {
	e := journal.Event{Kind: journal.Descriptors, Text: moment}
	if (moment == journal.InOutage) != (a.subject != nil) || !targets.CountsDescriptors {
		return
	}
	if a.subject != nil {
		if usage, err := targets.Measure(a.subject.PID()); err == nil && usage.Descriptors > 0 {
			e.N = usage.Descriptors
			a.observer.Record(e)
		}
		return
	}
	var err error
	upstream.Eventually(context.Background(), func() bool {
		var n int
		n, err = targets.Descriptors(a.generator.PID())
		e.N = int64(n)
		return err != nil || moment == journal.Baseline || e.N <= a.baseline
	})
	if a.baseline = e.N; err == nil {
		a.observer.Record(e)
	}
}
