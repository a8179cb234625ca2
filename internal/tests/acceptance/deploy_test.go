//go:build linux

package acceptance

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"

	"github.com/mcpquake/mcpquake/results"
)

func TestSessionsInMemoryFailRoundRobin(t *testing.T) {
	t.Parallel()
	i := mcpquake(t, 1, "run", words("--replicas 2 --rate 20 --duration 1s")...)
	requireVerdict(t, i.result().Arms[0], results.Fail, "works-across-replicas")
	i.says("requests of one session reach different replicas", "from replica 2")
}

func TestARollingDeployOfAServerThatDrains(t *testing.T) {
	t.Parallel()
	arm := mcpquake(t, 0, "run", words("--replicas 2 --balance cookie --users 2 --arms chaos --rate 30 --duration 1500ms --fault deploy,at=700ms")...).result().Arms[0]
	requireVerdict(t, arm, results.Pass, "works-across-replicas", "deploy-loses-nothing")
	if f := arm.Faults[0]; f.LostCalls != 0 || f.LostSessions < 2 || f.OutageMS == 0 || arm.Wire.Processes != 4 {
		t.Errorf("the deploy: %+v, with %d processes", f, arm.Wire.Processes)
	}
	if r := arm.Replicas; len(r) != 2 || r[0].Calls+r[1].Calls < arm.Calls.OK {
		t.Errorf("%d calls, and the replicas got %+v", arm.Calls.OK, r)
	}
}

func TestAServerThatStopsListeningAtSIGTERMLosesCalls(t *testing.T) {
	t.Parallel()
	i := mcpquake(t, 1, "run", words("--arms chaos --rate 20 --duration 1s --fault deploy,at=500ms --pre-stop 0s")...)
	requireVerdict(t, i.result().Arms[0], results.Fail, "deploy-loses-nothing")
	i.says("HTTP 502")
}

func TestADeployWithTooShortAGraceLosesCalls(t *testing.T) {
	t.Parallel()
	arm := mcpquake(t, 1, "run", words(`--arms chaos --rate 10 --duration 1s --fault deploy,at=500ms,for=1ms --tool wait --args {"ms":2000}`)...).result().Arms[0]
	requireVerdict(t, arm, results.Fail, "deploy-loses-nothing")
	if f := arm.Faults[0]; f.LostCalls == 0 || f.LostCalls != arm.Calls.Failed {
		t.Errorf("%d calls failed, and the deploy is %+v", arm.Calls.Failed, f)
	}
}

// remoteServer runs in the test's process, and has a page of metrics that fails after three readings.
func remoteServer(t *testing.T) string {
	tools := mcpserver.NewMCPServer("remote", "1")
	tools.AddTool(mcp.NewTool("nothing", mcp.WithReadOnlyHintAnnotation(true)), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return mcp.NewToolResultText(""), nil
	})
	mux := http.NewServeMux()
	mux.Handle("/mcp", mcpserver.NewStreamableHTTPServer(tools, mcpserver.WithStateLess(true)))
	var readings atomic.Int64
	mux.HandleFunc("/metrics", func(w http.ResponseWriter, _ *http.Request) {
		if readings.Add(1) > 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		_, _ = io.WriteString(w, "process_resident_memory_bytes 5e7\n")
	})
	remote := httptest.NewServer(mux)
	t.Cleanup(remote.Close)
	return remote.URL
}

func TestADeployCommandThatFailsIsNamed(t *testing.T) {
	t.Parallel()
	mcpquake(t, 3, "run", append(words("--arms chaos --rate 20 --duration 1s --pid"), fmt.Sprint(os.Getpid()),
		"--url", remoteServer(t)+"/mcp", "--deploy-cmd", "echo no such cluster >&2; exit 7")...).says("--deploy-cmd", "exit status 7", "no such cluster")
}

func TestMetricsThatStopAreAGap(t *testing.T) {
	t.Parallel()
	address := remoteServer(t)
	i := mcpquake(t, 3, "soak", append(words("--rate 20 --duration 2500ms --url"), address+"/mcp", "--metrics-url", address+"/metrics")...)
	resources := i.result().Arms[0].Resources
	at := slices.IndexFunc(resources, func(s results.Series) bool { return s.Who == "upstream" })
	if at < 0 || len(resources[at].Gaps) != 1 || len(resources[at].Samples) != 1 || resources[at].Samples[0].RSSBytes != 5e7 {
		t.Errorf("got %+v", resources)
	}
	i.says("--metrics-url could not be read", "HTTP 503")
}
