package analysis

import (
	"testing"
	"time"
)

// The subject's stall is reported after those of our own that it covers.
func TestStallsThatOverlapCountOnce(t *testing.T) {
	const ms = time.Millisecond
	var stalls spans
	for _, s := range []span{{0, 100 * ms}, {1000 * ms, 1100 * ms}, {1140 * ms, 1245 * ms}, {1000 * ms, 1250 * ms}} {
		stalls.add(s.from, s.to)
	}
	if got := stalls.within(0, time.Minute); got != 350*ms {
		t.Errorf("the stalls cover %v, want 350ms", got)
	}
}
