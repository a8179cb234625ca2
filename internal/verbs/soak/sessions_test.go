package soak

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

func TestGrowthIsJudgedPastTheSessionTTL(t *testing.T) {
	// growing adds 5 MB a second until the given one of 120.
	growing := func(who string, until int) results.Series {
		s := results.Series{Who: who}
		for i := range 120 {
			s.Samples = append(s.Samples, results.Sample{AtMS: float64(1000 * i), RSSBytes: 5e7 + 5e6*int64(min(i, until)), Descriptors: 9, Threads: 4})
		}
		return s
	}
	for name, c := range map[string]struct {
		server, driver int
		sessions       results.Sessions
		want           results.Verdict
		words          string
	}{
		"all were deleted":   {120, 0, results.Sessions{Churned: 99}, results.Fail, "the server's RSS grows"},
		"no TTL":             {120, 0, results.Sessions{Abandons: true}, results.Inconclusive, "with --session-ttl"},
		"no TTL, level":      {0, 0, results.Sessions{Abandons: true}, results.Pass, "steady"},
		"no TTL, the driver": {120, 120, results.Sessions{Abandons: true}, results.Fail, "the client's RSS grows"},
		"they expire":        {95, 0, results.Sessions{Abandons: true, TTLMS: 95_000}, results.Pass, "follows the --session-ttl"},
		"they never do":      {120, 0, results.Sessions{Abandons: true, TTLMS: 40_000}, results.Fail, "follows the --session-ttl"},
		"it has not doubled": {120, 0, results.Sessions{Abandons: true, TTLMS: 60_000}, results.Inconclusive, "run longer"},
		"too soon to tell":   {120, 0, results.Sessions{Abandons: true, TTLMS: 600_000}, results.Inconclusive, "outlived"},
	} {
		got := trends(results.Arm{DurationMS: 120_000, Sessions: &c.sessions, Resources: []results.Series{growing("driver", c.driver), growing("upstream", c.server)}})[2]
		if got.Verdict != c.want || !strings.Contains(got.Summary, c.words) {
			t.Errorf("%s: %s: %s", name, got.Verdict, got.Summary)
		}
	}
}

// counted is a server with sessions, and its own count of them.
type counted struct {
	http.Handler
	refusesDelete   bool
	opened, deleted atomic.Int64
}

func (c *counted) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.Method == http.MethodDelete && c.refusesDelete:
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	case r.Method == http.MethodDelete:
		c.deleted.Add(1)
	case r.Header.Get("Mcp-Session-Id") == "":
		c.opened.Add(1)
	}
	c.Handler.ServeHTTP(w, r)
}

func churnOf(t *testing.T, c *counted, soak scenario.Soak) (*results.Result, error) {
	s := server.NewMCPServer("counted", "1")
	s.AddTool(mcp.NewTool("unused"), nil)
	c.Handler = server.NewStreamableHTTPServer(s, server.WithStateful(true))
	front := httptest.NewServer(c)
	defer front.Close()
	sc := soakOf(time.Second)
	sc.Upstreams[0].URL, sc.Soak, sc.Mix = front.URL, soak, []scenario.Operation{{Method: "ping", Weight: 1}}
	return Run(t.Context(), sc, run.Options{})
}

func TestTheServerAgreesWithTheChurnsCounts(t *testing.T) {
	t.Parallel()
	var c counted
	got, err := churnOf(t, &c, scenario.Soak{Churn: 50, SessionTTL: time.Second})
	if err != nil {
		t.Fatal(err)
	}
	// The calls have one session, and one more is tried before the load.
	arm := got.Arms[0]
	if s := arm.Sessions; s.Abandoned == 0 || s.Abandoned != s.Churned/2 || c.opened.Load() != s.Churned+2 || c.deleted.Load() != s.Churned-s.Abandoned+2 {
		t.Errorf("%+v, and the server opened %d and deleted %d", *s, c.opened.Load(), c.deleted.Load())
	}
	if arm.Wire.Initializes != 1 || got.Verdict == results.Fail {
		t.Errorf("the client was held to %d initializes: %s", arm.Wire.Initializes, got.Reason)
	}
}

func TestAServerThatRefusesDeleteIsNotChurned(t *testing.T) {
	t.Parallel()
	got, err := churnOf(t, &counted{refusesDelete: true}, scenario.Soak{Churn: 50, ChosenChurn: true})
	if err != nil || got.Arms[0].Sessions != nil || !slices.ContainsFunc(got.Notes, func(note string) bool { return strings.Contains(note, "refuses DELETE") }) {
		t.Errorf("by default: %v, %+v", err, got)
	}
	if _, err := churnOf(t, &counted{refusesDelete: true}, scenario.Soak{Churn: 50}); !scenario.IsUsage(err) {
		t.Errorf("when asked for: %v", err)
	}
}
