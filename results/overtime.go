package results

import "time"

// OverTime is the answer of the trend verb.
type OverTime struct {
	// Margin is the smallest change that is reported, as a fraction.
	Margin float64 `json:"margin"`
	// Series has the longest first.
	Series   []RunSeries `json:"series"`
	SetApart []SetApart  `json:"set_apart,omitempty"`
}

// RunSeries is runs that did the same work on the same kind of machine, oldest first.
type RunSeries struct {
	// Differs says how they differ from the first series.
	Differs string     `json:"differs,omitempty"`
	Runs    []SavedRun `json:"runs"`
	Figures []Tracked  `json:"figures"`
}

// SavedRun is one point of a series.
type SavedRun struct {
	Path    string    `json:"path"`
	Started time.Time `json:"started"`
	Verdict Verdict   `json:"verdict"`
}

// SetApart is a run that is in no series.
type SetApart struct {
	Path string `json:"path"`
	Why  string `json:"why"`
}

// Tracked is one figure. It has a value for each run, which is null where it was not measured.
type Tracked struct {
	Name    string     `json:"name"`
	Unit    string     `json:"unit"`
	Values  []*float64 `json:"values"`
	Changes []Shift    `json:"changes,omitempty"`
}

// Shift is a lasting change of a figure, from one median to another.
type Shift struct {
	// Run is the path of the first run that has it, and Index its place in the series, from 0.
	Run    string  `json:"run"`
	Index  int     `json:"index"`
	Before float64 `json:"before"`
	After  float64 `json:"after"`
	// Change is as a Difference's.
	Change float64 `json:"change"`
	Worse  bool    `json:"worse"`
}

// Words says what changed, and where.
func (t Tracked) Words(s Shift) string {
	d := Difference{Unit: t.Unit}
	return d.value(s.Before) + " to " + d.value(s.After) + " (" + d.change(s.Change) + ") at " + s.Run
}
