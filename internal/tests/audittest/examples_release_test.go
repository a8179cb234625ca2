//go:build linux && release

package audittest

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// The examples' other verdicts belong to their libraries, and are in the scorecard.
func TestExamplesServeCalls(t *testing.T) {
	built := t.TempDir()
	// A release's settings, with which the linter has already compiled them.
	build := exec.Command("go", "build", "-trimpath", "-o", built+"/", "../../../examples/gateways/...")
	build.Env = append(build.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	const quiet, served = "--fault none --duration 1s --concurrency 8 ", "no-crossed-reply no-needless-failure no-process-leak"
	examples := []example{
		{name: "pool/http", flags: twoKills, subject: filepath.Join(built, "pool") + " {upstream_url}", passes: overHTTP},
		{name: "go-sdk", flags: quiet, subject: filepath.Join(built, "go-sdk") + " {upstream_cmd}", passes: served},
		{name: "mcp-go", flags: quiet, subject: filepath.Join(built, "mcp-go") + " {upstream_cmd}", passes: served},
	}
	if modules := os.Getenv("MCPQUAKE_NODE_MODULES"); modules != "" {
		examples = append(examples, example{name: "typescript-sdk", flags: quiet + "--timeout 30s", passes: served,
			subject: "env NODE_PATH=" + modules + " node ../../examples/gateways/typescript-sdk/gateway.cjs {upstream_cmd}"})
	}
	for _, e := range examples {
		t.Run(e.name, func(t *testing.T) { e.checkLive(t, 1) })
	}
}
