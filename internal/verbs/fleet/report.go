package fleet

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/mcpquake/mcpquake/internal/base/progress"
	"github.com/mcpquake/mcpquake/results"
)

// report is a shard's account of itself: so far in a heartbeat, and whole at its end.
type report struct {
	Arm    string
	Total  time.Duration
	Status progress.Status
	Result *results.Result
	// Starts holds the worker's clock at the start of each stretch of load.
	Starts []time.Time
	// Doubt says how the fleet itself may have made a check fail.
	Doubt string

	Error string
	// Misused is true if Error is the user's mistake.
	Misused bool
	// Left is true if the worker was told to stop.
	Left bool
}

// thinnings make a result smaller, least loss first. None touches a count, a histogram or a verdict.
var thinnings = []struct {
	loses string
	apply func(*results.Arm)
}{
	{"resource samples", func(a *results.Arm) { a.Resources = nil }},
	{"timeline", func(a *results.Arm) { a.Timeline = nil }},
	{"proofs of faults", func(a *results.Arm) {
		a.Faults = slices.Clone(a.Faults)
		for i := range a.Faults {
			a.Faults[i].Detail = ""
		}
	}},
	{"evidence", func(a *results.Arm) {
		a.Checks = slices.Clone(a.Checks)
		for i := range a.Checks {
			a.Checks[i].Evidence = nil
		}
	}},
}

// parcel packs the report into at most mostBytes.
func (r report) parcel() ([]byte, error) { return packThinned(&r, &r.Result) }

// packThinned packs whole into at most mostBytes, by replacing the result that it holds with ever thinner copies.
func packThinned(whole any, result **results.Result) ([]byte, error) {
	for next := 0; ; next++ {
		packed, err := pack(whole)
		if err != nil || len(packed) <= mostBytes {
			return packed, err
		}
		if next == len(thinnings) || *result == nil {
			return nil, fmt.Errorf("the shard's result is over the limit of %d KiB", mostBytes>>10)
		}
		thinner := **result
		thinner.Arms = slices.Clone(thinner.Arms)
		for i := range thinner.Arms {
			thinnings[next].apply(&thinner.Arms[i])
		}
		thinner.Notes = append(slices.Clip(thinner.Notes), "A shard's result was too large to send whole, and lacks its "+thinnings[next].loses+".")
		*result = &thinner
	}
}

func pack(value any) ([]byte, error) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	if err := json.NewEncoder(w).Encode(value); err != nil {
		return nil, err
	}
	err := w.Close()
	return packed.Bytes(), err
}

func unpack(packed []byte, value any) error {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	return json.NewDecoder(r).Decode(value)
}
