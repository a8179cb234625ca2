package contract

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpquake/mcpquake/internal/engine/play"
	probes "github.com/mcpquake/mcpquake/internal/engine/probe"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/internal/engine/bare"
	"github.com/mcpquake/mcpquake/internal/engine/upstream"
	"github.com/mcpquake/mcpquake/results"
	"github.com/mcpquake/mcpquake/results/journal"
)

// A tool keeps its schemas as the server wrote them; mcp-go's type drops keywords.
type tool struct {
	Name string `json:"name"`
	schemas
	described toolschema.Tool
}

type schemas struct {
	Input  json.RawMessage `json:"inputSchema"`
	Output json.RawMessage `json:"outputSchema,omitempty"`
}

// A catalogue holds a server's tools by name.
type catalogue map[string]tool

func (c catalogue) names() []string { return slices.Sorted(maps.Keys(c)) }

func (c catalogue) described() (tools []toolschema.Tool) {
	for _, t := range c {
		tools = append(tools, t.described)
	}
	return tools
}

func (c catalogue) unknown(name string) error {
	if len(c) == 0 {
		return errors.New("the server has no tools")
	}
	return yamlfile.Unknown("tool", name, c.names())
}

// A session is the connection that the cases share.
type session struct {
	*probes.Visit
	set    *upstream.Set
	server *upstream.Server
	record func(journal.Event)
	// timeout bounds each call that has no deadline of its own.
	timeout time.Duration
	after   func(time.Duration) <-chan time.Time
	tools   catalogue
	gate    *leave.Gate
	// folder holds the paths that are made up.
	folder string

	mu    sync.Mutex
	calls results.Calls
}

func (s *session) list(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	listed, answer := s.Tools(ctx)
	if !answer.OK() {
		return play.Refusal{Method: "cannot list the tools", Answer: answer}
	}
	s.tools = catalogue{}
	for _, each := range listed {
		t := tool{described: toolschema.Read(each)}
		if err := json.Unmarshal([]byte(each.Raw), &t); err != nil {
			return fmt.Errorf("cannot list the tools: %w", err)
		}
		s.tools[t.Name] = t
	}
	return nil
}

// responsive makes sure of a live session, so that no case pays for a handshake after an earlier one crashed the server.
func (s *session) responsive(ctx context.Context) error {
	s.Session(ctx, nil)
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	if answer := s.Do(ctx, bare.Request{Method: "tools/list"}); !answer.OK() {
		return play.Refusal{Method: "tools/list", Answer: answer}
	}
	return nil
}

func (s *session) request(tool string, args []byte) bare.Request {
	return bare.Request{Method: "tools/call", Params: bare.Object{"name": tool, "arguments": json.RawMessage(args)}, Schema: string(s.tools[tool].Input)}
}

func (s *session) call(ctx context.Context, tool string, args []byte) reply {
	return s.callWithin(ctx, s.timeout, tool, args)
}

func (s *session) callWithin(ctx context.Context, limit time.Duration, tool string, args []byte) reply {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	answer := s.Do(ctx, s.request(tool, args))
	r := readReply(answer)
	r.sent, r.took, r.ended = tool+" "+string(args), time.Since(began), time.Now()
	if answer.OK() && r.outcome != accepted {
		answer.Outcome = journal.Lost
	}
	s.record(journal.Event{Kind: journal.Probed, Outcome: answer.Outcome, Status: answer.Status,
		Probe: &journal.Probe{Step: journal.Called, Sent: s.clean(tool), Took: r.took, Code: answer.Code}})

	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls.Scheduled++
	if r.outcome == accepted {
		s.calls.OK++
	} else {
		s.calls.Failed++
	}
	return r
}

// burst releases n calls together. args is asked for each before any is sent.
func (s *session) burst(ctx context.Context, n int, tool string, args func() []byte) []reply {
	return s.burstWithin(ctx, s.timeout, n, tool, args)
}

func (s *session) burstWithin(ctx context.Context, limit time.Duration, n int, tool string, args func() []byte) []reply {
	replies := make([]reply, n)
	release := make(chan struct{})
	var wg sync.WaitGroup
	for i := range replies {
		prepared := args()
		wg.Go(func() {
			<-release
			replies[i] = s.callWithin(ctx, limit, tool, prepared)
		})
	}
	close(release)
	wg.Wait()
	return replies
}

// newID is a value for {{id}} that no earlier run has used.
func newID() string { return "mq" + strings.ToLower(rand.Text()[:14]) }
