//go:build linux && release

package audittest

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/internal/tests/recorded"
	"github.com/mcpquake/mcpquake/results"
)

func TestEachDefectOfAGatewayIsNamedByItsCheck(t *testing.T) {
	const fail, warn = results.Fail, results.Warn
	for seed := 1; seed <= recorded.Seeds(t); seed++ {
		for _, c := range []struct {
			defect, check string
			verdict       results.Verdict
		}{
			{"shared-health", "neighbours-unaffected", fail},
			{"whole-list", "neighbours-unaffected", fail},
			{"first-token", "users-stay-apart", fail},
			{"one-session", "users-stay-apart", fail},
			{"split-characters", "replies-unchanged", fail},
			{"hold-progress", "progress-passes", warn},
			{"no-progress", "progress-passes", warn},
			{"cross-progress", "progress-passes", fail},
			{"no-questions", "server-requests-routed", warn},
			{"cross-questions", "server-requests-routed", fail},
			{"one-at-a-time", "calls-overlap", warn},
			{"lossy-renewal", "renewal-loses-nothing", warn},
			{"no-cookies", "keeps-cookies", warn},
			{"hammer", "gentle-on-upstream", warn},
			{"list-storm", "gentle-on-upstream", warn},
			{"stream-loop", "gentle-on-upstream", warn},
		} {
			t.Run(fmt.Sprintf("%s/seed=%d", c.defect, seed), func(t *testing.T) {
				t.Parallel()
				flags := strings.Fields(fmt.Sprintf("--fault none --calls 4 --concurrency 2 --seed %d --only %s", seed, c.check))
				_, checks := auditHub(t, flags, "--defect", c.defect, "{upstream_url:a}", "{upstream_url:b}")
				if got := checks[c.check]; got.Verdict != c.verdict || len(got.Evidence) == 0 {
					t.Errorf("%s is %s, %q; want %s", c.check, got.Verdict, got.Summary, c.verdict)
				}
			})
		}
	}
}

func TestASoundGatewayHasNoFinding(t *testing.T) {
	for seed := 1; seed <= recorded.Seeds(t); seed++ {
		result, checks := auditHub(t, []string{"--seed", strconv.Itoa(seed), "--strict"}, "{upstream_url:a}", "{upstream_url:b}")
		if result.Verdict != results.Pass || result.Overhead == nil || result.Overhead.P50 <= 0 || result.Depth == nil {
			t.Errorf("seed %d: %s (%s), with the overhead %v and the depth %v", seed, result.Verdict, result.Reason, result.Overhead, result.Depth)
		}
		for _, name := range strings.Fields(`neighbours-unaffected users-stay-apart replies-unchanged progress-passes server-requests-routed
			calls-overlap renewal-loses-nothing keeps-cookies gentle-on-upstream`) {
			if checks[name].Verdict != results.Pass {
				t.Errorf("seed %d: %s is %s, %q", seed, name, checks[name].Verdict, checks[name].Summary)
			}
		}
	}
}
