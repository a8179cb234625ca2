package run

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/results/journal"
	"github.com/mcpquake/mcpquake/targets"
)

// dying is how long a process that has been told to end, or a descriptor being closed, may linger.
const dying = 2 * time.Second

// inspect closes the client and asks the OS what it left. It judges first; dismantle cleans up.
func (t *trial) inspect(ctx context.Context, failure error) error {
	ended := journal.Event{Kind: journal.ArmEnded, Outcome: journal.Cancelled}
	var err error
	if ctx.Err() == nil && failure == nil {
		ended.Outcome, err = journal.OK, t.closeAndLook(ctx)
	}
	if err != nil {
		ended.Outcome = journal.Cancelled
	}
	t.observer.record(ended)
	return errors.Join(err, t.observer.foldAll())
}

func (t *trial) closeAndLook(ctx context.Context) error {
	scan := journal.Event{Kind: journal.ProcessesScanned}
	if t.subject != nil {
		// A zombie goes when its parent does, so it must be looked for while that lives.
		_ = t.findLeftovers(ctx, subjectOwner, "", func(l targets.Leftover) bool { return l.Zombie })
	}
	if err := t.rig.closeClient(); err != nil {
		return err
	}
	t.countDescriptors(journal.AfterClose)
	owners := map[string]string{t.rig.owner(): ""}
	if t.subject != nil {
		t.subject.stop()
		owners[subjectOwner] = ", by the subject"
		scan.N++
	}
	for _, u := range t.site.upstreams {
		u.stop()
		owners[u.owner()] = ", by the server"
	}
	if err := t.rig.poll(); err != nil {
		return err
	}
	t.observer.look(func() { scan.N += t.observer.judge.Wire().Processes })
	for owner, blame := range owners {
		err := t.findLeftovers(ctx, owner, blame, func(targets.Leftover) bool { return true })
		if errors.Is(err, errors.ErrUnsupported) {
			scan.N, scan.Text = 0, "descendants can only be traced on Linux"
		} else if err != nil {
			return err
		}
	}
	t.observer.record(scan)
	return nil
}

// findLeftovers records the owner's chosen descendants that are still there once they have had time to die.
func (t *trial) findLeftovers(ctx context.Context, owner, blame string, chosen func(targets.Leftover) bool) (err error) {
	var left []targets.Leftover
	first := true
	eventually(ctx, func() bool {
		var now []targets.Leftover
		now, err = t.site.keeper.Leftovers(owner)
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
		t.observer.record(journal.Event{Kind: journal.ProcessLeft, PID: l.PID, Text: name + blame})
	}
	return err
}

// eventually polls the OS, which announces neither a stranger's exit nor a close.
func eventually(ctx context.Context, settled func() bool) {
	ctx, cancel := context.WithTimeout(ctx, dying)
	defer cancel()
	ticker := time.NewTicker(25 * time.Millisecond)
	defer ticker.Stop()
	for !settled() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// countDescriptors counts the driver's, before and after; or, in an outage, an audited subject's.
func (t *trial) countDescriptors(moment string) {
	e := journal.Event{Kind: journal.Descriptors, Text: moment}
	if (moment == journal.InOutage) != (t.subject != nil) {
		return
	}
	if t.subject != nil {
		if usage, err := targets.Measure(t.subject.process.PID()); err == nil {
			e.N = usage.Descriptors
			t.observer.record(e)
		}
		return
	}
	var err error
	eventually(context.Background(), func() bool {
		var n int
		n, err = targets.Descriptors(t.rig.driver.process.PID())
		e.N = int64(n)
		return err != nil || moment == journal.Baseline || e.N <= t.baseline
	})
	if t.baseline = e.N; err == nil {
		t.observer.record(e)
	}
}
