package run

import (
	"cmp"
	"errors"

	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
)

// Misrouted adds an error about routing to the result, as the finding that it is, and returns any other.
// first names the arm that gets it if none has run.
func Misrouted(result *results.Result, first string, err error) error {
	finding, found := errors.AsType[*upstream.MisroutedError](err)
	if !found {
		return err
	}
	if len(result.Arms) == 0 {
		result.Arms = []results.Arm{{Name: first}}
	}
	w, arm := &result.Workload, &result.Arms[len(result.Arms)-1]
	w.Upstream, w.Transport = cmp.Or(w.Upstream, finding.Title), cmp.Or(w.Transport, "http")
	arm.Add(finding.Check)
	return nil
}
