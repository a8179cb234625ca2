//go:build linux && release

package pool_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/pool"
)

func init() { roles["conformance"] = conformanceClient }

// conformanceClient is the host that the conformance suite runs, with its server's URL last.
func conformanceClient(string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	scenario := os.Getenv("MCP_CONFORMANCE_SCENARIO")
	var opts pool.Options
	if scenario == elicitationScenario || scenario == "request-metadata" {
		opts.Handlers = helpful
		opts.Handlers.Elicitation = acceptDefaults
	}
	p := pool.New(opts)
	defer func() { _ = p.Shutdown(ctx) }()
	if err := p.SetServer("up", pool.Server{URL: os.Args[len(os.Args)-1], Protocol: conformanceRevisions[scenario]}); err != nil {
		return err
	}
	c := p.Client("up", "")
	tools, err := c.ListTools(ctx)
	if err != nil {
		return err
	}
	// A scenario either says what to call, or wants every tool that is listed called.
	calls := gjson.Get(os.Getenv("MCP_CONFORMANCE_CONTEXT"), "toolCalls").Array()
	for _, call := range calls {
		_, failure := c.CallTool(ctx, call.Get("name").Str, json.RawMessage(call.Get("arguments").Raw))
		err = errors.Join(err, failure)
	}
	for i := 0; len(calls) == 0 && i < len(tools); i++ {
		_, failure := c.CallTool(ctx, tools[i].Name, map[string]any{"a": 1, "b": 2, "region": "eu"})
		err = errors.Join(err, failure)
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

var conformanceRevisions = map[string]string{
	"initialize": "2025-11-25", "tools_call": "2025-11-25", "sse-retry": "2025-11-25", elicitationScenario: "2025-11-25",
	"http-custom-headers": modern, "http-invalid-tool-headers": modern, "http-standard-headers": modern, "request-metadata": modern,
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
	passed := regexp.MustCompile(`Passed: [1-9]\d*/\d+, 0 failed, 0 warnings`)
	for scenario, revision := range conformanceRevisions {
		t.Run(scenario, func(t *testing.T) {
			cmd := exec.CommandContext(patient(t), node, filepath.Join(modules, "@modelcontextprotocol/conformance/dist/index.js"),
				"client", "--command", self, "--scenario", scenario, "--spec-version", revision)
			cmd.Dir, cmd.Env = t.TempDir(), slices.Concat(env, role("conformance", ""), []string{"PATH=" + os.Getenv("PATH")})
			if out, err := cmd.CombinedOutput(); err != nil || !passed.Match(out) {
				t.Fatalf("%v\n%s", err, out)
			} else {
				t.Logf("%s", passed.Find(out))
			}
		})
	}
}
