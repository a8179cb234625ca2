package driver

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/spf13/pflag"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/marker"
	"github.com/mcpquake/mcpquake/loadgen"
)

// shop is a server on the official Go SDK, which lists one tool on a page and counts what it is sent.
type shop struct {
	mu     sync.Mutex
	skus   []string
	counts map[string]int
}

type order struct {
	ID    int    `json:"id,omitempty"`
	SKU   string `json:"sku,omitempty"`
	State string `json:"state,omitempty"`
}

func (s *shop) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
}

func (s *shop) server() *sdk.Server {
	server := sdk.NewServer(&sdk.Implementation{Name: "shop"}, &sdk.ServerOptions{PageSize: 1})
	sdk.AddTool(server, &sdk.Tool{Name: "create"}, func(_ context.Context, _ *sdk.CallToolRequest, o order) (*sdk.CallToolResult, order, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.skus = append(s.skus, o.SKU)
		return nil, order{ID: len(s.skus)}, nil
	})
	sdk.AddTool(server, &sdk.Tool{Name: "get"}, func(ctx context.Context, r *sdk.CallToolRequest, o order) (*sdk.CallToolResult, order, error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if o.ID < 1 || o.ID > len(s.skus) {
			return nil, o, fmt.Errorf("there is no order %d", o.ID)
		}
		err := r.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: 1})
		return nil, order{o.ID, s.skus[o.ID-1], "open"}, err
	})
	sdk.AddTool(server, &sdk.Tool{Name: "refund"}, func(_ context.Context, r *sdk.CallToolRequest, _ order) (*sdk.CallToolResult, any, error) {
		if answer, ok := r.Params.InputResponses["sure"]; ok {
			return nil, answer, nil
		}
		return &sdk.CallToolResult{InputRequests: sdk.InputRequestMap{"sure": &sdk.ElicitParams{Message: "Sure?", RequestedSchema: map[string]any{"type": "object"}}}}, nil, nil
	})
	server.AddPrompt(&sdk.Prompt{Name: "summary"}, func(_ context.Context, r *sdk.GetPromptRequest) (*sdk.GetPromptResult, error) {
		return &sdk.GetPromptResult{Messages: []*sdk.PromptMessage{{Role: "user", Content: &sdk.TextContent{Text: "Order " + r.Params.Arguments["id"] + "."}}}}, nil
	})
	server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, r sdk.Request) (sdk.Result, error) {
			s.count(method)
			return next(ctx, method, r)
		}
	})
	return server
}

// visit takes six agents through the journeys.
func visit(t *testing.T, way Server, perCall bool, journeys string) (*shop, Totals) {
	t.Helper()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	s := &shop{counts: map[string]int{}}
	server := s.server()
	get := func(*http.Request) *sdk.Server { return server }
	var handler http.Handler = sdk.NewStreamableHTTPHandler(get, &sdk.StreamableHTTPOptions{Stateless: way.Protocol == "2026-07-28"})
	if way.SSE {
		handler = sdk.NewSSEHandler(get, nil)
	}
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.count(r.Method)
		handler.ServeHTTP(w, r)
	}))
	defer listener.Close()
	defer func() {
		for session := range server.Sessions() {
			session.Close()
		}
	}()

	way.URL = listener.URL
	driver := &service{factory: NewClient, ctx: t.Context()}
	plan := Plan{Servers: []Server{way}, Users: 1, PerCall: perCall, Marker: marker.New(), Seed: 1, Timeout: time.Minute, Startup: time.Minute, Journeys: parse(t, journeys)}
	var totals Totals
	for _, err := range []error{driver.Open(plan, nil), driver.Load(Load{Stages: []loadgen.Stage{{Concurrency: 3, Calls: 6}}, Every: time.Hour}, &totals), driver.Close(time.Minute, nil)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return s, totals
}

func parse(t *testing.T, journeys string) scenario.Journeys {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"s.yaml": "journeys:\n" + journeys, "skus.csv": "sku\nA\nB\nC\nD\nE\n"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	sc, err := scenario.Bind(pflag.NewFlagSet("", pflag.ContinueOnError), "run").Scenario(scenario.Line{Operands: []string{filepath.Join(dir, "s.yaml")}})
	if err != nil {
		t.Fatal(err)
	}
	return sc.Journeys
}

const buyer = `
- data: skus.csv
  steps:
    - {list: tools, expect: {tools: [{name: create}, {name: get}, {name: refund}]}}
    - {tool: create, args: {sku: "{{row.sku}}"}, save: {order: id}}
    - parallel:
        - {tool: get, args: {id: "{{order}}"}, expect: {sku: "{{row.sku}}", state: open}, repeat: 2}
        - {prompt: summary, args: {id: "{{order}}"}, contains: "Order {{order}}."}
    - {name: stray, tool: get, args: {id: 99}, expect-error: true, contains: no order 99}
    - tool: refund
      answers: {elicitation: {content: {order: "{{order}}"}, after: 1ms}}
      expect: {action: accept, content: {order: "{{order}}"}}
`

var legacy = Server{Protocol: "2025-11-25"}

func TestTheServerSeesTheJourneysThatWeReport(t *testing.T) {
	for name, c := range map[string]struct {
		way                  Server
		perCall              bool
		initializes, deletes int
	}{
		"sessions":   {legacy, false, 6, 6},
		"per call":   {legacy, true, 54, 54},
		"HTTP+SSE":   {Server{SSE: true, Protocol: "2024-11-05"}, false, 6, 0},
		"2026-07-28": {Server{Protocol: "2026-07-28"}, false, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s, totals := visit(t, c.way, c.perCall, buyer)
			ok := map[string]int64{}
			for _, op := range totals.Breakdown.Operations[1:] {
				ok[op.Name] = op.OK
			}
			want := map[string]int64{"tools/list": 18, "create": 6, "get": 12, "summary": 6, "stray": 6, "refund": 6}
			if !maps.Equal(ok, want) || totals.Breakdown.Journeys[0].OK != 6 {
				t.Fatalf("calls %v, errors %v", ok, totals.Errors)
			}
			if slices.Sort(s.skus); strings.Join(s.skus, "") != "AABCDE" || s.counts["initialize"] != c.initializes || s.counts["DELETE"] != c.deletes {
				t.Errorf("the server got the rows %v, and %v", s.skus, s.counts)
			}
			if progress := totals.Breakdown.Operations[3].FirstProgress; progress.Histogram == nil || progress.TotalCount() != 12 {
				t.Errorf("get's progress was not timed in each call")
			}
		})
	}
}

func TestAVanishingAgentSendsNoDelete(t *testing.T) {
	s, totals := visit(t, legacy, false, "- {vanish: 50%, listen: false, steps: {method: ping}}")
	if vanished := int(totals.Breakdown.Vanished); vanished%6 == 0 || s.counts["DELETE"] != 6-vanished || s.counts["GET"] != 0 {
		t.Errorf("%d vanished, and the server got %v", vanished, s.counts)
	}
}

func TestAnUnexpectedReplyEndsTheJourney(t *testing.T) {
	for step, want := range map[string]string{
		"{tool: get, args: {id: 1}, expect: {state: paid}}": `get: state is "open", not "paid"; the reply: {"id":*`,
		"{tool: get, args: {id: 1}, contains: paid}":        `get: the reply does not contain "paid"`,
		"{tool: get, args: {id: 1}, save: {x: total}}":      "get: there is nothing at total to save",
		"{tool: get, args: {id: 1}, expect-error: true}":    "get: the call succeeded",
		"{tool: get, args: {id: 99}}":                       "get: tool error: there is no order 99",
	} {
		s, totals := visit(t, legacy, false, "- steps: [{tool: create}, "+step+", {method: ping}]")
		errs := slices.Collect(maps.Keys(totals.Errors))
		if len(errs) != 1 || !strings.HasPrefix(errs[0], want) || totals.Breakdown.Journeys[0].Failed != 6 || s.counts["ping"] != 0 || s.counts["DELETE"] != 6 {
			t.Errorf("%s: errors %q, and the server got %v", step, errs, s.counts)
		}
	}
}

func TestPartsFollowTheSeedAndShardsShareNoRow(t *testing.T) {
	journeys := parse(t, ` [{weight: 3, data: skus.csv, steps: {resource: "{{row.sku}}"}}, {steps: {method: ping}}]`)
	deal := func(plan Plan) (parts string) {
		plan.Journeys = journeys
		for s := newScript(&plan); s.agents < 400; {
			_, _, row := s.deal()
			parts += append(row, `"-"`)[0][1:2]
		}
		return parts
	}
	parts := deal(Plan{Seed: 1})
	if others := strings.Count(parts, "-"); parts != deal(Plan{Seed: 1}) || parts == deal(Plan{Seed: 2}) || others < 70 || others > 130 {
		t.Errorf("seed 1 gives %s", parts)
	}
	for shard, want := range []string{"ACEACE", "BDBDBD"} {
		if rows := strings.ReplaceAll(deal(Plan{Shard: shard, Shards: 2}), "-", ""); !strings.HasPrefix(rows, want) {
			t.Errorf("shard %d takes %s", shard, rows)
		}
	}
}
