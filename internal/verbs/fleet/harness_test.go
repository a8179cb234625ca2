//go:build linux

package fleet

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.temporal.io/sdk/client"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/targets"
)

// TestMain lets this binary stand in for mcpquake-fleet, and for a server.
func TestMain(m *testing.M) {
	run.Reexec()
	switch {
	case len(os.Args) < 2 || strings.HasPrefix(os.Args[1], "-"):
		goleak.VerifyTestMain(m)
	case os.Args[1] == "counting-server":
		serveAndCount(os.Args[2], ledger(os.Args[3]))
	default:
		os.Exit(Main())
	}
}

// ledger is the file in which a counting server writes what it does, a line each time.
type ledger string

func newLedger(t *testing.T) ledger { return ledger(filepath.Join(t.TempDir(), "ledger")) }

func (l ledger) lines(kind string) (details []string) {
	written, _ := os.ReadFile(string(l))
	for line := range strings.Lines(string(written)) {
		if detail, is := strings.CutPrefix(line, kind+" "); is {
			details = append(details, strings.TrimSpace(detail))
		}
	}
	return details
}

func (l ledger) count(kind string) int64 { return int64(len(l.lines(kind))) }

// calls fails the test if any call was made twice.
func (l ledger) calls(t *testing.T) int64 {
	t.Helper()
	ids := l.lines("call")
	all := len(ids)
	if slices.Sort(ids); len(slices.Compact(ids)) != all {
		t.Error("the server got a call twice")
	}
	return int64(all)
}

// owned is the end of a command line that has the fleet start the counting server.
func (l ledger) owned() []string {
	return []string{"--tool", "count", "--args", `{"id":"{{id}}"}`, "--url", "http://127.0.0.1:{port}/mcp", "--", os.Args[0], "counting-server", "{host}:{port}", string(l)}
}

// serveAndCount shares no code with the product. With WANT_KEY set, it wants that as the bearer token and as X-Api-Key.
func serveAndCount(address string, l ledger) {
	file, err := os.OpenFile(string(l), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		panic(err)
	}
	fmt.Fprintln(file, "start", os.Getpid())
	var sessions sync.Map
	panic(http.ListenAndServe(address, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var message struct {
			ID     json.RawMessage
			Method string
			Params struct{ Arguments struct{ ID string } }
		}
		_ = json.NewDecoder(r.Body).Decode(&message)
		reply := func(result string) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, message.ID, result)
		}
		session, key := r.Header.Get("Mcp-Session-Id"), os.Getenv("WANT_KEY")
		switch _, known := sessions.Load(session); {
		case key != "" && (r.Header.Get("Authorization") != "Bearer "+key || r.Header.Get("X-Api-Key") != key):
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodGet:
			w.WriteHeader(http.StatusMethodNotAllowed)
		case message.Method == "initialize":
			session = rand.Text()
			sessions.Store(session, true)
			fmt.Fprintln(file, "initialize", session)
			w.Header().Set("Mcp-Session-Id", session)
			reply(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"counting","version":"1"}}`)
		case session == "":
			w.WriteHeader(http.StatusBadRequest)
		case !known:
			w.WriteHeader(http.StatusNotFound)
		case r.Method == http.MethodDelete:
			sessions.Delete(session)
		case message.Method == "tools/list":
			reply(`{"tools":[{"name":"count","inputSchema":{"type":"object"}}]}`)
		case message.Method == "tools/call":
			fmt.Fprintln(file, "call", message.Params.Arguments.ID)
			reply(`{"content":[]}`)
		case message.ID != nil:
			reply(`{}`)
		default:
			w.WriteHeader(http.StatusAccepted)
		}
	})))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// patient outlasts anything that should happen, on a machine that is heavily loaded.
const patient = 3 * time.Minute

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patient); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("never happened: " + what)
		}
	}
}

// program is a running process, and what it has printed.
type program struct {
	*exec.Cmd
	stdout, stderr string
	done           chan struct{}
}

// lab is one test's processes. All their descendants carry its tag in their environment.
type lab struct {
	t   *testing.T
	tag string
	// The rest is set by withTemporal.
	server        *program
	serverCommand []string
	address       string
}

func newLab(t *testing.T) *lab {
	if os.Getenv("MCPQUAKE_TEMPORAL") == "" {
		t.Skip("MCPQUAKE_TEMPORAL does not name the temporal program")
	}
	t.Parallel()
	return &lab{t: t, tag: "MCPQUAKE_LAB=" + rand.Text()}
}

func (l *lab) spawn(env []string, argv ...string) *program {
	dir := l.t.TempDir()
	p := &program{exec.Command(argv[0], argv[1:]...), filepath.Join(dir, "stdout"), filepath.Join(dir, "stderr"), make(chan struct{})}
	stdout, err := os.Create(p.stdout)
	must(l.t, err)
	defer stdout.Close()
	stderr, err := os.Create(p.stderr)
	must(l.t, err)
	defer stderr.Close()
	// No setting of the user's may aim a test at another Temporal.
	p.Env = slices.DeleteFunc(os.Environ(), func(line string) bool { return strings.HasPrefix(line, "TEMPORAL_") })
	p.Env = slices.Concat(p.Env, []string{l.tag, "TEMPORAL_CONFIG_FILE=" + filepath.Join(dir, "none"), "GORACE=halt_on_error=1 atexit_sleep_ms=0"}, env)
	p.Dir, p.Stdout, p.Stderr = dir, stdout, stderr
	must(l.t, p.Start())
	go func() {
		_ = p.Wait()
		close(p.done)
	}()
	l.t.Cleanup(func() {
		p.kill()
		if strings.Contains(p.said(), "DATA RACE") {
			l.t.Error("a data race")
		}
		if l.t.Failed() {
			l.t.Logf("%s said:\n%.6000s", argv[1], pollFailures.ReplaceAllString(p.said(), ""))
		}
	})
	return p
}

var pollFailures = regexp.MustCompile(`.*(Failed to poll|component=|shard-id=).*\n`)

func (p *program) kill() {
	_ = p.Process.Kill()
	<-p.done
}

func (p *program) said() string {
	words, _ := os.ReadFile(p.stderr)
	return string(words)
}

func (p *program) wantExit(t *testing.T, code int, words ...string) {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(patient):
		t.Fatal("it never ended")
	}
	if got := p.ProcessState.ExitCode(); got != code {
		t.Fatalf("exit %d, want %d", got, code)
	}
	for _, word := range words {
		if !strings.Contains(p.said(), word) {
			t.Errorf("it did not say %q", word)
		}
	}
}

func (p *program) wantResult(t *testing.T, code int) (r results.Result) {
	t.Helper()
	p.wantExit(t, code)
	printed, err := os.ReadFile(p.stdout)
	must(t, err)
	must(t, json.Unmarshal(printed, &r))
	return r
}

// fleet runs mcpquake-fleet, against the lab's Temporal if it has one.
func (l *lab) fleet(env []string, line string, more ...string) *program {
	if l.address != "" {
		env = append(env, "TEMPORAL_ADDRESS="+l.address)
	}
	return l.spawn(env, slices.Concat([]string{os.Args[0]}, strings.Fields(line), more)...)
}

func (l *lab) withTemporal() *lab {
	port, err := targets.FreePort()
	must(l.t, err)
	l.address = "127.0.0.1:" + strconv.Itoa(port)
	l.serverCommand = append(devServer(os.Getenv("MCPQUAKE_TEMPORAL"), port), "--db-filename", filepath.Join(l.t.TempDir(), "temporal.db"),
		"--sqlite-pragma", "synchronous=OFF")
	l.startTemporal()
	return l
}

func (l *lab) startTemporal() {
	l.server = l.spawn(nil, l.serverCommand...)
	// It answers some time before it has started, and prints its address after.
	eventually(l.t, "Temporal has started", func() bool {
		banner, _ := os.ReadFile(l.server.stdout)
		return bytes.Contains(banner, []byte("Server:"))
	})
}

func (l *lab) client() (c client.Client) {
	eventually(l.t, "Temporal answers", func() bool {
		var err error
		c, err = dial(context.Background(), client.Options{HostPort: l.address}, slog.DiscardHandler)
		return err == nil
	})
	return c
}

func (l *lab) workers(n int, flags string, env ...string) (workers []*program) {
	for range n {
		workers = append(workers, l.fleet(env, "worker "+flags))
	}
	for _, w := range workers {
		eventually(l.t, "a worker is ready", func() bool { return strings.Contains(w.said(), "msg=ready") })
	}
	return workers
}

// workerOf finds the process that was given a shard.
func (l *lab) workerOf(workers []*program, runID string, shard int) *program {
	c := l.client()
	defer c.Close()
	var a assignment
	must(l.t, readInput(context.Background(), c, shardID(runID, shard), shardKind, &a))
	return workers[slices.IndexFunc(workers, func(w *program) bool { return strings.HasPrefix(a.Worker.Name, fmt.Sprint(w.Process.Pid, "@")) })]
}

// running starts a counting server that is not the fleet's, and returns the flags that call it.
func (l *lab) running(book ledger, env ...string) []string {
	port, err := targets.FreePort()
	must(l.t, err)
	address := "127.0.0.1:" + strconv.Itoa(port)
	l.spawn(env, os.Args[0], "counting-server", address, string(book))
	ctx, cancel := context.WithTimeout(context.Background(), patient)
	defer cancel()
	must(l.t, targets.WaitAnswering(ctx, &url.URL{Scheme: "http", Host: address}, false, nil))
	return []string{"--tool", "count", "--args", `{"id":"{{id}}"}`, "--url", "http://" + address + "/mcp"}
}

// strays lists the lab's living processes, but for the given ones.
func (l *lab) strays(but ...*program) (commands []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*")
	for _, path := range paths {
		env, _ := os.ReadFile(path + "/environ")
		pid, _ := strconv.Atoi(filepath.Base(path))
		if bytes.Contains(env, []byte(l.tag)) && !slices.ContainsFunc(but, func(p *program) bool { return p.Process.Pid == pid }) {
			command, _ := os.ReadFile(path + "/cmdline")
			commands = append(commands, strings.ReplaceAll(string(command), "\x00", " "))
		}
	}
	return commands
}

func (l *lab) wantNoStrays(but ...*program) {
	l.t.Helper()
	eventually(l.t, "every other process ends", func() bool { return l.strays(but...) == nil })
}

func (p *program) signal(t *testing.T, signal syscall.Signal) { must(t, p.Process.Signal(signal)) }

func checkNamed(t *testing.T, arm results.Arm, name string) results.Check {
	t.Helper()
	i := slices.IndexFunc(arm.Checks, func(c results.Check) bool { return c.Name == name })
	if i < 0 {
		t.Fatalf("no check %s", name)
	}
	return arm.Checks[i]
}
