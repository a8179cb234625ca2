//go:build linux

package audit

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/config/scenario"
	"github.com/mcpquake/mcpquake/internal/engine/run"
	"github.com/mcpquake/mcpquake/results"
)

// The test's program is the shop too: shop FOLDER [BUG...].
func init() {
	if len(os.Args) > 2 && os.Args[1] == "shop" {
		(&shop{folder: os.Args[2], bugs: os.Args[3:], slots: make(chan struct{}, 4)}).serve()
		os.Exit(0)
	}
}

type shop struct {
	folder     string
	bugs       []string
	slots      chan struct{}
	loop, data sync.Mutex
	writing    sync.Mutex
	visits     int
	files      []*os.File
}

const shopTools = `[
	{"name":"list_items","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}},
	{"name":"get_item","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object","required":["item_id"],"properties":{"item_id":{"type":"string"}}}},
	{"name":"report","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object"}},
	{"name":"quote","annotations":{"readOnlyHint":true,"openWorldHint":true},"inputSchema":{"type":"object"}},
	{"name":"add_note","inputSchema":{"type":"object","required":["text"],"properties":{"text":{"type":"string"}}}},
	{"name":"add_visit","inputSchema":{"type":"object"}},
	{"name":"add_or_remove","inputSchema":{"type":"object"}},
	{"name":"get_stock","inputSchema":{"type":"object"}}]`

func (s *shop) has(bug string) bool { return slices.Contains(s.bugs, bug) }

func (s *shop) appendTo(name, line string) {
	if f, err := os.OpenFile(filepath.Join(s.folder, name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		fmt.Fprintln(f, line)
		f.Close()
	}
}

func (s *shop) serve() {
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		m := gjson.Parse(lines.Text())
		if !m.Get("id").Exists() {
			continue
		}
		go func() {
			reply := s.answer(m)
			reply["id"] = json.RawMessage(m.Get("id").Raw)
			s.say(reply)
		}()
	}
}

func (s *shop) say(message map[string]any) {
	s.writing.Lock()
	defer s.writing.Unlock()
	message["jsonrpc"] = "2.0"
	_ = json.NewEncoder(os.Stdout).Encode(message) // the client may have gone
}

// toil never ends. If the shop hangs, it soon stops saying how far it is.
func (s *shop) toil(token string) {
	for step := 0; ; step++ {
		if step == 0 || !s.has("hangs") {
			s.say(map[string]any{"method": "notifications/progress", "params": map[string]any{"progressToken": token, "progress": step}})
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func (s *shop) answer(m gjson.Result) map[string]any {
	result := func(raw string) map[string]any { return map[string]any{"result": json.RawMessage(raw)} }
	switch m.Get("method").Str {
	case "initialize":
		return result(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"shop","version":"1"}}`)
	case "ping":
		s.loop.Lock()
		defer s.loop.Unlock()
		return result(`{}`)
	case "tools/list":
		return result(`{"tools":` + shopTools + `}`)
	case "tools/call":
		s.appendTo("calls", m.Get("params.name").Str)
		if s.has("toils") && m.Get("params.name").Str == "report" {
			s.toil(m.Get("params._meta.progressToken").Str)
		}
		words, err := s.call(m.Get("params.name").Str, m.Get("params.arguments"))
		if s.has("complains") && err != nil {
			debug.PrintStack()
		}
		return map[string]any{"result": map[string]any{"isError": err != nil, "content": []map[string]string{{"type": "text", "text": words}}}}
	}
	return map[string]any{"error": map[string]any{"code": -32601, "message": "no such method"}}
}

func (s *shop) call(tool string, args gjson.Result) (string, error) {
	switch tool {
	case "list_items":
		notes, _ := os.ReadFile(filepath.Join(s.folder, "notes"))
		s.data.Lock()
		defer s.data.Unlock()
		return fmt.Sprintf(`{"items":[{"id":"it-7"}],"visits":%d,"notes":%q}`, s.visits, notes[max(0, len(notes)-1000):]), nil
	case "get_item":
		return s.getItem(args.Get("item_id").Str)
	case "report":
		if s.has("blocks") {
			s.loop.Lock()
			defer s.loop.Unlock()
			time.Sleep(250 * time.Millisecond)
		}
		if s.has("huge") {
			return strings.Repeat("word ", 25_000), nil
		}
	case "add_note":
		s.appendTo("notes", args.Get("text").Str)
	case "add_visit":
		s.addVisit()
	}
	return "done", nil
}

func (s *shop) getItem(id string) (string, error) {
	select {
	case s.slots <- struct{}{}:
	case <-time.After(5 * time.Millisecond):
		return "no free connection", errors.New("exhausted")
	}
	if id == "it-7" || !s.has("wedges") {
		<-s.slots
	}
	if id != "it-7" {
		return "no such item", errors.New("absent")
	}
	if s.has("leaks") {
		s.data.Lock()
		defer s.data.Unlock()
		f, _ := os.Open(os.DevNull)
		s.files = append(s.files, f)
	}
	return `{"id":"it-7"}`, nil
}

func (s *shop) addVisit() {
	s.data.Lock()
	defer s.data.Unlock()
	seen := s.visits
	if s.has("races") {
		s.data.Unlock()
		time.Sleep(20 * time.Millisecond)
		s.data.Lock()
	}
	s.visits = seen + 1
}

// auditShop also counts the calls that each tool got.
func auditShop(t *testing.T, flags string, bugs ...string) (*results.Result, map[string]int) {
	t.Helper()
	folder := t.TempDir()
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	bound := scenario.Bind(set, "audit")
	if err := set.Parse(append(strings.Fields(flags), "--env", "GORACE=atexit_sleep_ms=0")); err != nil {
		t.Fatal(err)
	}
	sc, err := bound.Scenario(scenario.Line{Program: "mcpquake", Command: append([]string{os.Args[0], "shop", folder}, bugs...)})
	if err != nil {
		t.Fatal(err)
	}
	result, err := Run(context.Background(), sc, run.Options{})
	if err != nil {
		t.Fatal(err)
	}
	calls := map[string]int{}
	log, _ := os.ReadFile(filepath.Join(folder, "calls"))
	for _, tool := range strings.Fields(string(log)) {
		calls[tool]++
	}
	return result, calls
}

func TestEachBugIsPutOnItsOwnTool(t *testing.T) {
	const perTool = "--only replies-fit --only recovers-from-errors --only writes-survive --tools add_*"
	for name, c := range map[string]struct {
		flags, bugs string
		guilty      map[string]string
	}{
		"sound": {perTool, "", map[string]string{}},
		"together": {perTool, "huge wedges races", map[string]string{
			"replies-fit": "report", "recovers-from-errors": "get_item", "writes-survive": "add_visit"}},
		"measured": {"--only stays-responsive --only calls-are-freed --budget 15s", "blocks leaks", map[string]string{
			"stays-responsive": "report", "calls-are-freed": "get_item"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, calls := auditShop(t, c.flags, strings.Fields(c.bugs)...)
			guilty := map[string]string{}
			for _, check := range result.Arms[0].Checks {
				if check.Verdict != results.Pass {
					guilty[check.Name] = strings.Join(check.Tools, " ")
				}
			}
			var screen strings.Builder
			_ = results.Screen(&screen, result, false)
			if !maps.Equal(guilty, c.guilty) || calls["quote"] == 0 || calls["quote"] > 3 || calls["add_or_remove"]+calls["get_stock"] > 0 {
				t.Errorf("want %v, and got the calls %v:\n%s", c.guilty, calls, &screen)
			}
			for _, row := range result.Tools {
				if (row.OK > 0) != (calls[row.Name] > 0) || (row.OK == 0) != (row.Untried != "") || (row.OK > 0) != (row.P50MS != nil) {
					t.Errorf("%+v, after %d calls", row, calls[row.Name])
				}
			}
		})
	}
}

func TestWhatAMeasurementAskedForIsNoFinding(t *testing.T) {
	const impatient = "--only server-answers --timeout 2s --budget 5s --calls 2"
	for name, c := range map[string]struct {
		flags, bugs, check string
		want               results.Verdict
	}{
		"a trace of our own wrong arguments":  {"--only clean-stderr --only recovers-from-errors --budget 10s", "complains", "clean-stderr", results.Pass},
		"a long call that tells its progress": {impatient, "toils", "server-answers", results.Pass},
		"a long call that has gone silent":    {impatient, "toils hangs", "server-answers", results.Warn},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, _ := auditShop(t, c.flags, strings.Fields(c.bugs)...)
			var got results.Check
			for _, arm := range result.Arms {
				for _, check := range arm.Checks {
					if check.Name == c.check && got.Verdict != results.Warn {
						got = check
					}
				}
			}
			if got.Verdict != c.want {
				t.Errorf("got %+v, want %s", got, c.want)
			}
		})
	}
}

func TestToolsNoneCallsNone(t *testing.T) {
	t.Parallel()
	result, calls := auditShop(t, "--tools none --budget 5s")
	if len(calls) > 0 || result.Verdict != results.Pass {
		t.Errorf("%s (%s), after the calls %v", result.Verdict, result.Reason, calls)
	}
}
