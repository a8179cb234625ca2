//go:build linux

package acceptance

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

func TestWhatCannotRunSaysWhy(t *testing.T) {
	t.Parallel()
	closed, _ := targets.FreePort()
	owned := "http://127.0.0.1:{port}/mcp"
	for name, c := range map[string]struct {
		args []string
		code int
		says []string
	}{
		"no such command":      {words("-- no-such-server"), 3, []string{"no-such-server", "not found"}},
		"exits at once":        {[]string{"--", "sh", "-c", "echo missing API key >&2; exit 7"}, 3, []string{"exit status 7", "missing API key"}},
		"exits at once, http":  {[]string{"--url", owned, "--", "sh", "-c", "echo no port {port} >&2; exit 7"}, 3, []string{"exit status 7", "no port"}},
		"never answers":        {[]string{"--start-timeout", "3s", "--", "sh", "-c", "echo thinking >&2; cat >/dev/null"}, 3, []string{"no answer within", "thinking"}},
		"refused":              {[]string{"--url", fmt.Sprintf("http://127.0.0.1:%d/mcp", closed)}, 3, []string{fmt.Sprint(closed), "refused"}},
		"401":                  {append([]string{"--header", "Authorization: Bearer wrong-secret"}, stranger("http", "-token", "right")...), 3, []string{"401", "--token-env"}},
		"unknown tool":         {append(words("--tool nope"), stranger("stdio")...), 2, []string{`no tool "nope"`, "erase, look"}},
		"no read-only tool":    {stranger("stdio", "-write-only"), 2, []string{"read-only", "erase, look"}},
		"malformed args":       {words("--tool echo --args {oops"), 2, []string{"--args"}},
		"users with one token": {append([]string{"--users", "2", "--header", "Authorization: Bearer wrong-secret"}, stranger("http")...), 2, []string{"--token-cmd"}},
		"impossible fault":     {words("--transport stdio --fault reset"), 2, []string{"reset", "stdio"}},
	} {
		for _, arm := range []string{"pooled", "chaos"} {
			// Only the tap tells the arms apart here, and waiting for no answer takes ten seconds.
			if arm == "pooled" && (name == "impossible fault" || name == "never answers") || arm == "chaos" && c.code == 2 && name != "impossible fault" {
				continue
			}
			t.Run(name+"/"+arm, func(t *testing.T) {
				t.Parallel()
				i := mcpquake(t, c.code, "run", append([]string{"--arms", arm}, c.args...)...)
				i.says(c.says...)
				if stderr := i.stderr.String(); strings.Count(stderr, "mcpquake: ") != 1 || strings.Contains(stderr, "wrong-secret") || i.stdout.Len() > 0 {
					t.Errorf("want one message, no token and no result:\n%s%s", &i.stdout, stderr)
				}
			})
		}
	}
}

func TestSignalsLeaveNothingBehind(t *testing.T) {
	onBothTransports(t, func(t *testing.T, transport string) {
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGKILL} {
			t.Run(signal.String(), func(t *testing.T) {
				log := filepath.Join(t.TempDir(), "log")
				arm := map[syscall.Signal]string{syscall.SIGINT: "chaos", syscall.SIGTERM: "pooled", syscall.SIGKILL: "chaos"}[signal]
				i := prepare(t, "run", append(words("--duration 5m --concurrency 4 --warmup 0s --arms "+arm), stranger(transport, "-daemon", "-log", log)...)...)
				if err := i.Start(); err != nil {
					t.Fatal(err)
				}
				eventually(t, "the load", func() bool { return linesIn(log, "tools/call") > 50 })
				_ = i.Process.Signal(signal)
				_ = i.Wait()
				if signal == syscall.SIGKILL {
					eventually(t, "the watchdog", func() bool { return len(i.survivors()) == 0 })
					return
				}
				i.expect(130)
				saved, err := results.LoadOne(i.out)
				if err != nil || saved.Verdict != results.Inconclusive || saved.Arms[0].Calls.OK < 40 {
					t.Errorf("saved %+v, %v; want the calls so far, and no verdict", saved, err)
				}
			})
		}
	})
}

func TestTooFewOpenFilesIsNobodysFault(t *testing.T) {
	t.Parallel()
	for code, load := range map[int]string{2: "--concurrency 60", 3: "--arms chaos --fault none --rate 200"} {
		i := prepare(t, "run", words(load+` --duration 2s --timeout 2s --tool wait --args {"ms":500}`)...)
		i.Path, i.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -n 128 && exec "$@"`, "sh"}, i.Args...)
		_ = i.Run()
		i.expect(code)
		i.says("ulimit -n")
	}
}
