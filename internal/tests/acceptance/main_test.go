//go:build linux

package acceptance

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/cli"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

var self, _ = os.Executable()

// The test binary is also mcpquake, and the stranger's server.
func TestMain(m *testing.M) {
	run.Reexec()
	if len(os.Args) > 1 && os.Args[1] == "mcpquake" {
		os.Args = os.Args[1:]
		os.Exit(cli.Main())
	}
	if len(os.Args) > 1 && os.Args[1] == "server" {
		serve(os.Args[2:])
		os.Exit(0)
	}
	if len(os.Args) > 1 && os.Args[1] == "wrapper" {
		wrap(os.Args[2:])
		os.Exit(0)
	}
	if len(os.Args) > 1 && os.Args[1] == "docker" {
		os.Exit(standInClient(os.Args[2], os.Args[3:]))
	}
	goleak.VerifyTestMain(m)
}

// invocation is one run of mcpquake. Every process that it starts inherits its tag.
type invocation struct {
	*exec.Cmd
	t              *testing.T
	out, tag       string
	stdout, stderr bytes.Buffer
}

func prepare(t *testing.T, verb string, args ...string) *invocation {
	i := &invocation{t: t, out: filepath.Join(t.TempDir(), "out"), tag: "ACCEPTANCE_TAG=" + rand.Text()}
	i.Cmd = exec.Command(self, slices.Concat([]string{"mcpquake", verb, "--json", "--out", i.out}, args)...)
	// By default a process built with the race detector sleeps for a second as it exits.
	i.Env = append(os.Environ(), i.tag, "GORACE=atexit_sleep_ms=0")
	i.Stdout, i.Stderr = &i.stdout, &i.stderr
	return i
}

// mcpquake runs a verb to its end, and requires the exit code and that nothing is left running.
func mcpquake(t *testing.T, code int, verb string, args ...string) *invocation {
	t.Helper()
	i := prepare(t, verb, args...)
	_ = i.Run()
	i.expect(code)
	return i
}

func (i *invocation) expect(code int) {
	i.t.Helper()
	if got := i.ProcessState.ExitCode(); got != code {
		i.t.Fatalf("exit code %d, want %d:\n%s", got, code, &i.stderr)
	}
	if left := i.survivors(); len(left) > 0 {
		i.t.Errorf("left running: %v", left)
	}
}

func (i *invocation) survivors() (commands []string) {
	all, _ := process.Processes()
	for _, p := range all {
		if env, _ := p.Environ(); slices.Contains(env, i.tag) {
			command, _ := p.Cmdline()
			commands = append(commands, command)
		}
	}
	return commands
}

func (i *invocation) result() *results.Result {
	i.t.Helper()
	var r results.Result
	if err := json.Unmarshal(i.stdout.Bytes(), &r); err != nil {
		i.t.Fatalf("stdout is not result.json: %v\n%s", err, &i.stderr)
	}
	for _, arm := range r.Arms {
		if c := arm.Calls; c.Scheduled != c.OK+c.Failed+c.Cancelled+c.Shed {
			i.t.Errorf("%s: the calls do not add up: %+v", arm.Name, c)
		}
	}
	return &r
}

// says requires each phrase on stderr, however it was wrapped.
func (i *invocation) says(phrases ...string) {
	i.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(i.stderr.String()), " "), phrase) {
			i.t.Errorf("stderr lacks %q:\n%s", phrase, &i.stderr)
		}
	}
}

func requireVerdict(t *testing.T, arm results.Arm, want results.Verdict, names ...string) {
	t.Helper()
	for _, name := range names {
		i := slices.IndexFunc(arm.Checks, func(c results.Check) bool { return c.Name == name })
		if i < 0 || arm.Checks[i].Verdict != want {
			t.Errorf("%s is not a %s: %+v", name, want, arm.Checks)
		}
	}
}

// eventually polls for something that only the file system or the process table shows.
func eventually(t *testing.T, what string, met func() bool) {
	t.Helper()
	deadline, ticker := time.After(2*time.Minute), time.NewTicker(20*time.Millisecond)
	defer ticker.Stop()
	for !met() {
		select {
		case <-ticker.C:
		case <-deadline:
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// stranger returns the arguments that choose the test server, on a transport and with its quirks.
func stranger(transport string, quirks ...string) []string {
	if transport == "stdio" {
		return append([]string{"--", self, "server"}, quirks...)
	}
	return append([]string{"--url", "http://127.0.0.1:{port}/mcp", "--", self, "server", "-port", "{port}"}, quirks...)
}

func words(line string) []string { return strings.Fields(line) }

func linesIn(file, line string) int {
	data, _ := os.ReadFile(file)
	return strings.Count(string(data), line+"\n")
}
