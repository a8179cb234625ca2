//go:build linux

package acceptance

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// recorder starts record, and returns its stdin, and its stdout and stderr as one. It writes to i.out.
func recorder(t *testing.T, args ...string) (i *invocation, stdin io.WriteCloser, output *bufio.Reader) {
	i = prepare(t, "record")
	i.out += ".yaml"
	i.Args = slices.Concat([]string{self, "mcpquake", "record", "--out", i.out}, args)
	i.Stdout = nil
	stdin, _ = i.StdinPipe()
	stdout, _ := i.StdoutPipe()
	i.Stderr = i.Stdout
	if err := i.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = i.Process.Kill(), i.Wait() })
	return i, stdin, bufio.NewReader(stdout)
}

func recorded(t *testing.T, path string, phrases ...string) string {
	t.Helper()
	written, _ := os.ReadFile(path)
	for _, phrase := range phrases {
		if !bytes.Contains(written, []byte(phrase)) {
			t.Errorf("the recording lacks %q:\n%s", phrase, written)
		}
	}
	return string(written)
}

// shop is the command of a server and a host on the official TypeScript SDK.
func shop(t *testing.T, args ...string) []string {
	modules := os.Getenv("MCPQUAKE_NODE_MODULES")
	if modules == "" {
		t.Skip("MCPQUAKE_NODE_MODULES is not set")
	}
	script, _ := filepath.Abs("testdata/shop.cjs")
	return append([]string{"env", "NODE_PATH=" + modules, "node", script}, args...)
}

func visit(t *testing.T, where ...string) {
	t.Helper()
	command := shop(t, append([]string{"visit"}, where...)...)
	host := exec.CommandContext(t.Context(), command[0], command[1:]...)
	host.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0")
	if out, err := host.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("refunded")) {
		t.Fatalf("the host failed: %v\n%s", err, out)
	}
}

// replay requires that every agent completes, which the shop allows only with ids of its own.
func replay(t *testing.T, path string, agents int) {
	t.Helper()
	i := prepare(t, "run", path, "--arms", "pooled", "--timeout", "1m", "--calls", strconv.Itoa(agents), "--concurrency", strconv.Itoa(agents))
	i.Env = append(i.Env, "MCP_TOKEN=another-token")
	_ = i.Run()
	i.expect(0)
	if got := i.result().Arms[0].Journeys; got.Completed != int64(agents) || got.Failed != 0 {
		t.Errorf("of %d agents: %+v", agents, got)
	}
}

func TestRecordedHTTPSessionReplaysForAHundredAgents(t *testing.T) {
	t.Parallel()
	i, _, output := recorder(t, append([]string{"--url", "http://127.0.0.1:{port}/mcp", "--"}, shop(t, "serve", "{port}")...)...)
	line, _ := output.ReadString('\n')
	visit(t, regexp.MustCompile(`http://[^,]+`).FindString(line))
	_ = i.Process.Signal(os.Interrupt)
	_, _ = i.stderr.ReadFrom(output)
	_ = i.Wait()
	i.expect(0)
	i.says("4 calls in 1 journey", "arguments of real calls", "writes too", "export it as MCP_TOKEN")
	if written := recorded(t, i.out, "token-env: MCP_TOKEN", `resource: "orders://{{`, "elicitation:"); strings.Contains(written, "the-hosts-own-token") || strings.Contains(written, "vanish") {
		t.Errorf("it holds the host's token, or misses its DELETE:\n%s", written)
	}
	replay(t, i.out, 100)
}

func TestRecordedStdioSessionReplays(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shop.yaml")
	if err := os.WriteFile(path, []byte("an earlier one"), 0o600); err != nil {
		t.Fatal(err)
	}
	visit(t, append([]string{self, "mcpquake", "record", "--out", path, "--"}, shop(t, "serve", "stdio")...)...)
	recorded(t, path, "an earlier one")
	replay(t, strings.TrimSuffix(path, ".yaml")+"-2.yaml", 1)
}

func TestRecordPassesBytesAndTheExitCodeOn(t *testing.T) {
	t.Parallel()
	const sent = "\uFEFFnot JSON \xff\r\n\n{\"id\": 1,  \"method\":\"ping\"}\nno ending"
	i, stdin, output := recorder(t, "--", "sh", "-c", "cat; exit 7")
	_, _ = io.WriteString(stdin, sent)
	_ = stdin.Close()
	got, _ := io.ReadAll(output)
	_ = i.Wait()
	i.expect(7)
	if !strings.HasPrefix(string(got), sent+"Wrote ") {
		t.Errorf("the host got %q", got)
	}
}

func TestARecordingOutlivesAKill(t *testing.T) {
	t.Parallel()
	i, stdin, _ := recorder(t, stranger("stdio")...)
	fmt.Fprintln(stdin, `{"id":1,"method":"tools/call","params":{"name":"look"}}`)
	eventually(t, "the file", func() bool { return recorded(t, i.out) != "" })
	_ = i.Process.Kill()
	recorded(t, i.out, "- tool: look")
}
