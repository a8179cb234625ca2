package results

import (
	"cmp"
	"errors"
	"slices"

	"github.com/mcpquake/mcpquake/internal/base/hist"
)

// Operation is the part of an arm's calls that has one name.
type Operation struct {
	Name    string  `json:"name"`
	Calls   Calls   `json:"calls"`
	Latency Latency `json:"latency_ms"`
	// FirstProgress and Silence are of the calls that had progress: the time to
	// its first report, and the longest that each went without a word.
	FirstProgress Latency `json:"first_progress_ms,omitzero"`
	Silence       Latency `json:"longest_silence_ms,omitzero"`
	Histograms    struct {
		Latency       string `json:"latency,omitempty"`
		FirstProgress string `json:"first_progress,omitempty"`
		Silence       string `json:"longest_silence,omitempty"`
	} `json:"histograms"`
}

// Journeys is what became of an arm's agents: of all together, and of each journey's.
type Journeys struct {
	Journey
	PeakAgents int64 `json:"peak_agents"`
	// Vanished counts the agents that were to leave with no DELETE.
	Vanished int64     `json:"vanished"`
	ByName   []Journey `json:"by_name"`
}

// Journey always adds up: Started = Completed + Failed + CutShort.
type Journey struct {
	Name      string `json:"name,omitempty"`
	Started   int64  `json:"started"`
	Completed int64  `json:"completed"`
	Failed    int64  `json:"failed"`
	CutShort  int64  `json:"cut_short"`
	// Duration is of the completed ones, with their pauses.
	Duration  Latency `json:"duration_ms"`
	Histogram string  `json:"histogram,omitempty"`
}

// AsCalls counts each journey as one call.
func (j Journey) AsCalls() Calls {
	return Calls{Scheduled: j.Started, OK: j.Completed, Failed: j.Failed, Cancelled: j.CutShort}
}

// AddOperation takes in an operation, joining it to any of the same name. It
// reads the percentiles from the histograms, so the sum is exact.
func (a *Arm) AddOperation(op Operation) error {
	i := slices.IndexFunc(a.Operations, func(known Operation) bool { return known.Name == op.Name })
	if i < 0 {
		i, a.Operations = len(a.Operations), append(a.Operations, Operation{Name: op.Name})
	}
	sum := &a.Operations[i]
	sum.Calls.add(op.Calls)
	return errors.Join(
		addTimes(&sum.Latency, &sum.Histograms.Latency, op.Latency, op.Histograms.Latency),
		addTimes(&sum.FirstProgress, &sum.Histograms.FirstProgress, op.FirstProgress, op.Histograms.FirstProgress),
		addTimes(&sum.Silence, &sum.Histograms.Silence, op.Silence, op.Histograms.Silence))
}

// Add is Arm.AddOperation for a journey.
func (all *Journeys) Add(j Journey) error {
	i := slices.IndexFunc(all.ByName, func(known Journey) bool { return known.Name == j.Name })
	if i < 0 {
		i, all.ByName = len(all.ByName), append(all.ByName, Journey{Name: j.Name})
	}
	return cmp.Or(all.add(j), all.ByName[i].add(j))
}

func (j *Journey) add(more Journey) error {
	j.Started, j.Completed, j.Failed, j.CutShort = j.Started+more.Started, j.Completed+more.Completed, j.Failed+more.Failed, j.CutShort+more.CutShort
	return addTimes(&j.Duration, &j.Histogram, more.Duration, more.Histogram)
}

func addTimes(sum *Latency, encodedSum *string, more Latency, encoded string) error {
	if encoded == "" && more.Samples == 0 {
		return nil
	}
	h, sumErr := hist.Decode(*encodedSum)
	added, err := hist.Decode(encoded)
	if err = cmp.Or(sumErr, err); err != nil {
		return err
	}
	if added.TotalCount() < more.Samples || h.Merge(added) > 0 {
		return errors.New("a histogram is missing or out of range, and percentiles cannot be merged without it")
	}
	*sum, *encodedSum = LatencyOf(h), hist.Encode(h)
	return nil
}

// mergeOperations takes in the operations and journeys of another part of the same run.
func (a *Arm) mergeOperations(part *Arm) (err error) {
	for _, op := range part.Operations {
		err = cmp.Or(err, a.AddOperation(op))
	}
	if part.Journeys != nil {
		a.Journeys = cmp.Or(a.Journeys, &Journeys{})
		a.Journeys.PeakAgents += part.Journeys.PeakAgents
		a.Journeys.Vanished += part.Journeys.Vanished
		for _, j := range part.Journeys.ByName {
			err = cmp.Or(err, a.Journeys.Add(j))
		}
	}
	return err
}
