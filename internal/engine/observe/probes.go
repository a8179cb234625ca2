package observe

import (
	"errors"
	"time"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// Probes observes an arm that is nothing but probes, and saves its journal in the folder unless that is nil.
// The caller calls end once, with whether the arm was played to its end.
func Probes(folder *results.Folder, arm string, opts Options) (o *Observer, end func(whole bool) error, err error) {
	if folder != nil {
		if opts.Journal, err = folder.Journal(arm); err != nil {
			return nil, nil, err
		}
	}
	opts.Origin, opts.Setup.Probes = time.Now(), true
	o = New(opts)
	o.Record(journal.Event{Kind: journal.ProbeBegan, Text: arm})
	stop := o.WatchStalls()
	return o, func(whole bool) error {
		stop()
		ended := journal.Event{Kind: journal.ArmEnded, Outcome: journal.Cancelled}
		if whole {
			ended.Outcome = journal.OK
		}
		o.Record(ended)
		return errors.Join(o.FoldAll(), o.Close())
	}, nil
}
