//go:build linux

package acceptance

import (
	"bytes"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

var briefKill = words("--arms chaos --fault kill --duration 2s --concurrency 8")

func TestAForgottenSessionAnsweredWith400(t *testing.T) {
	t.Parallel()
	i := mcpquake(t, 0, "run", slices.Concat(briefKill, stranger("http", "-stale", "400"))...)
	requireVerdict(t, i.result().Arms[0], results.Warn, "lost-session-gets-404")
	i.says("got 400, not 404")
}

func TestAForgottenSessionAnsweredWith200(t *testing.T) {
	t.Parallel()
	i := mcpquake(t, 1, "run", slices.Concat(briefKill, words("--recover-within 2s"), stranger("http", "-stale", "200"))...)
	requireVerdict(t, i.result().Arms[0], results.Fail, "recovers")
	i.says("calls still fail with", "unknown session")
}

func TestReplicasBehindRoundRobin(t *testing.T) {
	t.Parallel()
	i := prepare(t, "run", append(words("--arms chaos --fault none --duration 2s --concurrency 4"), stranger("http", "-replicas")...)...)
	_ = i.Run()
	i.says("check that routing keeps a session")
}

func TestABannerOnStdoutIsHeldAgainstTheServer(t *testing.T) {
	t.Parallel()
	mcpquake(t, 0, "run", slices.Concat(briefKill, stranger("stdio", "-banner"))...).says("wrote 2 lines on stdout", "Welcome to the server!")
}

func TestAKillReachesAStubbornServerBehindAWrapper(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		log := filepath.Join(t.TempDir(), "log")
		choice := stranger(transport, "-stubborn", "-log", log)
		cut := slices.Index(choice, "--") + 1
		wrapped := append(choice[:cut:cut], "sh", "-c", strings.Join(choice[cut:], " ")+"; true")
		mcpquake(t, 0, "run", slices.Concat(briefKill, wrapped)...)
		if n := linesIn(log, "initialize"); n != 2 {
			t.Errorf("%d handshakes, want 2", n)
		}
	})
}

func TestADetachedGrandchildIsReportedAndEnded(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		i := mcpquake(t, 1, "run", append(words("--arms chaos --fault none --duration 1s --concurrency 2"), stranger(transport, "-daemon")...)...)
		requireVerdict(t, i.result().Arms[0], results.Fail, "no-process-leak")
		i.says("left behind: sleep")
	})
}

func TestTokensFromACommandRotateAndStayOutOfResults(t *testing.T) {
	t.Parallel()
	i := mcpquake(t, 0, "run", slices.Concat(words("--arms chaos --users 2 --concurrency 8 --duration 3s --fault rotate-token --fault expire-token"),
		[]string{"--token-cmd", `echo "hush-hush-$1-$(date +%N)"`}, stranger("http", "-token", "hush"))...)
	arm := i.result().Arms[0]
	requireVerdict(t, arm, results.Pass, "no-stale-token", "no-session-leak", "no-crossed-reply")
	if arm.Wire.Initializes != 4 {
		t.Errorf("%d initializes; want one for each user and each rotation, and none for a refresh", arm.Wire.Initializes)
	}
	files, _ := filepath.Glob(filepath.Join(i.out, "*"))
	for _, file := range files {
		if data, _ := os.ReadFile(file); bytes.Contains(data, []byte("hush-hush")) {
			t.Errorf("a token is in %s", file)
		}
	}
}

func TestAServerThatIsNotOurs(t *testing.T) {
	t.Parallel()
	port, _ := targets.FreePort()
	pidFile := filepath.Join(t.TempDir(), "pid")
	pid := func() int {
		data, _ := os.ReadFile(pidFile)
		n, _ := strconv.Atoi(strings.TrimSpace(string(data)))
		return n
	}
	// The server is the user's, so it drops the tag of the run that restarts it.
	start := fmt.Sprintf("env -u ACCEPTANCE_TAG %s server -hangs-up -port %d >/dev/null 2>&1 & echo $! >%s", self, port, pidFile)
	first := prepare(t, "")
	first.Path, first.Args = "/bin/sh", []string{"sh", "-c", start}
	if err := first.Run(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = syscall.Kill(pid(), syscall.SIGKILL) })
	if err := targets.WaitAnswering(t.Context(), &url.URL{Scheme: "http", Host: fmt.Sprint("127.0.0.1:", port)}, false, nil); err != nil {
		t.Fatal(err)
	}
	common := append(words("--arms chaos --duration 2s --concurrency 8 --url"), fmt.Sprintf("http://127.0.0.1:%d/mcp", port))

	if arm := mcpquake(t, 0, "run", common...).result().Arms[0]; len(arm.Faults) > 0 {
		t.Errorf("faults that nobody asked for: %+v", arm.Faults)
	}
	// A command may drain and lose nothing, so the tap must add no outage of its own.
	if arm := mcpquake(t, 0, "run", append(common, "--fault", "restart", "--restart-cmd", "sleep 0.5")...).result().Arms[0]; arm.Calls.Failed > 0 {
		t.Errorf("a command that touched nothing lost calls: %+v", arm.Errors)
	}

	restart := fmt.Sprintf("old=$(cat %s); kill -9 $old; while grep -qs '^State:.[^Z]' /proc/$old/status; do :; done; sleep 0.3; %s", pidFile, start)
	i := mcpquake(t, 0, "run", append(common, "--fault", "restart", "--restart-cmd", restart)...)
	requireVerdict(t, i.result().Arms[0], results.Pass, "one-initialize-per-restart", "recovers")
	if !targets.Alive(pid()) {
		t.Error("the run ended the user's server")
	}
}

func TestAServerThatClosesAfterEachReplyBehindAVirtualHost(t *testing.T) {
	t.Parallel()
	i := mcpquake(t, 0, "run", slices.Concat(briefKill, []string{"--header", "Host: mcp.test"}, stranger("http", "-hangs-up", "-host", "mcp.test"))...)
	requireVerdict(t, i.result().Arms[0], results.Skipped, "connections-reused")
	if n := i.result().Arms[0].Wire.Initializes; n != 2 {
		t.Errorf("%d initializes, want 2", n)
	}
}

func TestATokenThatNeverChangesIsNotRotatedUnasked(t *testing.T) {
	t.Parallel()
	mcpquake(t, 0, "run", slices.Concat(words("--arms chaos --duration 2s --concurrency 4"),
		[]string{"--token-cmd", "echo always-the-same"}, stranger("http", "-token", "always"))...).says("no token was rotated")
}
