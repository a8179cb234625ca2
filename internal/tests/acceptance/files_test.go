//go:build linux

package acceptance

import "testing"

// underLimit runs a load that needs about 450 open files in the server, after a ulimit command.
func underLimit(t *testing.T, ulimit, arm string, code int) *invocation {
	// The launcher puts the limit back, which the Go runtime of the server would otherwise raise.
	i := prepare(t, "run", append(words("--duration 2s --concurrency 40 --arms "+arm),
		"--url", "http://127.0.0.1:{port}/mcp", "--", "sh", "-c", `ulimit -Hn "$(ulimit -Sn)" && exec "$@"`, "sh", self, "server", "-port", "{port}", "-opens", "10")...)
	i.Path, i.Args = "/bin/sh", append([]string{"sh", "-c", ulimit + ` && exec "$@"`, "sh"}, i.Args...)
	_ = i.Run()
	i.expect(code)
	return i
}

func TestAServerGetsOurRaisedLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	if calls := underLimit(t, "ulimit -Sn 256", "pooled", 0).result().Arms[0].Calls; calls.Failed > 0 || calls.OK == 0 {
		t.Errorf("%+v", calls)
	}
}

func TestRunningOutOfAnInheritedLimitIsThisMachinesFault(t *testing.T) {
	t.Parallel()
	for _, arm := range []string{"pooled", "chaos --fault none"} {
		i := underLimit(t, "ulimit -n 256", arm, 3)
		i.says("raise ulimit -n")
		if calls := i.result().Arms[0].Calls; calls.Failed == 0 || calls.FailedBy.Machine != calls.Failed {
			t.Errorf("%s: %+v", arm, calls)
		}
	}
}
