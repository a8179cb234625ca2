package results

import "cmp"

// Sessions is what a soak did with sessions, beside its calls.
type Sessions struct {
	// Churned counts those that it opened and used, of which Abandoned got no DELETE that the server took.
	Churned   int64 `json:"churned"`
	Abandoned int64 `json:"abandoned"`
	// Failed counts the attempts that came to nothing, during faults too. Error is the first one's.
	Failed int64  `json:"failed"`
	Error  string `json:"error,omitempty"`
	// Abandons is true if it, or its journeys, leave sessions for the server to expire, which may take TTLMS.
	Abandons bool    `json:"abandons,omitempty"`
	TTLMS    float64 `json:"ttl_ms,omitempty"`
}

// Add takes in the sessions of another server or generator.
func (s *Sessions) Add(more Sessions) {
	s.Churned, s.Abandoned, s.Failed = s.Churned+more.Churned, s.Abandoned+more.Abandoned, s.Failed+more.Failed
	s.Error, s.Abandons, s.TTLMS = cmp.Or(s.Error, more.Error), s.Abandons || more.Abandons, max(s.TTLMS, more.TTLMS)
}
