//go:build linux && release

package acceptance

import (
	"fmt"
	"testing"
)

func TestAServerThatNeverReconnectsToItsDatabaseFails(t *testing.T) {
	t.Parallel()
	r := mcpquake(t, 1, "audit", append(words("--only backend-recovers"), database(t, "gives-up")...)...).result()
	if got := fmt.Sprint(findings(r)); got != "[backend-recovers[history]]" {
		t.Errorf("found %s", got)
	}
}
