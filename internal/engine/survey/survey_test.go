package survey

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"
	"go.uber.org/goleak"

	"github.com/mcpquake/mcpquake/internal/base/content"
	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/toolargs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func answer(text string) Reply {
	return Reply{Outcome: leave.Outcome{OK: true}, Result: gjson.Parse(`{"content":[{"text":` + string(content.Encode(text)) + `}]}`)}
}

func refuse(words string) Reply { return Reply{Outcome: leave.Outcome{Errored: true, Text: words}} }

func runAll(opts Options) *Survey {
	s := New(opts)
	s.Run(context.Background(), func(*Entry) bool { return true }, func() bool { return false })
	return s
}

// generated is a tool of a random catalogue, with the truth about it.
type generated struct {
	name                         string
	readOnly, destructive, world string
	deletes, goesOut             bool
}

func generate(random *rand.Rand) (tools []generated, listed []gjson.Result) {
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	for i := range 1 + random.IntN(25) {
		verb := pick("get", "list", "add", "update", "delete", "remove", "drop", "purge")
		tool := generated{
			name:     fmt.Sprintf(pick("%s_item%d", "items.%s/%d", "x-%sAll%d"), verb, i),
			readOnly: pick("true", "true", "false", "null", `"true"`, "1"), destructive: pick("true", "false", "null", "null"), world: pick("true", "false", "null"),
			deletes: !slices.Contains([]string{"get", "list", "add", "update"}, verb), goesOut: random.IntN(3) == 0,
		}
		tools = append(tools, tool)
		listed = append(listed, gjson.Parse(fmt.Sprintf(`{"name":%q,"annotations":{"readOnlyHint":%s,"destructiveHint":%s,"openWorldHint":%s},
			"inputSchema":{"type":"object","properties":{"item_id":{"type":"string"},"q":{"type":"string"}},"required":[%s]}}`,
			tool.name, tool.readOnly, tool.destructive, tool.world, pick("", `"item_id"`, `"q"`))))
	}
	return tools, listed
}

// After the survey each tool is called at the gate, many times and at once, as any probe might.
func TestNoToolWithoutLeaveIsCalledAndTheCapHolds(t *testing.T) {
	calledSome, cappedSome := false, false
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 21))
		tools, listed := generate(random)
		exact := tools[random.IntN(len(tools))].name
		patterns := [][]string{nil, {"*"}, {"*item*", exact}, {"none"}, {exact}}[random.IntN(5)]
		var mu sync.Mutex
		calls, sockets := map[string]int{}, []string(nil)
		serve := func(name string) Reply {
			mu.Lock()
			defer mu.Unlock()
			calls[name]++
			sockets = nil
			if tools[slices.IndexFunc(tools, func(g generated) bool { return g.name == name })].goesOut {
				sockets = []string{name}
			}
			if random.IntN(3) == 0 {
				return refuse("give q or item_id")
			}
			return answer(`{"items":[{"id":"it-1"}]}`)
		}
		var eyes leave.Eyes
		watched := seed%3 != 0
		if watched {
			eyes.Sockets = func() ([]string, error) {
				mu.Lock()
				defer mu.Unlock()
				return sockets, nil
			}
		}
		s := runAll(Options{Entries: Tools(listed), Terms: leave.Terms{Patterns: patterns}, Eyes: eyes,
			Send: func(_ context.Context, e *Entry, _ toolargs.Args, _ string) Reply { return serve(e.Name) }})
		for _, tool := range tools {
			var callers sync.WaitGroup
			for range 8 {
				callers.Go(func() {
					_, _ = s.Gate.Pass(context.Background(), tool.name, func() leave.Outcome { return serve(tool.name).Outcome })
				})
			}
			callers.Wait()
		}
		real := 0
		for _, tool := range tools {
			byPattern := slices.Contains(patterns, "*") || slices.Contains(patterns, "*item*") && strings.Contains(tool.name, "item")
			allowed := !slices.Contains(patterns, "none") &&
				(tool.readOnly == "true" || slices.Contains(patterns, tool.name) || byPattern && !tool.deletes && tool.destructive != "true")
			n := calls[tool.name]
			if !allowed && n > 0 || allowed && tool.world == "false" && !tool.goesOut && !watched && n == 0 {
				t.Errorf("seed %d, --tools %q: %+v got %d calls", seed, patterns, tool, n)
			}
			if tool.world == "true" || watched && tool.goesOut && tool.world != "false" || !watched && tool.world != "false" {
				real += n
				cappedSome = cappedSome || n == leave.PerTool
				if n > leave.PerTool {
					t.Errorf("seed %d: %+v got %d real calls", seed, tool, n)
				}
			}
			calledSome = calledSome || n > 8
		}
		if real > leave.InAll {
			t.Errorf("seed %d: %d real calls", seed, real)
		}
	}
	if !calledSome || !cappedSome {
		t.Error("the catalogues never tested the gate")
	}
}

const shop = `[
	{"name":"get_item","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object","required":["item_id"],"properties":{"item_id":{"type":"string"}}}},
	{"name":"find","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object","properties":{"text":{"type":"string"},"regex":{"type":"string"}}}},
	{"name":"weather","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}},
	{"name":"list_items","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}},
	{"name":"get_stock","inputSchema":{"type":"object"}},
	{"name":"restock","inputSchema":{"type":"object"}}]`

func TestIDsAndRefusalsLeadToCallsThatWork(t *testing.T) {
	id, misses := "it-7", 0
	s := runAll(Options{Entries: Tools(gjson.Parse(shop).Array()), Eyes: leave.Eyes{Sockets: func() ([]string, error) { return nil, nil }},
		Send: func(_ context.Context, e *Entry, args toolargs.Args, _ string) Reply {
			switch sent := gjson.ParseBytes(args.JSON()); {
			case e.Name == "get_item" && sent.Get("item_id").Str != id:
				misses++
				return refuse("no such item")
			case e.Name == "find" && len(sent.Map()) != 1:
				return refuse(`Provide either "text" or "regex".`)
			case e.Name == "weather":
				return answer("Error: no API key")
			}
			return answer(`{"items":[{"id":"` + id + `"}]}`)
		}})
	for name, want := range map[string]string{"get_item": "", "find": "", "list_items": "", "weather": "as a success: Error: no API key", "get_stock": "--tools"} {
		if got := s.Untried(s.Entry(name)); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("%s: %q", name, got)
		}
	}
	if got := s.ToolsFlag(); got != "--tools get_stock" || misses > 0 {
		t.Errorf("%q, and %d calls before the id was known", got, misses)
	}
	_, journey := s.Offers("")
	if got := fmt.Sprint(journey[:2]); got != `[{list_items {} map[items_id_from_step2:items.0.id]} {get_item {"item_id":"{{items_id_from_step2}}"} map[]}]` {
		t.Errorf("the journey is %s", got)
	}
	id = "it-8"
	s.Renew(context.Background(), s.Entry("get_item"))
	if got := string(s.Entry("get_item").Args.JSON()); got != `{"item_id":"it-8"}` {
		t.Errorf("renewed: %s", got)
	}
}

func TestAServiceThatBeginsToRefuseIsLeftAlone(t *testing.T) {
	listed := gjson.Parse(`[{"name":"search","annotations":{"openWorldHint":true}}]`).Array()
	gate, calls := New(Options{Entries: Tools(listed), Terms: leave.Terms{Named: []string{"search"}}}).Gate, 0
	for range 1000 {
		_, _ = gate.Pass(context.Background(), "search", func() leave.Outcome {
			calls++
			return leave.Outcome{OK: calls <= 20, Errored: calls > 20, Text: "no credit"}
		})
	}
	if refusal := gate.Refuse("search"); calls != 25 || refusal == nil || refusal.Kind != leave.Exhausted || !strings.Contains(refusal.Why, "no credit") {
		t.Errorf("%d calls; %v", calls, refusal)
	}
}

func TestWithNoLeaveTheAdviceAllowsOnlyWhatLooksLikeARead(t *testing.T) {
	var listed []gjson.Result
	for _, name := range strings.Fields("get_issue get_pull_request get_pull_request_files list_issues list_commits search_code search_users " +
		"list_and_mark get_or_create_user increment_count todo_list_append delete_issue") {
		listed = append(listed, gjson.Parse(`{"name":"`+name+`"}`))
	}
	s := runAll(Options{Entries: Tools(listed)})
	want := "get_issue,get_pull_*,list_issues,list_commits,search_*"
	if got := strings.NewReplacer("'", "", `\`, "", `"`, "").Replace(s.Obstacle()); !strings.HasSuffix(got, "--tools "+want) {
		t.Errorf("got %q", got)
	}
}

func TestASecondCallShowsWhetherATokenIsKept(t *testing.T) {
	for _, keeps := range []bool{true, false} {
		calls := 0
		renews := func(string) bool { return calls == 1 || calls > 1 && !keeps }
		s := runAll(Options{Entries: Tools([]gjson.Result{gjson.Parse(`{"name":"me","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}}`)}),
			Eyes: leave.Eyes{Renews: renews, Replays: func(tool string) bool { return calls > 0 && !renews(tool) },
				Calling: func(tool string) func() leave.Proxied {
					return func() leave.Proxied { return leave.Proxied{Real: renews(tool), Replayed: calls > 1} }
				}},
			Send: func(context.Context, *Entry, toolargs.Args, string) Reply {
				calls++
				return answer("ann")
			}})
		if free := s.Gate.Free("me"); calls != 2 || free != keeps {
			t.Errorf("it keeps its token: %v; after %d calls it is free: %v", keeps, calls, free)
		}
	}
}

func TestASurveyThatMissedMostToolsSaysSo(t *testing.T) {
	for most, want := range map[int]string{1: "3 of 4 tools", 2: "", 100: ""} {
		calls := 0
		s := New(Options{Entries: Tools(gjson.Parse(shop).Array()), Send: func(context.Context, *Entry, toolargs.Args, string) Reply {
			calls++
			return answer("fine")
		}})
		s.Run(context.Background(), func(*Entry) bool { return true }, func() bool { return calls >= most })
		if got := s.Shortfall(); (got == "") != (want == "") || !strings.Contains(got, want) {
			t.Errorf("with time for %d calls: %q", most, got)
		}
	}
}
