//go:build linux && release

package defects

import (
	"fmt"
	"testing"

	"github.com/mcpquake/mcpquake/internal/tests/recorded"
)

// The plain client has a wire of its own, so only the clients that hold the pool can differ here.
func TestMatrixOverHTTP2(t *testing.T) {
	t.Parallel()
	for seed := 1; seed <= recorded.Seeds(t); seed++ {
		for _, s := range stories {
			for _, sus := range s.suspects {
				if !sus.defect.holdsThePool() {
					continue
				}
				t.Run(fmt.Sprintf("%s/%s/seed=%d", s.name, sus.defect, seed), func(t *testing.T) {
					t.Parallel()
					scenario := "http2: true\n" + s.scenario
					defective, _ := runLive(t, sus.defect, seed, scenario)
					sus.requireCaught(t, defective)
					sound, _ := runLive(t, soundPool, seed, scenario)
					sound.requireSound(t, sus.check)
				})
			}
		}
	}
}
