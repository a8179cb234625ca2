//go:build linux

package acceptance

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

// Its agents are pausing when their sessions end, and go on afterwards.
const patientAgents = `
journeys:
  - vanish: 30%
    steps:
      - {tool: echo, args: {message: "{{id}}"}, save: {first: .}, think: 2s}
      - {tool: echo, args: {message: "{{first}}"}, expect: "{{first}}"}
`

func TestAgentsRenewTheirSessions(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "agents.yaml")
	if err := os.WriteFile(file, []byte(patientAgents), 0o600); err != nil {
		t.Fatal(err)
	}
	run := mcpquake(t, 0, "run", append(words("--arms chaos --concurrency 4 --duration 2s --seed 3 --fault expire-session,at=1s"), file)...)
	arm := run.result().Arms[0]
	requireVerdict(t, arm, results.Pass, "one-initialize-per-restart", "no-needless-failure", "no-crossed-reply", "no-goroutine-leak", "no-session-leak")
	if j := arm.Journeys; j.PeakAgents != 4 || j.Completed < 4 || j.Started != j.Completed+j.Failed+j.CutShort {
		t.Errorf("the journeys are %+v", j)
	}
}

func TestAWrongReplyFailsInEveryArm(t *testing.T) {
	t.Parallel()
	for _, step := range []string{"{list: tools, contains: no-such-tool}", "{method: no-such-method}"} {
		file := filepath.Join(t.TempDir(), "agents.yaml")
		if err := os.WriteFile(file, []byte("journeys:\n  - steps: ["+step+"]\n"), 0o600); err != nil {
			t.Fatal(err)
		}
		run := mcpquake(t, 1, "run", append(append(words("--arms pooled,chaos --fault none --concurrency 2 --calls 5"), file), stranger("http")...)...)
		arms := run.result().Arms
		requireVerdict(t, arms[0], results.Fail, "server-answers")
		requireVerdict(t, arms[1], results.Fail, "server-answers")
		requireVerdict(t, arms[1], results.Pass, "no-needless-failure")
	}
}
