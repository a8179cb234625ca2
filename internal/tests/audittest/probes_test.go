package audittest

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/mcpquake/mcpquake/internal/tests/recorded"
	"github.com/mcpquake/mcpquake/results"
)

// auditHub audits the gateway of two servers and two users, and returns its checks by name.
func auditHub(t *testing.T, flags []string, arguments ...string) (*results.Result, map[string]results.Check) {
	t.Helper()
	needNode(t)
	out := t.TempDir()
	flags = slices.Concat(strings.Fields(front+"--policy per-client --users 2 --journal full"), []string{"--token-cmd", "echo the-token-of-$1"}, flags)
	_, stdout, screen := audit(t, out, flags, slices.Concat([]string{"node", "testdata/hub.cjs", "--port", "{port}"}, arguments)...)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(screen)
		}
	})
	var result results.Result
	if err := json.Unmarshal(stdout, &result); err != nil || len(result.Arms) == 0 {
		t.Fatalf("no result: %v", err)
	}
	if strings.Contains(string(stdout), "the-token-of") {
		t.Error("a user's token is in the result")
	}
	recorded.RequireSameVerdicts(t, &result, out)
	checks := map[string]results.Check{}
	for _, check := range result.Arms[0].Checks {
		checks[check.Name] = check
	}
	return &result, checks
}

// These verdicts rest on no deadline. Each defect is tried alone before a release.
func TestProbesNameEachDefectOfOneGateway(t *testing.T) {
	t.Parallel()
	flags := strings.Fields("--fault none --calls 8 --concurrency 2 --timeout 30s")
	arguments := []string{"{upstream_url:a}", "{upstream_url:b}", "--defect", "first-token", "--defect", "split-characters",
		"--defect", "no-progress", "--defect", "no-cookies", "--defect", "limit"}
	want := map[string]results.Verdict{"users-stay-apart": results.Fail, "replies-unchanged": results.Fail, "progress-passes": results.Warn,
		"keeps-cookies": results.Warn, "server-requests-routed": results.Pass, "calls-overlap": results.Pass, "no-crossed-reply": results.Pass}
	for name := range want {
		flags = append(flags, "--only", name)
	}
	result, checks := auditHub(t, flags, arguments...)
	for name, verdict := range want {
		if checks[name].Verdict != verdict {
			t.Errorf("%s is %s, %q; want %s", name, checks[name].Verdict, checks[name].Summary, verdict)
		}
	}
	if result.Depth == nil || *result.Depth != (results.Depth{Calls: 40, Beyond: results.DepthRefuses}) {
		t.Errorf("the depth is %q", result.Depth)
	}
}

func TestAGatewayThatIsSetUpByAnAPIAndGetsItsOwnTokens(t *testing.T) {
	t.Parallel()
	const register = `node -e 'fetch("http://127.0.0.1:{port}/servers", {method: "POST", body: "http://{upstream_host:a}:{upstream_port:a}/mcp"})'`
	flags := append(strings.Fields("--no-probes --fault expire-token,at=200ms --duration 500ms --concurrency 2 --timeout 30s --recover-within 30s"), "--setup-cmd", register)
	_, checks := auditHub(t, flags, "--late", "1500", "--client", "{upstream_client_id:a}:{upstream_client_secret:a}")
	for name, words := range map[string]string{"no-stale-token": "1 refresh for 1 expired token", "users-stay-apart": "no session served two users"} {
		if check := checks[name]; check.Verdict != results.Pass || !strings.Contains(check.Summary, words) {
			t.Errorf("%s is %s, %q", name, check.Verdict, check.Summary)
		}
	}
}

func TestAFrontIsProbedAsAServer(t *testing.T) {
	t.Parallel()
	result, checks := auditHub(t, strings.Fields("--only second-client-works --only messages-match-schema --timeout 30s"), "--late", "500", "{upstream_url:a}")
	if result.Arms[0].Name != results.ProbesArm || len(checks) != 2 || checks["second-client-works"].Verdict != results.Pass {
		t.Errorf("got %+v", result.Arms)
	}
}
