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

	"github.com/tidwall/gjson"

	"github.com/mcpquake/mcpquake/internal/base/leave"
	"github.com/mcpquake/mcpquake/internal/base/toolschema"
	"github.com/mcpquake/mcpquake/internal/base/yamlfile"
	"github.com/mcpquake/mcpquake/pool"
	"github.com/mcpquake/mcpquake/results"
)

const (
	maxPages    = 1000
	closeWithin = 5 * time.Second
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
	Target
	pool   *pool.Pool
	client *pool.Client
	info   pool.Info
	tools  catalogue
	gate   *leave.Gate
	// folder holds the paths that are made up.
	folder string

	mu    sync.Mutex
	calls results.Calls
}

func connect(ctx context.Context, target Target) (*session, error) {
	const server, user = "server", "user"
	// The session must outlast the wait before a burst.
	s := &session{Target: target, pool: pool.New(pool.Options{IdleTTL: 2 * maxWindow, HandshakeTimeout: target.Timeout})}
	err := s.pool.SetServer(server, target.Server)
	if err == nil {
		if target.Token != "" {
			s.pool.SetToken(server, user, target.Token)
		}
		s.client = s.pool.Client(server, user)
		err = s.discover(ctx)
	}
	if err != nil {
		s.close()
		return nil, fmt.Errorf("no case was run: %s", target.Scrub(err.Error()))
	}
	return s, nil
}

func (s *session) close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeWithin)
	defer cancel()
	_ = s.pool.Shutdown(ctx) // the cases are over, however it ends
}

func (s *session) discover(ctx context.Context) (err error) {
	// The pool's own limit comes first, since its error has the tail of stderr.
	ctx, cancel := context.WithTimeout(ctx, s.Timeout+closeWithin)
	defer cancel()
	if s.info, err = s.client.Info(ctx); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the server did not answer within %s (--timeout): %w", s.Timeout, err)
	} else if err != nil {
		return fmt.Errorf("cannot connect: %w", err)
	}
	s.tools = catalogue{}
	var params []byte
	for range maxPages {
		var page struct {
			Tools []tool  `json:"tools"`
			Next  *string `json:"nextCursor"`
		}
		raw, err := s.client.Do(ctx, pool.Request{Method: "tools/list", Params: params, Idempotent: true}, nil)
		if err == nil {
			err = json.Unmarshal(raw, &page)
		}
		if err != nil {
			return fmt.Errorf("cannot list the tools: %w", err)
		}
		known := len(s.tools)
		listed := gjson.GetBytes(raw, "tools").Array()
		for i, t := range page.Tools {
			t.described = toolschema.Read(listed[i])
			s.tools[t.Name] = t
		}
		// An empty cursor is a real one from 2026-07-28, but many servers end with it.
		if page.Next == nil || *page.Next == "" && (s.info.Protocol < "2026" || len(s.tools) == known) {
			return nil
		}
		params = encode(map[string]string{"cursor": *page.Next})
	}
	return fmt.Errorf("the list of tools has not ended after %d pages", maxPages)
}

// responsive makes sure of a live session, so that no case pays for a handshake
// after an earlier one crashed the server.
func (s *session) responsive(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	_, err := s.client.Do(ctx, pool.Request{Method: "tools/list", Idempotent: true}, nil)
	return err
}

func (s *session) call(ctx context.Context, tool string, args []byte) reply {
	return s.callWithin(ctx, s.Timeout, tool, args)
}

func (s *session) callWithin(ctx context.Context, limit time.Duration, tool string, args []byte) reply {
	params := encode(map[string]any{"name": tool, "arguments": json.RawMessage(args)})
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	began := time.Now()
	raw, err := s.client.Do(ctx, pool.Request{Method: "tools/call", Name: tool, Params: params}, nil)
	r := readReply(raw, err)
	r.sent, r.took, r.ended = tool+" "+string(args), time.Since(began), time.Now()

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls.Scheduled++; r.outcome == accepted {
		s.calls.OK++
	} else {
		s.calls.Failed++
	}
	return r
}

// burst releases n calls together. args is asked for each before any is sent.
func (s *session) burst(ctx context.Context, n int, tool string, args func() []byte) []reply {
	return s.burstWithin(ctx, s.Timeout, n, tool, args)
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
