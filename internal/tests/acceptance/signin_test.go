//go:build linux

package acceptance

import (
	"slices"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

func TestClientCredentialsOutlastTheirTokens(t *testing.T) {
	t.Parallel()
	server := []string{"--url", "http://127.0.0.1:{port}/mcp", "--", self, "mcpquake", "serve", "--addr", "127.0.0.1:{port}", "--oauth", "--token-ttl", "2s"}
	with := func(secret, flags string, code int) *invocation {
		i := prepare(t, "run", slices.Concat(words("--client-secret-env CLIENT_SECRET --client-id user-{user} "+flags), server)...)
		i.Env = append(i.Env, "CLIENT_SECRET="+secret)
		_ = i.Run()
		i.expect(code)
		return i
	}
	arm := with("mcpquake", "--users 2 --arms pooled --rate 20 --duration 3s --warmup 0s", 0).result().Arms[0]
	if arm.Calls != (results.Calls{Scheduled: 60, OK: 60}) {
		t.Errorf("%+v: %+v", arm.Calls, arm.Errors)
	}
	with("mistyped", "--arms pooled --calls 1", 3).says("no token for the client user-0", "invalid_client")
}
