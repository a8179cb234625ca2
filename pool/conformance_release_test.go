//go:build linux && release

package pool_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpquake/mcpquake/pool"
)

func init() { roles["conformance"] = conformanceClient }

// conformanceClient is the host that the conformance suite runs, with its server's URL last.
func conformanceClient(string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var opts pool.Options
	scenario := os.Getenv("MCP_CONFORMANCE_SCENARIO")
	if scenario == elicitationScenario {
		opts.Handlers.Elicitation = acceptDefaults
	}
	p := pool.New(opts)
	defer func() { _ = p.Shutdown(ctx) }()
	if err := p.SetServer("up", pool.Server{URL: os.Args[len(os.Args)-1], Protocol: "2025-11-25"}); err != nil {
		return err
	}
	c := p.Client("up", "")
	tools, err := c.ListTools(ctx)
	if tool := conformanceTools[scenario]; err == nil && tool != "" {
		if !slices.ContainsFunc(tools, func(listed mcp.Tool) bool { return listed.Name == tool }) {
			return fmt.Errorf("%s is not listed", tool)
		}
		_, err = c.CallTool(ctx, tool, map[string]int{"a": 1, "b": 2})
	}
	return err
}

func acceptDefaults(_ context.Context, _ pool.Peer, p mcp.ElicitationParams) (*mcp.ElicitationResult, error) {
	form := map[string]any{}
	for name, field := range p.RequestedSchema.(map[string]any)["properties"].(map[string]any) {
		form[name] = field.(map[string]any)["default"]
	}
	return &mcp.ElicitationResult{ElicitationResponse: mcp.ElicitationResponse{Action: mcp.ElicitationResponseActionAccept, Content: form}}, nil
}

const elicitationScenario = "elicitation-sep1034-client-defaults"

var conformanceTools = map[string]string{
	"initialize": "", "tools_call": "add_numbers", "sse-retry": "test_reconnection", elicitationScenario: "test_client_elicitation_defaults",
}

func TestConformance(t *testing.T) {
	modules, env := nodeEnv(t)
	node := os.Getenv("MCPQUAKE_NEW_NODE")
	if node == "" {
		t.Skip("MCPQUAKE_NEW_NODE is not set")
	}
	self, err := os.Executable()
	must(t, err)
	// A client that does nothing passes 0 of 0 checks, so the count matters.
	passed := regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed`)
	for scenario := range conformanceTools {
		t.Run(scenario, func(t *testing.T) {
			cmd := exec.CommandContext(patient(t), node, filepath.Join(modules, "@modelcontextprotocol/conformance/dist/index.js"),
				"client", "--command", self, "--scenario", scenario)
			cmd.Dir, cmd.Env = t.TempDir(), slices.Concat(env, role("conformance", ""), []string{"PATH=" + os.Getenv("PATH")})
			if out, err := cmd.CombinedOutput(); err != nil || !passed.Match(out) {
				t.Fatalf("%v\n%s", err, out)
			}
		})
	}
}
