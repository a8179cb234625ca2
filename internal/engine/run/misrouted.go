package run

import (
	"cmp"
	"errors"
	"slices"

	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
)

// misrouted turns a run that routing has ended into the finding that it is, and returns any other error.
func (r *runner) misrouted(err error) error {
	finding, found := errors.AsType[*upstream.MisroutedError](err)
	if !found {
		return err
	}
	if len(r.result.Arms) == 0 {
		r.result.Arms = []results.Arm{{Name: r.sc.Arms[0]}}
	}
	w, arm := &r.result.Workload, &r.result.Arms[len(r.result.Arms)-1]
	w.Upstream, w.Transport = cmp.Or(w.Upstream, finding.Title), cmp.Or(w.Transport, "http")
	arm.Checks = append(slices.DeleteFunc(arm.Checks, func(c results.Check) bool { return c.Name == finding.Check.Name }), finding.Check)
	return nil
}
