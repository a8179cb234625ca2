package results

// Hotspot is a function on which head spends more than base. Its times are CPU for each call
// of the load, with that of the libraries that it calls. File and Line are head's.
type Hotspot struct {
	Function string  `json:"function"`
	File     string  `json:"file"`
	Line     int64   `json:"line,omitempty"`
	BaseMS   float64 `json:"base_ms"`
	HeadMS   float64 `json:"head_ms"`
}

// Profile is what gate --profile saw.
type Profile struct {
	Profiler string `json:"profiler"`
	// BaseMS and HeadMS are each build's CPU for a call, as the gate measured it.
	BaseMS float64 `json:"base_ms"`
	HeadMS float64 `json:"head_ms"`
	// Files are the pprof files in the run's folder.
	Files []string `json:"files,omitempty"`
	// Flame is head's tree of calls, each function before those that it calls.
	Flame []Flame `json:"flame"`
}

// Flame is a function at one place in the tree of calls. Its times include all that it calls.
type Flame struct {
	Hotspot
	// Depth is 0 for a function that nothing calls.
	Depth int `json:"depth"`
}
