// Package quaketest audits an MCP client from inside go test.
//
// Run drives the client against mcpquake's built-in server, injects faults, and
// judges it by the wire, the process table and goleak. No TestMain is needed.
//
// The client runs in a process of its own, which is the test binary started
// again for this one test. So whatever a test does before it calls Run happens
// twice, and what the client writes to variables is not seen by the test.
package quaketest

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/mcpquake/mcpquake/results"
)

// Upstream says how to reach the server. Exactly one field is set.
type Upstream struct {
	// URL is a streamable HTTP endpoint or, with --transport=sse, an HTTP+SSE one.
	URL string
	// Command is the program and arguments to start, with --transport=stdio.
	Command []string
}

// Caller is the client on trial. It is called from many goroutines at once.
type Caller interface {
	// CallTool calls a tool with a JSON object, and returns the text of its result.
	CallTool(ctx context.Context, name string, args json.RawMessage) (text string, err error)
}

// Connect makes a client, and returns it with the function that closes it.
// ctx lasts until that function has returned.
type Connect func(ctx context.Context, upstream Upstream) (caller Caller, close func() error, err error)

// Run audits the client, and fails the test unless the verdict is a pass: an
// inconclusive run fails too. The results are saved in t.ArtifactDir.
//
// The flags mean what they do to mcpquake audit: --fault, --overlap, --seed,
// --transport, --protocol, --concurrency, --rate, --duration, --calls,
// --timeout, --recover-within and --assert.
func Run(t *testing.T, connect Connect, flags ...string) {
	t.Helper()
	turn := nextTurn(t)
	if driving != nil {
		if *driving == turn {
			drive(connect)
		}
		return
	}
	result, err := audit(t, turn, flags)
	if result != nil {
		report(t, result)
	}
	if err != nil {
		t.Errorf("quaketest: %v", err)
	}
}

// turn names one call of Run, so that the driver finds it again.
type turn struct {
	Test   string
	Number int
}

var (
	turnsMu sync.Mutex
	turns   = map[*testing.T]int{}
)

func nextTurn(t *testing.T) turn {
	turnsMu.Lock()
	defer turnsMu.Unlock()
	turns[t]++
	return turn{t.Name(), turns[t]}
}

func report(t *testing.T, result *results.Result) {
	t.Helper()
	for _, note := range result.Notes {
		t.Log(note)
	}
	for _, arm := range result.Arms {
		for _, check := range arm.Checks {
			line := fmt.Sprintf("%s %s: %s", check.Verdict, check.Name, check.Summary)
			switch check.Verdict {
			case results.Pass:
				t.Log(line)
			case results.Fail, results.Inconclusive:
				t.Error(strings.Join(append([]string{line, check.Rule}, check.Evidence...), "\n"))
			}
		}
	}
	if result.Verdict != results.Pass {
		t.Errorf("quaketest: %s: %s\nTo repeat it, give Run the flag \"--seed=%d\".", result.Verdict, result.Reason, result.Seed)
	}
}
